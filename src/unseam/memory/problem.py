"""Blocks as arrays, with time reduced to the moments that matter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Problem:
    """Block `i` has `sizes[i]` units in each section from `starts[i]` up to `ends[i]`."""

    starts: Ints
    ends: Ints
    sizes: Ints

    @classmethod
    def of(cls, starts: Ints, ends: Ints, sizes: Ints) -> Self:
        """Keep one section for each largest set of blocks that are alive together.

        Such a set is complete just before the first end that follows a start. Two blocks share a
        section exactly when their lifetimes overlap.
        """
        first_ends = np.unique(ends)
        begun = np.searchsorted(np.sort(starts), first_ends)
        closings = first_ends[np.diff(begun, prepend=0) > 0]
        return cls(
            np.searchsorted(closings, starts, side="right"),
            np.searchsorted(closings, ends, side="right"),
            sizes,
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def loads(self) -> Ints:
        """The total size alive in each section."""
        changes = np.zeros(self.ends.max() + 1, np.int64)
        np.add.at(changes, self.starts, self.sizes)
        np.add.at(changes, self.ends, -self.sizes)
        return np.cumsum(changes[:-1])

    @property
    def lower_bound(self) -> int:
        return int(self.loads.max())

    def height(self, offsets: Ints) -> int:
        return int((offsets + self.sizes).max())

    def independent_parts(self) -> list[tuple[Ints, "Problem"]]:
        """Split wherever no block crosses; each part comes with its blocks' indexes."""
        order = np.argsort(self.starts, kind="stable")
        reach = np.maximum.accumulate(self.ends[order])
        cuts = np.flatnonzero(self.starts[order][1:] >= reach[:-1]) + 1
        return [(members, self._part(members)) for members in np.split(order, cuts)]

    def _part(self, members: Ints) -> "Problem":
        origin = self.starts[members[0]]
        return Problem(
            self.starts[members] - origin, self.ends[members] - origin, self.sizes[members]
        )
