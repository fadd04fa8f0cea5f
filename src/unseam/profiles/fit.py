"""Fitting a processor's rates to measured times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from unseam.profiles.profile import LARGEST, SMALLEST, Processor
from unseam.profiles.work import Work

P = TypeVar("P", bound=Processor)

_FIGURES = ("float_gmacs", "int8_gmacs", "memory_gbps", "dispatch_us", "builtin_speed")
_LEAST_DISPATCH_NS = 10.0  # a start at zero could never move
_PULL = 0.1  # to the start: a figure that doubles weighs as much as one time that is 7% off
_STEPS = 100
_LEAST_SHARE = 0.02  # of some timing; a figure that explains less than this is not fitted


class Timing(NamedTuple):
    work: Work
    milliseconds: float
    known_ms: float = 0  # the part of it that is not this processor's work
    weight: float = 1

    def error(self, processor: Processor) -> float:
        return abs((processor.milliseconds(self.work) + self.known_ms) / self.milliseconds - 1)


def fit(start: P, timings: Sequence[Timing], source: str) -> P:
    """Least squares on the logarithms, so that errors are relative and no rate turns negative.

    Figures that the timings cannot tell apart keep the proportions that they have in `start`.
    """
    timings = [timing for timing in timings if timing.milliseconds > 0 and any(timing.work)]
    if not timings:
        return start
    units = start.unit_nanoseconds
    units = units._replace(ops=max(units.ops, _LEAST_DISPATCH_NS))
    parts = np.array([timing.work for timing in timings]) * units / 1e6
    measured, known, weights = np.array([timing[1:] for timing in timings]).T
    count = len(_FIGURES)
    # The unknowns are a factor for each figure, and last a factor for all, which is free to move.
    pull, logs = _PULL * np.eye(count, count + 1), np.zeros(count + 1)
    for _ in range(_STEPS):
        scaled = parts * np.exp(logs[:-1] + logs[-1])
        predicted = scaled.sum(axis=1) + known
        shares = scaled / predicted[:, None]
        slopes = np.column_stack([shares, shares.sum(axis=1)]) * weights[:, None]
        errors = np.concatenate([np.log(measured / predicted) * weights, -pull @ logs])
        step = np.linalg.lstsq(np.vstack([slopes, pull]), errors, rcond=None)[0]
        logs += np.clip(step / 2, -0.25, 0.25)
    fitted = np.array(units) * np.exp(logs[:-1] + logs[-1])
    figures: dict[str, Any] = {
        name: bounded(unit / 1e3 if name == "dispatch_us" else 1 / unit)
        for name, unit, share in zip(_FIGURES, fitted, shares.max(axis=0), strict=True)
        if share >= _LEAST_SHARE
    }
    sources = {**start.sources, **dict.fromkeys(figures, source)}
    return replace(start, sources=sources, **figures)


def bounded(figure: float) -> float:
    """With three digits, and within what a file may state."""
    return float(f"{min(max(figure, SMALLEST), LARGEST):.3g}")
