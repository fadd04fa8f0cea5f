"""Ops that scale each element by a statistic of its neighbours."""

from typing import Any

import numpy as np

from unseam.ir import Builder, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.rewrites.lowering.any_size import any_size, require_static_channels
from unseam.rewrites.lowering.blocks import as_float32, require_modest, stored_like
from unseam.rewrites.rank.axes import RANK, around, lifted
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite

_LEAST_NORM = 1e-6  # LiteRT's guard against dividing by zero


def _rows(b: Builder, x: Tensor) -> Tensor:
    """`x` in float32 and, if it is static, at rank 4, with its last axis as it was."""
    require(x.rank and x.size, "it has no last axis to work along")
    if x.is_dynamic:
        return as_float32(b, x)
    return lifted(b, as_float32(b, x), around(x.shape, -1) if x.rank > RANK else None)


def _as_output(b: Builder, y: Tensor, op: Op) -> Tensor:
    return stored_like(b, b.reshape(y, op.output.shape), op.output)


@rewrite(
    "log-softmax-as-arithmetic",
    Exactness.ROUNDING,
    on="LOG_SOFTMAX",
    clears="OP",
    dynamic=True,
    examples=[Example("gpu", "LOG_SOFTMAX(f32[2, 10])")],
)
@any_size
def log_softmax_as_arithmetic(op: Op, b: Builder, context: Context) -> Tensor:
    """Subtract the logarithm of the sum of exponentials.

        LOG_SOFTMAX(x)  ->  d = x - max(x); d - LOG(SUM(EXP(d)))

    The logarithm of a SOFTMAX would be shorter, but turns small probabilities into infinities.
    """
    x = _rows(b, op.inputs[0])
    shifted = b.op("SUB", x, b.op("REDUCE_MAX", x, [x.rank - 1], keep_dims=True))
    total = b.op("SUM", b.op("EXP", shifted), [x.rank - 1], keep_dims=True)
    return _as_output(b, b.op("SUB", shifted, b.op("LOG", total)), op)


@rewrite(
    "scale-before-softmax",
    Exactness.ROUNDING,
    on="SOFTMAX",
    clears="ATTR",
    order=45,
    dynamic=True,
    examples=[
        Example("gpu", "SOFTMAX(f32[2, 10], beta=0.5)"),
        Example("xnnpack", "SOFTMAX(f32[64, 100], beta=2.0)"),
    ],
)
@any_size
def scale_before_softmax(op: Op, b: Builder, context: Context) -> Tensor:
    """Apply the temperature with a MUL.

    SOFTMAX(x, beta)  ->  SOFTMAX(x * beta)
    """
    require(op.options["beta"] != 1, "its beta is 1 already")
    require(op.output.dtype.bits != 16, "LiteRT's 16-bit kernels round differently")
    scaled = b.op("MUL", as_float32(b, op.inputs[0]), float(op.options["beta"]))
    return stored_like(b, b.op("SOFTMAX", scaled), op.output)


@rewrite(
    "l2-norm-as-arithmetic",
    Exactness.ROUNDING,
    on="L2_NORMALIZATION",
    clears="OP",
    dynamic=True,
    examples=[
        Example("gpu", "L2_NORMALIZATION(f32[2, 16])"),
        Example("gpu", "L2_NORMALIZATION(i8[2, 16](0.05, 3), out=i8[2, 16](0.0078125))"),
    ],
)
@any_size
def l2_norm_as_arithmetic(op: Op, b: Builder, context: Context) -> Tensor:
    """Divide by the root of the sum of squares.

    L2_NORMALIZATION(x)  ->  x / MAXIMUM(SQRT(SUM(x * x)), 1e-6)
    """
    x = _rows(b, op.inputs[0])
    norm = b.op("SQRT", b.op("SUM", b.op("SQUARE", x), [x.rank - 1], keep_dims=True))
    return _as_output(b, b.op("DIV", x, b.op("MAXIMUM", norm, _LEAST_NORM)), op)


@rewrite(
    "l2-pool-as-average",
    Exactness.ROUNDING,
    on="L2_POOL_2D",
    clears="OP",
    dynamic=True,
    examples=[Example("gpu", "L2_POOL_2D(f32[1, 5, 5, 4], filter_height=3, filter_width=2)")],
)
@any_size
def l2_pool_as_average(op: Op, b: Builder, context: Context) -> Tensor:
    """Take the root of the average of the squares.

    L2_POOL_2D(x)  ->  SQRT(AVERAGE_POOL_2D(SQUARE(x)))
    """
    options: dict[str, Any] = op.options | {"fused_activation_function": "NONE"}
    root = b.op("SQRT", b.op("AVERAGE_POOL_2D", b.op("SQUARE", op.inputs[0]), **options))
    # LiteRT's kernel ignores any fused activation that is not a clamp.
    return b.activate(root, op.activation) if op.activation in ACTIVATION_RANGES else root


@rewrite(
    "local-response-as-convolution",
    Exactness.ROUNDING,
    on="LOCAL_RESPONSE_NORMALIZATION",
    clears="OP",
    dynamic=True,
    examples=[
        Example(
            "gpu",
            "LOCAL_RESPONSE_NORMALIZATION("
            "f32[1, 3, 3, 8], radius=2, bias=1.0, alpha=0.25, beta=0.75)",
        )
    ],
)
@any_size
def local_response_as_convolution(op: Op, b: Builder, context: Context) -> Tensor:
    """Sum the squares of neighbouring channels with a banded 1x1 convolution.

    LOCAL_RESPONSE_NORMALIZATION(x)  ->  x * POW(CONV_2D(x * x, alpha * band, bias), -beta)
    """
    x, options = op.inputs[0], op.options
    require_static_channels(x)
    channels = np.arange(x.shape[3])
    require_modest(channels.size**2)
    band = np.abs(channels[:, None] - channels) <= options["radius"]
    weights = (band * options["alpha"]).astype(np.float32)[:, None, None]
    bias = np.full(channels.size, options["bias"], np.float32)
    energy = b.op("CONV_2D", b.op("SQUARE", x), weights, bias)
    return b.op("MUL", x, b.op("POW", energy, -float(options["beta"])))
