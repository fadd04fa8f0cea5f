import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.floats import SINGLE
from unseam.ir.ranges import value_range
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

    XNNPACK's LOG of infinity can be 88, so unless `x` is known to be finite, two more ops keep
    that infinite. Where `x` is negative or NaN, its EXP may give a number, as it does in any model.
    """
    x = op.inputs[0]
    require(op.output.dtype is DType.FLOAT32, "its data is not float32")
    exponent = need(real_value(op["right"]), "the exponent is computed at run time")
    require(np.all(exponent != np.round(exponent)), "a whole exponent is defined for negative x")
    logarithm = b.op("LOG", x)
    if value_range(x)[1] > SINGLE.largest and any(target.on_cpu for target in context.targets):
        # The difference is infinite where `x` is. Elsewhere it is no more than the logarithm.
        logarithm = b.op("MAXIMUM", logarithm, b.op("SUB", x, SINGLE.largest))
    return b.op("EXP", b.op("MUL", logarithm, op["right"]))
