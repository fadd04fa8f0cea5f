"""Forms of convolution and matrix product that a target lacks."""

import math

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor, opset
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.ir.shapes import padded_to_rank
from unseam.ir.values import stored_source
from unseam.lowering.movement import flipped
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.lowering.blocks import require_one_scale, require_usable_type, zero_bias
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


def _zero_bias(op: Op) -> Array:
    return np.zeros(op.output.shape[-1], np.float32)


@rewrite(
    "bias-as-add",
    Exactness.ROUNDING,
    on=opset.LAYERS,
    clears="CONST HAZ109 VER001",
    dynamic=True,
    examples=[
        Example("gpu", "FULLY_CONNECTED(f32[2, 4], const(f32[3, 4]), f32[3])"),
        Example("gpu", "FULLY_CONNECTED(f32[3, 4], f32[8, 4], const(f32[8]))"),
        Example(
            "coreml",
            "TRANSPOSE_CONV([1, 4, 4, 2], const(f32[2, 3, 3, 3]), f32[1, 4, 4, 3], const(f32[2]))",
        ),
        Example(
            "gpu",
            """
            CONV_2D(
                f32[1, 4, 4, 3], const(f32[4, 3, 3, 3]), f32[4], fused_activation_function="RELU"
            )
            """,
        ),
    ],
)
@any_size
def bias_as_add(op: Op, b: Builder, context: Context) -> Tensor:
    """Add the bias with an op of its own, where it or the weights are computed at run time.

    CONV_2D(x, w, bias)  ->  ADD(CONV_2D(x, w, zeros), bias)
    """
    bias, y = need(op.bias, "it has no bias"), op.output
    require(y.dtype is DType.FLOAT32, "the sum before the bias would need a scale of its own")
    require(op.activation in ACTIVATION_RANGES, "its fused activation is not a clamp")
    scales = op.weights.quantization
    unreliable = op.type == "DEPTHWISE_CONV_2D" and scales and scales.per_tensor
    require(not unreliable, "LiteRT's kernel for it needs a scale for each channel")
    options = op.options | {"fused_activation_function": "NONE"}
    # Any bias at all raises the version of a transposed convolution.
    too_new = context.finds(op, "VER001")
    by_bias = op.type == "TRANSPOSE_CONV" and op.activation == "NONE"
    require(by_bias or not too_new, "its bias is not what makes its version too new")
    zeros = [] if too_new else [_zero_bias(op)]
    require(not zeros or bias.value is None or bias.value.any(), "its bias is zero")
    product = b.op(op.type, *op.inputs_with(bias=None), *zeros, out=y.like(), **options)
    row = b.reshape(bias, padded_to_rank([bias.size], y.rank))
    return b.op("ADD", product, row, fused_activation_function=op.activation)


@rewrite(
    "explicit-zero-bias",
    Exactness.EXACT,
    on="DEPTHWISE_CONV_2D FULLY_CONNECTED",
    clears="CONST050 CONST202 CONST502",
    dynamic=True,
    examples=[
        Example("xnnpack", "DEPTHWISE_CONV_2D(f32[1, 16, 16, 8], const(f32[1, 3, 3, 8]))"),
        Example("coreml", "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), None)"),
    ],
)
@any_size
def explicit_zero_bias(op: Op, b: Builder, context: Context) -> Tensor:
    """Store a bias of zeros for a layer that has none.

    DEPTHWISE_CONV_2D(x, w)  ->  DEPTHWISE_CONV_2D(x, w, zeros)
    """
    require(not op.bias, "it has a bias")
    require(op.output.dtype is DType.FLOAT32, "it is quantised")
    return b.again(op, *op.inputs[:2], _zero_bias(op))


@rewrite(
    "true-depth-multiplier",
    Exactness.EXACT,
    on="DEPTHWISE_CONV_2D",
    clears="ATTR101 ATTR203 LOAD201",
    dynamic=True,
    examples=[
        Example(
            "gpu",
            "DEPTHWISE_CONV_2D(f32[1, 4, 4, 4], const(f32[1, 3, 3, 8]), const(f32[8]),"
            " depth_multiplier=0)",
        )
    ],
)
@any_size
def true_depth_multiplier(op: Op, b: Builder, context: Context) -> Tensor:
    """Set `depth_multiplier` to what the shapes say. LiteRT's own kernel goes by the shapes.

    DEPTHWISE_CONV_2D(x[..,4], w[..,8], depth_multiplier=0)  ->  the same with depth_multiplier=2
    """
    multiplier = op.weights.shape[-1] // op.data.shape[-1]
    require(multiplier != op.options["depth_multiplier"], "the option is right")
    return b.again(op, *op.inputs, depth_multiplier=multiplier)


@rewrite(
    "widen-packed-weights",
    Exactness.EXACT,
    on="CONV_2D DEPTHWISE_CONV_2D",
    clears="VER TYPE QUANT",
    order=58,
    dynamic=True,
    examples=[
        Example(
            "gpu",
            """
            weights, bias = const(i4[4, 3, 3, 4](0.1)), const(i32[4](0.002))
            CONV_2D(i8[1, 4, 4, 4](0.02), weights, bias, out=i8[1, 4, 4, 4](0.1))
            """,
        )
    ],
)
@any_size
def widen_packed_weights(op: Op, b: Builder, context: Context) -> Tensor:
    """Store a convolution's 4-bit weights in a byte each. They take twice the space.

    CONV_2D(x, int4 weights)  ->  CONV_2D(x, the same values as int8)
    """
    weights = op.weights
    require(weights.dtype is DType.INT4, "its weights are not int4")
    stored = need(weights.value, "the weights are computed at run time")
    widened = b.constant(stored, DType.INT8, weights.quantization)
    return b.again(op, *op.inputs_with(weights=widened))


@rewrite(
    "dense-as-convolution",
    Exactness.ROUNDING,
    on="FULLY_CONNECTED",
    clears="QUANT050 QUANT103 SIZE050 VER001 VER701",
    order=55,
    examples=[
        Example(
            "gpu",
            """
            weights, bias = const(u8[5, 8](0.01, 120)), const(i32[5](0.0001))
            FULLY_CONNECTED(u8[3, 8](0.01, 9), weights, bias, out=u8[3, 5](0.05, 128))
            """,
        ),
        Example(
            "edgetpu",
            "FULLY_CONNECTED(i8[3, 8](0.01, 9), const(i8[2, 8]([0.01, 0.02], axis=0)), None,"
            " out=i8[3, 2](0.05))",
        ),
        Example("coreml", "FULLY_CONNECTED(f32[1, 2, 3, 8], const(f32[5, 8]), keep_num_dims=True)"),
    ],
)
def dense_as_convolution(op: Op, b: Builder, context: Context) -> Tensor:
    """Multiply by the weights with a 1x1 convolution, which keeps them as they are stored.

    FULLY_CONNECTED(x[n,k], w[m,k])  ->  CONV_2D(x[1,1,n,k], w[m,1,1,k])
    """
    x, weights, y = *op.inputs[:2], op.output
    usable = y.dtype in (DType.FLOAT32, DType.INT8, DType.UINT8)
    require(usable and x.dtype is weights.dtype is y.dtype, "it is not one 8-bit or float type")
    source = need(stored_source(weights), "its weights are computed at run time")
    require(
        source.rank == 2 and source.value is not None and not source.external,
        "its weights are not a stored matrix",
    )
    require(op.options["weights_format"] == "DEFAULT", "its weights are shuffled")
    require(op.activation in ACTIVATION_RANGES, "its fused activation is not a clamp")
    require_one_scale(x)
    require_usable_type(op, context)
    if scales := source.quantization:
        require(not (scales.scheme or (scales.per_axis and scales.axis)), "it has other scales")
        symmetric = weights.dtype is not DType.INT8 or not scales.zero_point.any()
        require(symmetric, "a convolution's int8 weights have no zero point")
    units, depth = weights.shape
    bias = op.bias or zero_bias(b, x, weights, units)
    filters = Tensor("", source.dtype, (units, 1, 1, depth), scales, buffer=source.buffer)
    filters = filters if source is weights else b.op("DEQUANTIZE", filters)
    rows = x if x.rank == 4 and x.shape[3] == depth else b.reshape(x, (1, 1, -1, depth))
    out = y.like((*rows.shape[:3], units))
    b.op("CONV_2D", rows, filters, bias, out=out, fused_activation_function=op.activation)
    return b.reshape(out, y.shape)


@rewrite(
    "swap-matrix-operands",
    Exactness.ROUNDING,
    on="BATCH_MATMUL",
    clears="CONST",
    examples=[
        Example("gpu", "BATCH_MATMUL(const(f32[1, 2, 4]), f32[1, 4, 3])"),
        Example("gpu", "BATCH_MATMUL(const(f32[4, 5]), f32[1, 2, 3, 4], adj_x=True, adj_y=True)"),
    ],
)
def swap_matrix_operands(op: Op, b: Builder, context: Context) -> Tensor:
    """Move a constant left-hand side to the right, by transposing the product.

    BATCH_MATMUL(w, x)  ->  TRANSPOSE(BATCH_MATMUL(TRANSPOSE(x), TRANSPOSE(w)))
    """
    left, right = op.inputs
    require(left.dtype is right.dtype, "only its weights are quantised")
    require(stored_source(left) and not stored_source(right), "its left side is not constant")
    require_one_scale(left, right)
    first = right if op.options["adj_y"] else flipped(b, right)
    second = left if op.options["adj_x"] else flipped(b, left)
    return flipped(b, b.again(op, first, second, adj_x=False, adj_y=False))


@rewrite(
    "batch-into-rows",
    Exactness.ROUNDING,
    on="BATCH_MATMUL",
    clears="SIZE104",
    order=45,
    examples=[Example("gpu", "BATCH_MATMUL(f32[2, 3, 4], f32[4, 5])")],
)
def batch_into_rows(op: Op, b: Builder, context: Context) -> Tensor:
    """Multiply a whole batch by one shared matrix at once, without repeating that matrix.

    BATCH_MATMUL(a[B,m,k], w[k,n])  ->  BATCH_MATMUL(a[B*m,k], w[k,n])
    """
    left, right = op.inputs
    require(math.prod(right.shape[:-2]) == 1, "its right side is a batch too")
    require(left.dtype is right.dtype, "only its weights are quantised")
    require_one_scale(left, right)
    left = flipped(b, left) if op.options["adj_x"] else left
    rows = b.reshape(left, (1, 1, -1, left.shape[-1]))
    product = b.again(op, rows, b.reshape(right, (1, 1, *right.shape[-2:])), adj_x=False)
    return b.reshape(product, op.output.shape)


@rewrite(
    "bias-as-vector",
    Exactness.EXACT,
    on=opset.LAYERS,
    clears="RANK901",
    dynamic=True,
    examples=[
        Example("qualcomm", "FULLY_CONNECTED(f32[3, 8], const(f32[4, 8]), const(f32[1, 1, 1, 4]))")
    ],
)
def bias_as_vector(op: Op, b: Builder, context: Context) -> Tensor:
    """Drop the unit axes that a converter left on a bias.

    layer(x, w, bias[1,1,1,N])  ->  layer(x, w, bias[N])
    """
    bias = need(op.bias, "it has no bias")
    require(bias.rank > 1 and not bias.is_dynamic, "its bias is a vector")
    require_one_scale(bias)
    vector = b.reshape(bias, [bias.size])
    return b.op(op.type, *op.inputs_with(bias=vector), out=op.output.like(), **op.options)
