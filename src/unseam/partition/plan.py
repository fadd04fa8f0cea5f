"""The result of partitioning."""

from dataclasses import dataclass
from enum import StrEnum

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

    def struck(self, *effects: Effect) -> list[Op]:
        """The ops on which a finding with one of these effects really acts, as placed."""
        return [
            op
            for op, findings in self.findings.items()
            if any(
                f.effect in effects and (f.effect is Effect.FAILS or op in self.delegated)
                for f in findings
            )
        ]


@dataclass
class Plan:
    """Placement for each subgraph that the delegate is offered."""

    target: Target
    graphs: dict[Graph, GraphPlan]

    @property
    def first(self) -> GraphPlan:
        return next(iter(self.graphs.values()))

    @property
    def hazards(self) -> list[Op]:
        return [op for plan in self.graphs.values() for op in plan.struck(Effect.HAZARD)]

    @property
    def outcome(self) -> Outcome:
        plans = self.graphs.values()
        if any(plan.struck(Effect.FAILS, Effect.BREAKS) for plan in plans):
            return Outcome.FAILS
        if all(len(plan.delegated) == plan.graph.op_count for plan in plans):
            return Outcome.WHOLE
        return Outcome.PARTIAL if any(plan.delegated for plan in plans) else Outcome.NONE
