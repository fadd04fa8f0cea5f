"""Elementwise ops whose formula on the GPU holds for only some operands."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.ranges import value_range
from unseam.ir.values import real_value
from unseam.lowering.functions import (
    parity,
)
from unseam.lowering.terms import Term
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.targets.gpu.hazards.edges import is_multiplied_out, may_be_zero

_EXP_OVERFLOWS = 100


@rewrite(
    "unfuse-integer-activation",
    Exactness.EXACT,
    on=opset.ARITHMETIC,
    clears="HAZ113 ATTR900",
    examples=[Example("gpu", "SUB(i32[1, 8], i32[1, 8], fused_activation_function='RELU')")],
)
def unfuse_integer_activation(op: Op, b: Builder, context: Context) -> Tensor:
    """Clamp plain integers with ops of their own.

    SUB(a, b, RELU)  ->  MAXIMUM(SUB(a, b), 0)
    """
    plain = op.output.dtype in (DType.INT32, DType.INT64) and not op.output.quantization
    require(plain and op.activation != "NONE", "it has no activation on plain integers")
    return b.activate(b.again(op, *op.inputs, fused_activation_function="NONE"), op.activation)


@rewrite(
    "drop-ignored-activation",
    Exactness.EXACT,
    on="ADD AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D DIV MAX_POOL_2D MUL SUB",
    clears="HAZ141",
    order=25,
    dynamic=True,
    examples=[Example("gpu", "MUL(f32[1, 8], f32[1, 8], fused_activation_function='TANH')")],
)
def drop_ignored_activation(op: Op, b: Builder, context: Context) -> Tensor:
    """Remove a fused TANH that the CPU ignores, so that the GPU gives the CPU's answer.

    MUL(a, b, TANH)  ->  MUL(a, b)
    """
    require(op.activation == "TANH", "it has no fused TANH")
    options = op.options | {"fused_activation_function": "NONE"}
    return b.op(op.type, *op.inputs, out=op.output.like(), **options)


@rewrite(
    "power-of-any-sign",
    Exactness.ROUNDING,
    on="POW",
    clears="HAZ114",
    order=55,
    dynamic=True,
    examples=[
        Example("gpu", "POW(f32[1, 4], [-1.0, 0.0, 3.0, 4.0])"),
        Example("gpu", "POW(2.0, f32[1, 8])"),
        Example("gpu", "POW(f32[1, 8], FLOOR(ABS(f32[1, 8])))"),
    ],
)
@any_size
def power_of_any_sign(op: Op, b: Builder, context: Context) -> Tensor:
    """Raise to a power without giving POW a negative base, or a zero that it would get wrong.

        POW(x, n)  ->  POW(ABS(x), n), negated where x is negative and n is odd
        POW(x, -n)  ->  1 / POW(x, n), or EXP(n * LOG(x)) for any sign of n, if x can be 0
        POW(2, x)  ->  POW(4, x / 2)

    It takes over where `power-as-products` would need too many, or the exponents differ.
    """
    require(op.output.dtype is DType.FLOAT32, "it is not float32")
    x, y = (Term(b, operand) for operand in op.inputs)
    base, exponent = map(real_value, op.inputs)
    if exponent is None and base is not None and is_multiplied_out(x.tensor):
        return b.op("POW", np.asarray(base * base), (y * 0.5).tensor)
    require(op.output not in context.before_steps, "a whole result would not come out whole")
    is_signed = value_range(x.tensor)[0] < 0
    size = abs(x) if is_signed else x
    least, most = value_range(y.tensor)
    if least > 0 or not may_be_zero(x.tensor):
        power = size.op("POW", y)
    elif most < 0:
        power = 1 / size.op("POW", -y)
    else:
        # Where the exponent is 0 any base will do but 0, an infinity or a NaN.
        if may_be_zero(y.tensor):
            size = Term(b, b.op("SELECT_V2", b.op("EQUAL", y.tensor, 0.0), 1.0, size.tensor))
        # The clamp changes nothing, but keeps a shader compiler from making a POW of this again.
        power = (size.op("LOG") * y).op("MINIMUM", _EXP_OVERFLOWS).op("EXP")
    if not is_signed or (exponent is not None and not np.any(exponent % 2 == 1)):
        return power.tensor
    odd = parity(y)
    return (power * (x.op("SIGN").op("MINIMUM", 0) * (odd * 2) + 1)).tensor


@rewrite(
    "leaky-relu-of-any-slope",
    Exactness.ROUNDING,
    on="LEAKY_RELU",
    clears="HAZ115",
    exact_if=lambda op: op.output.dtype is DType.FLOAT32,
    examples=[
        Example("gpu", "LEAKY_RELU(f32[1, 8], alpha=1.5)"),
        Example("gpu", "LEAKY_RELU(i8[1, 8](0.1), alpha=-0.5, out=i8[1, 8](0.1, -128))"),
    ],
)
def leaky_relu_of_any_slope(op: Op, b: Builder, context: Context) -> Tensor:
    """Choose between the input and its multiple.

    LEAKY_RELU(x, 1.5)  ->  MINIMUM(x, x * 1.5)
    """
    x, slope = b.dequantize(op.inputs[0]), float(op.options["alpha"])
    require(x.dtype is DType.FLOAT32 and math.isfinite(slope), "it is not float32 or quantised")
    chosen = b.op("MINIMUM" if slope > 1 else "MAXIMUM", x, b.op("MUL", x, slope))
    return b.quantize(chosen, op.output)


@rewrite(
    "root-as-quotient",
    Exactness.ROUNDING,
    on="RSQRT",
    clears="HAZ207",
    dynamic=True,
    examples=[Example("xnnpack", "TANH(RSQRT(RELU(f32[64])))")],
)
def root_as_quotient(op: Op, b: Builder, context: Context) -> Tensor:
    """Divide by the square root, which gives the infinity at zero.

    RSQRT(x)  ->  DIV(1, SQRT(x))
    """
    x = op.inputs[0]
    require(x.dtype is DType.FLOAT32, "it is not float32")
    return b.op("DIV", 1.0, b.op("SQRT", x, out=x.like()), out=op.output.like())
