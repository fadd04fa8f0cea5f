"""A lower bound that takes milliseconds at any size, and is exact for a chain of ops.

Each unit keeps one of its followers, which leaves a forest that dynamic programming solves. Copies
are charged only along its edges, and launches only along the graph's longest path.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unseam.ir import Array
from unseam.plan.solver.problem import Problem

_STEPS = 10
_ROUNDS = 2


class Bound(NamedTuple):
    cost: float
    homes: Array  # the processors that reach it, which are a good guess at the real ones


def longest_path(problem: Problem) -> list[int]:
    length = [1] * len(problem.units)
    for unit in reversed(range(len(length))):
        length[unit] += max((length[follower] for follower in problem.after[unit]), default=0)
    path = [length.index(max(length))]
    while followers := problem.after[path[-1]]:
        path.append(max(followers, key=length.__getitem__))
    return path


class Forest:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._path = longest_path(problem)
        self._kept = [followers[0] if followers else None for followers in problem.after]
        for unit, follower in pairwise(self._path):
            self._kept[unit] = follower
        count = len(problem.names)
        self._own = problem.compute.copy()
        self._edges = np.zeros((len(problem.units), count, count))  # by unit, its home, the next's
        for flow in problem.flows:
            read, written = flow.nbytes * problem.per_byte_in, flow.nbytes * problem.per_byte_out
            if flow.source is None:
                self._own[flow.readers[0]] += read
                continue
            if flow.is_output:
                self._own[flow.source] += written
            if self._kept[flow.source] in flow.readers:
                self._edges[flow.source] += read if flow.is_output else read + written[:, None]

    def bound(self, toll: float = 0, rents: Array | None = None) -> Bound:
        """With a price on each counted piece and on each byte of weights, in place of the limits.

        Whatever the prices, a split within the limits pays no more than is given back here.
        """
        problem = self._problem
        best, refund = self._own.copy(), toll * (problem.cap or 0)
        if rents is not None:
            best += np.outer(problem.weights, rents)
            refund += float(rents @ np.where(rents > 0, problem.memory, 0))
        launch = problem.launch + toll * problem.counted
        edges = self._edges.copy()
        edges[self._path] += launch
        edges *= 1 - np.eye(len(launch))
        best[self._path[0]] += launch
        for unit, follower in enumerate(self._kept):
            if follower is not None:
                best[follower] += (best[unit, :, None] + edges[unit]).min(axis=0)
        choices = (best[:, :, None] + edges).argmin(axis=1).tolist()
        homes = best.argmin(axis=1).tolist()
        for unit in reversed(range(len(homes))):
            if (follower := self._kept[unit]) is not None:
                homes[unit] = choices[unit][homes[follower]]
        roots = [follower is None for follower in self._kept]
        return Bound(float(best[roots].min(axis=1).sum()) - refund, np.array(homes))

    def bounds_within_limits(self, typical: float) -> Iterator[Bound]:
        """Bounds from a search for the best prices, one price at a time."""
        problem = self._problem
        prices = np.zeros(1 + len(problem.names))  # the toll, then the rents
        allowances = [math.inf if problem.cap is None else problem.cap, *problem.memory]
        limited = [index for index, most in enumerate(allowances) if most < math.inf]
        for index in limited * (_ROUNDS if len(limited) > 1 else 1):

            def at(power: float, index: int = index) -> Bound:
                prices[index] = 10**power * typical / max(allowances[index], 1)
                return self.bound(prices[0], prices[1:])

            yield from _climb(at, -4, 1)


def _climb(at: Callable[[float], Bound], low: float, high: float) -> Iterator[Bound]:
    """Golden-section search for the one peak. The last call of `at` is at the best place."""
    share = (3 - math.sqrt(5)) / 2
    place = low + share * (high - low)
    yield (best := at(place))
    for _ in range(_STEPS):
        other = low + high - place
        if (found := at(other)).cost > best.cost:
            place, other, best = other, place, found
        low, high = (other, high) if other < place else (low, other)
        yield best
    yield at(place)
