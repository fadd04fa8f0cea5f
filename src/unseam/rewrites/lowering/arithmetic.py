"""Elementwise arithmetic that a target lacks."""

from bisect import bisect_left

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor, opset
from unseam.ir.floats import HALF, NEARLY_HALF
from unseam.ir.values import real_value
from unseam.lowering.movement import combined
from unseam.lowering.norms import is_positive
from unseam.lowering.terms import Term
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.lowering.blocks import require_modest
from unseam.rewrites.lowering.precision import require_constants_fit
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_LARGEST_EXPONENT = 16
_MOST_IN_ORDER = 3  # LiteRT may share a longer ADD_N out among threads


@rewrite(
    "sum-as-adds",
    Exactness.ROUNDING,
    on="ADD_N",
    clears="OP TYPE",
    dynamic=True,
    exact_if=lambda op: len(op.inputs) <= _MOST_IN_ORDER or not op.output.dtype.is_float,
    examples=[
        Example("gpu", "ADD_N(f32[1, 4, 4, 8], f32[1, 4, 4, 8], f32[1, 4, 4, 8])"),
        Example("xnnpack", "ADD_N(f32[1, 16, 16, 8], f32[1, 16, 16, 8])"),
    ],
)
@any_size
def sum_as_adds(op: Op, b: Builder, context: Context) -> Tensor:
    """Add several tensors two at a time.

    ADD_N(a, b, c)  ->  ADD(ADD(a, b), c)
    """
    return combined(b, "ADD", op.inputs)


@rewrite(
    "power-as-products",
    Exactness.ROUNDING,
    on="POW",
    clears="OP TYPE HAZ",
    dynamic=True,
    exact_if=lambda op: _is_multiplied_out(op),
    examples=[
        Example("gpu", "POW(i32[1, 2, 3, 4], 3)"),
        Example("xnnpack", "POW(f32[1, 16, 16, 8], 3.0)"),
        Example("xnnpack", "POW(EXP(f32[1, 16, 16, 8]), -0.5)"),
    ],
)
@any_size
def power_as_products(op: Op, b: Builder, context: Context) -> Tensor:
    """Raise to a small constant power by multiplying, or by a square root.

    POW(x, 3)  ->  MUL(MUL(x, x), x)
    """
    x = op.inputs[0]
    exponents = np.unique(need(real_value(op["right"]), "the exponent is computed at run time"))
    require(len(exponents) == 1 and x.size == op.output.size, "the exponent is not one number")
    require(op["right"].size == 1 or not x.is_dynamic, "the exponent may broadcast the base")
    exponent = float(exponents[0])
    if abs(exponent) == 0.5:
        return b.reshape(_root(Term(b, x), inverse=exponent < 0).tensor, op.output.shape)
    small = exponent.is_integer() and 0 < abs(exponent) <= _LARGEST_EXPONENT
    require(small and (exponent > 0 or x.dtype.is_float), "the exponent is not a small integer")
    if exponent < 0:  # first, so that no step leaves the range between `1 / x` and the result
        x = b.op("DIV", b.constant_like(x, 1), x)
    power = x
    for bit in f"{int(abs(exponent)):b}"[1:]:
        power = b.op("MUL", power, power)
        if bit == "1":
            power = b.op("MUL", power, x)
    return b.reshape(power, op.output.shape)


def _root(x: Term, inverse: bool) -> Term:
    if is_positive(x):
        return x.op("RSQRT" if inverse else "SQRT")
    # POW drops the sign of a zero, where SQRT keeps it. XNNPACK's RSQRT of zero is NaN.
    root = abs(x.op("SQRT"))
    return 1 / root if inverse else root


def _is_multiplied_out(op: Op) -> bool:
    """Whether LiteRT's kernel forms the same products, as it does to broadcast a whole exponent."""
    base, exponent = op.inputs
    value = real_value(exponent)
    whole = value is not None and value.size == 1 and value.item() >= 1
    return base.dtype.is_integer or (whole and base.shape != exponent.shape)


@rewrite(
    "squared-difference-as-product",
    Exactness.EXACT,
    on="SQUARED_DIFFERENCE",
    clears="OP TYPE",
    dynamic=True,
    examples=[Example("gpu", "SQUARED_DIFFERENCE(i32[1, 2, 3, 4], const(i32[1, 2, 3, 4]))")],
)
@any_size
def squared_difference_as_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Subtract, then multiply.

    SQUARED_DIFFERENCE(a, b)  ->  d = SUB(a, b); MUL(d, d)
    """
    require(not op.output.quantization, "the difference would need a scale of its own")
    difference = b.op("SUB", *op.inputs)
    return b.op("MUL", difference, difference)


@rewrite(
    "distinct-operands",
    Exactness.EXACT,
    on=opset.BINARY
    | opset.names(
        """BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D DYNAMIC_UPDATE_SLICE FULLY_CONNECTED PACK SELECT
        SELECT_V2 TRANSPOSE_CONV"""
    ),
    clears="OP101 LOAD104",
    examples=[
        Example("gpu", "x = f32[1, 2, 3, 4]; TANH(MAXIMUM(x, x))"),
        Example("gpu", "x = f32[1, 2, 3, 4]; NOT_EQUAL(x, x)"),
        Example("gpu", "x = f32[1, 4, 4]; BATCH_MATMUL(x, x, adj_y=True)"),
    ],
)
def distinct_operands(op: Op, b: Builder, context: Context) -> Tensor:
    """Give an op a copy of a tensor that it reads twice.

        NOT_EQUAL(x, x)  ->  NOT_EQUAL(copy of x, x)

    The result is not taken to be constant, since such ops are how models test for NaN.
    """
    # The earlier one is copied: a GPU's copy has zeros in its unused channels, unfit to divide by.
    repeated = [x in op.inputs[at:] and not x.is_constant for at, x in enumerate(op.inputs, 1)]
    require(any(repeated), "its operands differ")
    if op.type in ("LOGICAL_AND", "LOGICAL_OR", "MAXIMUM", "MINIMUM"):
        return op.inputs[0]
    pairs = zip(op.inputs, repeated, strict=True)
    operands = [b.op("RESHAPE", x, x.shape) if again else x for x, again in pairs]
    return b.op(op.type, *operands, out=op.output.like(), **op.options)


@rewrite(
    "repeat-scalar",
    Exactness.EXACT,
    on=opset.BINARY,
    clears="TYPE102 HAZ151",
    order=55,
    examples=[
        Example("gpu", "LOGICAL_OR(bool[1, 2, 3, 4], True)"),
        Example("gpu", "ADD(i32[1, 2, 3, 4], 33554433)"),
    ],
)
def repeat_scalar(op: Op, b: Builder, context: Context) -> Tensor:
    """Store a scalar constant at the size of the other operand.

    LOGICAL_OR(x[2,4], true)  ->  LOGICAL_OR(x, true[2,4])
    """
    shape = op.output.shape
    require_modest(op.output.size)

    def repeated(x: Tensor) -> Tensor:
        if x.size != 1 or (value := x.value) is None:
            return x
        return b.constant(np.full(shape, value.item(), value.dtype), x.dtype, x.quantization)

    require(op.output.size > 1, "its result is a scalar too")
    return b.again(op, *map(repeated, op.inputs))


@rewrite(
    "fake-quant-as-arithmetic",
    Exactness.ROUNDING,
    on="FAKE_QUANT",
    clears="OP",
    dynamic=True,
    examples=[Example("gpu", "FAKE_QUANT(f32[1, 2, 3, 4], min=-0.3, max=0.8, num_bits=8)")],
)
@any_size
def fake_quant_as_arithmetic(op: Op, b: Builder, context: Context) -> Tensor:
    """Clamp and round with plain arithmetic.

        FAKE_QUANT(x)  ->  FLOOR((clamp(x) - low) / step + 0.5) * step + low

    An op with more steps or finer ones than float16 can count stays off an accelerator.
    """
    require(not op.options["narrow_range"], "LiteRT has no kernel for a narrow range")
    least, most = np.float32(op.options["min"]), np.float32(op.options["max"])
    require(least < most and 2 <= op.options["num_bits"] <= 16, "its range is not valid")
    levels = np.float32(2 ** op.options["num_bits"] - 1)
    countable = levels < HALF.largest_whole / 2 or not context.may_use_float16
    require(countable, "float16 cannot count its steps")
    # The range shifts so that zero falls on a step. Float32 throughout, as in the kernel.
    step = (most - least) / levels
    zero = np.float32(np.floor(np.clip(-least / step, 0, levels).astype(np.float64) + 0.5))
    low, high = -zero * step, (levels - zero) * step
    clamped = b.op("MINIMUM", b.op("MAXIMUM", op.data, float(low)), float(high))
    steps = b.op("MUL", b.op("SUB", clamped, float(low)), float(np.float32(1) / step))
    rounded = b.op("FLOOR", b.op("ADD", steps, NEARLY_HALF))
    result = b.op("ADD", b.op("MUL", rounded, float(step)), float(low))
    require_constants_fit(b, context)
    return result


@rewrite(
    "bucketize-as-comparisons",
    Exactness.EXACT,
    on="BUCKETIZE",
    clears="OP",
    examples=[Example("gpu", "BUCKETIZE(f32[2, 6], boundaries=[-0.5, 0.0, 0.25], out=i32[2, 6])")],
)
def bucketize_as_comparisons(op: Op, b: Builder, context: Context) -> Tensor:
    """Find each value's bucket by counting the boundaries above it.

        BUCKETIZE(x, edges)  ->  count - SUM(x < edges)

    Integers are compared as integers. Floats stay off an accelerator unless float16 holds every
    boundary, and the whole numbers beside it.
    """
    x, edges = op.inputs[0], need(op.options["boundaries"] or None, "it has no boundaries")
    require(x.dtype in (DType.FLOAT32, DType.INT32), f"it compares {x.dtype}")
    require_modest(x.size * len(edges))
    limits = np.array(edges, np.float32)
    if x.dtype is DType.INT32:
        limits = np.array(_least_integers(limits), np.int32)
        require(limits.size, "no integer reaches a boundary")
    elif context.may_use_float16:
        finite = limits[np.isfinite(limits)]
        held = np.all(np.abs(finite) < HALF.largest_whole) and np.all(
            finite.astype(np.float16) == finite
        )
        require(held, "float16 would move a boundary")
    column = b.reshape(x, (1, 1, x.size, 1))
    below = b.op("LESS", b.op("TILE", column, [1, 1, 1, limits.size]), limits.reshape(1, 1, 1, -1))
    above = b.op("SUM", b.cast(below, DType.INT32), [3], keep_dims=True)
    return b.reshape(b.op("SUB", limits.size, above), x.shape)


def _least_integers(edges: Array) -> list[int]:
    """The first int32 to reach each edge that any does. LiteRT rounds it to float32 to compare."""
    low, high = DType.INT32.limits
    integers = range(low, high + 1)
    firsts = (low + bisect_left(integers, edge, key=np.float32) for edge in edges)
    return [first for first in firsts if first <= high]
