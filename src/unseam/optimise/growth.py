"""How much larger a fix may make a model."""

import math
from typing import NamedTuple

from unseam.cost.footprint import file_bytes, peak_tensor_bytes
from unseam.ir import Model

# A ratio means little for a small model, so any may grow by these many bytes.
FILE_ALLOWANCE = 8 * 2**20
MEMORY_ALLOWANCE = 32 * 2**20
_MEMORY_GROWTH = 4.0  # unless the file may grow by more


class Growth(NamedTuple):
    """A --max-growth that would give a better model."""

    factor: float
    gain: str

    @property
    def advice(self) -> str:
        return f"{self.gain}, fix it again with --max-growth {self.factor:g}."


class GrowthLimit:
    def __init__(self, original: Model, factor: float) -> None:
        self._factor = factor
        self._file, self._memory = file_bytes(original), peak_tensor_bytes(original)

    def is_over(self, model: Model) -> bool:
        return self.needed(model) > self._factor

    def file_is_over(self, model: Model) -> bool:
        return self._for_file(model) > self._factor

    def needed(self, model: Model) -> float:
        """The least factor that allows the model."""
        return max(self._for_file(model), self._for_memory(model))

    def _for_file(self, model: Model) -> float:
        return _ratio(self._file, file_bytes(model), FILE_ALLOWANCE)

    def _for_memory(self, model: Model) -> float:
        old, new = self._memory, peak_tensor_bytes(model)
        ratio = 1.0 if old is None or new is None else _ratio(old, new, MEMORY_ALLOWANCE)
        return ratio if ratio > _MEMORY_GROWTH else 1.0


def _ratio(old: int, new: int, allowance: int) -> float:
    """Rounded up to hundredths."""
    return 1.0 if new <= old + allowance else math.ceil(100 * new / max(old, 1)) / 100
