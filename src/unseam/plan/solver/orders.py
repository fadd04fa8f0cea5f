"""Orders in which the units can run. Each offers other places to cut."""

from collections.abc import Iterator

import numpy as np

from unseam.ir import Array
from unseam.plan.solver.problem import Problem
from unseam.plan.solver.units import in_order


def starting_orders(problem: Problem) -> Iterator[list[int]]:
    """The file's own, one branch at a time, and some that gather each processor's work."""
    yield list(range(len(problem.units)))
    yield depth_first(problem)
    for first in range(len(problem.names)):
        yield by_turns(problem, problem.compute.argmin(axis=1), first)


def by_turns(problem: Problem, homes: Array, first: int) -> list[int]:
    """The processors take turns, and each runs all of its units that are ready."""
    count = len(problem.names)
    places: list[int] = ((np.asarray(homes) - first) % count).tolist()
    turns = [0] * len(places)
    for unit, followers in enumerate(problem.after):
        turns[unit] += (places[unit] - turns[unit]) % count
        for follower in followers:
            turns[follower] = max(turns[follower], turns[unit])
    return sorted(range(len(turns)), key=turns.__getitem__)


def depth_first(problem: Problem) -> list[int]:
    """Whatever became ready last goes first."""
    clock = iter(range(0, -len(problem.units) - 1, -1))
    return in_order(problem.after, lambda _: next(clock))
