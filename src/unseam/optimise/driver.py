"""Applying rewrites to a whole model: those of the model, then those of each graph, in rounds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from unseam.ir import Buffer, Graph, Model, Op
from unseam.ir.copying import Copier
from unseam.ir.in_place import prevent_overwriting
from unseam.ir.loops import indexed_by_counter
from unseam.ir.runnable import require_few_calls
from unseam.ir.steps import before_steps
from unseam.ir.undelegated import is_undelegated
from unseam.optimise.graph_driver import GraphDriver, Limits
from unseam.optimise.rewritten import NEEDS_OPT_IN, Rewritten, blamed_on
from unseam.rewrites.control.inline_composites import is_fused_by
from unseam.rewrites.editor import number_new_tensors
from unseam.rewrites.rewrite import Context, LeftBehind, NotApplicable, Rewrite
from unseam.tflite.metadata import drop_unused

_MAX_ROUNDS = 8


def apply_rewrites(
    original: Model,
    rewrites: Sequence[Rewrite],
    context: Context,
    limits: Limits | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    endangered: Callable[[Model], LeftBehind] = lambda model: {},
) -> Rewritten:
    """Rewrite a copy of `original`. If nothing pays, the result holds `original` itself.

    Some hazards arise only beside a seam; `endangered` gives the placement that shows them.
    """
    require_few_calls(original.entry_graphs)
    copier = Copier()
    result, limits = Rewritten(copier.model(original)), limits or Limits()
    extents = {
        twin: context.extents[t] for t, twin in copier.tensors.items() if t in context.extents
    }
    context = replace(context, extents=extents)
    needing = [r for r in rewrites if r.opt_in and r.opt_in not in context.allow]
    result.withheld = {r.name: f"{NEEDS_OPT_IN} {r.opt_in}" for r in needing}
    allowed = [r for r in rewrites if r.name not in result.withheld]
    result.own = frozenset(result.model.ops())
    for round_number in range(_MAX_ROUNDS):
        changes = [
            (rewrite, change)
            for rewrite in allowed
            if rewrite.whole_model and (round_number or not rewrite.late)
            for change in _changes(rewrite, result.model, context)
        ]
        if round_number and not changes:
            break
        result.model_changes += changes
        context = _informed(context, result.model)
        # Callees first, so that a body is already in the target's vocabulary when it is inlined.
        # Ops that index by a loop's counter wait: unrolling makes plain slices of them.
        waiting = {inner for op in result.model.ops() for inner in indexed_by_counter(op)}
        for graph, own in reversed(_rewritable(result.model, context)):
            GraphDriver(graph, allowed, own, limits, result).run(progress, waiting)
        loop_bodies = {op.graph for op in waiting}
        for graph in filter(loop_bodies.__contains__, result.model.live_graphs()):
            GraphDriver(graph, allowed, context, limits, result).run(progress)
    if left_behind := endangered(result.model):
        context = replace(context, left_behind=left_behind)
        cures = [rewrite for rewrite in allowed if not rewrite.always]
        for graph, own in _rewritable(result.model, context):
            GraphDriver(graph, cures, own, limits, result).run(progress)
    if not (result.applied or result.dead_ops):
        originals = dict(zip(result.model.ops(), original.ops(), strict=True))
        declined = {originals[op]: why for op, why in result.declined.items() if op in originals}
        return replace(result, model=original, declined=declined)
    # A delegate is offered every subgraph, so one that was inlined could still fail the model.
    drop_unused(result.model)
    for graph in result.model.graphs:
        prevent_overwriting(graph)  # last, as any rewrite can bring it about, or undo its cure
        number_new_tensors(graph)
    return result


def force(result: Rewritten, rewrite: Rewrite, op: Op, context: Context) -> None:
    """Patch one op of the result's model, whether or not a rule asks for it, or it pays."""
    assert op.graph
    driver = GraphDriver(op.graph, [], _informed(context, result.model), Limits(), result)
    sites = [op, *rewrite.together(op)] if rewrite.together else [op]
    driver.judge(sites)
    try:
        for site in sites:
            driver.apply(rewrite, site)
    except NotApplicable:
        driver.editor.rollback(0)
        raise
    driver.editor.commit()


def _informed(context: Context, model: Model) -> Context:
    shared, callees, exact = _shared_buffers(model), model.callees(), before_steps(model)
    return replace(context, shared_buffers=shared, callees=callees, before_steps=exact)


def _rewritable(model: Model, context: Context) -> list[tuple[Graph, Context]]:
    """Each for the targets that run it: not those that take its composite as one op."""
    graphs, callers = model.live_graphs(), defaultdict[Graph, list[Op]](list)
    for op in (op for graph in graphs for op in graph.ops):
        for callee in op.subgraphs:
            callers[callee].append(op)
    found, entries = [], set(model.entry_graphs)
    for graph in graphs:
        targets = [
            target
            for target in context.targets
            if graph in entries or not all(is_fused_by(target, op) for op in callers[graph])
        ]
        if targets and not is_undelegated(graph):
            found.append((graph, replace(context, targets=targets)))
    return found


def _shared_buffers(model: Model) -> frozenset[Buffer]:
    holders = Counter(tensor.buffer for graph in model.live_graphs() for tensor in graph.tensors())
    return frozenset(buffer for buffer, count in holders.items() if buffer and count > 1)


def _changes(rewrite: Rewrite, model: Model, context: Context) -> list[str]:
    try:
        return list(rewrite.function(model, context))
    except Exception as error:
        raise blamed_on(rewrite, error) from error
