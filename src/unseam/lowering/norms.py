"""Roots, sums of squares and norms.

In float16 a plain square overflows above 256, and loses its digits below 0.008. `hypotenuse`,
`windowed_root` and `standardised` hold for any operands that float16 can hold.
"""

import math
from collections.abc import Callable, Sequence

from unseam.ir.floats import HALF, SINGLE
from unseam.ir.ranges import value_range
from unseam.lowering.terms import Term

_HEADROOM = 128  # its square fits, and so does that square's share of a long mean
_BAND_SCALES = (2.0**-9, 2.0**-1, 2.0**7)
_BAND_TOP = 192  # above any element of a window that a band is chosen for
LARGEST_WINDOW = 2**13  # for `windowed_root`


def is_positive(x: Term) -> bool:
    """Whether it is sure not to be zero, even where tiny numbers are taken for zero."""
    return value_range(x.tensor)[0] >= SINGLE.least_normal


def reciprocal_root(x: Term) -> Term:
    """XNNPACK's RSQRT of zero is NaN, and a quotient gives the infinity."""
    return x.op("RSQRT") if is_positive(x) else 1 / x.op("SQRT")


def hypotenuse(x: Term, y: Term | float) -> Term:
    other = abs(y) if isinstance(y, Term) else math.fabs(y)
    scale = abs(x).op("MAXIMUM", other).op("MAXIMUM", HALF.least_normal)
    return ((x / scale).op("SQUARE") + (y / scale).op("SQUARE")).op("SQRT") * scale


def windowed_root(x: Term, average: Callable[[Term], Term], window: int) -> Term:
    """`SQRT(average(x * x))`, where `average` is over windows of up to that many elements.

    Windows overlap, so none can have a scale of its own. All are computed at three scales, which
    are powers of two, and each takes the first at which its result is not small.
    """
    size, enough = abs(x), min(2.0**-10, 0.5 / window)
    result: Term | None = None
    for scale in reversed(_BAND_SCALES):
        bounded = size if scale == _BAND_SCALES[0] else size.op("MINIMUM", _BAND_TOP / scale)
        mean = average((bounded * scale).op("SQUARE"))
        root = mean.op("SQRT") * (1 / scale)
        result = root.where(mean.op("GREATER_EQUAL", enough), result) if result else root
    assert result
    return result


def centred(x: Term, axes: Sequence[int]) -> Term:
    return x - x.reduced("MEAN", axes)


def normalised(x: Term, squares: Term, axes: Sequence[int], epsilon: float) -> Term:
    """A norm as it is usually written. Engines fuse either SQUARE or MUL, so the caller squares."""
    return x * (squares.reduced("MEAN", axes) + epsilon).op("RSQRT")


def standardised(x: Term, axes: Sequence[int], epsilon: float, centre: bool) -> Term:
    """`normalised`, after taking the mean away if `centre`. `epsilon` must not be negative."""
    guard = math.sqrt(epsilon)
    if centre:
        x, guard = x * 0.5, guard / 2  # or a difference could overflow
        for _ in range(2):  # the second takes away what rounding the mean left
            x = centred(x, axes)
    least = max(guard / _HEADROOM, HALF.least_normal)
    scale = (abs(x).reduced("REDUCE_MAX", axes) * (1 / _HEADROOM)).op("MAXIMUM", least)
    x, scaled_guard = x / scale, least / scale * (guard / least)
    return x * (x.op("SQUARE").reduced("MEAN", axes) + scaled_guard.op("SQUARE")).op("RSQRT")
