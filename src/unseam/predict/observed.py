"""Comparing a predicted placement with what the real delegate did."""

from collections import Counter
from collections.abc import Iterable, Iterator

from unseam.execute import Observation
from unseam.execute.stand_in import NO_STAND_IN
from unseam.ir import Op
from unseam.ir.copying import ancestors
from unseam.partition import GraphPlan, Outcome, Placement, Plan


def disagreements(plan: Plan, observation: Observation) -> list[str]:
    """One sentence for each way in which the delegate did not do as predicted."""
    if (observation.failure or "").startswith(NO_STAND_IN):
        return []
    if (plan.outcome is Outcome.FAILS) != (observation.outcome == "fails"):
        actual = f"it fails: {observation.failure}" if observation.failure else "it loads"
        return [f"predicted the outcome {plan.outcome}, but {actual}"]
    if plan.outcome is Outcome.FAILS:
        return []
    if plan.target.engine == "gpu":
        return list(_gpu(plan, observation))
    return list(_xnnpack(plan.first, observation))


def _gpu(plan: Plan, observation: Observation) -> Iterator[str]:
    """The log gives counts and refused op types for each split subgraph, without naming it."""
    if plan.outcome != observation.outcome:
        yield f"predicted the outcome {plan.outcome}, but it is {observation.outcome}"
    predicted = {gpu_split(p) for p in plan.graphs.values() if len(p.delegated) < p.graph.op_count}
    logged = {(s.on_gpu, s.on_cpu, tuple(s.refused)) for s in observation.splits}
    for verb, splits in (("predicted", predicted - logged), ("observed", logged - predicted)):
        for on_gpu, on_cpu, refused in sorted(splits):
            names = ", ".join(refused) or "nothing"
            yield f"{verb} {on_gpu} ops on the GPU and {on_cpu} on the CPU, with {names} refused"


def gpu_split(plan: GraphPlan) -> tuple[int, int, tuple[str, ...]]:
    """A subgraph's placement in the terms of the GPU delegate's log."""
    refused = {
        f"CUSTOM {op.label}" if op.type == "CUSTOM" else op.type
        for op in plan.findings
        if plan.placement(op) is Placement.REFUSED
    }
    on_gpu = len(plan.delegated)
    return on_gpu, plan.graph.op_count - on_gpu, tuple(sorted(refused))


def _xnnpack(plan: GraphPlan, observation: Observation) -> Iterator[str]:
    """The interpreter shows the first subgraph only, and only the ops that its outputs need."""
    ops = plan.graph.ops
    needed = set(ancestors(plan.graph, plan.graph.outputs))
    left = {ops[index] for index in observation.left or () if index < len(ops)}
    if taken := needed - plan.delegated - left:
        yield f"predicted a fallback, but the delegate took {_counted(taken)}"
    if refused := left & plan.delegated:
        yield f"predicted delegation, but the delegate left {_counted(refused)}"
    partitions = sum(not needed.isdisjoint(partition) for partition in plan.partitions)
    if partitions != observation.partitions:
        yield f"predicted {partitions} partitions, but there are {observation.partitions}"


def _counted(ops: Iterable[Op]) -> str:
    counts = Counter(op.label for op in ops)
    return ", ".join(f"{count} {label}" for label, count in sorted(counts.items()))
