"""Rewriting one graph, op by op, to a fixed point.

An attempt applies one patch, rewrites what that patch built, tidies around it, and only then looks
at the score. So a rewrite may lean on others, and a detour that leads nowhere is undone whole.
A kept attempt lowers the score, or settles a shape or a constant for good, so the loop ends.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from unseam.ir import Builder, Graph, Op, Tensor
from unseam.ir.steps import is_plain, mark_before_steps
from unseam.ir.undelegated import is_kept_on_cpu
from unseam.optimise.patch import Patch
from unseam.optimise.rewritten import Rewritten, Site, blamed_on
from unseam.rewrites.any_batch import DYNAMIC, Built, at_any_size
from unseam.rewrites.editor import PIN_MARK, Editor, check_results
from unseam.rewrites.rewrite import TIDYING, Context, Exactness, NotApplicable, Rewrite, require
from unseam.rewrites.score import Score, Verdict, judge

UNEXPECTED_OPERANDS = "its operands are not of a form that the rewrite knows"
BEFORE_A_STEP = "it would round differently ahead of a step, such as FLOOR or a comparison"

_MAX_DEPTH = 6
_MAX_PASSES = 32
_MAX_ORIGINS = 64  # or a long chain of merges would take quadratic time


class _Malformed(NotApplicable):
    pass


class GraphDriver:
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
        is_pin = any(PIN_MARK in tensor.name for tensor in op.outputs)
        if is_kept_on_cpu(op) or (is_pin and not self.verdicts[op].score.faults):
            return []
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
            enabling = bool(readers and rewrite.enables and rewrite.enables(op))
            added = [new for site in sites for new in self.apply(rewrite, site)]
            for new in added:
                self.improve(new, depth + 1)
            if enabling:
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
        except Exception as error:
            raise blamed_on(rewrite, error) from error

    def apply(self, rewrite: Rewrite, op: Op) -> list[Op]:
        """Patch one op, whether or not that pays. Returns the ops that were added."""
        require((rewrite.name, op.origins) not in self.banned, "its result failed verification")
        built, results = propose(rewrite, op, self.context)
        require(self.may_round(rewrite, op), BEFORE_A_STEP)
        patch = Patch.record(rewrite, op, built, results)
        self.result.patches.append(patch)
        self.editor.on_rollback(self.result.patches.pop)
        added = self.editor.replace(op, built, results, rewrite.name)
        mark_before_steps(added, self.context.before_steps)
        absorbed = op.origins.union(*(old.origins for old in patch.before))
        self.rescore()
        for new in added:
            new.origins = op.origins if len(absorbed) > _MAX_ORIGINS else absorbed
        return added

    def may_round(self, rewrite: Rewrite, op: Op) -> bool:
        """Ahead of a step, only an op that engines round differently anyway, and not for speed."""
        exact = rewrite.exactness_on(op) is Exactness.EXACT
        if exact or self.context.before_steps.isdisjoint(op.outputs):
            return True
        score = self.verdicts[op].score
        return bool(score.faults or (score.refusals and not is_plain(op)))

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


def propose(rewrite: Rewrite, op: Op, context: Context) -> Built:
    """The ops that `rewrite` would put in the place of `op`, and the tensors for its outputs."""
    build = partial(_build, rewrite, context)
    if rewrite.dynamic or not any(tensor.is_dynamic for tensor in op.inputs + op.outputs):
        built, results = build(op, Builder())
    else:
        # Its cost at the file's placeholder says little, so it needs a finding to clear.
        require(rewrite.clears and context.findings(op), DYNAMIC)
        try:
            built, results = at_any_size(op, build)
        except _Malformed:  # its constants fit only the declared size
            raise NotApplicable(DYNAMIC) from None
    check_results(op, results)
    return built, results


def _build(rewrite: Rewrite, context: Context, op: Op, builder: Builder) -> Built:
    try:
        returned = rewrite.function(op, builder, context)
    except (IndexError, ValueError, ZeroDivisionError) as error:
        # The IR holds invalid ops too. A test sees to it that valid ones never come here.
        raise _Malformed(f"{UNEXPECTED_OPERANDS} ({error})") from error
    return builder.ops, [returned] if isinstance(returned, Tensor) else list(returned)
