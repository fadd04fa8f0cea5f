"""Elementwise ops whose formula on the GPU holds for only some operands."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


@rewrite(
    "unfuse-integer-activation",
    Exactness.EXACT,
    on="ADD DIV MUL SUB",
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
    "power-of-any-sign",
    Exactness.ROUNDING,
    on="POW",
    clears="HAZ114",
    order=55,
    examples=[
        Example("gpu", "POW(f32[1, 4], [-1.0, 0.0, 3.0, 4.0])"),
        Example("gpu", "POW(2.0, f32[1, 8])"),
    ],
)
def power_of_any_sign(op: Op, b: Builder, context: Context) -> Tensor:
    """Raise to a power without giving POW a negative base.

        POW(x, n)  ->  POW(ABS(x), n), times SIGN(x) where n is odd
        POW(2, x)  ->  EXP(x * log 2)

    It takes over where `power-as-products` would need too many, or the exponents differ.
    """
    (x, y), (base, exponent) = op.inputs, map(real_value, op.inputs)
    require(x.dtype is DType.FLOAT32, "it is not float32")
    if exponent is None:
        base = need(base, "both operands are computed at run time")
        require(np.all((base > 0) & (base != 1) & np.isfinite(base)), "the base has no logarithm")
        return b.op("EXP", b.op("MUL", y, np.log(base)))
    require(np.all(exponent == np.round(exponent)), "an exponent is not a whole number")
    power, odd = b.op("POW", b.op("ABS", x), y), np.abs(np.fmod(exponent, 2))
    if not odd.any():
        return power
    return b.op("MUL", power, b.op("ADD", b.op("MUL", b.op("SIGN", x), odd), np.asarray(1 - odd)))


@rewrite(
    "leaky-relu-of-any-slope",
    Exactness.ROUNDING,
    on="LEAKY_RELU",
    clears="HAZ115",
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
