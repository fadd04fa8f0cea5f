"""A mixed-integer program, and HiGHS to solve it."""

import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from unseam.ir import Array

Sum: TypeAlias = list[tuple[int, float]]
"""A linear expression: variables by number, each with its factor."""

TOLERANCE = 1e-6
"""A split this close to the bound, as a share of its cost, counts as the best."""

# HiGHS's tolerances are absolute, so costs are scaled to make a good answer about this large.
_TYPICAL_COST = 1e4
_SHARE_OF_TIME = 0.8


class Answer(NamedTuple):
    values: Array | None  # the best that was found
    bound: float  # infinite if there is no solution


def times(terms: Sum, factor: float) -> Sum:
    return [(variable, weight * factor) for variable, weight in terms]


def minus(terms: Sum) -> Sum:
    return times(terms, -1)


def total(sums: Iterable[Sum]) -> Sum:
    return [term for terms in sums for term in terms]


def value_of(terms: Sum, values: Array) -> float:
    return float(sum(values[variable] * weight for variable, weight in terms))


class IntegerProgram:
    """Minimises a cost over variables that are never negative."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._uppers: list[float] = []
        self._integers: list[bool] = []
        self._rows: list[dict[int, float]] = []
        self._limits: list[tuple[float, float]] = []

    def variable(self, upper: float = math.inf, integer: bool = False) -> Sum:
        self._costs.append(0)
        self._uppers.append(upper)
        self._integers.append(integer)
        return [(len(self._costs) - 1, 1)]

    def charge(self, terms: Sum, price: float) -> None:
        for variable, weight in terms:
            self._costs[variable] += weight * price

    def require(self, terms: Sum, least: float = -math.inf, most: float = math.inf) -> None:
        row: dict[int, float] = {}
        for variable, weight in terms:
            row[variable] = row.get(variable, 0) + weight
        self._rows.append({variable: weight for variable, weight in row.items() if weight})
        self._limits.append((least, most))

    def at_least(self, sums: Iterable[Sum]) -> Sum:
        """A new variable that is no less than any of `sums`."""
        variable = self.variable()
        for terms in sums:
            self.require(variable + minus(terms), least=0)
        return variable

    def solve(self, deadline: float, typical: float) -> Answer:
        """`typical` is about what a good solution costs. `deadline` is by `time.monotonic`.

        HiGHS looks at the clock only between its steps. So it is told to stop early, and one that
        overruns is left to wind up in its own thread.
        """
        worker = ThreadPoolExecutor(1, "unseam-planner")
        answer = worker.submit(self._solve, deadline, _TYPICAL_COST / typical if typical else 1)
        worker.shutdown(wait=False)
        try:
            return answer.result(min(max(deadline - time.monotonic(), 0), threading.TIMEOUT_MAX))
        except TimeoutError:
            return Answer(None, 0)

    def _solve(self, deadline: float, scale: float) -> Answer:
        import highspy

        solver: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("threads", 1)
        solver.setOptionValue("mip_rel_gap", TOLERANCE / 2)
        self._pass_to(solver, scale)
        if (left := deadline - time.monotonic()) <= 0:
            return Answer(None, 0)
        solver.setOptionValue("time_limit", _SHARE_OF_TIME * left)
        solver.run()
        if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            return Answer(None, math.inf)
        info = solver.getInfo()
        found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        bound = info.mip_dual_bound / scale if math.isfinite(info.mip_dual_bound) else 0
        return Answer(np.array(solver.getSolution().col_value) if found else None, bound)

    def _pass_to(self, solver: Any, scale: float) -> None:
        count = len(self._costs)
        columns = np.arange(count, dtype=np.int32)
        solver.addVars(count, np.zeros(count), np.array(self._uppers, float))
        solver.changeColsCost(count, columns, scale * np.array(self._costs, float))
        solver.changeColsIntegrality(count, columns, np.array(self._integers, np.uint8))
        least, most = np.array(self._limits, float).T.copy()
        starts = np.cumsum([0, *map(len, self._rows)], dtype=np.int32)
        variables = np.array([variable for row in self._rows for variable in row], np.int32)
        weights = np.array([weight for row in self._rows for weight in row.values()], float)
        solver.addRows(len(self._rows), least, most, len(weights), starts[:-1], variables, weights)
