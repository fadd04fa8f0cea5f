"""Rewriting one graph, op by op, to a fixed point.

An attempt applies one patch, rewrites what that patch built, tidies around it, and only then looks
at the score. So a rewrite may lean on others, and a detour that leads nowhere is undone whole.
A kept attempt lowers the score, or settles a shape or a constant for good, so the loop ends.
A rewrite that an op refused is not tried there again until something near the op changes.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, partial, reduce

from unseam.ir import Graph, Op, Origin, opset
from unseam.ir.runtime_versions import runtime_for, version_text
from unseam.ir.steps import is_plain, mark_before_steps
from unseam.ir.undelegated import is_kept_on_cpu
from unseam.optimise.patch import Patch, propose
from unseam.optimise.rewritten import Rewritten, Site, blamed_on
from unseam.rewrites.editor import PIN_MARK, Editor
from unseam.rewrites.rewrite import TIDYING, Context, Exactness, NotApplicable, Rewrite, require
from unseam.rewrites.score import Score, Verdict, judge

BEFORE_A_STEP = "it would round differently ahead of a step, such as FLOOR or a comparison"
NOT_WORTH_FREEING = "with the seams around it, freeing this op is estimated not to pay"
_NO_CHANGE = "it would give the same op again"
_PINNED = "it would remove the op that refuses other sizes"

_MAX_DEPTH = 6
_MAX_PASSES = 32
_MAX_ORIGINS = 64  # or a long chain of merges would take quadratic time
_NEAR = 48  # ops around a change that are tried again; no pattern is larger


class Phase(Enum):
    RECOGNISE = auto()  # patterns that other rewrites would break up
    CANONICALISE = auto()  # constants are folded, and ops that do nothing go
    LEGALISE = auto()  # what a target refuses or gets wrong
    OPTIMISE = auto()  # all that is left, for speed


@dataclass(frozen=True)
class Limits:
    """What one run of the driver may do."""

    banned: Collection[Site] = ()
    forced: Collection[str] = ()  # kept on the model's own ops whatever time is estimated
    freed: Container[Origin] | None = None  # refused ops that may get slower; by default, all
    until: float = float("inf")  # on the monotonic clock; after it, only faults are cured
    lost: dict[Hashable, str] = field(default_factory=dict)  # situations that did not pay, and why

    def frees(self, op: Op) -> bool:
        return self.freed is None or any(origin in self.freed for origin in op.origins)


class GraphDriver:
    def __init__(
        self,
        graph: Graph,
        rewrites: Sequence[Rewrite],
        context: Context,
        limits: Limits,
        result: Rewritten,
    ) -> None:
        self.graph, self.context, self.limits, self.result = graph, context, limits, result
        self.covering = cache(
            lambda op_type: [r for r in rewrites if not r.whole_model and r.covers(op_type)]
        )
        self.editor = Editor(graph)
        self.verdicts: dict[Op, Verdict] = {}
        self.refused: dict[Op, set[str]] = defaultdict(set)
        self.sum = Score()
        self.conceded: Sequence[int] = ()  # nonzero for each target whose refusals do not count now
        self.is_curing = False  # whether the attempt under way is about a fault or a risk

    @property
    def total(self) -> Score:
        return self.sum.without(self.conceded) if self.conceded else self.sum

    def run(self, progress: Callable[[int, int], None], waiting: Collection[Op] = ()) -> None:
        self.result.dead_ops += self.editor.remove_unused(self.graph.ops)
        self.editor.commit()
        self.judge(self.graph.ops)
        self.sweep(Phase.RECOGNISE, progress, waiting)
        self.refused.clear()
        for _ in range(_MAX_PASSES):
            changed = [self.sweep(phase, progress, waiting) for phase in list(Phase)[1:]]
            if not any(changed):
                return
            # An attempt rejudges only its neighbours, and a few rules look further than that.
            self.judge(self.graph.ops)

    def judge(self, ops: Iterable[Op]) -> None:
        for op in ops:
            verdict = judge(op, self.context)
            if self.verdicts.get(op) != verdict:
                self.set_verdict(op, verdict)
                self.refused.pop(op, None)
        self.editor.touched.clear()

    def sweep(
        self, phase: Phase, progress: Callable[[int, int], None], waiting: Collection[Op]
    ) -> bool:
        changed, ops = False, self.graph.ops
        for done, op in enumerate(ops):
            if op.graph and op not in waiting and self.visit(op, phase):
                changed = True
                for near in _near(self.editor.commit()):
                    self.refused.pop(near, None)
            progress(done + 1, len(ops))
        return changed

    def visit(self, op: Op, phase: Phase) -> bool:
        verdict, refused = self.verdicts[op], self.refused[op]
        if phase is Phase.LEGALISE and not verdict.findings:
            return False
        if not verdict.score.faults and time.monotonic() > self.limits.until:
            return False
        frees = self.limits.frees(op)
        for rewrite in self.candidates(op):
            if rewrite.name in refused or not _belongs(rewrite, phase):
                continue
            try:
                cures = any(rewrite.names(finding.code) for finding in verdict.wrong)
                require(frees or cures or rewrite.always, NOT_WORTH_FREEING)
                self.is_curing = cures and bool(verdict.score.faults or verdict.score.risks)
                before = self.total
                # At full depth, no other rewrite runs on what this one builds.
                self.attempt(rewrite, op, _MAX_DEPTH if phase is Phase.RECOGNISE else 0, frees)
                if self.total.refusals < before.refusals and not (
                    (cures or rewrite.always) and self.pays(before, frees=False)
                ):
                    self.result.freed |= op.origins
                return True
            except NotApplicable as reason:
                refused.add(rewrite.name)
                if verdict.findings:
                    self.result.declined.setdefault(op, {})[rewrite.name] = str(reason)
        return False

    def candidates(self, op: Op) -> list[Rewrite]:
        if is_kept_on_cpu(op) or (_is_pin(op) and not self.verdicts[op].score.faults):
            return []
        codes = [finding.code for finding in self.verdicts[op].findings]
        return [
            rewrite
            for rewrite in self.covering(op.type)
            if rewrite.always or (codes and any(map(rewrite.names, codes)))
            if rewrite.custom_ops is None or rewrite.knows(op)
        ]

    def improve(self, op: Op, depth: int, wanted: Callable[[Rewrite], bool], frees: bool) -> None:
        """Within an attempt: the first rewrite of the op that pays."""
        for rewrite in self.candidates(op) if op.graph and depth <= _MAX_DEPTH else ():
            if wanted(rewrite):
                try:
                    return self.attempt(rewrite, op, depth, frees)
                except NotApplicable:
                    pass
        return None

    def attempt(self, rewrite: Rewrite, op: Op, depth: int, frees: bool) -> None:
        checkpoint, before, situation = self.editor.checkpoint(), self.total, None
        old, count, conceded = self.verdicts[op], self.graph.op_count, self.conceded
        try:
            sites = [op, *rewrite.together(op)] if rewrite.together else [op]
            readers = [reader for tensor in op.outputs for reader in tensor.consumers]
            sound = {reader for reader in readers if not self.verdicts[reader].score.faults}
            enabling = bool(readers and rewrite.enables and rewrite.enables(op))
            added = [new for site in sites for new in self.apply(rewrite, site)]
            core = [new for new in added if new.type not in opset.RESHAPES]
            if old.findings and len(core) == 1 and _outline(core[0]) == _outline(op):
                is_same = core[0].graph and self.verdicts[core[0]].findings == old.findings
                require(rewrite.always or not is_same, _NO_CHANGE)
            if len(added) > 1 and not old.score.faults and self.total.faults >= before.faults:
                situation = rewrite.name, depth, frees, self.situation(added, readers, before)
                require(situation not in self.limits.lost, self.limits.lost.get(situation, ""))
            if self.total.risks < before.risks and not conceded:
                self.conceded = self.refusing_already(before, added)
                before = before.without(self.conceded)
            self.settle(added, readers, before, depth + 1, frees or self.is_safer(before))
            if enabling:
                return self.require_old_enough(rewrite, added, before)
            frees |= self.graph.op_count < count  # a simpler form leaves fewer islands
            if not self.pays(before, frees):
                for reader in readers:
                    # A reader can gain a hazard, as when its operand becomes a constant.
                    faulty = reader.graph and reader in sound and self.verdicts[reader].score.faults
                    self.improve(reader, depth + 1, _any if faulty else _tidies, frees)
            if not self.pays(before, frees):
                only_slower = depth == 0 and self.total.trouble == before.trouble
                is_forced = rewrite.name in self.limits.forced and op in self.result.own
                if not (only_slower and is_forced):
                    if only_slower:
                        self.result.unpaid.add(rewrite.name)
                    raise NotApplicable(self.why_not(added))
            self.require_old_enough(rewrite, added, before)
        except NotApplicable as reason:
            if situation:
                self.limits.lost[situation] = str(reason)
            if self.editor.checkpoint() > checkpoint:
                self.editor.rollback(checkpoint)
                self.editor.touched.clear()
            raise
        except Exception as error:
            raise blamed_on(rewrite, error) from error
        finally:
            self.conceded = conceded

    def require_old_enough(self, rewrite: Rewrite, added: list[Op], before: Score) -> None:
        """A faster file is of no use to an app whose runtime no longer loads it."""
        newest = max((op for op in added if op.graph), key=runtime_for, default=None)
        limit = None if self.is_curing or self.is_safer(before) else self.context.runtime
        if newest and limit is not None and runtime_for(newest) > limit:
            self.result.too_new.add(rewrite.name)
            needed = version_text(runtime_for(newest))
            raise NotApplicable(f"its {newest.label} would need TensorFlow Lite {needed}")

    def refusing_already(self, before: Score, added: list[Op]) -> Sequence[int]:
        """A cure for one target may give another more to refuse, where it refused the old ops."""
        built = reduce(Score.plus, (self.verdicts[op].score for op in added if op.graph), Score())
        removed = before.plus(built).plus(self.total, times=-1).refused
        return () if all(removed) else removed

    def situation(self, added: list[Op], readers: list[Op], before: Score) -> Hashable:
        """All that usually decides whether a patch will pay. Each layer of a model repeats it."""
        makers = [x.producer for new in added for x in new.inputs if x.producer]
        around = [op.type for op in readers + makers if op.graph]
        return self.total.plus(before, times=-1), *around, *map(_outline, added)

    def settle(
        self, added: list[Op], readers: list[Op], before: Score, depth: int, frees: bool
    ) -> None:
        """Rewrite what a patch built, and give up once the rest cannot make up for the start."""
        for done, new in enumerate(added, 1):
            if new.graph is None:
                continue
            # Speed comes later, unless it is all that this attempt is about.
            is_about_speed = self.total.trouble == before.trouble or self.verdicts[new].findings
            self.improve(new, depth, _any if is_about_speed else _tidies, frees)
            if self.total.trouble > before.trouble and new.graph and self.verdicts[new].findings:
                open_ops = dict.fromkeys(added[done:] + readers)
                scores = [self.verdicts[op].score for op in open_ops if op.graph]
                faults = self.total.faults - sum(score.faults for score in scores)
                # An op that cancels takes another with it.
                obstacles = self.total.trouble[1] - 2 * sum(score.trouble[1] for score in scores)
                require((faults, obstacles) <= before.trouble, self.why_not([new]))

    def pays(self, before: Score, frees: bool) -> bool:
        now = self.total
        return now.beats(before) and (frees or self.is_safer(before) or now.is_faster(before))

    def is_safer(self, before: Score) -> bool:
        return (self.total.faults, self.total.risks) < (before.faults, before.risks)

    def apply(self, rewrite: Rewrite, op: Op) -> list[Op]:
        """Patch one op, whether or not that pays. Returns the ops that were added."""
        built, results = propose(rewrite, op, self.context)
        require((rewrite.name, op.origins) not in self.limits.banned, "it failed verification")
        require(self.may_round(rewrite, op), BEFORE_A_STEP)
        patches = self.result.patches
        self.editor.on_commit(lambda: patches.append(Patch.record(rewrite, op, built, results)))
        added = self.editor.replace(op, built, results, rewrite.name)
        mark_before_steps(added, self.context.before_steps)
        gone = [old for old in self.editor.touched if not old.graph and old is not op]
        require(not any(map(_is_pin, gone)), _PINNED)
        absorbed = op.origins.union(*(old.origins for old in gone))
        for new in added:
            new.origins = op.origins if len(absorbed) > _MAX_ORIGINS else absorbed
        for each in self.editor.touched:
            verdict = judge(each, self.context) if each.graph else None
            undo = partial(self.set_verdict, each, self.verdicts.get(each))
            self.editor.step(partial(self.set_verdict, each, verdict), undo)
        self.editor.touched.clear()
        return added

    def may_round(self, rewrite: Rewrite, op: Op) -> bool:
        """Ahead of a step, only an op that engines round differently anyway, and not for speed."""
        exact = rewrite.exactness_on(op) is Exactness.EXACT
        if exact or self.context.before_steps.isdisjoint(op.outputs):
            return True
        faults, obstacles = self.verdicts[op].score.trouble
        return bool(faults or (obstacles and not is_plain(op)))

    def why_not(self, added: list[Op]) -> str:
        for op in added:
            if op.graph and (findings := self.verdicts[op].findings):
                return f"it needs {op.label}, where: {findings[0].message} ({findings[0].code})"
        return "it is estimated not to pay"

    def set_verdict(self, op: Op, verdict: Verdict | None) -> None:
        if old := self.verdicts.pop(op, None):
            self.sum = self.sum.plus(old.score, times=-1)
        if verdict:
            self.verdicts[op] = verdict
            self.sum = self.sum.plus(verdict.score)


def _outline(op: Op) -> Hashable:
    return op.type, *((x.shape, x.dtype) for x in op.tensors)


def _is_pin(op: Op) -> bool:
    return any(PIN_MARK in tensor.name for tensor in op.outputs)


def _belongs(rewrite: Rewrite, phase: Phase) -> bool:
    if phase is Phase.RECOGNISE:
        return rewrite.early
    return phase is not Phase.CANONICALISE or _tidies(rewrite)


def _tidies(rewrite: Rewrite) -> bool:
    return rewrite.order < TIDYING


def _any(rewrite: Rewrite) -> bool:
    return True


def _near(changed: Iterable[Op]) -> list[Op]:
    """The ops themselves, and the nearest others by data flow."""
    found = list(dict.fromkeys(op for op in changed if op.graph))
    seen, most = set(found), len(found) + _NEAR
    for op in found:
        if len(found) >= most:
            break
        after = [reader for tensor in op.outputs for reader in tensor.consumers]
        for other in after + [tensor.producer for tensor in op.inputs if tensor.producer]:
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
