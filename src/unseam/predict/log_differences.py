"""Where a device's log and a prediction differ, a sentence for each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from unseam.ir import Op
from unseam.logs import Delegation, OpTime
from unseam.logs.delegates import ON_OPENGL, delegate_named, family
from unseam.partition import GraphPlan, Outcome, Placement, Plan
from unseam.partition.summary import OpRef
from unseam.targets.common import widens_float16

_MOST_OPS_NAMED = 5


def of_type(ops: Sequence[Op], op_type: str) -> list[Op]:
    return [op for op in ops if op_type in (op.label, op.type)]


def refused(plan: GraphPlan, op_type: str) -> list[Op]:
    """Those of a type that a log may be expected to list."""
    return [
        op
        for op in of_type(plan.graph.ops, op_type)
        if plan.placement(op) in (Placement.REFUSED, Placement.UNKNOWN)
        or (widens_float16(op) and op not in plan.delegated)
    ]


def outcome_of(said: Delegation) -> str | None:
    if said.failure:
        return Outcome.FAILS.value
    if said.delegated is None or said.total is None:
        return said.outcome
    return _outcome(said.delegated, said.total)


def _outcome(delegated: int, total: int) -> str:
    split = Outcome.PARTIAL if delegated else Outcome.NONE
    return (Outcome.WHOLE if delegated == total else split).value


def loading(said: Delegation, plan: Plan, ran: bool) -> Iterator[str]:
    if said.failure and plan.outcome is not Outcome.FAILS:
        yield "predicted that the model loads, but the delegate failed"
    elif ran and not said.failure and plan.outcome is Outcome.FAILS:
        yield "predicted that the model does not load, but it ran"
    if said.fallback and not (
        plan.target.name.startswith(ON_OPENGL) or plan.outcome is Outcome.FAILS
    ):
        yield f"it ran on OpenGL, whose prediction is that of -t {ON_OPENGL}"


def counts(said: Delegation, plan: GraphPlan) -> Iterator[str]:
    predicted = len(plan.delegated)
    outcome = _outcome(predicted, plan.graph.op_count)
    if said.delegated not in (None, predicted):
        yield f"predicted {predicted:,} ops delegated, but the device delegated {said.delegated:,}"
    elif said.outcome not in (None, outcome):
        yield f"predicted the outcome {outcome}, but it is {said.outcome}"
    if said.partitions not in (None, len(plan.partitions)):
        yield f"predicted {len(plan.partitions)} partitions, but there are {said.partitions}"
    elif said.turns not in (None, len(plan.turns)):
        yield f"predicted {len(plan.turns)} partitions with the CPU's, but there are {said.turns}"
    taken = Counter(op.type for op in plan.delegated)
    for op_type, count in (said.taken or {}).items():
        if count != taken[op_type]:
            yield f"predicted {taken[op_type]:,} {op_type} delegated, but there are {count:,}"


def refusals(said: Delegation, plan: GraphPlan, refs: Mapping[Op, OpRef]) -> Iterator[str]:
    listed = dict.fromkeys(refusal.op_type for refusal in said.refusals)
    for op_type in listed:
        if not refused(plan, op_type):
            ops = of_type(plan.graph.ops, op_type)
            which = "at least one of " * (len(ops) > 1) + _named(ops, refs)
            yield f"the device refused {which}, predicted to be acceptable"
    if said.lists_all_refusals:
        missing = [
            op
            for op in plan.findings
            if plan.placement(op) is Placement.REFUSED
            and not widens_float16(op)
            and listed.keys().isdisjoint((op.label, op.type))
        ]
        if missing:
            yield f"the device did not refuse {_named(missing, refs)}, predicted to be refused"


def placements(
    times: Sequence[OpTime], plan: Plan, delegate: str, refs: Mapping[Op, OpRef]
) -> Iterator[str]:
    """A profile shows where each op ran."""
    delegated = {op for graph in plan.graphs.values() for op in graph.delegated}
    if ops := [op for time in times if time.kind == "op" for op in time.ops if op in delegated]:
        yield f"{_named(ops, refs)} ran on the CPU, predicted to be delegated"
    own = (t for t in times if t.kind == "partition" and _is_node_of(t, delegate))
    if ops := [op for t in own for op in t.ops if op not in delegated and not widens_float16(op)]:
        yield f"{_named(ops, refs)} ran on the delegate, predicted to stay on the CPU"


def _is_node_of(time: OpTime, delegate: str) -> bool:
    return family(delegate_named(time.name)) == family(delegate)


def _named(ops: Sequence[Op], refs: Mapping[Op, OpRef]) -> str:
    names = ", ".join(f"#{refs[op].index} {op.label}" for op in ops[:_MOST_OPS_NAMED])
    more = len(ops) - _MOST_OPS_NAMED
    return f"{names} and {more:,} more" if more > 0 else names
