"""Ops that choose: by a condition, by position, or by the largest value."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.shapes import padded_to_rank, with_new_dim
from unseam.lowering.axes import around, position_in_view
from unseam.lowering.conversions import as_float32, as_int32
from unseam.lowering.movement import counting, spread
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

I32 = DType.INT32
_LATER_TIE = "HAZ152"
_LONG = 2**16  # stands for an open dimension


@rewrite(
    "select-without-broadcast",
    Exactness.EXACT,
    on=opset.SELECTS,
    clears="SIZE RANK VER HAZ",
    order=45,
    examples=[
        Example("gpu", "SELECT_V2(bool[1, 1, 3, 4], f32[1, 2, 3, 1], const(f32[1, 1, 1, 1]))"),
        Example(
            "gpu",
            """
            x = RESHAPE(f32[2, 3, 4, 4], [2, 3, 2, 2, 4])
            RESHAPE(SELECT(bool[2], x, TANH(x)), [2, 3, 4, 4])
            """,
        ),
    ],
)
def select_without_broadcast(op: Op, b: Builder, context: Context) -> Tensor:
    """Give each branch of a selection the shape of the output, or make it a scalar.

    SELECT_V2(c, a[3,1], b[3,4])  ->  SELECT_V2(c, TILE(a, [1,4]), b)
    """
    condition, shape = op["condition"], op.output.shape
    if op.type == "SELECT" and condition.rank == 1:  # it chooses whole rows
        condition = b.reshape(condition, (-1, *(1 for _ in shape[1:]))[: len(shape)])
    condition = b.reshape(condition, padded_to_rank(condition.shape, len(shape)))

    def branch(x: Tensor) -> Tensor:
        return b.reshape(x, ()) if x.size == 1 and x.is_constant else spread(b, x, shape)

    branches = [branch(x) for x in op.inputs[1:]]
    if all(x.shape != shape for x in branches):
        condition = spread(b, condition, shape)
    same = op.type == "SELECT_V2" and (condition, *branches) == op.inputs
    require(not same, "its operands have those shapes already")
    return b.op("SELECT_V2", condition, *branches, out=op.output.like())


@rewrite(
    "one-hot-as-comparison",
    Exactness.EXACT,
    on="ONE_HOT",
    clears="OP ATTR TYPE CONST RANK HAZ",
    examples=[
        Example("gpu", "ONE_HOT(i32[2, 3], 4, 1.0, 0.0, axis=1)"),
        Example("gpu", "ONE_HOT(i32[2, 3], 4, 5, -1, axis=-1)"),
    ],
)
def one_hot_as_comparison(op: Op, b: Builder, context: Context) -> Tensor:
    """Compare each index with every position.

    ONE_HOT(i, n, on, off)  ->  SELECT_V2(i == [0, ..., n-1], on, off)
    """
    index, _, on, off = op.inputs
    constant_ints(op["depth"], "depth")
    require(op.output.size, "its result is empty")
    axis = op.options["axis"] % op.output.rank
    view, along = around(op.output.shape, axis), position_in_view(op.output.rank, axis)
    single = around(with_new_dim(index.shape, axis, 1), axis)
    positions = b.constant(counting(view, along), index.dtype)
    hot = b.op("EQUAL", spread(b, b.reshape(index, single), view), positions)
    if (on.ints(), off.ints()) == ([1], [0]):
        return b.reshape(b.cast(hot, op.output.dtype), op.output.shape)
    return b.reshape(b.op("SELECT_V2", hot, on, off), op.output.shape)


@rewrite(
    "arg-min-as-arg-max",
    Exactness.EXACT,
    on="ARG_MIN",
    clears="OP",
    dynamic=True,
    examples=[
        Example("gpu", "ARG_MIN(f32[1, 2, 3, 8], 3, output_type=i32)"),
        Example("gpu", "ARG_MIN(u8[1, 2, 3, 8](0.1, 7), 3, output_type=i32)"),
    ],
)
@any_size
def arg_min_as_arg_max(op: Op, b: Builder, context: Context) -> Tensor:
    """Find the largest of the negated values.

        ARG_MIN(x)  ->  ARG_MAX(NEG(x))

    The first of equals must still win. Where a target's ARG_MAX may give a later one, the values
    are compared with their minimum instead, as in `integer-arg-extreme`.
    """
    x, axis = op.data, constant_ints(op["axis"], "axis")
    require(x.dtype.is_float or x.quantization, "it compares integers")
    trial = Builder()
    shape = tuple(_LONG if size < 0 else size for size in x.signature or x.shape)
    trial.op("ARG_MAX", Tensor("", DType.FLOAT32, shape), axis, output_type=I32)
    if context.finds(trial.ops[0], _LATER_TIE):
        require(not x.signature or x.signature[axis[0]] >= 0, DYNAMIC)
        return _first_extreme(op, b, _comparable(b, x))
    return b.op("ARG_MAX", b.op("NEG", _comparable(b, x)), axis, **op.options)


@rewrite(
    "integer-arg-extreme",
    Exactness.EXACT,
    on=opset.ARG_EXTREMES,
    clears="OP TYPE HAZ152",
    order=55,
    examples=[
        Example("gpu", "ARG_MAX(GREATER(f32[2, 200], 0.9), 1, output_type=i32)"),
        Example("gpu", "ARG_MAX(RELU6(f32[1, 70, 2, 4]), 1, output_type=i32)"),
        Example("gpu", "ARG_MIN(i32[2, 9], -1, output_type=i32)"),
        Example("gpu", "ARG_MIN(bool[2, 9, 3], 1, output_type=i32)"),
    ],
)
def integer_arg_extreme(op: Op, b: Builder, context: Context) -> Tensor:
    """Find the first position that holds the extreme, without leaving the integers.

        ARG_MAX(x)  ->  REDUCE_MIN((x == REDUCE_MAX(x)) * (positions - n)) + n

    A cast to float would confuse large values on a GPU that computes in float16. Floats get this
    form where a target's ARG_MAX may give a later one of equal maxima.
    """
    x = op.data
    require(x.size, "it is empty")
    if x.dtype.is_float or x.quantization:
        require(context.finds(op, _LATER_TIE), "it does not compare plain int32 or bool")
        return _first_extreme(op, b, _comparable(b, x))
    require(x.dtype in (I32, DType.BOOL), "it does not compare plain int32 or bool")
    return _first_extreme(op, b, as_int32(b, x))


def _comparable(b: Builder, x: Tensor) -> Tensor:
    """Floats that tie where `x` does. DEQUANTIZE rounds a tensor's last elements another way."""
    real = as_float32(b, x)
    if not (x.quantization and x.quantization.per_tensor and x.dtype.bits == 8):
        return real
    steps = b.op("ADD", b.op("DIV", real, float(x.quantization.scale[0])), 0.5)
    return b.op("FLOOR", steps)


def _first_extreme(op: Op, b: Builder, x: Tensor) -> Tensor:
    (axis,) = constant_ints(op["axis"], "axis")
    flat = 1, math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis:][1:])
    view, along = (x.shape, axis % x.rank) if x.is_dynamic else (flat, 2)
    values = b.reshape(x, view)
    extreme = b.op(op.type.replace("ARG", "REDUCE"), values, [along], keep_dims=True)
    found = b.cast(b.op("EQUAL", values, extreme), I32)
    # Counting from -n makes every position that was found less than every one that was not.
    count = view[along]
    first = b.op("REDUCE_MIN", b.op("MUL", found, counting(view, along) - count), [along])
    return b.cast(b.reshape(b.op("ADD", first, count), op.output.shape), op.output.dtype)


@rewrite(
    "diagonal-as-select",
    Exactness.EXACT,
    on="MATRIX_DIAG MATRIX_SET_DIAG",
    clears="OP",
    examples=[
        Example("gpu", "MATRIX_DIAG(f32[2, 3], out=f32[2, 3, 3])"),
        Example("gpu", "MATRIX_SET_DIAG(f32[2, 4, 3], f32[2, 3])"),
    ],
)
def diagonal_as_select(op: Op, b: Builder, context: Context) -> Tensor:
    """Choose the diagonal with a constant mask.

    MATRIX_DIAG(d)  ->  SELECT_V2(identity matrix, d, 0)
    """
    y, diagonal = op.output, op.inputs[-1]
    require(y.size, "its result is empty")
    rows, columns = y.shape[-2:]
    view = 1, y.size // (rows * columns), rows, columns
    line = (1, view[1], rows, 1) if rows <= columns else (1, view[1], 1, columns)
    if op.type == "MATRIX_DIAG":  # LiteRT stores 0 here, whatever the zero point
        others = b.constant(0, y.dtype, y.quantization)
    else:
        others = b.reshape(op.data, view)
    mask = np.eye(rows, columns, dtype=bool)[None, None]
    chosen = b.op("SELECT_V2", mask, spread(b, b.reshape(diagonal, line), view), others)
    return b.reshape(chosen, y.shape)
