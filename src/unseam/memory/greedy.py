"""Quick packings: each block in turn goes to the lowest place where it fits."""

from collections.abc import Iterator

import numpy as np

from unseam.memory.problem import Ints, Problem


def greedy_packings(problem: Problem) -> Iterator[Ints]:
    """Offsets by one order of the blocks after another, the usually best order first."""
    lengths = problem.ends - problem.starts
    yield first_fit(problem, np.lexsort((problem.starts, -problem.sizes)))
    yield first_fit(problem, np.lexsort((-problem.sizes, -lengths)))


def first_fit(problem: Problem, order: Ints) -> Ints:
    offsets = np.zeros(len(problem), np.int64)
    placed = np.empty((4, len(problem)), np.int64)  # a column for each block, lowest first
    for count, block in enumerate(order.tolist()):
        start, end, size = problem.starts[block], problem.ends[block], problem.sizes[block]
        starts, ends, bottoms, tops = placed[:, :count]
        rivals = np.flatnonzero((starts < end) & (ends > start))
        offset = offsets[block] = _lowest_gap(bottoms[rivals], tops[rivals], size)
        column = np.searchsorted(bottoms, offset, side="right")
        placed[:, column + 1 : count + 1] = placed[:, column:count]
        placed[:, column] = start, end, offset, offset + size
    return offsets


def _lowest_gap(bottoms: Ints, tops: Ints, size: int) -> int:
    if not len(bottoms) or bottoms[0] >= size:
        return 0
    floors = np.maximum.accumulate(tops)
    gaps = np.flatnonzero(bottoms[1:] - floors[:-1] >= size)
    return int(floors[gaps[0] if len(gaps) else -1])
