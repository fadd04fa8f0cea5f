import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.floats import HALF
from unseam.lowering.terms import Term
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite

_TERMS = 5
_TINY = 1e-30


def _series() -> list[float]:
    """Coefficients of atan(t) / t in powers of t squared, for t from 0 to 1, highest first."""
    fit = Chebyshev.interpolate(lambda s: np.arctan(s**0.5) / s**0.5, _TERMS - 1, domain=[0, 1])
    return [float(coefficient) for coefficient in fit.convert(kind=Polynomial).coef[::-1]]


@rewrite(
    "atan2-as-polynomial",
    Exactness.APPROXIMATE,
    on="ATAN2",
    clears="OP",
    opt_in="approximate",
    dynamic=True,
    examples=[Example("xnnpack", "ATAN2(f32[1, 32, 257], f32[1, 32, 257])")],
)
@any_size
def atan2_as_polynomial(op: Op, b: Builder, context: Context) -> Tensor:
    """Find the angle in the first octant with a polynomial, and reflect it into place.

        ATAN2(y, x)  ->  polynomial(min(|x|, |y|) / max(|x|, |y|)), reflected

    Speech models take the phase of a spectrum this way. The angle is within 0.00005 radians. A
    negative zero counts as positive, and values below 1e-30 or infinite ones are not handled. For
    a target that may compute in float16, nor are points within 0.0001 of the origin.
    """
    y, x = op.inputs
    require(x.dtype is DType.FLOAT32, "it is not float32")
    in_half = context.may_use_float16
    tiny = HALF.least_normal if in_half else _TINY

    def signed(value: Tensor, by: Tensor) -> Tensor:
        """`value`, negated where `by` is negative. The targets that need this lack comparisons."""
        if in_half:  # no one constant is large enough
            by = b.op("RELU_N1_TO_1", b.op("MUL", by, 2 / tiny))
        return b.op("MUL", value, b.op("RELU_N1_TO_1", b.op("ADD", b.op("MUL", by, 2 / tiny), 1.0)))

    def reflected(angle: Tensor, about: float, unless_positive: Tensor) -> Tensor:
        return b.op("ADD", signed(b.op("SUB", angle, about), unless_positive), about)

    across, up = b.op("ABS", x), b.op("ABS", y)
    longer = b.op("MAXIMUM", b.op("MAXIMUM", across, up), tiny)
    ratio = b.op("DIV", b.op("MINIMUM", across, up), longer)
    total = Term(b, b.op("MUL", ratio, ratio)).polynomial(_series()).tensor
    quadrant = reflected(b.op("MUL", total, ratio), math.pi / 4, b.op("SUB", across, up))
    return signed(reflected(quadrant, math.pi / 2, x), y)
