"""Improving a packing by many short attempts of several kinds, taken in turn."""

import time
from itertools import cycle

import numpy as np

from unseam.memory.descent import Descent, Floats
from unseam.memory.greedy import first_fit, promoted
from unseam.memory.problem import Ints, Problem
from unseam.memory.window import Window, window_around

_MOST_BLOCKS = 1000  # in one descent, whose time and memory are quadratic
_STEPS_PER_BLOCK = 2
_SPARE_STEPS = 50
_PATIENCE_PER_BLOCK = 40  # attempts without a gain, after which a problem is left as it is
_WINDOWS = (16, 32, 64, 128)  # how many blocks a repair may move
_BLOCKS_PER_FAILED_REPAIR = 400
_TRIES_PER_WINDOW = 2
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
        afresh = [self._reach_for_goal, self._gain_a_little] if len(problem) <= _MOST_BLOCKS else []
        self._moves = cycle([*afresh, self._repair, self._reorder])

    @property
    def excess(self) -> int:
        return self._problem.height(self.offsets) - self._goal

    @property
    def is_stuck(self) -> bool:
        return self._fruitless > _PATIENCE_PER_BLOCK * len(self._problem)

    def attempt(self) -> None:
        before, found = self.excess, next(self._moves)()
        # One that is no lower is kept too: a repair may have cured some of several equal peaks.
        if found is not None and self._problem.height(found) <= self._goal + before:
            self.offsets = found
        self._fruitless = 0 if self.excess < before else self._fruitless + 1

    def _reach_for_goal(self) -> Ints | None:
        """The goal itself prunes hardest, and so is often easier than a size just above it."""
        return self._start_afresh(self._goal, self._bold_troubles)

    def _gain_a_little(self) -> Ints | None:
        return self._start_afresh(self._modest_capacity(), self._modest_troubles)

    def _repair(self) -> Ints | None:
        """Repack the surroundings of the highest block, for as long as that mostly succeeds."""
        problem, capacity = self._problem, self._modest_capacity()
        offsets, failures = self.offsets.copy(), 0
        while problem.height(offsets) > capacity and time.monotonic() < self._deadline:
            highest = int((offsets + problem.sizes).argmax())
            window = window_around(problem, offsets, highest, capacity, self._rng.choice(_WINDOWS))
            if (found := self._refit(window, capacity)) is not None:
                offsets[window.members], failures = found, 0
            elif (failures := failures + 1) > len(problem) // _BLOCKS_PER_FAILED_REPAIR:
                break
        return offsets

    def _reorder(self) -> Ints | None:
        offsets = first_fit(self._problem, self._order)
        self._order = promoted(self._order, offsets + self._problem.sizes > self._goal, self._rng)
        return offsets

    def _modest_capacity(self) -> int:
        """The goal may be impossible. Small gains are tried more often than large ones."""
        return self._goal + self.excess - 1 - int(self.excess * self._rng.random() ** 2)

    def _start_afresh(self, capacity: int, troubles: Floats) -> Ints | None:
        troubles[:] = 1 + (troubles - 1) * _MEMORY
        return self._descend(self._problem, capacity, troubles, np.full(len(self._problem), -1))

    def _refit(self, window: Window, capacity: int) -> Ints | None:
        troubles = np.ones(len(window.problem.loads))
        for _ in range(_TRIES_PER_WINDOW if len(window.problem) <= _MOST_BLOCKS else 0):
            found = self._descend(window.problem, capacity, troubles, window.fixed)
            if found is not None:
                return found
        return None

    def _descend(
        self, problem: Problem, capacity: int, troubles: Floats, fixed: Ints
    ) -> Ints | None:
        # Long blocks go first, since they are the hardest to fit on an uneven skyline.
        priorities = np.log(problem.ends - problem.starts)
        priorities += self._rng.choice([0, 0.5, 1]) * np.log(problem.sizes)
        priorities += self._rng.normal(0, _NOISE, len(problem))
        priorities[fixed >= 0] = np.inf
        descent = Descent(problem, capacity, priorities, troubles, fixed)
        return descent.run(_STEPS_PER_BLOCK * len(problem) + _SPARE_STEPS, self._deadline)
