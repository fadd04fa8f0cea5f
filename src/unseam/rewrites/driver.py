"""Applying rewrites to a fixed point, keeping only those that pay.

An attempt applies one patch, rewrites what that patch built, tidies around it, and only then looks
at the score. So a rewrite may lean on others, and a detour that leads nowhere is undone whole.
Every attempt that is kept lowers the score, which is why the loop ends.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from unseam.ir import Buffer, Builder, Graph, Model, Op, Origin, Tensor
from unseam.ir.copying import copy_model
from unseam.ir.loops import indexed_by_counter
from unseam.rewrites.editor import Editor, check_results, number_new_tensors
from unseam.rewrites.patch import Patch
from unseam.rewrites.rewrite import Context, LeftBehind, NotApplicable, Rewrite, require
from unseam.rewrites.score import Score, Verdict, judge
from unseam.tflite.metadata import drop_unused

TIDYING = 20
"""Rewrites of a lower order than this also run on the neighbours of a patch, within its attempt."""

SIZING = -1
"""The order of a rewrite that only makes a shape known. It need not pay if an op can use that."""

UNEXPECTED_OPERANDS = "its operands are not of a form that the rewrite knows"

_MAX_DEPTH = 6
_MAX_ROUNDS = 8
_MAX_PASSES = 32
_MAX_ORIGINS = 64  # or a long chain of merges would take quadratic time

Site = tuple[str, frozenset[Origin]]  # a rewrite's name, and the op that it was tried on


@dataclass
class Rewritten:
    model: Model
    patches: list[Patch] = field(default_factory=list)
    model_changes: list[tuple[Rewrite, str]] = field(default_factory=list)
    dead_ops: int = 0
    declined: dict[Op, dict[str, str]] = field(default_factory=dict)  # why not, by rewrite
    withheld: dict[str, str] = field(default_factory=dict)  # why a rewrite was never tried
    unpaid: set[str] = field(default_factory=set)  # declined somewhere by the estimate alone

    @property
    def applied(self) -> list[Rewrite]:
        used = [patch.rewrite for patch in self.patches] + [r for r, _ in self.model_changes]
        return list({rewrite.name: rewrite for rewrite in used}.values())


def apply_rewrites(
    original: Model,
    rewrites: Sequence[Rewrite],
    context: Context,
    banned: Collection[Site] = (),
    progress: Callable[[int, int], None] = lambda done, total: None,
    forced: Collection[str] = (),
    endangered: Callable[[Model], LeftBehind] = lambda model: {},
) -> Rewritten:
    """Rewrite a copy of `original`. If nothing pays, the result holds `original` itself.

    The `forced` rewrites are kept on the model's own ops whatever time is estimated for them.
    Some hazards arise only beside a seam; `endangered` gives the placement that shows them.
    """
    result = Rewritten(copy_model(original))
    allowed = [r for r in rewrites if r.opt_in is None or r.opt_in in context.allow]
    result.withheld = {r.name: f"it needs --allow {r.opt_in}" for r in rewrites if r not in allowed}
    forcing = {(name, op) for name in forced for op in result.model.ops()}
    for round_number in range(_MAX_ROUNDS):
        changes = [
            (rewrite, change)
            for rewrite in allowed
            if rewrite.whole_model and (round_number or not rewrite.late)
            for change in rewrite.function(result.model, context)
        ]
        if round_number and not changes:
            break
        result.model_changes += changes
        shared, callees = _shared_buffers(result.model), result.model.callees()
        context = replace(context, shared_buffers=shared, callees=callees)
        # Callees first, so that a body is already in the target's vocabulary when it is inlined.
        # Ops that index by a loop's counter wait: unrolling makes plain slices of them.
        waiting = {inner for op in result.model.ops() for inner in indexed_by_counter(op)}
        for graph in reversed(result.model.live_graphs()):
            _GraphDriver(graph, allowed, context, banned, forcing, result).run(progress, waiting)
        loop_bodies = {op.graph for op in waiting}
        for graph in filter(loop_bodies.__contains__, result.model.live_graphs()):
            _GraphDriver(graph, allowed, context, banned, forcing, result).run(progress)
    if left_behind := endangered(result.model):
        context = replace(context, left_behind=left_behind)
        cures = [rewrite for rewrite in allowed if not rewrite.always]
        for graph in result.model.live_graphs():
            _GraphDriver(graph, cures, context, banned, forcing, result).run(progress)
    if not (result.applied or result.dead_ops):
        originals = dict(zip(result.model.ops(), original.ops(), strict=True))
        declined = {originals[op]: why for op, why in result.declined.items() if op in originals}
        return replace(result, model=original, declined=declined)
    # A delegate is offered every subgraph, so one that was inlined could still fail the model.
    drop_unused(result.model)
    for graph in result.model.graphs:
        number_new_tensors(graph)
    return result


def _shared_buffers(model: Model) -> frozenset[Buffer]:
    holders = Counter(tensor.buffer for graph in model.live_graphs() for tensor in graph.tensors())
    return frozenset(buffer for buffer, count in holders.items() if buffer and count > 1)


class _GraphDriver:
    def __init__(
        self,
        graph: Graph,
        rewrites: Sequence[Rewrite],
        context: Context,
        banned: Collection[Site],
        forced: Collection[tuple[str, Op]],
        result: Rewritten,
    ) -> None:
        self.graph, self.context, self.banned, self.result = graph, context, banned, result
        self.forced = forced
        self.rewrites = [rewrite for rewrite in rewrites if not rewrite.whole_model]
        self.by_type: dict[str, list[Rewrite]] = {}
        self.editor = Editor(graph)
        self.verdicts: dict[Op, Verdict] = {}
        self.total = Score()

    def run(self, progress: Callable[[int, int], None], waiting: Collection[Op] = ()) -> None:
        self.result.dead_ops += self.editor.remove_unused(self.graph.ops)
        self.run_early(waiting)
        for _ in range(_MAX_PASSES):
            changed, ops = False, self.graph.ops
            # An attempt rejudges only its neighbours, and a few rules look further than that.
            self.editor.touched = dict.fromkeys(ops)
            self.rescore()
            for done, op in enumerate(ops):
                changed |= op not in waiting and self.improve(op, 0)
                self.editor.commit()
                progress(done + 1, len(ops))
            if not changed:
                return

    def run_early(self, waiting: Collection[Op]) -> None:
        """Try the early rewrites at full depth, so that no others run on what they build."""
        self.editor.touched = dict.fromkeys(self.graph.ops)
        self.rescore()
        for op in self.graph.ops:
            for rewrite in self.candidates(op) if op.graph and op not in waiting else ():
                if rewrite.early and op.graph:
                    with suppress(NotApplicable):
                        self.attempt(rewrite, op, _MAX_DEPTH)
            self.editor.commit()

    def candidates(self, op: Op) -> list[Rewrite]:
        if op.type not in self.by_type:
            self.by_type[op.type] = [r for r in self.rewrites if r.covers(op.type)]
        findings = self.verdicts[op].findings
        return [
            rewrite
            for rewrite in self.by_type[op.type]
            if rewrite.knows(op)
            if rewrite.always or any(rewrite.names(finding.code) for finding in findings)
        ]

    def improve(self, op: Op, depth: int, tidy_only: bool = False) -> bool:
        if op.graph is None or depth > _MAX_DEPTH:
            return False
        reasons: dict[str, str] = {}
        for rewrite in self.candidates(op):
            if tidy_only and rewrite.order >= TIDYING:
                break
            try:
                self.attempt(rewrite, op, depth)
                return True
            except NotApplicable as reason:
                reasons[rewrite.name] = str(reason)
        if depth == 0:
            self.result.declined[op] = self.result.declined.get(op, {}) | reasons
        return False

    def attempt(self, rewrite: Rewrite, op: Op, depth: int) -> None:
        checkpoint, before = self.editor.checkpoint(), self.total
        try:
            sites = [op, *rewrite.together(op)] if rewrite.together else [op]
            readers = [reader for tensor in op.outputs for reader in tensor.consumers]
            added = [new for site in sites for new in self.apply(rewrite, site)]
            for new in added:
                self.improve(new, depth + 1)
            if rewrite.order == SIZING and readers:
                return
            if not self.total < before:
                for reader in readers:
                    # A reader can gain a hazard, as when its operand becomes a constant.
                    faulty = reader in self.verdicts and self.verdicts[reader].score.faults
                    self.improve(reader, depth + 1, tidy_only=not faulty)
            only_slower = self.total[:-1] == before[:-1]
            if not (self.total < before or (only_slower and (rewrite.name, op) in self.forced)):
                if only_slower and depth == 0:
                    self.result.unpaid.add(rewrite.name)
                raise NotApplicable(self.why_not(added))
        except NotApplicable:
            self.editor.rollback(checkpoint)
            self.editor.touched.clear()
            raise

    def apply(self, rewrite: Rewrite, op: Op) -> list[Op]:
        """Patch one op, whether or not that pays. Returns the ops that were added."""
        require((rewrite.name, op.origins) not in self.banned, "its result failed verification")
        built, results = propose(rewrite, op, self.context)
        patch = Patch.record(rewrite, op, built, results)
        self.result.patches.append(patch)
        self.editor.on_rollback(self.result.patches.pop)
        added = self.editor.replace(op, built, results, rewrite.name)
        absorbed = op.origins.union(*(old.origins for old in patch.before))
        self.rescore()
        for new in added:
            new.origins = op.origins if len(absorbed) > _MAX_ORIGINS else absorbed
        return added

    def why_not(self, added: list[Op]) -> str:
        for op in added:
            if op.graph and (findings := self.verdicts[op].findings):
                return f"it needs {op.label}, where: {findings[0].message} ({findings[0].code})"
        return "it is estimated not to pay"

    def rescore(self) -> None:
        context = self.context
        for op in self.editor.touched:
            verdict = judge(op, context.targets, context.left_behind) if op.graph else None
            self.editor.on_rollback(partial(self.set_verdict, op, self.verdicts.get(op)))
            self.set_verdict(op, verdict)
        self.editor.touched.clear()

    def set_verdict(self, op: Op, verdict: Verdict | None) -> None:
        if old := self.verdicts.pop(op, None):
            self.total = self.total.plus(old.score, times=-1)
        if verdict:
            self.verdicts[op] = verdict
            self.total = self.total.plus(verdict.score)


def propose(rewrite: Rewrite, op: Op, context: Context) -> tuple[list[Op], list[Tensor]]:
    """The ops that `rewrite` would put in the place of `op`, and the tensors for its outputs."""
    dynamic = not rewrite.dynamic and any(t.is_dynamic for t in op.inputs + op.outputs)
    require(not dynamic, "its shape is dynamic; --allow static-shapes pins it")
    builder = Builder()
    try:
        returned = rewrite.function(op, builder, context)
    except (IndexError, ValueError, ZeroDivisionError) as error:
        # The IR holds invalid ops too. A test sees to it that valid ones never come here.
        raise NotApplicable(f"{UNEXPECTED_OPERANDS} ({error})") from error
    results = [returned] if isinstance(returned, Tensor) else list(returned)
    check_results(op, results)
    return builder.ops, results
