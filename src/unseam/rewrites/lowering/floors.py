"""Rounding to whole numbers, for a target that has only some of the ops that do it."""

from unseam.ir import Builder, DType, Op, Tensor
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "floor-division-by-remainder",
    Exactness.EXACT,
    on="FLOOR_DIV",
    clears="TYPE901",
    dynamic=True,
    examples=[
        Example("qualcomm", "FLOOR_DIV(i32[1, 17], 48)"),
        Example("qualcomm", "FLOOR_DIV(i32[2, 4], [3, -3, 1, -7])"),
    ],
)
@any_size
def floor_division_by_remainder(op: Op, b: Builder, context: Context) -> Tensor:
    """Divide integers, and correct the quotient by the remainder that flooring leaves.

        FLOOR_DIV(a, b)  ->  q = DIV(a, b); q - DIV(FLOOR_MOD(a, b) - (a - q * b), b)

    The second division is exact, so it does not matter which way the target's DIV rounds.
    """
    dividend, divisor = op.inputs
    require(op.output.dtype is DType.INT32, "it does not divide int32")
    quotient = b.op("DIV", dividend, divisor)
    remainder = b.op("SUB", dividend, b.op("MUL", quotient, divisor))
    # This is 0 or the divisor. The other way round, it would overflow for the least divisor.
    excess = b.op("SUB", b.op("FLOOR_MOD", dividend, divisor), remainder)
    return b.op("SUB", quotient, b.op("DIV", excess, divisor))


@rewrite(
    "floor-as-division",
    Exactness.EXACT,
    on="CEIL FLOOR",
    clears="OP",
    dynamic=True,
    examples=[Example("intel-npu", "FLOOR(f32[2, 8])"), Example("intel-npu", "CEIL(f32[2, 8])")],
)
@any_size
def floor_as_division(op: Op, b: Builder, context: Context) -> Tensor:
    """Round down or up by a flooring division.

    FLOOR(x)  ->  FLOOR_DIV(x, 1);  CEIL(x)  ->  MUL(FLOOR_DIV(x, -1), -1)
    """
    x = op.inputs[0]
    require(x.dtype is DType.FLOAT32, "its data is not float32")
    if op.type == "FLOOR":
        return b.op("FLOOR_DIV", x, 1.0)
    return b.op("MUL", b.op("FLOOR_DIV", x, -1.0), -1.0)


@rewrite(
    "round-as-floor",
    Exactness.EXACT,
    on="ROUND",
    clears="OP",
    dynamic=True,
    examples=[Example("intel-npu", "ROUND(MUL(FLOOR(MUL(f32[2, 8], 8.0)), 0.25))")],
)
@any_size
def round_as_floor(op: Op, b: Builder, context: Context) -> Tensor:
    """Round down, and add one where that is nearer, or as near and even.

    ROUND(x)  ->  f = FLOOR(x); f + (x - f > 0.5 or (x - f == 0.5 and f is odd))
    """
    x = op.inputs[0]
    require(x.dtype is DType.FLOAT32, "its data is not float32")
    below = b.op("FLOOR", x)
    fraction = b.op("SUB", x, below)
    odd = b.op("EQUAL", b.op("FLOOR_MOD", below, 2.0), 1.0)
    tie = b.op("LOGICAL_AND", b.op("EQUAL", fraction, 0.5), odd)
    up = b.op("LOGICAL_OR", b.op("GREATER", fraction, 0.5), tie)
    return b.op("ADD", below, b.cast(up, DType.FLOAT32))
