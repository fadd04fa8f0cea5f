"""Roots and sums of squares, in forms that hold for any operands that float16 can hold.

In float16 a plain square overflows above 256, and loses its digits below 0.008.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from unseam.ir.ranges import value_range
from unseam.rewrites.flex.terms import Term
from unseam.rewrites.lowering.precision import HALF_LEAST
from unseam.rewrites.rewrite import require

_HEADROOM = 128  # its square fits, and so does that square's share of a long mean
_BAND_SCALES = (2.0**-9, 2.0**-1, 2.0**7)
_BAND_TOP = 192  # above any element of a window that a band is chosen for
_LARGEST_WINDOW = 2**13


def reduced(x: Term, reduction: str, axes: Sequence[int]) -> Term:
    return Term(x.builder, x.builder.op(reduction, x.tensor, list(axes), keep_dims=True))


def is_positive(x: Term) -> bool:
    """Whether it is sure not to be zero, even where tiny numbers are taken for zero."""
    return value_range(x.tensor)[0] >= float(np.finfo(np.float32).tiny)


def reciprocal_root(x: Term) -> Term:
    """XNNPACK's RSQRT of zero is NaN, and a quotient gives the infinity."""
    return x.op("RSQRT") if is_positive(x) else 1 / x.op("SQRT")


def hypotenuse(x: Term, y: Term | float) -> Term:
    other = abs(y) if isinstance(y, Term) else math.fabs(y)
    scale = abs(x).op("MAXIMUM", other).op("MAXIMUM", HALF_LEAST)
    return ((x / scale).op("SQUARE") + (y / scale).op("SQUARE")).op("SQRT") * scale


def windowed_root(x: Term, average: Callable[[Term], Term], window: int) -> Term:
    """`SQRT(average(x * x))`, where `average` is over windows of up to that many elements.

    Windows overlap, so none can have a scale of its own. All are computed at three scales, which
    are powers of two, and each takes the first at which its result is not small.
    """
    require(window <= _LARGEST_WINDOW, "its window is too large for float16")
    size, enough = abs(x), min(2.0**-10, 0.5 / window)
    result: Term | None = None
    for scale in reversed(_BAND_SCALES):
        bounded = size if scale == _BAND_SCALES[0] else size.op("MINIMUM", _BAND_TOP / scale)
        mean = average((bounded * scale).op("SQUARE"))
        root = mean.op("SQRT") * (1 / scale)
        result = root.where(mean.op("GREATER_EQUAL", enough), result) if result else root
    assert result
    return result


def standardised(x: Term, axes: Sequence[int], epsilon: float, centre: bool) -> Term:
    """`x * RSQRT(MEAN(x * x) + epsilon)`, after taking the mean away if `centre`."""
    require(epsilon >= 0, "its epsilon is negative")
    guard = math.sqrt(epsilon)
    if centre:
        x, guard = x * 0.5, guard / 2  # or a difference could overflow
        for _ in range(2):  # the second takes away what rounding the mean left
            x = x - reduced(x, "MEAN", axes)
    least = max(guard / _HEADROOM, HALF_LEAST)
    scale = (reduced(abs(x), "REDUCE_MAX", axes) * (1 / _HEADROOM)).op("MAXIMUM", least)
    x, scaled_guard = x / scale, least / scale * (guard / least)
    return x * (reduced(x.op("SQUARE"), "MEAN", axes) + scaled_guard.op("SQUARE")).op("RSQRT")
