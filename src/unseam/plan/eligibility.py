"""Which ops a back end may be given, and why not the others."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from unseam.execute.interface import Backend
from unseam.ir import DType, Graph, Model, Op, opset
from unseam.ir.graph import called_graphs
from unseam.partition import mirror
from unseam.plan.solver import Cut
from unseam.plan.solver.ties import Ties, has_state, with_callees
from unseam.targets import Effect, Finding, Target, get_target
from unseam.targets.common import STOCK_CUSTOM_OPS
from unseam.targets.gpu.composites import fused_composite

_HARMFUL = (Effect.HAZARD, Effect.BREAKS)
_OPAQUE = (DType.STRING, DType.VARIANT)


def refusals(model: Model, graph: Graph, backend: Backend) -> dict[Op, str]:
    """Why each op that cannot go to the back end cannot, in the graph's order."""
    ties, ops = Ties(graph), graph.ops
    alone = as_first(model, graph)
    reasons: dict[Op, list[str]] = {op: list(_unfit(op, ties, backend)) for op in ops}
    if backend.target:
        target = get_target(backend.target).in_float32()  # as the back ends run by default
        found = _harms(alone, target) if target.on_cpu else _judged(ops, target)
        for op, reason in found.items():
            reasons[op].append(reason)
    for index, reason in backend.refusals(alone).items():
        reasons[ops[index]].append(reason)
    refused = {op: "; ".join(dict.fromkeys(found)) for op, found in reasons.items() if found}
    return with_readers(ties, refused)


def with_readers(ties: Ties, refused: dict[Op, str]) -> dict[Op, str]:
    """A piece prepares its own constants, so a refusal there is one of all that reads them."""
    found: dict[Op, str] = {}
    causes: dict[Op | None, str] = {}
    for op in ties.graph.ops:
        cause = next((causes[t.producer] for t in op.inputs if t.producer in causes), None)
        if reason := refused.get(op, cause):
            found[op] = reason
            if op in ties.constant:
                causes[op] = cause or f"it needs a constant from {op.label} ({reason})"
    return found


def faults(part: Cut, target: Target) -> dict[Op, str]:
    """What the target's rules find in a piece once it is cut out, by the original graph's ops.

    A seam makes outputs of inner tensors and inputs of known ones, and some rules turn on that.
    """
    copies = part.model.graphs[0].ops
    if target.on_cpu:
        found = _harms(part.model, target)
    elif not (found := _judged(copies, target)):
        taken = mirror(part.model, target).first.delegated
        found = {op: "the delegate leaves it out" for op in copies if op not in taken}
    return {op: found[copy] for op, copy in zip(part.ops, copies, strict=True) if copy in found}


def as_first(model: Model, graph: Graph) -> Model:
    """The model with `graph` as its only entry."""
    if model.entry_graphs == [graph]:
        return model
    graphs = called_graphs([graph])
    return replace(model, graphs=graphs, signatures=[], metadata=[], source=None, path=None)


def _unfit(op: Op, ties: Ties, backend: Backend) -> Iterator[str]:
    """What follows from the kind of back end, whatever its rules."""
    ops = with_callees(op)
    is_flex = backend.name.partition(":")[0] == "flex"
    for each in ops:
        if each.is_flex and not is_flex:
            yield f"FLEX001: only TensorFlow's runtime can run {each.label}"
        unknown = each.type == "CUSTOM" and not each.is_flex and each.label not in STOCK_CUSTOM_OPS
        if unknown and (backend.trusted or is_flex) and not _has_own_kernel(backend, each):
            yield f"CUSTOM002: stock LiteRT has no kernel for {each.label}"
    if not backend.keeps_state:
        if has_state(op) or any(each.type in opset.RANDOM for each in ops):
            yield "it keeps state between calls"
        if any(tensor.dtype in _OPAQUE for tensor in op.tensors):
            yield "only LiteRT's interpreter holds strings and lists"
    if not backend.resizes and any(t.is_dynamic or t in ties.misdeclared for t in op.tensors):
        yield "a shape is known only at run time"


def _has_own_kernel(backend: Backend, custom: Op) -> bool:
    """XNNPACK runs some of MediaPipe's ops, for which LiteRT itself has no kernel."""
    return backend.target is not None and not get_target(backend.target).findings(custom)


def _judged(ops: Iterable[Op], target: Target) -> dict[Op, str]:
    """An accelerator must take the op, and compute it rightly. Back ends compute in float32."""
    found = {op: list(filter(_is_certain_here, target.findings(op))) for op in ops}
    return {op: _in_words(findings) for op, findings in found.items() if findings}


def _is_certain_here(finding: Finding) -> bool:
    """The build that a fused composite puts at risk is the one that the back ends use."""
    return finding.effect is not Effect.RISK or finding.code == fused_composite.code


def _harms(model: Model, target: Target) -> dict[Op, str]:
    """What a CPU delegate refuses runs on LiteRT's own kernels, so only what it takes can harm."""
    harms = {
        op: _in_words(f for f in plan.acting(op) if f.effect in _HARMFUL)
        for plan in mirror(model, target).graphs.values()
        for op in plan.struck(*_HARMFUL)
    }
    return {
        op: harms[each]
        for op in (model.graphs[0].ops if harms else ())
        for each in with_callees(op)
        if each in harms
    }


def _in_words(findings: Iterable[Finding]) -> str:
    return "; ".join(f"{finding.code}: {finding.message}" for finding in findings)
