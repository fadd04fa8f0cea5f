"""Tensors that are still too large for float16, on targets whose own arithmetic cannot be run."""

from collections.abc import Sequence
from contextlib import suppress

from unseam.diagnose import float16
from unseam.diagnose.trace import Untraceable
from unseam.ir import Op
from unseam.ir.floats import HALF
from unseam.ir.ranges import Extent
from unseam.ir.source_layers import source_layer
from unseam.ir.undelegated import can_keep_on_cpu, keep_on_cpu
from unseam.optimise.entries import Entry
from unseam.optimise.extents import extents_on
from unseam.optimise.result import Healed
from unseam.optimise.rewritten import Rewritten
from unseam.optimise.search import Candidate, Search
from unseam.partition import Plan

_MOST_SAMPLES = 8
_LEAST_FILLER = 1e30  # stands for an infinity, which is the same in float16


def without_overflow(
    search: Search, candidate: Candidate, entries: Sequence[Entry], plans: Sequence[Plan]
) -> tuple[Candidate, list[str]]:
    """With the ops that overflow kept on the CPU; and a complaint for each target that cannot."""
    if not (plans and any(map(_overflows, search.extents.values()))):
        return candidate, []
    harmful = [op for entry in entries for op in _harmful(search, candidate, entry)]
    kept, complaints = dict[Op, str](), []
    for plan in plans:
        ops = [op for op in harmful if any(op in each.delegated for each in plan.graphs.values())]
        if plan.target.is_delegate and all(map(can_keep_on_cpu, ops)):
            kept |= dict.fromkeys(ops, plan.target.name)
        elif ops:
            named = ", ".join(f"{op.label} in {source_layer(op)}" for op in ops[:3])
            complaints.append(
                f"{named} would overflow float16 on {plan.target.name}; force float32 in the app,"
                " and give --precision float32"
            )

    def keep(result: Rewritten, twins: dict[Op, Op]) -> None:
        for op in kept:
            keep_on_cpu(result.model, twins[op])

    if kept:
        told = [
            Healed([op.label], source_layer(op), on, "overflow", None) for op, on in kept.items()
        ]
        candidate = search.revised(candidate, keep)
        candidate.healed += told
    return candidate, complaints


def _harmful(search: Search, candidate: Candidate, entry: Entry) -> list[Op]:
    """The ops that write or read such a tensor, if the simulation shows the answers to suffer."""
    pair = entry.pair(candidate.model)
    ordinary = [pair.for_tested(probe.sample) for probe in entry.probes if not probe.is_extreme]
    samples, graph = float16.largest(iter(ordinary))[:_MOST_SAMPLES], pair.tested.graph
    extents = extents_on(graph, search.litert, samples)
    large = {tensor for tensor, extent in extents.items() if _overflows(extent)}
    exempt = float16.in_float32_on_a_gpu(pair.tested)
    ops = [op for op in graph.ops if not (large.isdisjoint(op.tensors) or op in exempt)]
    with suppress(Untraceable):
        if any(large.intersection(op.outputs) for op in ops):
            simulated = float16.simulate(pair.tested, samples, entry.cpu.on("xnnpack"))
            return ops if float16.harm(None, simulated) else []
    return []


def _overflows(extent: Extent) -> bool:
    return HALF.largest < extent.peak < _LEAST_FILLER
