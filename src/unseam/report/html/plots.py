"""The geometry of plots, in per cent of the plot's area, so that they fit any window."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

_MOST_TICKS = 7
_OFF_SCALE = 8  # per cent kept at each end of a logarithmic axis, for zero and infinity


class Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True)
class Linear:
    """From zero to a round number."""

    step: float
    steps: int

    @classmethod
    def reaching(cls, most: float, least_step: float = 0.0) -> Self:
        rough = max(most / (_MOST_TICKS - 1), least_step) or 1.0
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        return cls(step, max(math.ceil(most / step), 1))

    def __call__(self, value: float) -> float:
        return round(100 * value / (self.step * self.steps), 2)

    @property
    def ticks(self) -> list[Tick]:
        values = (self.step * number for number in range(self.steps + 1))
        return [Tick(self(value), f"{value:,g}") for value in values]


@dataclass(frozen=True)
class Logarithmic:
    """Whole powers of ten. Zero has a place below them, and infinity or NaN one above."""

    low: int
    high: int
    has_zero: bool
    has_infinity: bool

    @classmethod
    def covering(cls, values: Iterable[float]) -> Self:
        values = list(values)
        powers = [math.log10(value) for value in values if 0 < value < math.inf] or [0.0]
        low = math.floor(min(powers))
        high = max(math.ceil(max(powers)), low + 1)
        return cls(low, high, 0 in values, not all(map(math.isfinite, values)))

    def __call__(self, value: float) -> float:
        if value <= 0:
            return 0.0
        return self._place(math.log10(value)) if math.isfinite(value) else 100.0

    @property
    def ticks(self) -> list[Tick]:
        stride = math.ceil((self.high - self.low + 1) / _MOST_TICKS)
        powers = range(self.high, self.low - 1, -stride)
        return [
            *[Tick(0, "0")] * self.has_zero,
            *(Tick(self._place(p), f"{10.0**p:,g}" if abs(p) < 4 else f"1e{p}") for p in powers),
            *[Tick(100, "\N{INFINITY}")] * self.has_infinity,
        ]

    def _place(self, power: float) -> float:
        start, end = _OFF_SCALE * self.has_zero, 100 - _OFF_SCALE * self.has_infinity
        return round(start + (end - start) * (power - self.low) / (self.high - self.low), 2)
