"""1x1 convolutions, for which the GPU has shortcuts that forget some of the op."""

import numpy as np

from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_QUANTISED = (
    "CONV_2D(i8[1, 7, 8, 8](0.02), const(i8[8, 1, 1, {}](0.004)), const(i32[8](0.00008)), {}"
    "out=i8[1, {}, 8](0.03, -5))"
)


@rewrite(
    "stride-before-pointwise",
    Exactness.ROUNDING,
    on="CONV_2D",
    clears="HAZ105",
    examples=[Example("gpu", _QUANTISED.format(8, "stride_h=2, stride_w=2, ", "4, 4"))],
)
def stride_before_pointwise(op: Op, b: Builder, context: Context) -> Tensor:
    """Take the stride of a 1x1 convolution with a slice.

    CONV_2D(x, w[1x1], stride 2)  ->  CONV_2D(x[:, ::2, ::2], w[1x1], stride 1)
    """
    x, weights = op.inputs[:2]
    steps = (1, op.options["stride_h"], op.options["stride_w"], 1)
    require(weights.shape[1:3] == (1, 1) and max(steps) > 1, "it is not 1x1 with a stride")
    axes = zip(x.shape, steps, strict=True)
    taken = b.strided(x, [range(0, size, step) if step > 1 else None for size, step in axes])
    return b.again(op, taken, *op.inputs[1:], stride_h=1, stride_w=1)


@rewrite(
    "pointwise-groups-as-blocks",
    Exactness.ROUNDING,
    on="CONV_2D",
    clears="HAZ105",
    examples=[Example("gpu", _QUANTISED.format(4, "", "7, 8"))],
)
def pointwise_groups_as_blocks(op: Op, b: Builder, context: Context) -> Tensor:
    """Write the groups of a 1x1 convolution as one matrix, with zeros between the groups.

    CONV_2D(x[..,8], w[8,1,1,4])  ->  CONV_2D(x, w[8,1,1,8])
    """
    x, weights = op.inputs[:2]
    stored = need(weights.value, "the weights are computed at run time")
    units, depth = weights.shape[0], weights.shape[3]
    groups = x.shape[3] // depth
    require(weights.shape[1:3] == (1, 1) and groups > 1, "it is not 1x1 with groups")
    quantization = weights.quantization
    plain = not quantization or not (quantization.scheme or quantization.zero_point.any())
    require(plain, "a stored zero does not mean zero")
    blocks = np.zeros((units, groups, depth), stored.dtype)
    blocks[np.arange(units), np.arange(units) // (units // groups)] = stored[:, 0, 0]
    matrix = b.constant(blocks.reshape(units, 1, 1, -1), weights.dtype, quantization)
    return b.again(op, *op.inputs_with(weights=matrix))


@rewrite(
    "repeat-before-depthwise",
    Exactness.ROUNDING,
    on="DEPTHWISE_CONV_2D",
    clears="HAZ121 HAZ407 CONST104",
    examples=[
        Example(
            "gpu",
            "DEPTHWISE_CONV_2D(f32[1, 4, 4, 4], const(f32[1, 1, 1, 8]), const(f32[8]),"
            " depth_multiplier=2)",
        )
    ],
)
def repeat_before_depthwise(op: Op, b: Builder, context: Context) -> Tensor:
    """Repeat each input channel, so that a depthwise convolution needs no multiplier.

    DEPTHWISE_CONV_2D(x, w, multiplier 2)  ->  DEPTHWISE_CONV_2D(GATHER(x, [0,0,1,1,..]), w)
    """
    x = op.data
    multiplier = op.output.shape[3] // x.shape[3]
    require(multiplier > 1, "it has no multiplier")
    scales = op.weights.quantization
    overruns = x.dtype.is_float and scales and scales.per_tensor
    require(not overruns, "LiteRT's kernel reads a scale for each channel, and there is one")
    repeated = b.op("GATHER", x, np.arange(x.shape[3], dtype=np.int32).repeat(multiplier), axis=3)
    return b.again(op, repeated, *op.inputs[1:], depth_multiplier=1)
