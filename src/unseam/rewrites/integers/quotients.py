"""Roots and quotients, for chips whose only division is a table of reciprocal square roots."""

import math

from unseam.ir import Builder, DType, Op, Quantization, Tensor
from unseam.ir.ranges import type_range, value_range
from unseam.rewrites.integers.islands import stored_operand
from unseam.rewrites.quantisation.floating import step
from unseam.rewrites.rewrite import Context, Exactness, Example, produced_by, require, rewrite

_INT16_MAX = 32767
_TABLE_PITCH = 128  # int16 tables interpolate between entries this far apart
# At k steps from zero the table is off by 0.047 / k**2. Squared, that is a step in 255 at k = 5.
_LEAST_DIVISOR_STEPS = 6


def _int16(shape: tuple[int, ...], scale: float) -> Tensor:
    return Tensor("", DType.INT16, shape, Quantization.affine(scale))


def _finer(x: Tensor) -> Tensor:
    """An int16 tensor that holds each value of `x` exactly, on an entry of a table."""
    return _int16(x.shape, step(x) / _TABLE_PITCH)


def _reciprocal_root(b: Builder, wide: Tensor, least: float) -> Tensor:
    return b.op("RSQRT", wide, out=_int16(wide.shape, 1 / math.sqrt(least) / _INT16_MAX))


def _computed_by(op: Op, op_type: str) -> Op:
    """The op itself, or the float op whose result it quantises."""
    inner = op if op.type == op_type else produced_by(op.inputs[0], op_type)
    require(op.output.quantization and inner.activation == "NONE", "it does not end in integers")
    return inner


@rewrite(
    "root-by-table",
    Exactness.ROUNDING,
    on="QUANTIZE SQRT",
    clears="TYPE801 OP",
    examples=[
        Example(
            "ethos-u55",
            "QUANTIZE(SQRT(DEQUANTIZE(i8[8, 64](15.0, -128))), out=i8[8, 64](0.2425, -128))",
        ),
        Example("ethos-u85", "SQRT(i8[8, 64](0.01, -128), out=i8[8, 64](0.007, -128))"),
    ],
)
def root_by_table(op: Op, b: Builder, context: Context) -> Tensor:
    """Take the square root of int8 data as a product with its reciprocal root, in int16.

    SQRT(x)  ->  MUL(x, RSQRT(x))
    """
    x, y = stored_operand(_computed_by(op, "SQRT").inputs[0]), stored_operand(op.output)
    require(value_range(x)[0] >= 0, "its input could be negative")
    require(math.sqrt(step(x)) < 32 * step(y), "its output is too fine for the table")
    wide = b.quantize(x, _finer(x))
    return b.quantize(b.op("MUL", wide, _reciprocal_root(b, wide, step(x)), out=_finer(y)), y)


@rewrite(
    "quotient-by-table",
    Exactness.ROUNDING,
    on="DIV QUANTIZE",
    clears="TYPE801 OP",
    examples=[
        Example(
            "ethos-u55",
            """
            d = ADD(i8[8, 64](0.25, -128), const(i8[1](0.02), 100), out=i8[8, 64](0.26, -128))
            q = DIV(DEQUANTIZE(i8[8, 64](0.004, -128)), DEQUANTIZE(d))
            QUANTIZE(q, out=i8[8, 64](0.002, -128))
            """,
        )
    ],
)
def quotient_by_table(op: Op, b: Builder, context: Context) -> Tensor:
    """Divide int8 data by multiplying twice by the divisor's reciprocal root, in int16.

        DIV(x, d)  ->  MUL(MUL(x, RSQRT(d)), RSQRT(d))

    The divisor must be proved positive, and well away from zero.
    """
    x, divisor = map(stored_operand, _computed_by(op, "DIV").inputs)
    y, (least, most) = stored_operand(op.output), value_range(divisor)
    steps = math.floor(least / step(divisor))
    require(steps >= _LEAST_DIVISOR_STEPS, "the divisor could be near zero")
    root = _reciprocal_root(b, b.quantize(divisor, _finer(divisor)), steps * step(divisor))
    # A first product beyond this saturates the output, whatever the divisor.
    largest = max(map(abs, type_range(y))) * math.sqrt(most)
    half = b.op("MUL", b.quantize(x, _finer(x)), root, out=_int16(y.shape, largest / _INT16_MAX))
    return b.quantize(b.op("MUL", half, root, out=_finer(y)), y)


@rewrite(
    "floor-div-as-div",
    Exactness.EXACT,
    on="FLOOR_DIV",
    clears="OP",
    examples=[Example("ethos-u85", "FLOOR_DIV(ARG_MAX(i8[4, 64](0.1), 1, output_type=i32), 8)")],
)
def floor_div_as_div(op: Op, b: Builder, context: Context) -> Tensor:
    """Use the division that rounds towards zero, where no operand is negative.

    FLOOR_DIV(index, width)  ->  DIV(index, width)
    """
    x, divisor = op.inputs
    require(x.dtype is DType.INT32 and not x.quantization, "its operands are not plain int32")
    require(value_range(x)[0] >= 0 < value_range(divisor)[0], "an operand could be negative")
    return b.op("DIV", x, divisor)
