"""Choosing what to rewrite, by what the whole model gains.

The driver judges each op by itself. That is right for a model that ends up whole. In one that does
not, an op that is freed may be stranded all the same, so each region must pay with its seams.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from unseam.arguments.progress import Progress
from unseam.compare.in_float import is_hybrid, is_rounded
from unseam.execute import LiteRT
from unseam.ir import Model, Op, Origin, Tensor
from unseam.ir.copying import copy_model
from unseam.ir.in_place import prevent_overwriting
from unseam.ir.ranges import Extent
from unseam.ir.runtime_versions import Version
from unseam.ir.source_layers import source_layer
from unseam.ir.undelegated import can_keep_on_cpu, keep_on_cpu
from unseam.optimise.driver import apply_rewrites
from unseam.optimise.extents import measure_extents
from unseam.optimise.graph_driver import Limits
from unseam.optimise.growth import Growth, GrowthLimit
from unseam.optimise.merit import Merit, Prices, is_split, risks
from unseam.optimise.regions import Form, worth_freeing
from unseam.optimise.request import Request
from unseam.optimise.result import Healed
from unseam.optimise.rewritten import RewriteBug, Rewritten, Site
from unseam.optimise.runtime_need import runtime_at_hand
from unseam.partition import Outcome, Plan, mirror
from unseam.partition.summary import Reason, op_refs, reasons
from unseam.rewrites import all_rewrites, rewrites_naming
from unseam.rewrites.editor import number_new_tensors
from unseam.rewrites.rewrite import Context, Exactness, LeftBehind
from unseam.targets import Effect, Finding

WORTH_GROWING = 1.25
"""The least speed-up for which a larger --max-growth is advised."""

WORTH_OTHER_ANSWERS = 1.25
"""The least speed-up for which a quantised model may round differently."""


class Choice(NamedTuple):
    """What one run of the driver is told."""

    skip: frozenset[str] = frozenset()
    forced: frozenset[str] = frozenset()
    freed: frozenset[Origin] | None = None  # the refused ops to free; by default, all

    def without(self, names: Iterable[str]) -> "Choice":
        return self._replace(skip=self.skip.union(names))


_EVERYTHING, _NOTHING = Choice(), Choice(freed=frozenset())
_TOO_LARGE = "it would grow the model past --max-growth"
_NO_GAIN = "the model as a whole does not gain by it"


@dataclass
class Candidate:
    rewritten: Rewritten
    choice: Choice
    plans: list[Plan]
    prices: Prices
    merit: Merit
    healed: list[Healed] = field(default_factory=list)
    kept_split: bool = False  # it could be whole, but would be slower
    growth_needed: Growth | None = None

    @property
    def model(self) -> Model:
        return self.rewritten.model

    @property
    def counts(self) -> dict[str, int]:
        """How often each rewrite was applied."""
        names = [rewrite.name for rewrite, _ in self.rewritten.model_changes]
        return dict(Counter(names + [patch.rewrite.name for patch in self.rewritten.patches]))

    def left(self, plan: Plan) -> list[Reason]:
        return reasons(plan, op_refs(self.model), lambda op, finding: False, self.declined)

    def declined(self, op: Op, finding: Finding) -> dict[str, str]:
        tried, why = self.rewritten.declined.get(op, {}), {}
        for rewrite in rewrites_naming(op.type, finding.code):
            if rewrite.name in tried:
                why[rewrite.name] = tried[rewrite.name]
            elif rewrite.name in self.rewritten.withheld and rewrite.knows(op):
                why[rewrite.name] = self.rewritten.withheld[rewrite.name]
        return why


class Search:
    """Runs the driver on the original, and compares. `banned` and `dropped` only ever grow."""

    def __init__(
        self, original: Model, request: Request, litert: LiteRT, progress: Progress | None = None
    ) -> None:
        self.original, self.request, self.litert = original, request, litert
        self.progress = progress or (lambda stage, done, total: None)
        self.banned: set[Site] = set()
        self.dropped = dict.fromkeys(request.skip, "you left it out")  # why, by rewrite
        self.backed_out: list[str] = []  # for the user
        self.was_cut_short = False  # by the time limit
        self.too_new: set[str] = set()  # rewrites that wanted a newer runtime
        self._lost: dict[Hashable, dict[Hashable, str]] = {}  # for each set of rewrites
        self._too_large: set[str] = set()
        self._splits: dict[tuple[int, int], Candidate] = {}

    def allowing(self, more: Iterable[str], until: float = math.inf) -> "Search":
        request = replace(self.request, allow=self.request.allow.union(more), until=until)
        other = Search(self.original, request, self.litert, self.progress)
        other.extents = self.extents
        return other

    @property
    def context(self) -> Context:
        request = self.request
        return Context(
            request.targets,
            self.litert,
            request.allow,
            request.shapes,
            request.fleet,
            self._runtime,
            extents=self.extents,
        )

    @cached_property
    def _runtime(self) -> Version | None:
        request = self.request
        return None if request.for_session else runtime_at_hand(self.original, request.targets)

    @cached_property
    def extents(self) -> dict[Tensor, Extent]:
        request = self.request
        if request.samples is None or not any(each.uses_float16 for each in request.targets):
            return {}
        self.progress("Measuring ranges", 0, 1)
        return measure_extents(
            self.original, self.litert, request.samples, request.shapes, request.steps
        )

    def best(self) -> Candidate:
        everything = self.attempt()
        best = freed = self._small_enough(everything)
        if best.rewritten.freed and (best.merit.split_targets or best.merit.too_slow):
            best = min(self._with_less_freed(best), key=lambda each: each.merit)
        best = self._worth_the_change(best)
        if not (best.model is self.original or self._beats_the_original(best)):
            best = self.left_alone(best)
        could_be_whole = freed.merit.too_slow and not freed.merit.split_targets
        best = replace(best, kept_split=bool(could_be_whole and best.merit.split_targets))
        if everything.merit.too_large and (gain := _gain(everything, self.safe(best))):
            best.growth_needed = Growth(self._limit.needed(everything.model), gain)
        return best

    def _beats_the_original(self, best: Candidate) -> bool:
        """A fault may yet be kept on the CPU, in either."""
        if best.merit < self.unchanged.merit:
            return True
        return bool(best.merit.failures) and self.safe(best).merit < self.safe(self.unchanged).merit

    def _small_enough(self, found: Candidate) -> Candidate:
        """Without the rewrites that make it too large."""
        while found.merit.too_large and found.counts:
            growth = Counter(dict.fromkeys(found.counts, 0))
            in_weights = self._limit.file_is_over(found.model)
            for patch in found.rewritten.patches:
                growth[patch.rewrite.name] += patch.growth(stored=in_weights)
            name = growth.most_common(1)[0][0]
            self._too_large.add(name)
            found = self.attempt(found.choice.without([name]))
        return found

    def _with_less_freed(self, freed: Candidate) -> Iterator[Candidate]:
        """The fewer changes, the earlier."""
        split = (
            self.attempt(freed.choice._replace(freed=frozenset()))
            if freed.choice.skip
            else self._split
        )
        yield split
        before, after = (Form(each.prices, each.plans) for each in (split, freed))
        origins, cap = freed.rewritten.freed, self.request.max_partitions
        chosen = worth_freeing(before, after, origins, cap, self._is_too_slow)
        if chosen and chosen != origins:
            yield self.attempt(freed.choice._replace(freed=chosen))
        yield freed

    def left_alone(self, best: Candidate) -> Candidate:
        withheld = dict.fromkeys(best.counts, _NO_GAIN) | best.rewritten.withheld
        tried = {op.origins: why for op, why in best.rewritten.declined.items()}
        declined = {op: tried[op.origins] for op in self.original.ops() if op.origins in tried}
        return replace(
            self.unchanged, rewritten=Rewritten(self.original, declined=declined, withheld=withheld)
        )

    def safe(self, candidate: Candidate) -> Candidate:
        """With each op on the CPU that a delegate is known to get wrong, and no rewrite cured."""
        while doomed := _doomed(candidate):
            told = [
                Healed([op.label], source_layer(op), plan.target.name, code, None)
                for op, (plan, code) in doomed.items()
            ]

            def keep(result: Rewritten, twins: dict[Op, Op]) -> None:
                for op in doomed:
                    keep_on_cpu(result.model, twins[op])

            candidate = self.revised(candidate, keep)
            candidate.healed += told
        return candidate

    def revised(
        self, candidate: Candidate, edit: Callable[[Rewritten, dict[Op, Op]], object]
    ) -> Candidate:
        """`edit` gets a copy, and the copy's op for each of the candidate's."""
        old = candidate.rewritten
        new = replace(
            old, model=copy_model(old.model), patches=[*old.patches], guards=[*old.guards]
        )
        twins = dict(zip(old.model.ops(), new.model.ops(), strict=True))
        new.declined = {twins[op]: why for op, why in old.declined.items() if op in twins}
        edit(new, twins)
        found = self._candidate(self.legalised(new, candidate.choice.freed), candidate.choice)
        return replace(
            found,
            healed=[*candidate.healed],
            kept_split=candidate.kept_split,
            growth_needed=candidate.growth_needed,
        )

    def legalised(self, edited: Rewritten, freed: Container[Origin] | None = None) -> Rewritten:
        """Makes what an edit has brought in acceptable, and tidies nothing, which would undo it."""
        withheld = edited.withheld.keys() | self.dropped
        cures = [r for r in all_rewrites() if not (r.always or r.whole_model or r.name in withheld)]
        limits = Limits(self.banned, freed=freed)
        again = apply_rewrites(
            edited.model, cures, self.context, limits, endangered=self._endangered
        )
        for graph in again.model.graphs:
            prevent_overwriting(graph)
            number_new_tensors(graph)
        if again.model is edited.model:
            return edited
        return replace(
            edited,
            model=again.model,
            patches=edited.patches + again.patches,
            declined=again.declined,
        )

    def _worth_the_change(self, best: Candidate) -> Candidate:
        """Other rounding in one quantised op moves every answer after it. That must buy a lot."""
        moving = {
            patch.rewrite.name
            for patch in best.rewritten.patches
            if patch.exactness is not Exactness.EXACT
            if any(is_hybrid(op) or any(map(is_rounded, op.outputs)) for op in patch.before)
        }
        kept = best
        is_priced = self.context.xnnpack.release.is_litert  # no older kernels were ever timed
        for name in sorted(moving):
            plain = self.attempt(kept.choice.without([name])) if name in kept.counts else kept
            is_missed = plain.merit.milliseconds > WORTH_OTHER_ANSWERS * kept.merit.milliseconds
            if not (is_missed and is_priced) and plain.merit[:-1] <= kept.merit[:-1]:
                kept = plain
        for name in moving & kept.choice.skip:
            kept.rewritten.withheld[name] = "it would move a quantised model's answers, for little"
        return kept

    def attempt(self, choice: Choice = _EVERYTHING) -> Candidate:
        why = {name: _TOO_LARGE if name in self._too_large else _NO_GAIN for name in choice.skip}
        withheld = why | self.dropped
        lost = self._lost.setdefault((frozenset(withheld), choice.forced, len(self.banned)), {})
        try:
            rewritten = apply_rewrites(
                self.original,
                [rewrite for rewrite in all_rewrites() if rewrite.name not in withheld],
                self.context,
                Limits(self.banned, choice.forced, choice.freed, self.request.until, lost),
                lambda done, total: self.progress("Rewriting", done, total),
                self._endangered,
            )
        except RewriteBug as bug:
            self.drop(bug.name, f"it has a bug that this model brings out ({bug})")
            return self.attempt(choice)
        rewritten.withheld |= withheld
        self.too_new |= rewritten.too_new
        self.was_cut_short |= time.monotonic() > self.request.until
        return self._candidate(rewritten, choice)

    def drop(self, name: str, why: str) -> None:
        self.dropped[name] = why
        self.backed_out.append(f"{name}: {why}")

    def _plans(self, model: Model) -> list[Plan]:
        request = self.request
        return [mirror(model, target, request.max_partitions) for target in request.targets]

    def _endangered(self, model: Model) -> LeftBehind:
        """For each target with a hazard as the model is really placed, the ops on the CPU."""
        return {
            plan.target: {
                op for g in plan.graphs.values() for op in g.graph.ops if op not in g.delegated
            }
            for plan in self._plans(model)
            if plan.hazards and plan.outcome is Outcome.PARTIAL
        }

    @cached_property
    def unchanged(self) -> Candidate:
        return self._candidate(Rewritten(self.original), _NOTHING)

    @property
    def _split(self) -> Candidate:
        """With faults cured and time saved, and nothing freed at a price."""
        known = len(self.banned), len(self.dropped)
        if known not in self._splits:
            self._splits = {known: self.attempt(_NOTHING)}
        return self._splits[known]

    def _is_too_slow(self, plan: Plan, least: float) -> bool:
        """Whether the model is whole, and at its quickest slower than split at its slowest."""
        if self.request.whole or plan.target.on_cpu or is_split(plan):
            return False

        def is_beaten_by(other: Candidate) -> bool:
            (theirs,) = (each for each in other.plans if each.target is plan.target)
            return least > other.prices.most_if_delegating(theirs)

        return is_beaten_by(self.unchanged) and is_beaten_by(self._split)

    @cached_property
    def _limit(self) -> GrowthLimit:
        return GrowthLimit(self.original, self.request.max_growth)

    def _candidate(self, rewritten: Rewritten, choice: Choice) -> Candidate:
        model, request = rewritten.model, self.request
        plans, prices = self._plans(model), Prices(model, request.fleet, request.targets)
        times = {plan.target: prices.of(plan) for plan in plans}
        inputs = [tensor for graph in model.entry_graphs for tensor in graph.inputs]
        merit = Merit(
            self._limit.is_over(model),
            sum(len(plan.struck(Effect.FAILS, Effect.BREAKS)) for plan in plans),
            sum(len(plan.hazards) for plan in plans),
            sum(t.is_dynamic for t in inputs) if "static-shapes" in request.allow else 0,
            sum(self._is_too_slow(p, times[p.target].least) for p in plans if rewritten.freed),
            sum(map(is_split, plans)),
            # No rule sees a tensor that was measured to be too large, so its cure counts instead.
            sum(map(risks, plans)) - any(each.is_guard for each, _ in rewritten.model_changes),
            round(sum(each.typical for each in times.values()), 9),
        )
        return Candidate(rewritten, choice, plans, prices, merit)


def _gain(larger: Candidate, best: Candidate) -> str | None:
    """What the larger model has over the best, in words."""
    new, old = larger.merit, best.merit
    if (new.failures, new.hazards) < (old.failures, old.hazards):
        return "to make it load" if new.failures < old.failures else "to cure its wrong answers"
    if new[1:-2] < old[1:-2]:
        pairs = zip(larger.plans, best.plans, strict=True)
        freed = [a.target.name for a, b in pairs if is_split(b) and not is_split(a)]
        return f"to make it whole on {' and '.join(freed)}" if freed else "to delegate more of it"
    if new[1:-1] <= old[1:-1] and old.milliseconds > WORTH_GROWING * new.milliseconds > 0:
        return f"to make it about {old.milliseconds / new.milliseconds:.1f} times as fast"
    return None


def _doomed(candidate: Candidate) -> dict[Op, tuple[Plan, str]]:
    """Each with the placement and the rule that say so."""
    return {
        op: (plan, finding.code)
        for plan in candidate.plans
        if plan.target.is_delegate and not plan.struck(Effect.FAILS)
        for graph in plan.graphs.values()
        for op in filter(can_keep_on_cpu, graph.findings)
        for finding in graph.acting(op)
        if finding.effect in (Effect.HAZARD, Effect.BREAKS)
    }
