"""Quick packings: each block in turn goes to the lowest place where it fits."""

import numpy as np
from numpy.typing import NDArray

from unseam.memory.problem import Ints, Problem

_MOST_RETRIES = 16
_RETRIED_BLOCKS = 4000  # in all the retries together, which keeps large problems quick


def quick_packing(problem: Problem, goal: int) -> Ints:
    """The best of a fixed series of orders, or the first that is no higher than `goal`."""
    rng = np.random.default_rng(0)
    longest_first = np.lexsort((-problem.sizes, problem.starts - problem.ends))
    order = np.lexsort((problem.starts, -problem.sizes))
    best = latest = first_fit(problem, order)
    if problem.height(best) > goal:
        best = min(best, first_fit(problem, longest_first), key=problem.height)
    for _ in range(min(_MOST_RETRIES, _RETRIED_BLOCKS // len(problem))):
        if problem.height(best) <= goal:
            break
        order = promoted(order, latest + problem.sizes > goal, rng)
        latest = first_fit(problem, order)
        best = min(best, latest, key=problem.height)
    return best


def promoted(order: Ints, too_high: NDArray[np.bool_], rng: np.random.Generator) -> Ints:
    """The same order, but that each block which ended up too high comes somewhere earlier."""
    ranks = np.arange(len(order)) * np.where(too_high[order], rng.random(len(order)), 1)
    return order[np.argsort(ranks - too_high[order], kind="stable")]


def first_fit(problem: Problem, order: Ints, fixed: Ints | None = None) -> Ints:
    """Blocks with a `fixed` offset keep it, and must come first in the order; the rest have -1."""
    offsets = np.full(len(problem), -1, np.int64) if fixed is None else fixed.copy()
    placed = np.empty((4, len(problem)), np.int64)  # a column for each block, lowest first
    for count, block in enumerate(order.tolist()):
        start, end, size = problem.starts[block], problem.ends[block], problem.sizes[block]
        starts, ends, bottoms, tops = placed[:, :count]
        if offsets[block] < 0:
            rivals = np.flatnonzero((starts < end) & (ends > start))
            offsets[block] = _lowest_gap(bottoms[rivals], tops[rivals], size)
        offset = offsets[block]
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
