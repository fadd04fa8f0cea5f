"""Where each op runs."""

from unseam.partition.mirror import mirror
from unseam.partition.plan import GraphPlan, Outcome, Placement, Plan

__all__ = ["GraphPlan", "Outcome", "Placement", "Plan", "mirror"]
