"""The search for the cheapest split."""

import math
from collections.abc import Sequence

from unseam.errors import UnseamError
from unseam.ir import Graph
from unseam.partition.planner.orders import starting_orders
from unseam.partition.planner.problem import Problem
from unseam.partition.planner.segments import best_runs
from unseam.partition.planner.split import NO_LIMITS, Limits, Objective, Processor, Split
from unseam.partition.planner.ties import Ties


def plan_graph(
    graph: Graph,
    processors: Sequence[Processor],
    limits: Limits = NO_LIMITS,
    objective: Objective = Objective.LATENCY,
    seconds: float = 3,
) -> Split:
    problem = Problem(Ties(graph), processors, limits, objective)
    if not problem.units:
        return Split([])
    best, least = None, math.inf
    for order in dict.fromkeys(map(tuple, starting_orders(problem))):
        layout = best_runs(problem, list(order), problem.compute)
        if layout and problem.permits(layout) and (cost := problem.costs(layout).total) < least:
            best, least = layout, cost
    if best is None:
        raise UnseamError("no split keeps the limits.")
    return Split(problem.pieces(best), problem.costs(best), problem.compute.min(axis=1).sum())
