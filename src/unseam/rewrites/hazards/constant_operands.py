"""Constants that the GPU stores in one way and reads in another."""

import numpy as np

from unseam.ir import Builder, DType, Op, Quantization, Tensor, opset
from unseam.ir.shapes import padded_to_rank
from unseam.ir.values import real_value, stored_source
from unseam.lowering.movement import tiled
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.common import float16_source


@rewrite(
    "repeat-over-batch",
    Exactness.EXACT,
    on=opset.BINARY,
    clears="HAZ102",
    examples=[Example("gpu", "SUB(f32[1, 1, 3, 4], const(f32[2, 1, 3, 4]))")],
)
def repeat_over_batch(op: Op, b: Builder, context: Context) -> Tensor:
    """Repeat a computed operand over the batch that only the constant has.

    ADD(x[1,1,3,4], c[2,1,3,4])  ->  ADD(TILE(x, [2,1,1,1]), c)
    """
    shape = op.output.shape

    def repeated(x: Tensor) -> Tensor:
        own = padded_to_rank(x.shape, len(shape))
        return x if stored_source(x) else tiled(b, b.reshape(x, own), shape[:1] + own[1:])

    operands = tuple(map(repeated, op.inputs))
    require(operands != op.inputs, "its computed operand has the batch already")
    return b.again(op, *operands)


@rewrite(
    "compute-first-operand",
    Exactness.EXACT,
    on=opset.BINARY,
    clears="HAZ112",
    examples=[Example("gpu", "SUB(const(i32[2, 4]), i32[2, 4])")],
)
def compute_first_operand(op: Op, b: Builder, context: Context) -> Tensor:
    """Make an integer constant look computed, so that it stays the first operand.

    SUB(c, x)  ->  SUB(x * 0 + c, x)
    """
    constant, x = op.inputs
    require(constant.is_constant and x.dtype is DType.INT32, "it has no int32 constant first")
    return b.again(op, b.op("ADD", b.op("MUL", x, 0), constant), x)


@rewrite(
    "scale-each-row",
    Exactness.EXACT,
    on="EMBEDDING_LOOKUP",
    clears="HAZ119",
    order=45,
    examples=[Example("gpu", "EMBEDDING_LOOKUP(i32[8], const(i8[3, 4](0.1)), out=f32[8, 4])")],
)
def scale_each_row(op: Op, b: Builder, context: Context) -> Tensor:
    """Repeat the one scale of a lookup table for each of its rows.

    EMBEDDING_LOOKUP(i, table(0.1))  ->  EMBEDDING_LOOKUP(i, table([0.1, 0.1, ..]))
    """
    indices, table = op.inputs
    single = need(table.quantization, "the table is not quantised")
    require(single.per_tensor and not single.zero_point.any(), "the table has no single scale")
    require(table.is_constant and op.output.dtype.is_float, "the op does not dequantise the table")
    by_row = table.copy()
    by_row.quantization = Quantization.affine(np.repeat(single.scale, table.shape[0]))
    return b.again(op, indices, by_row)


@rewrite(
    "dequantise-computed-operand",
    Exactness.ROUNDING,
    on="BATCH_MATMUL",
    clears="HAZ203",
    examples=[Example("xnnpack", "BATCH_MATMUL(f32[2, 4], i8[4, 2](0.1))")],
)
def dequantise_computed_operand(op: Op, b: Builder, context: Context) -> Tensor:
    """Dequantise the int8 side of a float product, where that side is not stored.

    BATCH_MATMUL(x, q)  ->  BATCH_MATMUL(x, DEQUANTIZE(q))
    """
    x, other = op.inputs
    require(x.dtype.is_float and other.quantization, "it is not a product of float and int8")
    require(not other.is_constant, "the int8 side is stored")
    return b.again(op, x, b.dequantize(other))


@rewrite(
    "widen-constants",
    Exactness.EXACT,
    on=None,
    clears="HAZ125",
    order=40,
    examples=[Example("gpu", "SELECT_V2(bool[3, 4], DEQUANTIZE(const(f16[3, 4])), f32[3, 4])")],
)
def widen_constants(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Store as float32 the float16 constants of an op that cannot widen them itself.

    SELECT_V2(m, DEQUANTIZE(c16), x)  ->  SELECT_V2(m, c32, x)
    """

    def widened(tensor: Tensor) -> Tensor:
        value = real_value(tensor) if float16_source(tensor) is not tensor else None
        return tensor if value is None else b.constant(value)

    inputs = tuple(map(widened, op.inputs))
    require(inputs != op.inputs, "it has no float16 constants")
    return b.add(op.copy(inputs, [tensor.like() for tensor in op.outputs]))
