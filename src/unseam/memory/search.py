"""Improving a packing by many short attempts, each of which learns from the dead ends before it."""

from itertools import cycle

import numpy as np

from unseam.memory.descent import Descent, Floats
from unseam.memory.greedy import first_fit, promoted
from unseam.memory.problem import Ints, Problem

_MOST_BLOCKS = 2000  # a descent's memory is quadratic: about 100 MB at this size
_STEPS_PER_BLOCK = 2
_SPARE_STEPS = 50
_PATIENCE_PER_BLOCK = 40  # attempts without a gain, after which a small problem is left as it is
_NOISE = 0.3
_MEMORY = 0.7  # how much of a section's trouble is kept from one attempt to the next


class Search:
    """The best packing so far of one problem, which need not get lower than `goal`."""

    def __init__(self, problem: Problem, offsets: Ints, goal: int, deadline: float) -> None:
        self.offsets = offsets
        self._problem, self._goal, self._deadline = problem, goal, deadline
        self._rng = np.random.default_rng(0)
        self._order = np.argsort(-problem.sizes, kind="stable")
        self._bold_troubles, self._modest_troubles = np.ones((2, len(problem.loads)))
        self._fruitless = 0
        descents = [self._reach_for_goal, self._gain_a_little]
        self._moves = cycle([self._reorder, *(descents if len(problem) <= _MOST_BLOCKS else [])])

    @property
    def excess(self) -> int:
        return self._problem.height(self.offsets) - self._goal

    @property
    def is_stuck(self) -> bool:
        return self._fruitless > _PATIENCE_PER_BLOCK * len(self._problem)

    def attempt(self) -> None:
        found, height = next(self._moves)(), self._problem.height
        self._fruitless += 1
        if found is not None and height(found) < height(self.offsets):
            self.offsets, self._fruitless = found, 0

    def _reorder(self) -> Ints | None:
        offsets = first_fit(self._problem, self._order)
        self._order = promoted(self._order, offsets + self._problem.sizes > self._goal, self._rng)
        return offsets

    def _reach_for_goal(self) -> Ints | None:
        """The goal itself prunes hardest, and so is often easier than a size just above it."""
        return self._descend(self._goal, self._bold_troubles)

    def _gain_a_little(self) -> Ints | None:
        """The goal may be impossible. Small gains are tried more often than large ones."""
        excess = int(self.excess * (1 - self._rng.random() ** 2))
        return self._descend(self._goal + excess, self._modest_troubles)

    def _descend(self, capacity: int, troubles: Floats) -> Ints | None:
        problem, rng = self._problem, self._rng
        # Long blocks go first, since they are the hardest to fit on an uneven skyline.
        priorities = np.log(problem.ends - problem.starts)
        priorities += rng.choice([0, 0.5, 1]) * np.log(problem.sizes)
        priorities += rng.normal(0, _NOISE, len(problem))
        troubles[:] = 1 + (troubles - 1) * _MEMORY
        descent = Descent(problem, capacity, priorities, troubles)
        return descent.run(_STEPS_PER_BLOCK * len(problem) + _SPARE_STEPS, self._deadline)
