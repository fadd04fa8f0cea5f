"""Elementwise arithmetic that a target lacks."""

from functools import reduce

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.values import real_value
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.lowering.blocks import as_float32, require_modest
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_LARGEST_EXPONENT = 16


@rewrite(
    "sum-as-adds",
    Exactness.ROUNDING,
    on="ADD_N",
    clears="OP TYPE",
    dynamic=True,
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
    return reduce(lambda total, term: b.op("ADD", total, term), op.inputs)


@rewrite(
    "power-as-products",
    Exactness.ROUNDING,
    on="POW",
    clears="OP TYPE HAZ",
    dynamic=True,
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
    exponents = np.unique(need(real_value(op.inputs[1]), "the exponent is computed at run time"))
    require(len(exponents) == 1 and x.size == op.output.size, "the exponent is not one number")
    require(op.inputs[1].size == 1 or not x.is_dynamic, "the exponent may broadcast the base")
    exponent = float(exponents[0])
    if abs(exponent) == 0.5:
        return b.reshape(b.op("SQRT" if exponent > 0 else "RSQRT", x), op.output.shape)
    small = exponent.is_integer() and 0 < abs(exponent) <= _LARGEST_EXPONENT
    require(small and (exponent > 0 or x.dtype.is_float), "the exponent is not a small integer")
    power = x
    for bit in f"{int(abs(exponent)):b}"[1:]:
        power = b.op("MUL", power, power)
        if bit == "1":
            power = b.op("MUL", power, x)
    if exponent < 0:
        power = b.op("DIV", b.constant_like(x, 1), power)
    return b.reshape(power, op.output.shape)


@rewrite(
    "squared-difference-as-product",
    Exactness.ROUNDING,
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

        NOT_EQUAL(x, x)  ->  NOT_EQUAL(x, copy of x)

    The result is not taken to be constant, since such ops are how models test for NaN.
    """
    repeated = [x in op.inputs[:at] and not x.is_constant for at, x in enumerate(op.inputs)]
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
    """
    require(not op.options["narrow_range"], "LiteRT has no kernel for a narrow range")
    least, most = np.float32(op.options["min"]), np.float32(op.options["max"])
    require(least < most and 2 <= op.options["num_bits"] <= 16, "its range is not valid")
    levels = np.float32(2 ** op.options["num_bits"] - 1)
    # The range shifts so that zero falls on a step. Float32 throughout, as in the kernel.
    step = (most - least) / levels
    zero = np.float32(np.floor(np.clip(-least / step, 0, levels).astype(np.float64) + 0.5))
    low, high = -zero * step, (levels - zero) * step
    clamped = b.op("MINIMUM", b.op("MAXIMUM", op.inputs[0], float(low)), float(high))
    steps = b.op("MUL", b.op("SUB", clamped, float(low)), float(np.float32(1) / step))
    rounded = b.op("FLOOR", b.op("ADD", steps, 0.5))
    return b.op("ADD", b.op("MUL", rounded, float(step)), float(low))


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
    """
    x, edges = op.inputs[0], need(op.options["boundaries"] or None, "it has no boundaries")
    require(x.dtype in (DType.FLOAT32, DType.INT32), f"{x.dtype} does not fit float32")
    require_modest(x.size * len(edges))
    column = b.reshape(as_float32(b, x), (1, 1, x.size, 1))
    limits = np.array(edges, np.float32).reshape(1, 1, 1, -1)
    below = b.op("LESS", b.op("TILE", column, [1, 1, 1, len(edges)]), limits)
    above = b.op("SUM", b.cast(below, DType.INT32), [3], keep_dims=True)
    return b.reshape(b.op("SUB", len(edges), above), x.shape)
