"""Finding the best fix that stock LiteRT confirms, and backing out what it does not."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from unseam.backends import Sample
from unseam.compare.limits import Tolerance
from unseam.ir import Model
from unseam.partition import Outcome, mirror
from unseam.rewrites.proof import prove
from unseam.rewrites.rewrite import Exactness
from unseam.targets import TARGETS
from unseam.workflows.fix.end_to_end import Comparison, Findings
from unseam.workflows.fix.entries import Entry, reference_entries
from unseam.workflows.fix.result import Verification
from unseam.workflows.fix.search import Candidate, Search

Depth: TypeAlias = Literal["all", "cpu", "none"]

_STRIKES = 3  # rounds in which a rewrite's patches may fail before it is dropped whole


@dataclass
class Verified:
    candidate: Candidate
    verification: Verification
    patch_errors: dict[str, float] = field(default_factory=dict)  # the largest, by rewrite
    warnings: list[str] = field(default_factory=list)


@dataclass
class Verifier:
    original: Model  # what the search starts from, or what its buckets were made of
    search: Search
    tolerance: Tolerance
    depth: Depth = "all"
    samples: list[Sample] | None = None
    choose: Callable[[Search], Candidate] = Search.best
    strikes: Counter[str] = field(default_factory=Counter)

    def run(self) -> Verified:
        inputs = "yours" if self.samples else "drawn"
        if self.depth == "none":
            skipped = ["Anything: verification was turned off."]
            return Verified(
                self.choose(self.search),
                Verification(True, inputs, 0, [], skipped, self.search.backed_out),
            )
        while True:
            candidate = self.choose(self.search)
            errors, unchecked, wrong = self._prove_patches(candidate)
            if wrong:
                continue
            findings = self._end_to_end(candidate)
            if findings.excess <= 1 or not self._back_out(candidate, findings):
                break
        not_checked = [
            f"{count} patch{'es' * (count > 1)} of {name}, as the original ops do not run ({why})."
            for (name, why), count in unchecked.items()
        ]
        # An original that is just as wrong has been left unfixed, which is no failure of the fix.
        inherited = findings.excess > 1 and findings.right_on_cpu and self._is_inherited(candidate)
        verification = Verification(
            findings.excess <= 1 or inherited,
            inputs,
            len(candidate.rewritten.patches) - unchecked.total(),
            findings.measurements,
            list(dict.fromkeys(not_checked + findings.not_checked)),
            self.search.backed_out,
        )
        lead = "Like the original, this model is not right" if inherited else "Verification failed"
        warnings = [f"{lead}: {findings.complaint}."] if findings.excess > 1 else []
        return Verified(candidate, verification, errors, warnings)

    def _prove_patches(
        self, candidate: Candidate
    ) -> tuple[dict[str, float], Counter[tuple[str, str]], bool]:
        """The largest error by rewrite; what could not be run; and whether any patch is wrong."""
        errors: dict[str, float] = {}
        unchecked: Counter[tuple[str, str]] = Counter()
        faults: dict[str, list[str]] = {}
        patches = candidate.rewritten.patches
        for done, patch in enumerate(patches):
            self.search.progress("Checking each patch", done, len(patches))
            name, proof = patch.rewrite.name, prove(patch, self.search.litert, self.tolerance)
            errors[name] = max(errors.get(name, 0.0), proof.error)
            if proof.unchecked:
                unchecked[name, proof.unchecked.strip().splitlines()[0][:160].rstrip(".")] += 1
            elif proof.fault:
                self.search.banned.add((name, patch.origins))
                faults.setdefault(name, []).append(f"on {patch.root.label}, {proof.fault}")
        for name, found in faults.items():
            self.search.backed_out.append(
                f"{name} at {len(found)} op{'s' * (len(found) > 1)}: {found[0]}"
            )
            self.strikes[name] += 1
            if self.strikes[name] >= _STRIKES:
                self.search.dropped[name] = "its results failed verification"
        return errors, unchecked, bool(faults)

    @cached_property
    def _entries(self) -> dict[str | None, Entry]:
        search, request = self.search, self.search.request
        pinned = request.shapes if "static-shapes" in request.allow else None
        return reference_entries(
            search.litert, self.original, search.original, pinned, self.samples
        )

    def _end_to_end(self, candidate: Candidate) -> Findings:
        findings, model = Findings(), candidate.model
        approximate = any(r.exactness is Exactness.APPROXIMATE for r in candidate.rewritten.applied)
        made_loadable = self._original_fails_on_cpu and not _fails_on_cpu(model)
        gpu_plan = next((plan for plan in candidate.plans if plan.target.engine == "gpu"), None)
        on_gpu = gpu_plan is not None and self._gpu_is_usable(findings)
        for done, (key, old) in enumerate(self._entries.items()):
            self.search.progress("Running the whole model", done, len(self._entries))
            new = old if model is self.original else old.on(model, key)
            comparison = Comparison(old, new, self.tolerance, findings)
            if new is not old:
                comparison.on_cpu(approximate, made_loadable)
            if gpu_plan and on_gpu and findings.right_on_cpu:
                comparison.on_gpu(gpu_plan.outcome is not Outcome.FAILS)
        if any(measured.engine == "gpu" for measured in findings.measurements):
            findings.not_checked.append("float16 arithmetic: the GPU was run in float32.")
        return findings

    def _gpu_is_usable(self, findings: Findings) -> bool:
        if self.depth == "cpu":
            why = "only the CPU was asked for"
        elif not self.search.litert.gpu:
            why = "LiteRT's GPU accelerator finds no driver on this machine"
        else:
            return True
        findings.not_checked.append(f"Placement and answers on the real GPU delegate: {why}.")
        return False

    def _back_out(self, candidate: Candidate, findings: Findings) -> bool:
        """Drop the rewrite without which the model passes, or else comes nearest to passing."""
        only_gpu, unchanged = findings.right_on_cpu, self.search.unchanged
        if only_gpu and not unchanged.merit.hazards and self._original_findings.excess > 1:
            return False  # whatever is wrong with the original is no rewrite's doing
        trials = []
        for name in candidate.counts:
            without = self.search.attempt(candidate.skip | {name}, candidate.forced)
            excess = self._end_to_end(without).excess
            # A model that the delegate cannot load gives no wrong answer, but is no cure.
            if without.merit.failures <= candidate.merit.failures or not only_gpu:
                trials.append((max(excess, 1), without.merit, name))
        if not trials:
            return False
        excess, _, culprit = min(trials)
        if excess > 1 and only_gpu and not self._original_passes:
            return False
        self.search.drop(culprit, f"with it, {findings.complaint}")
        return True

    @cached_property
    def _original_fails_on_cpu(self) -> bool:
        return _fails_on_cpu(self.original)

    @cached_property
    def _original_findings(self) -> Findings:
        return self._end_to_end(self.search.unchanged)

    @property
    def _original_passes(self) -> bool:
        found = self._original_findings
        return bool(found.measurements) and found.excess <= 1

    def _is_inherited(self, candidate: Candidate) -> bool:
        if candidate.model is self.original:
            return True
        return self._original_findings.right_on_cpu and self._original_findings.excess > 1


def _fails_on_cpu(model: Model) -> bool:
    return mirror(model, TARGETS["xnnpack"]).outcome is Outcome.FAILS
