"""The search for the cheapest split: a quick start, then a solver until time runs out."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby

import numpy as np

from unseam.errors import UnseamError
from unseam.ir import Array, Graph
from unseam.plan.solver.bounds import Forest
from unseam.plan.solver.formulations import Exact, Relaxed, slots_for
from unseam.plan.solver.integer_program import TOLERANCE
from unseam.plan.solver.orders import by_turns, starting_orders
from unseam.plan.solver.problem import Block, Layout, Problem
from unseam.plan.solver.segments import best_runs
from unseam.plan.solver.split import NO_LIMITS, Limits, Objective, Processor, Split
from unseam.plan.solver.ties import Ties

_START_SECONDS = 1  # for the quick start, however short the limit
_RESCUE_SECONDS = 2  # for the solver, however short the limit, when nothing else keeps the limits
# Larger programs take longer to write down than a solver can repay.
_MOST_RELAXED_CHOICES = 30_000
_MOST_EXACT_CHOICES = 4_000
_RENT_STEPS = 10


def plan_graph(
    graph: Graph,
    processors: Sequence[Processor],
    limits: Limits = NO_LIMITS,
    objective: Objective = Objective.LATENCY,
    seconds: float = 3,
) -> Split:
    """The cheapest split found in about `seconds`. With 0, the quick start's: always the same."""
    deadline = time.monotonic() + seconds
    ties, objective = Ties(graph), Objective(objective)
    problem = Problem(ties, processors, limits, objective)
    if not problem.units:
        return Split([])
    quick = max(deadline, time.monotonic() + _START_SECONDS) if seconds else math.inf
    search = _Search(problem, quick)
    search.start()
    if search.best is None:
        deadline = max(deadline, time.monotonic() + _RESCUE_SECONDS)
    search.deadline = deadline
    search.price_the_limits()
    search.solve_relaxed()
    search.solve_exactly()
    if search.best is None:
        blamed = _at_fault(ties, processors, limits)
        if math.isinf(search.bound):
            raise UnseamError(f"no split can keep {blamed}.")
        raise UnseamError(f"the planner found no split that keeps {blamed}.")
    bound = search.cost if search.is_done else search.bound
    return Split(problem.pieces(search.best), problem.costs(search.best), bound)


class _Search:
    def __init__(self, problem: Problem, deadline: float) -> None:
        self.problem, self.deadline = problem, deadline
        self.best: Layout | None = None
        self.cost = math.inf
        self._least_compute = float(problem.compute.min(axis=1).sum())
        self.bound = self._least_compute + float(problem.launch.min())
        self._tried: set[tuple[int, ...]] = set()

    @property
    def is_done(self) -> bool:
        return self.bound >= self.cost * (1 - TOLERANCE)

    @property
    def _goes_on(self) -> bool:
        return not self.is_done and time.monotonic() < self.deadline

    def start(self) -> None:
        everything = list(range(len(self.problem.units)))
        for home in range(len(self.problem.names)):
            self._offer([Block(home, everything)])
        if len(self.problem.names) == 1:
            self.bound = self.cost
            return
        bound, homes = self._forest.bound()
        self.bound = max(self.bound, bound)
        self._cut_each([*self._follow(homes), *starting_orders(self.problem)])

    def price_the_limits(self) -> None:
        if not self._goes_on:
            return
        homes = None
        for found in self._forest.bounds_within_limits(self._typical):
            if found.cost > self.bound:
                self.bound, homes = found
            if not self._goes_on:
                return
        if homes is not None:
            self._cut_each(self._follow(homes))

    def solve_relaxed(self) -> None:
        problem = self.problem
        if not self._goes_on or problem.compute.size > _MOST_RELAXED_CHOICES:
            return
        relaxed = Relaxed(problem)
        now = time.monotonic()
        values, bound = relaxed.program.solve(now + 0.8 * (self.deadline - now), self._typical)
        self.bound = max(self.bound, bound)
        if values is not None:
            self._cut_each(self._follow(relaxed.homes(values)))

    def solve_exactly(self) -> None:
        problem = self.problem
        worthwhile = pieces = self._most_pieces()
        affordable = _MOST_EXACT_CHOICES // len(problem.units)
        while pieces and slots_for(pieces, len(problem.names)) > affordable:
            pieces -= 1
        if not self._goes_on or pieces < min(len(self.best) if self.best else 1, worthwhile):
            return
        exact = Exact(problem, pieces)
        values, bound = exact.program.solve(self.deadline, self._typical)
        if values is not None:
            self._offer(exact.layout(values))
        if pieces < worthwhile:  # the program left out splits into more pieces
            bound = min(bound, self._least_compute + (pieces + 1) * problem.launch.min())
        self.bound = max(self.bound, float(min(bound, self.cost)))

    @property
    def _typical(self) -> float:
        return self.bound if self.best is None else self.cost

    def _most_pieces(self) -> int:
        """In any split that keeps the limits and beats the best so far."""
        problem = self.problem
        most = min(len(problem.units), int(problem.sizes.sum() // max(problem.least.min(), 1)))
        if problem.cap is not None and (exempt := (~problem.counted).sum()) < 2:
            most = min(most, 2 * problem.cap + 1 if exempt else problem.cap)
        if self.best and (launch := problem.launch.min()):
            most = int(min(most, (self.cost - self._least_compute) / launch))
        return max(most, 1)

    def _offer(self, layout: Layout | None) -> None:
        permitted = layout and self.problem.permits(layout)
        if layout and permitted and (cost := self.problem.costs(layout).total) < self.cost:
            self.best, self.cost = layout, cost

    @cached_property
    def _forest(self) -> Forest:
        return Forest(self.problem)

    def _follow(self, homes: Array) -> list[list[int]]:
        """Offer splits that put each unit on its given processor. Returns their orders."""
        orders = [by_turns(self.problem, homes, first) for first in range(len(self.problem.names))]
        for order in orders:
            runs = groupby(order, homes.tolist().__getitem__)
            self._offer([Block(home, list(run)) for home, run in runs])
        return orders

    def _cut_each(self, orders: list[list[int]]) -> None:
        problem, overfull = self.problem, []
        for order in orders:
            if tuple(order) not in self._tried and (self._goes_on or self.best is None):
                self._tried.add(tuple(order))
                layout = best_runs(problem, order, problem.compute)
                self._offer(layout)
                if layout and problem.overfull(layout):
                    overfull.append((problem.costs(layout).total, order, layout))
        for rank, (cost, order, layout) in enumerate(sorted(overfull)):
            if cost < self.cost and (rank == 0 or self.best is None):
                self._charge_rent(order, layout)

    def _charge_rent(self, order: list[int], layout: Layout) -> None:
        """Search for the least price on memory at which the units that gain least move out."""
        problem = self.problem
        dearest = np.where(problem.allowed, problem.compute, 0).max(axis=1).sum()
        # Rent rises a little along the graph, so that layers which are alike do not all leave.
        shares: Array = (problem.weights + 1) * np.linspace(1, 1.5, len(order))
        shares *= (dearest + problem.launch.sum() or 1) / shares.sum()
        crowded = np.zeros(len(problem.names))
        crowded[problem.overfull(layout)] = 1
        low, high = -4.0, 4.0  # powers of ten
        for _ in range(_RENT_STEPS):
            if self.best and not self._goes_on:
                return
            middle = (low + high) / 2
            rent = 10**middle * np.outer(shares, crowded)
            found = best_runs(problem, order, problem.compute + rent) or layout
            self._offer(found)
            overfull = problem.overfull(found)
            if crowded[overfull].any():
                low = middle
            elif not overfull:
                high = middle
            crowded[overfull] = 1


def _at_fault(ties: Ties, processors: Sequence[Processor], limits: Limits) -> str:
    """The limits in words. If lifting any one of some would do, only those are named."""
    lifted = {}
    if limits.max_partitions is not None:
        lifted[f"the partition cap of {limits.max_partitions}"] = replace(
            limits, max_partitions=None
        )
    if limits.min_size > 1:
        lifted[f"the minimum size of {limits.min_size} ops"] = replace(limits, min_size=1)
    if limits.memory:
        sizes = ", ".join(f"{size:,} bytes on {name}" for name, size in limits.memory.items())
        lifted[f"the memory limit of {sizes}"] = replace(limits, memory={})
    if limits.pins:
        lifted["the pins"] = replace(limits, pins={})
    decisive = []
    for words, others in lifted.items() if len(lifted) > 1 else ():
        with suppress(UnseamError):
            search = _Search(Problem(ties, processors, others, Objective.LATENCY), deadline=0)
            search.start()
            decisive += [words] if search.best else []
    return " together with ".join(decisive or lifted)
