"""Weight-only layers and blockwise tables on the GPU, with the weights as they are stored."""

from collections.abc import Callable

import numpy as np

from unseam.ir import Builder, DType, Op, Quantization, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.values import stored_source
from unseam.lowering.tables import looked_up
from unseam.rewrites.any_batch import at_any_size
from unseam.rewrites.lowering.gather import look_up_before_widening
from unseam.rewrites.lowering.layers import dense_as_convolution
from unseam.rewrites.rewrite import Context, Exactness, Example, need, produced_by, require, rewrite

_PRODUCTS = opset.names("BATCH_MATMUL FULLY_CONNECTED")
_LOOKUPS = opset.names("EMBEDDING_LOOKUP GATHER")
_LEAST_WEIGHTS = 1024  # fewer take less room as floats than these forms do


def _stored(op: Op) -> Tensor:
    """The weights or the table, after any DEQUANTIZE."""
    return op.data if op.type in _LOOKUPS else op.weights


def _reads_as_weights(op: Op, widened: Tensor) -> bool:
    return _stored(op) is widened and op.inputs.count(widened) == 1


def _other_readers(op: Op) -> list[Op]:
    """A language model's table is often its last layer too. Only all can free the DEQUANTIZE."""
    widened = _stored(op)
    readers = (each for each in widened.consumers if each.type in _PRODUCTS | _LOOKUPS)
    others = [each for each in readers if each is not op and _reads_as_weights(each, widened)]
    return others if widened.producer else []


@rewrite(
    "dense-on-stored-weights",
    Exactness.ROUNDING,
    on=_PRODUCTS,
    clears="CONST201",
    always=True,
    early=True,
    dynamic=True,
    order=41,
    together=_other_readers,
    examples=[
        Example("gpu", "FULLY_CONNECTED(f32[3, 64], DEQUANTIZE(const(i8[32, 64](0.01))))"),
        Example("gpu", "BATCH_MATMUL(f32[2, 3, 64], DEQUANTIZE(const(i4[64, 32](0.1))))"),
    ],
)
def dense_on_stored_weights(op: Op, b: Builder, context: Context) -> Tensor:
    """Give a weight-only layer its integer weights directly, as dynamic-range quantisation does.

        FULLY_CONNECTED(x, DEQUANTIZE(int8 or int4))  ->  FULLY_CONNECTED(x, int8 or int4)

    The GPU computes the same answers, and the weights stay small in the file and in its memory. A
    CPU rounds `x` to 8 bits in this form, and `fix` reports how far that moves the outputs. Past
    5%, or with another target beside the GPU, it needs `--allow approximate`.
    """
    return _with_form(op, b, context, _direct)


@rewrite(
    "convolve-stored-weights",
    Exactness.ROUNDING,
    on=_PRODUCTS,
    clears="CONST201",
    always=True,
    early=True,
    dynamic=True,
    order=42,
    together=_other_readers,
    examples=[
        Example("gpu", "FULLY_CONNECTED(f32[3, 64], DEQUANTIZE(const(i8[32, 64](0.01, 5))))"),
    ],
)
def convolve_stored_weights(op: Op, b: Builder, context: Context) -> Tensor:
    """Write a weight-only layer as a 1x1 convolution, whose DEQUANTIZE the GPU reads rightly.

        FULLY_CONNECTED(x, DEQUANTIZE(w[m,k]))  ->  CONV_2D(x, DEQUANTIZE(w[m,1,1,k]))

    The file keeps its size, the weights may have zero points, and every processor gives the
    original's answers. In memory the weights are floats, as they were.
    """
    return _with_form(op, b, context, _convolved)


def _with_form(
    op: Op, b: Builder, context: Context, form: Callable[[Op, Builder, Context], Tensor]
) -> Tensor:
    widening = produced_by(_stored(op), "DEQUANTIZE")
    weights = widening.inputs[0]
    require(_reads_as_weights(op, widening.output), "its input is its weights")
    require(weights.is_constant and weights.quantization, "its weights are not stored integers")
    require(weights.size >= _LEAST_WEIGHTS, "its weights are few")
    require(weights.data and not (weights.sparsity or weights.external), "they are not plain")
    is_misread = context.finds(widening, "QUANT104")
    require(is_misread or "approximate" in context.allow, "the targets load these weights")
    if op.type in _LOOKUPS:
        rows: Tensor = look_up_before_widening.function(op, b, context)
        return rows
    require(op.data.dtype is op.output.dtype is DType.FLOAT32, "it does not compute in float32")

    def build(sized: Op, b: Builder) -> tuple[list[Op], list[Tensor]]:
        layer = _as_dense(sized.copy(sized.inputs_with(weights=op.weights), sized.outputs))
        return b.ops, [form(layer, b, context)]

    if not any(tensor.is_dynamic for tensor in op.tensors):
        return build(op, b)[1][0]
    built, (result,) = at_any_size(op, build)
    b.ops += built
    return result


def _as_dense(op: Op) -> Op:
    """The FULLY_CONNECTED that the product amounts to, in no graph."""
    if op.type == "FULLY_CONNECTED":
        require(op.options["weights_format"] == "DEFAULT", "its weights are shuffled")
        return op
    weights = need(stored_source(op.weights), "its weights are computed at run time")
    scales = need(weights.quantization, "its weights have no scale")
    require(weights.rank == 2 and not op.options["adj_x"], "it is no product with one matrix")
    require(not scales.scheme, "its weights have a scale per block")
    if not op.options["adj_y"]:
        values = need(weights.value, "its weights cannot be read")
        weights = Tensor.constant(values.T, weights.dtype, scales.along(1 - scales.axis))
    b = Builder()
    b.op("FULLY_CONNECTED", op.data, b.dequantize(weights), None, keep_num_dims=True)
    return b.ops[-1]


def _direct(layer: Op, b: Builder, context: Context) -> Tensor:
    only_gpu = all(target.engine == "gpu" for target in context.targets)
    require(
        only_gpu or "approximate" in context.allow,
        "a CPU would round its input to 8 bits, which needs --allow approximate",
    )
    weights = need(stored_source(layer.weights), "its weights are computed at run time")
    scales = need(weights.quantization, "its weights have no scale")
    require(weights.dtype in (DType.INT8, DType.INT4), "its weights are not int8 or int4")
    by_row = scales.per_tensor or (scales.per_axis and scales.axis == 0)
    require(by_row and weights.rank == 2, "its weights have no scale for each output")
    values = need(weights.value, "its weights cannot be read")
    # Arm's kernels add two products in 16 bits, which -128 can overflow.
    require(not scales.zero_point.any() and values.min() > -128, "its weights are not symmetric")
    tiny = np.broadcast_to(scales.scale < HALF.least_normal, len(values))
    require(not (context.may_use_float16 and values[tiny].any()), "float16 lacks its scales")
    x, y, depth = layer.data, layer.output, weights.shape[1]
    rows = x if x.shape[-1] == depth and x.rank == y.rank else b.reshape(x, (-1, depth))
    product = b.again(layer, rows, weights, layer.bias, asymmetric_quantize_inputs=True)
    return b.reshape(product, y.shape)


def _convolved(layer: Op, b: Builder, context: Context) -> Tensor:
    product: Tensor = dense_as_convolution.function(layer, b, context)
    return product


@rewrite(
    "look-up-whole-numbers",
    Exactness.EXACT,
    on="EMBEDDING_LOOKUP",
    clears="QUANT105",
    order=45,
    examples=[
        Example("gpu", "EMBEDDING_LOOKUP(i32[3], const(i4[5, 64](0.1, block=32)), out=f32[3, 64])")
    ],
)
def look_up_whole_numbers(op: Op, b: Builder, context: Context) -> Tensor:
    """Look up the rows of a blockwise table and their scales apart, and multiply them.

        EMBEDDING_LOOKUP(ids, table)  ->  EMBEDDING_LOOKUP(ids, integers) * GATHER(scales, ids)

    The integers and the scales stay as they are stored, and a layer that shares them still does.
    """
    table = op.data
    scales = need(table.quantization, "the table is not quantised")
    require(scales.per_block and scales.details["zero_points"] == -1, "it has zero points")
    require(table.rank == 2 and not table.external, "the table is not a matrix in the file")
    require(op.output.dtype is DType.FLOAT32, "its result is not float32")
    return looked_up(b, table, op["indices"])


@rewrite(
    "repeat-the-scale",
    Exactness.EXACT,
    on="FULLY_CONNECTED",
    clears="HAZ161",
    dynamic=True,
    order=30,
    examples=[Example("gpu in LiteRT-LM", "FULLY_CONNECTED(f32[1, 8], const(i8[4, 8](0.01)))")],
)
def repeat_the_scale(op: Op, b: Builder, context: Context) -> Tensor:
    """Give each output of a layer its own copy of the weights' one scale.

    FULLY_CONNECTED(x, w(scale s))  ->  FULLY_CONNECTED(x, w(scales [s, s, ...]))
    """
    scales, weights = need(op.weights.quantization, "it is not quantised"), op.weights.copy()
    require(scales.per_tensor and not scales.zero_point.any(), "its weights are not symmetric")
    weights.quantization = Quantization.affine(scales.scale.repeat(weights.shape[0]))
    return b.again(op, *op.inputs_with(weights=weights))
