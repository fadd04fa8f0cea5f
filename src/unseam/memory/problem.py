"""Blocks as arrays, with time reduced to the moments that matter."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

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

    def decomposed(self) -> tuple[Ints, list["Part"]]:
        """Offsets for the blocks whose best place is plain, and the parts that are left to solve.

        Nothing is lost by putting a block at the bottom if it is alive throughout, and without it
        the rest may fall apart wherever no block crosses.
        """
        offsets = np.zeros(len(self), np.int64)
        parts = []
        pending = [(np.argsort(self.starts, kind="stable"), 0)]
        while pending:
            members, base = pending.pop()
            starts, ends = self.starts[members], self.ends[members]
            cuts = np.flatnonzero(starts[1:] >= np.maximum.accumulate(ends)[:-1]) + 1
            throughout = (starts == starts[0]) & (ends == ends.max())
            if len(cuts):
                pending += [(group, base) for group in np.split(members, cuts)]
            elif throughout.any():
                sizes = self.sizes[members[throughout]]
                offsets[members[throughout]] = base + sizes.cumsum() - sizes
                if not throughout.all():
                    pending.append((members[~throughout], base + int(sizes.sum())))
            else:
                parts.append(Part(members, base, Problem.of(starts, ends, self.sizes[members])))
        return offsets, parts


class Part(NamedTuple):
    """Some blocks of a problem, by index, which can be packed on their own from `base` up."""

    members: Ints
    base: int
    problem: Problem
