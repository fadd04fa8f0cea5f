"""A stretch of a packing, cut out to be packed again while the rest stays where it is."""

from typing import NamedTuple

import numpy as np

from unseam.memory.problem import Ints, Problem


class Window(NamedTuple):
    members: Ints  # the blocks' indexes in the whole problem
    problem: Problem
    fixed: Ints  # the offsets of those that are only obstacles; -1 for those that may move


def window_around(problem: Problem, offsets: Ints, block: int, capacity: int, count: int) -> Window:
    """Free the `count` blocks whose lifetimes are most like that of `block`."""
    starts, ends = problem.starts, problem.ends
    distances = np.maximum(abs(starts - starts[block]), abs(ends - ends[block]))
    distances[block] = -1
    is_free = np.zeros(len(problem), bool)
    is_free[np.argsort(distances, kind="stable")[:count]] = True
    start, end = starts[is_free].min(), ends[is_free].max()
    members = np.flatnonzero(is_free | (starts < end) & (ends > start) & (offsets < capacity))
    fixed = np.where(is_free, -1, offsets)[members]
    sizes = problem.sizes[members]
    # An obstacle that is too high itself is left for a window of its own.
    sizes = np.where(fixed < 0, sizes, np.minimum(sizes, capacity - fixed))
    return Window(members, Problem.of(starts[members], ends[members], sizes), fixed)
