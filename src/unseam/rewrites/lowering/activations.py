"""Activations that a target lacks. Quantised ones reach these in float."""

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.ir.shapes import padded_to_rank
from unseam.ir.values import real_value
from unseam.lowering.conversions import as_float32, stored_like
from unseam.rewrites.lowering.any_size import any_size, require_static_channels
from unseam.rewrites.lowering.blocks import is_float32
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


@rewrite(
    "clamp-as-min-max",
    Exactness.ROUNDING,
    on="RELU6 RELU_0_TO_1 RELU_N1_TO_1",
    clears="OP",
    dynamic=True,
    exact_if=is_float32,
    examples=[
        Example("gpu", "RELU_0_TO_1(f32[1, 2, 3, 4])"),
        Example("gpu", "RELU_0_TO_1(i8[1, 2, 3, 4](0.02), out=i8[1, 2, 3, 4](0.004, -128))"),
        Example("xnnpack", "RELU_0_TO_1(f32[1, 16, 16, 8])"),
    ],
)
@any_size
def clamp_as_min_max(op: Op, b: Builder, context: Context) -> Tensor:
    """Clamp from below, then from above.

    RELU_0_TO_1(x)  ->  MINIMUM(MAXIMUM(x, 0), 1)
    """
    low, high = map(float, ACTIVATION_RANGES[op.type])
    x = as_float32(b, op.inputs[0])
    return stored_like(b, b.op("MINIMUM", b.op("MAXIMUM", x, low), high), op.output)


@rewrite(
    "prelu-per-channel",
    Exactness.EXACT,
    on="PRELU",
    clears="SIZE RANK HAZ",
    order=45,
    dynamic=True,
    examples=[Example("gpu", "PRELU(f32[1, 2, 3, 4], const(f32[1]))")],
)
@any_size
def prelu_per_channel(op: Op, b: Builder, context: Context) -> Tensor:
    """Store one slope for each channel.

    PRELU(x[1,H,W,C], slope[1])  ->  PRELU(x, slopes[C])
    """
    x, slopes = op.inputs
    stored = need(slopes.value, "the slopes are not stored as they are")
    require(x.rank and x.shape == op.output.shape, "the slopes broadcast the input")
    require(stored.size in (1, *stored.shape[-1:]), "the slopes vary along another axis")
    require(slopes.shape != x.shape[-1:], "it has one slope for each channel already")
    require_static_channels(x)
    row = np.broadcast_to(stored.ravel(), x.shape[-1:])
    return b.again(op, x, b.constant(row, slopes.dtype, slopes.quantization))


@rewrite(
    "prelu-as-arithmetic",
    Exactness.ROUNDING,
    on="LEAKY_RELU PRELU",
    clears="OP SIZE CONST RANK",
    order=55,
    dynamic=True,
    exact_if=is_float32,
    examples=[
        Example("gpu", "PRELU(f32[1, 2, 3, 4], const(f32[3, 1]))"),
        Example("gpu", "PRELU(f32[1, 2, 3, 4], f32[1, 1, 1, 4])"),
    ],
)
@any_size
def prelu_as_arithmetic(op: Op, b: Builder, context: Context) -> Tensor:
    """Scale the negative part, and add it to the positive part.

    PRELU(x, slopes)  ->  RELU(x) + slopes * MINIMUM(x, 0)
    """
    x = as_float32(b, op.data)
    if op.type == "LEAKY_RELU":
        slopes = b.constant(op.options["alpha"], DType.FLOAT32)
    else:
        known = real_value(op.weights)
        slopes = as_float32(b, op.weights) if known is None else b.constant(known, DType.FLOAT32)
        slopes = b.reshape(slopes, padded_to_rank(slopes.shape, op.output.rank))
    negative = b.op("MUL", b.op("MINIMUM", x, 0.0), slopes)
    return stored_like(b, b.op("ADD", b.op("RELU", x), negative), op.output)


@rewrite(
    "separate-activation",
    Exactness.ROUNDING,
    on="AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MAX_POOL_2D TRANSPOSE_CONV",
    clears="VER ATTR",
    order=55,
    dynamic=True,
    exact_if=lambda op: op.output.dtype is DType.FLOAT32,
    examples=[
        Example(
            "gpu",
            """
            TRANSPOSE_CONV(
                [1, 8, 8, 4], const(f32[4, 2, 2, 3]), f32[1, 4, 4, 3], const(f32[4]),
                stride_h=2, stride_w=2, fused_activation_function="RELU6",
            )
            """,
        )
    ],
)
@any_size
def separate_activation(op: Op, b: Builder, context: Context) -> Tensor:
    """Apply a fused activation as an op of its own, which lowers the op's version.

    TRANSPOSE_CONV(x, fused RELU)  ->  RELU(TRANSPOSE_CONV(x))
    """
    require(op.activation in ACTIVATION_RANGES.keys() - {"NONE"}, "it has no fused clamp")
    unusual = op.output.dtype is DType.INT16 and op.activation == "RELU_N1_TO_1"
    require(not unusual, "LiteRT has no 16-bit kernel for the activation alone")
    options = op.options | {"fused_activation_function": "NONE"}
    return b.activate(b.op(op.type, *op.inputs, out=op.output.like(), **options), op.activation)
