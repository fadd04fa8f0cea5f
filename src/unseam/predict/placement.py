"""A plan as a report."""

from collections.abc import Callable, Iterator, Mapping

from unseam.ir import Model, Op
from unseam.optimise.fixable import Reach
from unseam.partition import Outcome, Placement, Plan
from unseam.partition.measures import converted_bytes, seams
from unseam.partition.quantisation_need import integers_needed
from unseam.partition.summary import OpRef, reasons, summarise
from unseam.predict.result import (
    FindingReport,
    OpReport,
    SeamReport,
    SubgraphReport,
    TargetReport,
)
from unseam.profiles import Accelerator
from unseam.targets import Finding


def diagnose(
    model: Model,
    plan: Plan,
    refs: Mapping[Op, OpRef],
    chip: Accelerator | None,
    reach: Reach | None,
) -> TargetReport:
    target = plan.target
    is_fixable = reach.is_fixable if reach else lambda op, finding: None
    return TargetReport(
        **vars(summarise(plan)),
        upstream=target.upstream,
        evidence=target.evidence,
        advice=plan.advice,
        reasons=reasons(
            plan, refs, is_fixable, reach.declined if reach else lambda op, finding: {}
        ),
        seams=[] if plan.outcome is Outcome.FAILS else list(_seams(plan, refs, chip)),
        subgraphs=list(_subgraphs(model, plan)),
        ops=list(_ops(model, plan, refs, is_fixable)),
        reach=summarise(reach.plan) if reach else None,
        quantize_to=integers_needed(model, target),
        source=target.source,
    )


def _seams(plan: Plan, refs: Mapping[Op, OpRef], chip: Accelerator | None) -> Iterator[SeamReport]:
    for graph in plan.graphs.values():
        for seam in seams(graph, plan.target):
            names = [tensor.name for tensor in seam.tensors]
            cost = 0.0  # a delegate on the CPU shares its memory
            if chip:
                converted = converted_bytes(seam.tensors, plan.target)
                cost = chip.sync_ms + chip.copy_ms(seam.nbytes, converted)
            after, cost = refs[seam.after], round(cost, 4)
            yield SeamReport(after, seam.to_delegate, names, seam.nbytes, seam.conversions, cost)


def _subgraphs(model: Model, plan: Plan) -> Iterator[SubgraphReport]:
    loads = plan.outcome is not Outcome.FAILS
    keys = {signature.graph: signature.key for signature in reversed(model.signatures)}
    for index, graph in enumerate(model.graphs):
        placed = plan.graphs.get(graph) if loads else None
        counts = (len(placed.partitions), len(placed.delegated)) if placed else (0, 0)
        yield SubgraphReport(index, graph.name, *counts, graph.op_count, keys.get(graph))


def _ops(
    model: Model,
    plan: Plan,
    refs: Mapping[Op, OpRef],
    is_fixable: Callable[[Op, Finding], bool | None],
) -> Iterator[OpReport]:
    live = set(model.live_graphs())
    for graph in model.graphs:
        placed = plan.graphs.get(graph)
        # Without a plan, it is the body of an op that the delegate takes whole, or it never runs.
        unplaced = Placement.DELEGATED if graph in live else Placement.UNKNOWN
        for op in graph.ops:
            findings = [
                FindingReport(each.code, each.message, each.effect.value, is_fixable(op, each))
                for each in (placed.acting(op) if placed else ())
            ]
            placement, ref = placed.placement(op) if placed else unplaced, refs[op]
            yield OpReport(ref.subgraph, ref.index, ref.type, placement.value, findings)
