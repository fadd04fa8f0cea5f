"""A placement in a few numbers, and its reasons with repeats grouped."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated

from unseam.ir import Model, Op
from unseam.ir.source_layers import source_layer
from unseam.partition import Outcome, Plan
from unseam.partition.measures import compute_share, is_whole_but_for_suppression
from unseam.targets import Effect, Finding
from unseam.targets.rule import RULES


@dataclass(frozen=True)
class Summary:
    """Predicted by the target's rules. Counts are of every subgraph that can run."""

    outcome: Annotated[str, "whole, partial, none or fails"]
    partitions: Annotated[int, "of the first subgraph"]
    delegated_ops: int
    total_ops: int
    compute_share: Annotated[float, "from 0 to 1"]
    hazards: Annotated[int, "delegated ops that are known to come out wrong"]
    whole_but_for_suppression: Annotated[bool, "of boxes, which ends the model on the CPU"] = field(
        default=False, kw_only=True
    )

    @property
    def is_done(self) -> bool:
        return self.outcome == "whole" or self.whole_but_for_suppression


@dataclass
class OpRef:
    subgraph: int
    index: int
    type: str

    def __str__(self) -> str:
        return f"#{f'{self.subgraph}:' * bool(self.subgraph)}{self.index} {self.type}"


@dataclass
class Reason:
    """One finding, and every op that has it."""

    code: str
    title: str
    message: str
    effect: str
    fixable: Annotated[bool | None, "whether `fix` clears it; None if it was not tried"]
    ops: list[OpRef] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    rewrites: Annotated[dict[str, str], "why `fix` left each"] = field(default_factory=dict)


def summarise(plan: Plan) -> Summary:
    loads, graphs = plan.outcome is not Outcome.FAILS, plan.graphs.values()
    return Summary(
        plan.outcome.value,
        len(plan.first.partitions) if loads else 0,
        sum(len(graph.delegated) for graph in graphs) if loads else 0,
        sum(graph.graph.op_count for graph in graphs),
        compute_share(plan),
        len(plan.hazards),
        whole_but_for_suppression=is_whole_but_for_suppression(plan),
    )


def op_refs(model: Model) -> dict[Op, OpRef]:
    return {
        op: OpRef(number, index, op.label)
        for number, graph in enumerate(model.graphs)
        for index, op in enumerate(graph.ops)
    }


_GRAVITY = [Effect.HAZARD, Effect.FAILS, Effect.BREAKS, Effect.REFUSED, Effect.UNKNOWN, Effect.RISK]


def reasons(
    plan: Plan,
    refs: Mapping[Op, OpRef],
    is_fixable: Callable[[Op, Finding], bool | None],
    declined: Callable[[Op, Finding], Mapping[str, str]] = lambda op, finding: {},
) -> list[Reason]:
    """The gravest first."""
    groups: dict[tuple[str, str, bool | None], Reason] = {}
    for graph in plan.graphs.values():
        for op in graph.findings:
            for finding in graph.acting(op):
                code, message, effect = finding
                key = code, message, is_fixable(op, finding)
                if key not in groups:
                    groups[key] = Reason(code, RULES[code].title, message, effect.value, key[2])
                    groups[key].rewrites.update(declined(op, finding))
                groups[key].ops.append(refs[op])
                groups[key].layers.append(source_layer(op))
    for reason in groups.values():
        reason.layers = [layer for layer in dict.fromkeys(reason.layers) if layer]
    return sorted(groups.values(), key=lambda reason: _GRAVITY.index(Effect(reason.effect)))
