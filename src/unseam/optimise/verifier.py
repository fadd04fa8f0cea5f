"""Finding the best fix that stock LiteRT confirms: backing out, healing, or else failing."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

from unseam.compare.judge import Tolerance
from unseam.errors import OutOfTime
from unseam.execute import Sample
from unseam.ir import Graph, Model
from unseam.optimise.end_to_end import EndToEnd
from unseam.optimise.findings import Findings
from unseam.optimise.generating import Generating
from unseam.optimise.heal import Healer
from unseam.optimise.overflow import without_overflow
from unseam.optimise.patch_check import Checked, check_patch
from unseam.optimise.resizing import Resizing
from unseam.optimise.result import Verification
from unseam.optimise.search import Candidate, Search
from unseam.rewrites.weights.stored import dense_on_stored_weights
from unseam.targets import Effect

Depth: TypeAlias = Literal["all", "cpu", "none"]

_STRIKES = 3  # rounds in which a rewrite's patches may fail before it is dropped whole
_HEALING_ROUNDS = 24
_MOST_CPU_ROUNDING = 0.05  # of the largest output


@dataclass
class Verified:
    candidate: Candidate
    verification: Verification
    patch_errors: dict[str, float] = field(default_factory=dict)  # the largest, by rewrite
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    out_of_time: bool = False  # so that more time might give a better model


@dataclass
class _Patches:
    """What checking each patch showed."""

    errors: dict[str, float] = field(default_factory=dict)  # the largest, by rewrite
    unchecked: Counter[tuple[str, str]] = field(default_factory=Counter)  # by rewrite and reason
    wrong: bool = False


@dataclass
class Verifier:
    original: Model  # what the search starts from, or what its buckets were made of
    search: Search
    tolerance: Tolerance
    depth: Depth = "all"
    samples: Mapping[Graph, list[Sample]] = field(default_factory=dict)
    choose: Callable[[Search], Candidate] = Search.best
    generating: Generating | None = None
    strikes: Counter[str] = field(default_factory=Counter)
    checked: dict[Hashable, Checked] = field(default_factory=dict)  # by the patch's fingerprint

    @cached_property
    def healer(self) -> Healer:
        return Healer(self.search, self.tolerance)

    def run(self) -> Verified:
        """If time runs out first, the original is the best model known to keep its answers."""
        try:
            verified = self._best()
        except OutOfTime:
            unchanged = self.search.unchanged
            findings = Findings(not_checked=["Any change: the time limit came first."])
            findings.complaints += ["the model does not load"] * bool(unchanged.merit.failures)
            verified = replace(self._verified(unchanged, _Patches(), findings, 0), out_of_time=True)
        verified.out_of_time |= self.search.was_cut_short
        return verified

    def _best(self) -> Verified:
        if self.depth == "none":
            skipped = Findings(not_checked=["Anything: verification was turned off."])
            return self._verified(
                self.search.safe(self.choose(self.search)), _Patches(), skipped, 0
            )
        while True:
            chosen = self.search.safe(self.choose(self.search))
            patches = self._check_patches(chosen)
            if patches.wrong:
                continue
            candidate, findings = self._on_cpu(chosen)
            if findings.passed and self._rounds_too_much(candidate):
                continue
            if findings.passed:
                break
            if not self._back_out(chosen, findings):
                return self._verified(candidate, patches, findings, len(chosen.rewritten.patches))
        if candidate is not chosen and not candidate.merit < self.search.unchanged.merit:
            # With its guard against resizing, it gains nothing.
            candidate = self.search.safe(self.search.left_alone(chosen))
        first = self._end_to_end.on_targets(candidate)
        healed = self._healed(candidate, first)
        is_worse = healed is None or healed.merit[:-1] > candidate.merit[:-1]
        if is_worse and (names := self._without_a_rewrite(chosen, healed)):
            for name in names:
                self.search.drop(name, f"with it, {first.complaint}")
            return self._best()
        final, ends = healed or candidate, self._end_to_end
        unrun = [plan for plan in final.plans if ends.cannot_run_in_float16(plan.target)]
        final, complaints = without_overflow(self.search, final, ends.entries, unrun)
        findings = ends.on_cpu(final) + ends.on_targets(final) + Findings(complaints=complaints)
        findings += ends.cpu_rounding(final)
        return self._verified(final, patches, findings, len(final.rewritten.patches))

    @cached_property
    def _end_to_end(self) -> EndToEnd:
        return EndToEnd(
            self.original,
            self.search,
            self.tolerance,
            self.samples,
            self.depth == "all",
            self.generating,
        )

    @cached_property
    def _resizing(self) -> Resizing:
        return Resizing(self.search, self._end_to_end.entries)

    def _check_patches(self, candidate: Candidate) -> _Patches:
        found, faults = _Patches(), dict[str, list[str]]()
        patches = candidate.rewritten.patches
        for done, patch in enumerate(patches):
            self.search.progress("Checking each patch", done, len(patches))
            if (key := patch.fingerprint) not in self.checked:
                self.checked[key] = check_patch(patch, self.search.litert, self.tolerance)
            name, checked = patch.rewrite.name, self.checked[key]
            found.errors[name] = max(found.errors.get(name, 0.0), checked.error)
            if checked.unchecked:
                why = checked.unchecked.strip().splitlines()[0][:160].rstrip(".")
                found.unchecked[name, why] += 1
            elif checked.fault:
                self.search.banned.add((name, patch.origins))
                faults.setdefault(name, []).append(f"on {patch.root.label}, {checked.fault}")
        for name, where in faults.items():
            self.search.backed_out.append(
                f"{name} at {len(where)} op{'s' * (len(where) > 1)}: {where[0]}"
            )
            self.strikes[name] += 1
            if self.strikes[name] >= _STRIKES:
                self.search.dropped[name] = "its results failed verification"
        found.wrong = bool(faults)
        return found

    def _on_cpu(self, candidate: Candidate) -> tuple[Candidate, Findings]:
        """At the declared sizes and at others, for which it may get a guard."""
        findings = self._end_to_end.on_cpu(candidate)
        if not findings.passed or any(m.limit is None for m in findings.measurements):
            return candidate, findings
        guarded = self._resizing.guarded(candidate)
        if guarded is None:
            findings.complaints.append("the model answers wrongly when an input is resized")
        elif guarded is not candidate:
            return guarded, self._end_to_end.on_cpu(guarded)
        return candidate, findings

    def _rounds_too_much(self, candidate: Candidate) -> bool:
        """If so, the form in which a CPU rounds is dropped, since any phone can fall back."""
        name, search = dense_on_stored_weights.name, self.search
        if name not in candidate.counts or "approximate" in search.request.allow:
            return False
        measured = self._end_to_end.cpu_rounding(candidate).measurements
        error = max((each.error for each in measured), default=0.0)
        if error > _MOST_CPU_ROUNDING:
            search.drop(name, f"on a CPU it moves the outputs by {error:.2g} of the largest")
        return error > _MOST_CPU_ROUNDING

    def _back_out(self, candidate: Candidate, findings: Findings) -> bool:
        """Drop the rewrite without which the model passes, or else comes nearest to passing."""
        trials = []
        for name in candidate.counts:
            without, found = self._on_cpu(self._without(candidate, [name]))
            trials.append((not found.passed, found.excess, without.merit, name))
        if trials:
            self.search.drop(min(trials)[-1], f"with it, {findings.complaint}")
        return bool(trials)

    def _healed(self, candidate: Candidate, findings: Findings) -> Candidate | None:
        """Right on every target, or None. What a rule says cannot load is beyond healing."""
        for done in range(_HEALING_ROUNDS):
            if not findings.failed or candidate.merit.failures:
                break
            self.search.progress("Healing", done, _HEALING_ROUNDS)
            if (healed := self.healer.healed(candidate, findings.failed[0])) is None:
                break
            candidate, on_cpu = self._on_cpu(healed)
            if not on_cpu.passed:
                return None
            findings = self._end_to_end.on_targets(candidate)
        return candidate if findings.passed else None

    def _without_a_rewrite(self, chosen: Candidate, healed: Candidate | None) -> list[str]:
        """Those to leave out for a right model that is better than the healed one, if any."""
        choices = [*([name] for name in chosen.counts), list(chosen.counts)]
        others = [(self._without(chosen, names), names) for names in choices if names]
        for other, names in sorted(others, key=lambda each: each[0].merit):
            if healed and other.merit >= healed.merit:
                break
            if (
                not (other.merit.hazards or other.merit.failures)
                and self._end_to_end.on_targets(other).passed
            ):
                return names
        return []

    def _without(self, candidate: Candidate, names: Iterable[str]) -> Candidate:
        return self.search.safe(self.search.attempt(candidate.choice.without(names)))

    def _verified(
        self, candidate: Candidate, patches: _Patches, findings: Findings, count: int
    ) -> Verified:
        not_checked = [
            f"{n} patch{'es' * (n > 1)} of {name}, as the original ops do not run ({why})."
            for (name, why), n in patches.unchecked.items()
        ]
        measured = {each.engine for each in findings.measurements}
        for plan in candidate.plans:
            if plan.hazards and plan.target.engine not in measured:
                kinds = ", ".join(dict.fromkeys(op.label for op in plan.hazards))
                findings.complaints.append(f"{plan.target.name} is known to get {kinds} wrong")
            elif (
                (unbuilt := plan.struck(Effect.BREAKS))
                and plan.target.is_delegate
                and not plan.target.engine
            ):
                kinds = ", ".join(dict.fromkeys(op.label for op in unbuilt))
                findings.complaints.append(f"{plan.target.name} accepts {kinds}, and then fails")
        verification = Verification(
            findings.passed,
            "yours" if self.samples else "drawn",
            max(count - patches.unchecked.total(), 0),
            findings.measurements,
            list(dict.fromkeys(not_checked + findings.not_checked)),
            self.search.backed_out,
            candidate.healed,
            self.search.litert.host,
            findings.generated,
        )
        warnings = [f"Verification failed: {findings.complaint}."] * (not findings.passed)
        warnings += findings.warnings
        changed = self.depth != "none" and candidate.model is not self.original
        notes = list(dict.fromkeys(self._resizing.notes)) if changed else []
        return Verified(candidate, verification, patches.errors, warnings, notes, findings)
