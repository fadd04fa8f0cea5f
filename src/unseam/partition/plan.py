"""The result of partitioning."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from unseam.ir import Graph, Op
from unseam.targets import Effect, Finding, Target


class Placement(StrEnum):
    DELEGATED = "delegated"
    REFUSED = "refused"
    STRANDED = "stranded"  # acceptable, but its partition was dropped
    UNKNOWN = "unknown"


class Outcome(StrEnum):
    WHOLE = "whole"
    PARTIAL = "partial"
    NONE = "none"
    FAILS = "fails"  # the delegate would not load the model


@dataclass
class GraphPlan:
    graph: Graph
    turns: list[list[Op]]  # in running order, alternately delegated and not
    delegated: set[Op]
    findings: dict[Op, list[Finding]]  # only for ops that have any

    @property
    def partitions(self) -> list[list[Op]]:
        return [turn for turn in self.turns if turn[0] in self.delegated]

    def placement(self, op: Op) -> Placement:
        effects = {finding.effect for finding in self.findings.get(op, ())}
        if Effect.UNKNOWN in effects and Effect.REFUSED not in effects:
            return Placement.UNKNOWN
        if op in self.delegated:
            return Placement.DELEGATED
        return Placement.REFUSED if Effect.REFUSED in effects else Placement.STRANDED

    def acting(self, op: Op) -> list[Finding]:
        """The op's findings that matter where it is placed."""
        found = self.findings.get(op, [])
        return (
            found if op in self.delegated else [f for f in found if not f.effect.needs_delegation]
        )

    def struck(self, *effects: Effect) -> list[Op]:
        """The ops on which a finding with one of these effects acts."""
        return [op for op in self.findings if any(f.effect in effects for f in self.acting(op))]


@dataclass
class Plan:
    """Placement for each subgraph that the delegate is offered."""

    target: Target
    graphs: dict[Graph, GraphPlan]

    @property
    def first(self) -> GraphPlan:
        return next(iter(self.graphs.values()))

    def struck(self, *effects: Effect) -> list[Op]:
        return [op for plan in self.graphs.values() for op in plan.struck(*effects)]

    @property
    def hazards(self) -> list[Op]:
        return self.struck(Effect.HAZARD)

    @property
    def advice(self) -> str:
        """What the app must do for this placement to work, if anything."""
        return self.target.if_split if self.outcome in (Outcome.PARTIAL, Outcome.NONE) else ""

    @cached_property
    def outcome(self) -> Outcome:
        plans = self.graphs.values()
        if self.struck(Effect.FAILS, Effect.BREAKS):
            return Outcome.FAILS
        if all(len(plan.delegated) == plan.graph.op_count for plan in plans):
            return Outcome.WHOLE
        return Outcome.PARTIAL if any(plan.delegated for plan in plans) else Outcome.NONE
