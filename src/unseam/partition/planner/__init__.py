"""The cheapest placement of a graph over several processors."""

from unseam.partition.planner.branches import plan_side_by_side, stages
from unseam.partition.planner.cutting import Cut, cut
from unseam.partition.planner.search import plan_graph
from unseam.partition.planner.split import (
    NO_LIMITS,
    Costs,
    Limits,
    Objective,
    Piece,
    Processor,
    Split,
)
from unseam.partition.planner.validate import validate_split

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
