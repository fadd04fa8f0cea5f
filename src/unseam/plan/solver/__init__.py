"""The cheapest placement of a graph over several processors."""

from unseam.plan.solver.branches import plan_side_by_side, stages
from unseam.plan.solver.cutting import Cut, cut
from unseam.plan.solver.search import plan_graph
from unseam.plan.solver.split import (
    NO_LIMITS,
    Costs,
    Limits,
    Objective,
    Piece,
    Processor,
    Split,
)
from unseam.plan.solver.validate import validate_split

__all__ = [
    "NO_LIMITS",
    "Costs",
    "Cut",
    "Limits",
    "Objective",
    "Piece",
    "Processor",
    "Split",
    "cut",
    "plan_graph",
    "plan_side_by_side",
    "stages",
    "validate_split",
]
