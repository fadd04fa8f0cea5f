"""The blocks that are still to place when an arena is filled from the bottom up."""

from typing import NamedTuple

import numpy as np

from unseam.memory.problem import Ints, Problem

_NOWHERE = 2**60
_MOST_CELLS = 2**18  # in the table of levels by sections


class Skyline(NamedTuple):
    """Unplaced blocks in order of their starts, and the offset at which each would come to rest.

    A block that is `passed_over` has been refused that offset, and waits for another to lie under
    it. Methods take a block's position in these arrays; `blocks` has its index in the problem.
    """

    blocks: Ints
    starts: Ints
    ends: Ints
    sizes: Ints
    floors: Ints
    passed_over: Ints

    @staticmethod
    def of(problem: Problem, floors: Ints) -> "Skyline":
        order = np.argsort(problem.starts, kind="stable")
        columns = problem.starts, problem.ends, problem.sizes, floors, np.zeros_like(floors)
        return Skyline(order, *(column[order] for column in columns))

    def parts(self) -> list["Skyline"]:
        """The groups of blocks that can no longer get in each other's way."""
        reach = np.maximum.accumulate(self.ends)
        cuts = ((self.starts[1:] >= reach[:-1]).nonzero()[0] + 1).tolist()
        if not cuts:
            return [self] if len(reach) else []
        spans = map(slice, [0, *cuts], [*cuts, None])
        return [Skyline(*(column[span] for column in self)) for span in spans]

    def placing(self, position: int) -> "Skyline":
        rivals = (self.starts < self.ends[position]) & (self.ends > self.starts[position])
        top = self.floors[position] + self.sizes[position]
        raised = self._replace(
            floors=np.maximum(self.floors, top * rivals), passed_over=self.passed_over * ~rivals
        )
        others = self.blocks != self.blocks[position]
        return Skyline(*(column[others] for column in raised))

    def passing_over(self, position: int) -> "Skyline":
        """Its twins are passed over too, since they would fail in the same way."""
        twins = (self.starts == self.starts[position]) & (self.ends == self.ends[position])
        twins &= (self.sizes == self.sizes[position]) & (self.floors == self.floors[position])
        return self._replace(passed_over=self.passed_over | twins)

    def lowest(self) -> Ints:
        """The positions of the blocks that may be placed next."""
        ready = (self.passed_over == 0).nonzero()[0]
        floors = self.floors[ready]
        lowest: Ints = ready[floors == floors.min(initial=_NOWHERE)]
        return lowest

    def least_heights(self) -> Ints:
        """A bound on the final height of each section, from this part's first.

        The blocks of a section that cannot lie below some level stack up from that level.
        """
        first = self.starts[0]
        width = self.ends.max() - first + 1
        floors = self._least_offsets()
        ordered = np.sort(floors)
        levels = ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))]
        levels = levels[:: 1 + len(levels) * width // _MOST_CELLS]
        rows = (len(levels) - levels.searchsorted(floors, side="right")) * width - first
        cells = len(levels) * width
        changes = np.bincount(rows + self.starts, self.sizes, cells)
        changes -= np.bincount(rows + self.ends, self.sizes, cells)
        stacks = changes.astype(np.int64).cumsum().reshape(-1, width).cumsum(axis=0)
        heights: Ints = (stacks + levels[::-1, None]).max(axis=0)
        return heights[:-1]

    def _least_offsets(self) -> Ints:
        waiting = self.passed_over.nonzero()[0]
        if not len(waiting):
            return self.floors
        rivals = (self.starts[waiting, None] < self.ends) & (self.ends[waiting, None] > self.starts)
        rivals[np.arange(len(waiting)), waiting] = False
        supports = np.where(rivals, self.floors + self.sizes, _NOWHERE).min(axis=1)
        offsets = self.floors.copy()
        offsets[waiting] = np.maximum(offsets[waiting], supports)
        return offsets
