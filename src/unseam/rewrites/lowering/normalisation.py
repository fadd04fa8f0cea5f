"""Ops that scale each element by a statistic of its neighbours."""

import math
from typing import Any

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.floats import HALF
from unseam.ir.ranges import ACTIVATION_RANGES, type_range
from unseam.lowering.axes import RANK, around, lifted
from unseam.lowering.conversions import as_float32, stored_like
from unseam.lowering.norms import (
    LARGEST_WINDOW,
    hypotenuse,
    windowed_root,
)
from unseam.lowering.terms import Term
from unseam.rewrites.lowering.any_size import any_size, require_static_channels
from unseam.rewrites.lowering.blocks import require_modest
from unseam.rewrites.lowering.precision import require_constants_fit
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite

_LEAST_NORM = 1e-6  # LiteRT's guard against dividing by zero
_LEAST_LOGIT = -1e4  # its exponential is zero, and float16 holds it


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
    x = _rows(b, op.data)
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

        SOFTMAX(x, beta)  ->  SOFTMAX((x - max(x)) * beta)

    Large logits would otherwise overflow, or lose the digits in which they differ. With 8-bit
    logits, or a beta of 1/2, 1/4 and so on, the MUL is enough.
    """
    beta = float(op.options["beta"])
    require(beta != 1, "its beta is 1 already")
    require(op.output.dtype.bits != 16, "LiteRT's 16-bit kernels round differently")
    x = Term(b, as_float32(b, op.data))
    coarse = max(map(abs, type_range(op.data))) * abs(beta) < -_LEAST_LOGIT
    if coarse or (beta < 1 and math.frexp(beta)[0] == 0.5):
        scaled = x * beta
    else:
        largest = x.reduced("REDUCE_MAX", [x.tensor.rank - 1])
        scaled = ((x - largest) * beta).op("MAXIMUM", _LEAST_LOGIT)
    require_constants_fit(b, context)
    return stored_like(b, scaled.op("SOFTMAX").tensor, op.output)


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

    For an accelerator each row is first divided by its largest magnitude, so that the squares fit
    float16.
    """
    x, least = Term(b, _rows(b, op.data)), _LEAST_NORM
    if context.may_use_float16:
        # The guard counts only in rows that are divided by the floor: others reach a norm of 1.
        x = x / abs(x).reduced("REDUCE_MAX", [x.tensor.rank - 1]).op("MAXIMUM", HALF.least_normal)
        least /= HALF.least_normal
    norm = x.op("SQUARE").reduced("SUM", [x.tensor.rank - 1]).op("SQRT")
    return _as_output(b, (x / norm.op("MAXIMUM", least)).tensor, op)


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

    For an accelerator this is done at three scales, and each window takes one that fits float16.
    """
    options: dict[str, Any] = op.options | {"fused_activation_function": "NONE"}
    x, window = Term(b, op.data), options["filter_height"] * options["filter_width"]

    def average(squares: Term) -> Term:
        return squares.op("AVERAGE_POOL_2D", **options)

    if context.may_use_float16:
        require(window <= LARGEST_WINDOW, "its window is too large for float16")
        root = windowed_root(x, average, window).tensor
    else:
        root = average(x.op("SQUARE")).op("SQRT").tensor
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

    For an accelerator the sum is taken at three scales, and only its root is kept, since the sum
    itself may not fit float16.
    """
    x = Term(b, op.data)
    alpha, beta, bias = (float(op.options[name]) for name in ("alpha", "beta", "bias"))
    require_static_channels(x.tensor)
    channels = np.arange(x.tensor.shape[3])
    require_modest(channels.size**2)
    band = (np.abs(channels[:, None] - channels) <= op.options["radius"])[:, None, None]
    if not context.may_use_float16:
        energy = x.op("SQUARE").op("CONV_2D", band * alpha, np.full(channels.size, bias))
        return (x * energy.op("POW", -beta)).tensor
    require(alpha > 0 and bias >= 0, "its alpha or its bias is not positive")
    window = 2 ** math.ceil(math.log2(band.sum(axis=3).max()))  # so that the weights are exact
    weights, zeros = Term(b, b.constant(band / window, DType.FLOAT32)), np.zeros(channels.size)
    # `root` is that of the sum with the bias, over an `excess` that keeps it in range.
    gain = math.sqrt(alpha * window)
    excess = max(2 * gain, 1)
    root = windowed_root(x, lambda x2: x2.op("CONV_2D", weights, zeros), window) * (gain / excess)
    half_way = hypotenuse(root, math.sqrt(bias) / excess).op("POW", -beta)
    half_way = half_way * excess**-beta if excess > 1 else half_way
    require_constants_fit(b, context)
    return (x * half_way * half_way).tensor
