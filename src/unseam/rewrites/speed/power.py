import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


@rewrite(
    "power-by-logarithm",
    Exactness.ROUNDING,
    on="POW",
    clears="OP",
    order=60,
    examples=[Example("xnnpack", "POW(EXP(f32[16, 64]), -0.75)")],
)
def power_by_logarithm(op: Op, b: Builder, context: Context) -> Tensor:
    """Raise to a constant, fractional power with ops that are vectorised.

        POW(x, p)  ->  EXP(LOG(x) * p)

    Where `x` is negative, infinite or NaN, XNNPACK's LOG and EXP may give a finite number, as they
    do in any model.
    """
    require(op.output.dtype is DType.FLOAT32, "its data is not float32")
    exponent = need(real_value(op.inputs[1]), "the exponent is computed at run time")
    require(np.all(exponent != np.round(exponent)), "a whole exponent is defined for negative x")
    return b.op("EXP", b.op("MUL", b.op("LOG", op.inputs[0]), op.inputs[1]))
