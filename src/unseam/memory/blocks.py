"""The packing problem and its answer."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Block:
    """A buffer of `size` bytes that is alive at every time `t` with `start <= t < end`."""

    start: int
    end: int
    size: int


@dataclass(frozen=True)
class Packing:
    """Where each block lies in an arena of `size` bytes. No arena is below `lower_bound`."""

    offsets: list[int]
    size: int
    lower_bound: int

    @property
    def gap(self) -> float:
        """How far the size is above the bound, as a share of the bound: 0 is proven optimal."""
        return self.size / self.lower_bound - 1 if self.lower_bound else 0.0
