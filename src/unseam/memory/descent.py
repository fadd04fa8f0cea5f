"""One short attempt to fit a problem into a given capacity, by backtracking.

Each step takes the lowest level that is still open, and in it the section with the fewest choices
and the least room to spare, and either places a block there or passes it over.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unseam.memory.problem import Ints, Problem
from unseam.memory.skyline import Skyline

Floats = NDArray[np.float64]

_CHOICES_PER_CAPACITY = 20  # a twentieth of the arena to spare counts as one more choice


class _Task(NamedTuple):
    """A part to fill, the choice that led to it, and the tasks after it."""

    skyline: Skyline
    cause: "_Choice | None"
    rest: "_Task | None"


class _Choice(NamedTuple):
    task: _Task
    position: int

    def undone(self) -> _Task:
        return self.task._replace(skyline=self.task.skyline.passing_over(self.position))


@dataclass
class Descent:
    problem: Problem
    capacity: int
    priorities: Floats  # of blocks: the highest is tried first
    troubles: Floats  # of sections: raised at each dead end, so that later choices start there
    fixed: Ints  # the offset of each block that may not move; -1 for the others

    def run(self, steps: int, deadline: float) -> Ints | None:
        """Offsets within the capacity. None does not prove that there are none."""
        offsets = np.zeros(len(self.problem), np.int64)
        task = self._tasks(Skyline.of(self.problem, np.maximum(self.fixed, 0)), None, None)
        while task:
            steps -= 1
            if steps < 0 or time.monotonic() > deadline:
                return None
            skyline = task.skyline
            spare = self.capacity - skyline.least_heights()
            candidates = skyline.lowest()
            if spare.min() >= 0 and len(candidates):
                position = self._choose(skyline, candidates, spare)
                offsets[skyline.blocks[position]] = skyline.floors[position]
                task = self._place(_Choice(task, position))
            elif choice := self._blame(task, int(skyline.starts[0] + spare.argmin())):
                task = choice.undone()
            else:
                return None
        return offsets

    def _choose(self, skyline: Skyline, candidates: Ints, spare: Ints) -> int:
        first, width = skyline.starts[0], len(spare)
        starts, ends = skyline.starts[candidates] - first, skyline.ends[candidates] - first
        changes = np.bincount(starts, minlength=width + 1) - np.bincount(ends, minlength=width + 1)
        choices = changes[:-1].cumsum()
        freedom = choices + (spare > 0) + spare * (_CHOICES_PER_CAPACITY / self.capacity)
        ease = np.where(choices > 0, freedom / self.troubles[first : first + width], np.inf)
        section = ease.argmin()
        covering = candidates[(starts <= section) & (ends > section)]
        return int(covering[self.priorities[skyline.blocks[covering]].argmax()])

    def _place(self, choice: _Choice) -> _Task | None:
        after = choice.task.skyline.placing(choice.position)
        fixed = self.fixed[after.blocks]
        if ((fixed >= 0) & (after.floors > fixed)).any():
            return choice.undone()
        return self._tasks(after, choice, choice.task.rest)

    def _tasks(self, skyline: Skyline, cause: _Choice | None, task: _Task | None) -> _Task | None:
        """One for each part, ahead of `task`, the most troubled first."""
        parts = skyline.parts()
        if len(parts) > 1:
            parts.sort(key=lambda part: self.troubles[part.starts[0] : part.ends.max()].max())
        for part in parts:
            task = _Task(part, cause, task)
        return task

    def _blame(self, task: _Task, section: int) -> _Choice | None:
        """The latest choice that was in the way of a block of the section that overflows."""
        self.troubles[section] += 1
        skyline = task.skyline
        covering = (skyline.starts <= section) & (skyline.ends > section)
        start, end = skyline.starts[covering].min(), skyline.ends[covering].max()
        choice = task.cause
        while choice:
            then, position = choice.task.skyline, choice.position
            in_the_way = then.starts[position] < end and then.ends[position] > start
            if in_the_way and self.fixed[then.blocks[position]] < 0:
                break
            choice = choice.task.cause
        return choice
