"""How far each element may be from the reference. An excess is a difference over that bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unseam.compare.error import FLOAT16_MASK, MASK, is_real
from unseam.compare.noise import Precision
from unseam.ir import Array

_FLOOR = 1e-5  # of the median value: what a result near zero may be off by,
_FLOOR_SHARE = 1e-2  # but no more than this share of itself
_NEGLIGIBLE = 1e-12  # of the largest value
_UNDERFLOW, _HALF_UNDERFLOW = 1e-30, 2.0**-14
_FINE_MARGIN = 6.0  # times the largest deviation of a disturbed copy
_ELEMENT_MARGIN = 4.0  # the same for coarse rounding, against the largest in the element's slices
_LEAST_SLICE = 32  # elements
_MEAN_MARGIN, _MEAN_SIGMAS = 1.25, 6.0


@dataclass
class Output:
    """One output's real values, by sample."""

    expected: list[Array]
    actual: list[Array]
    step: float  # the difference that quantisation allows in any element

    @property
    def varies(self) -> bool:
        """A single sample counts if its elements differ."""
        first = self.expected[0]
        others = self.expected[1:] or [np.full_like(first, first.flat[0]) if first.size else first]
        return any(not _same(first, other) for other in others)

    def only(self, chosen: Sequence[int]) -> "Output":
        return Output(
            [self.expected[n] for n in chosen], [self.actual[n] for n in chosen], self.step
        )


def plain_excess(y: Output, precision: Precision) -> list[float]:
    """By sample, with no noise to go by."""
    return fine_excess(y, y.expected, [], precision)


def fine_excess(
    y: Output, truth: list[Array], copies: list[list[Array]], precision: Precision
) -> list[float]:
    """By sample. Each element is held to its own noise."""
    found = []
    for number, (expected, actual) in enumerate(zip(truth, y.actual, strict=True)):
        others = [copy[number] for copy in copies]
        if _same(expected, actual):
            found.append(0.0)
        elif expected.size != actual.size:
            found.append(0.0 if any(each.size != expected.size for each in others) else math.inf)
        else:
            noise = np.zeros(expected.shape)
            for other in others:
                noise = np.maximum(noise, _gaps(expected, other, precision))
            if not is_real(expected):  # a choice that can flip can go anywhere
                noise = np.where(noise > 0, np.inf, 0)
            bound = _floor(expected, y.step, precision) + _FINE_MARGIN * noise
            found.append(_worst(_gaps(expected, actual, precision), bound))
    return found


def coarse_excess(
    y: Output, truth: list[Array], copies: list[list[Array]], precision: Precision
) -> list[float]:
    """By sample. Coarse rounding sends any one element far now and then, so the noise is pooled.

    No element may be far beyond the noise around it, and the mean error, over all the samples, no
    larger than that of the reference itself or of a copy.
    """
    found, own, noise, signal = [], [], [], []
    for number, (exact, actual) in enumerate(zip(truth, y.actual, strict=True)):
        others = [y.expected[number], *(copy[number] for copy in copies)]
        if any(each.size != exact.size for each in (*others, actual)):
            settled = all(each.size == exact.size for each in others)
            found.append(math.inf if settled else 0.0)
            own.append(0.0)
            noise.append([0.0] * len(others))
            signal.append(1.0)
            continue
        floor = _floor(exact, y.step, precision)
        gaps = _gaps(exact, actual, precision)
        spread = np.stack([_gaps(exact, other, precision) for other in others])
        # Coarse rounding excuses no NaN, unless the reference has it too.
        gaps = np.where(np.isinf(spread[0]), 0, gaps)
        spread = np.where(np.isinf(spread), 0, spread)
        bound = floor + _ELEMENT_MARGIN * _pooled(spread.max(axis=0))
        found.append(_worst(gaps, bound) if is_real(exact) else 0.0)
        own.append(_rms(np.where(np.isinf(gaps), 0, np.maximum(gaps - floor, 0))))
        noise.append([_rms(each) for each in spread])
        signal.append(_rms(_sizes(exact)) if is_real(exact) else 1.0)
    mean, shares = _mean_excess(np.array(own), np.array(noise), np.array(signal))
    return [max(each, mean * share) for each, share in zip(found, shares, strict=True)]


def _mean_excess(own: Array, noise: Array, signal: Array) -> tuple[float, list[float]]:
    """Of all the samples, weighted alike whatever their size; and each one's part in the worst's.

    The fewer the independent elements, the more the copies disagree, and the wider the bound.
    """
    typical = noise.mean(axis=1)
    shares = np.minimum(typical / np.maximum(signal, _UNDERFLOW), 1)
    scale = np.maximum(typical + shares.mean() * signal, _UNDERFLOW)
    ours, theirs = own / scale, (noise / scale[:, None]).mean(axis=0)
    bound = max(_MEAN_MARGIN * theirs.max(), theirs.mean() + _MEAN_SIGMAS * theirs.std())
    if not ours.any():
        return 0.0, [0.0] * len(ours)
    return float(min(ours.mean() / max(bound, _UNDERFLOW), 1e30)), (ours / ours.max()).tolist()


def _pooled(noise: Array) -> Array:
    """For each element, the largest noise in the quietest slice that it lies in."""
    pooled = np.full(noise.shape, noise.max(initial=0))
    for axis, length in enumerate(noise.shape):
        if length > 1 and noise.size // length >= _LEAST_SLICE:
            others = tuple(each for each in range(noise.ndim) if each != axis)
            pooled = np.minimum(pooled, noise.max(axis=others, keepdims=True))
    return pooled


def _gaps(expected: Array, actual: Array, precision: Precision) -> Array:
    """Where the reference has no number any answer will do; elsewhere, none is infinitely off."""
    if expected.size != actual.size:
        return np.full(expected.shape, np.inf)
    actual = actual.reshape(expected.shape)
    if not is_real(expected):
        return np.asarray(expected != actual, np.float64)
    with np.errstate(all="ignore"):
        gaps = np.abs(expected.astype(np.promote_types(expected.dtype, np.float64)) - actual)
    free = ~np.isfinite(expected)
    if expected.dtype == np.float32:  # LiteRT's own arithmetic turns an infinity into this
        free |= (np.abs(expected) == np.finfo(np.float32).max) & (
            actual == np.copysign(np.inf, expected)
        )
    if precision.is_half:  # one mask does as well as another
        free |= (expected.real <= MASK) & (actual.real <= FLOAT16_MASK)
    return np.where(free, 0, np.where(np.isfinite(gaps), gaps, np.inf))


def _floor(expected: Array, step: float, precision: Precision) -> Array:
    if not is_real(expected):
        return np.zeros(expected.shape)
    sizes = np.where(np.isfinite(expected), np.abs(expected).astype(np.float64), 0)
    ordinary = _sizes(expected)
    median = float(np.median(ordinary[ordinary > 0])) if ordinary.any() else 0.0
    limit = max(precision.limit, 8 * _epsilon(expected))
    if precision.is_half:
        return np.asarray(limit * (sizes + median) + step * 1.001 + _HALF_UNDERFLOW)
    near_zero = np.where(
        sizes > 0, np.minimum(_FLOOR * median, _FLOOR_SHARE * sizes), _FLOOR * median
    )
    lost = _NEGLIGIBLE * ordinary.max(initial=0) + _UNDERFLOW
    return np.asarray(limit * sizes + near_zero + step * 1.001 + lost)


def _sizes(values: Array) -> Array:
    """Magnitudes, without masks and infinities."""
    return np.abs(values[np.isfinite(values) & (values.real > FLOAT16_MASK)]).astype(np.float64)


def _epsilon(values: Array) -> float:
    return {"float16": 2.0**-10, "bfloat16": 2.0**-7}.get(values.dtype.name, 0.0)


def _worst(gaps: Array, bound: Array) -> float:
    with np.errstate(all="ignore"):
        ratios = np.where((gaps > 0) & np.isfinite(bound), gaps / bound, 0)
    return float(ratios.max(initial=0))


def _rms(values: Array) -> float:
    return math.sqrt(float(np.square(values).mean())) if values.size else 0.0


def _same(first: Array, second: Array) -> bool:
    alike = first.size == second.size
    return alike and np.array_equal(first.ravel(), second.ravel(), equal_nan=is_real(first))
