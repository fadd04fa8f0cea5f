"""Running a whole fixed model on stock LiteRT: beside the original, and then on each target."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from unseam.arguments.samples import affordable_calls
from unseam.compare.judge import Tolerance
from unseam.compare.unrounded import newly_rounding
from unseam.diagnose.trace import brief
from unseam.execute import Engine, Sample
from unseam.execute.runner import stock
from unseam.execute.stand_in import NO_STAND_IN
from unseam.ir import Graph, Model, opset
from unseam.ir.in_place import is_overwritten
from unseam.optimise.entries import Entry, reference_entries
from unseam.optimise.findings import Findings
from unseam.optimise.generating import Generating
from unseam.optimise.search import Candidate, Search
from unseam.partition import Outcome, mirror
from unseam.rewrites.rewrite import Exactness
from unseam.targets import TARGETS, Effect, Target

_TITLES: dict[Engine, str] = {
    "xnnpack": "XNNPACK against LiteRT's own kernels",
    "gpu": "the GPU against the CPU",
    "gpu16": "the GPU in float16 against the CPU",
}
_LIGHT = 100  # calls that the time for drawn inputs allows
_SIZED_BY_VALUES = opset.names("MULTINOMIAL UNIQUE WHERE")
_NO_GPU_FOR_IT = (
    "Like the original, this model is for the CPU alone: the size of a tensor depends on the data,"
    " and LiteRT gives no such graph to the GPU. --cut writes the part before it as a model of its"
    " own."
)


@dataclass
class EndToEnd:
    original: Model  # what the search starts from, or what its buckets were made of
    search: Search
    tolerance: Tolerance
    samples: Mapping[Graph, list[Sample]]
    use_gpu: bool
    generating: Generating | None = None
    _own: dict[tuple[int, Model], Entry] = field(default_factory=dict)

    @cached_property
    def entries(self) -> list[Entry]:
        """XNNPACK gives the right answers, unless it is known or seen to get the original wrong.

        Seeing that takes LiteRT's own kernels, which are slow: so only where XNNPACK is a target,
        or the model is light.
        """
        plan = mirror(self.original, TARGETS["xnnpack"])
        if plan.hazards or plan.outcome is Outcome.FAILS:
            return self._entries_on("builtin")
        # To compare two engines, the judge would hold a copy of the cache for each noisy run.
        is_costly = self.generating and self.generating.generation.has_large_cache
        if is_costly or any(map(is_overwritten, self.original.live_graphs())):
            return self._entries_on("xnnpack")
        is_light = all(affordable_calls(graph) > _LIGHT for graph in self.original.entry_graphs)
        engines: list[Engine] = ["builtin", "xnnpack"]
        if not (is_light or self._has_target("xnnpack")):
            engines.reverse()
        first = self._entries_on(engines[0])
        if self.generating and not is_light:  # decoding tries the same layers, for far less work
            prefills = [step.side for step in self.generating.generation.generator.prefills]
            first = [
                replace(e, cpu=e.cpu.on("xnnpack")) if e.reference in prefills else e for e in first
            ]
        if any(entry.expected.failure for entry in first):
            sides = zip(first, self._entries_on(engines[1]), strict=True)
            first = [a if b.expected.failure or not a.expected.failure else b for a, b in sides]
        return list(map(self._on_xnnpack_if_right, first))

    def _entries_on(self, engine: Engine) -> list[Entry]:
        request, cpu = self.search.request, stock(engine, self.search.litert)
        cpu.fresh = "stateless" in request.allow
        return reference_entries(
            self.original, self.search.original, cpu, self.tolerance, request.shapes,
            "static-shapes" in request.allow, self.samples,
            self.generating.generation.probes if self.generating else None,
        )  # fmt: skip

    def on_cpu(self, candidate: Candidate) -> Findings:
        """Whether the rewrites have kept the function."""
        findings, model = Findings(), candidate.model
        for done, entry in enumerate(self.entries if model is not self.original else ()):
            self.search.progress("Running the whole model", done, len(self.entries))
            trial = entry.trial(model, entry.cpu.engine)
            if trial.verdict:
                what = "the fixed model against the original"
                findings.add(what, trial, has_limit=not _is_approximate(candidate))
            elif trial.run.failure and (not entry.expected.failure or self._must_run(entry, model)):
                findings.does_not_run(trial)
            else:
                findings.not_checked.append(
                    "The whole model against the original, which stock LiteRT does not run"
                    f" ({brief(entry.expected.failure or '')})."
                )
        if self.generating and findings.passed:
            findings += self.generating.on_cpu(model, not _is_approximate(candidate))
        return findings

    def cpu_rounding(self, candidate: Candidate) -> Findings:
        """How far a CPU moves the answers of layers that were given their weights directly."""
        findings, layers = Findings(), len(newly_rounding(candidate.model, self.original))
        for entry in self.entries if layers else ():
            trial = entry.with_rounding(candidate.model)
            if trial.verdict:
                findings.add("with the CPU's rounding of activations", trial, has_limit=False)
            elif not entry.expected.failure:
                findings.does_not_run(trial)
        if errors := [each.error for each in findings.measurements]:
            findings.warnings.append(
                f"A CPU now rounds the input of {layers} layer{'s' * (layers > 1)} to 8 bits, which"
                f" moved the outputs by {max(errors):.2g} of the largest. If the app can run on the"
                " CPU, -t gpu,xnnpack avoids that."
            )
        return findings

    def on_targets(self, candidate: Candidate) -> Findings:
        """Whether each real delegate runs it rightly. It stops at the first that does not."""
        findings = Findings()
        engines = self._engines(findings)
        if self.generating is None:
            return self._on_engines(candidate, engines, findings)

        def on_steps(engines: list[Engine]) -> Findings:
            return self._on_engines(candidate, engines, Findings())

        has_limit = not _is_approximate(candidate)
        return findings + self.generating.on_targets(candidate.model, engines, has_limit, on_steps)

    def _on_engines(
        self, candidate: Candidate, engines: list[Engine], findings: Findings
    ) -> Findings:
        for engine in engines:
            for done, entry in enumerate(self.entries):
                self.search.progress("Running on the delegate", done, len(self.entries))
                if engine != entry.cpu.name or entry.expected.failure:
                    self._on_delegate(self._reference(done, candidate), candidate, engine, findings)
            if not findings.passed:
                break
        return findings

    def _on_delegate(
        self, entry: Entry, candidate: Candidate, engine: Engine, findings: Findings
    ) -> None:
        trial = entry.trial(candidate.model, engine)
        failure = trial.run.failure
        why = brief(failure or entry.expected.failure or "")
        if trial.verdict:
            if engine != entry.cpu.name:
                findings.add(_TITLES[engine], trial)
        elif entry.expected.failure and not self._never_loads(candidate.model):
            findings.not_checked += [f"The answers on the GPU ({why})."] * (engine != "xnnpack")
        elif failure and engine != "xnnpack" and _sizes_follow_the_data(self.original, candidate):
            findings.warnings += [_NO_GPU_FOR_IT] * (not findings.warnings)
        elif failure and not (trial.run.timed_out or failure.startswith(NO_STAND_IN)):
            findings.does_not_run(trial)
        else:
            findings.not_checked.append(f"The answers on the GPU ({why}).")

    def _engines(self, findings: Findings) -> list[Engine]:
        engines: list[Engine] = ["xnnpack"] if self._has_target("xnnpack") else []
        if not self._has_target("gpu"):
            return engines
        if self.use_gpu and self.search.litert.gpu:
            half = any(t.engine == "gpu" and t.uses_float16 for t in self.search.request.targets)
            return [*engines, "gpu", "gpu16"] if half else [*engines, "gpu"]
        no_driver = self.search.litert.why_no_gpu
        why = no_driver if self.use_gpu else "only the CPU was asked for"
        findings.not_checked.append(f"Placement and answers on the real GPU delegate: {why}.")
        return engines

    def cannot_run_in_float16(self, target: Target) -> bool:
        runs = target.engine == "gpu" and self.use_gpu and self.search.litert.gpu
        return target.uses_float16 and not runs

    def _has_target(self, engine: Engine) -> bool:
        return any(target.engine == engine for target in self.search.request.targets)

    def _reference(self, number: int, candidate: Candidate) -> Entry:
        """The original, unless it does not run or the fix has changed the function on purpose."""
        entry, key = self.entries[number], (number, candidate.model)
        if candidate.model is self.original or not (
            entry.expected.failure or _is_approximate(candidate)
        ):
            return entry
        if key not in self._own:
            self._own = {k: own for k, own in self._own.items() if k[1] is candidate.model}
            self._own[key] = entry.of_itself(candidate.model)
        return self._own[key]

    def _on_xnnpack_if_right(self, entry: Entry) -> Entry:
        if entry.cpu.name == "xnnpack" or entry.expected.failure:
            return entry
        verdict = entry.trial(self.original, "xnnpack").verdict
        return entry.on("xnnpack") if verdict and verdict.passed else entry

    def _must_run(self, entry: Entry, model: Model) -> bool:
        """Where the fix has made it load. Only the original could show which sizes suit."""
        fitting = not any(x.is_dynamic for x in entry.pair(model).tested.graph.inputs)
        made_loadable = _fails_on_cpu(self.original) and not _fails_on_cpu(model)
        return fitting and made_loadable and bool(entry.of_itself(model).expected.failure)

    def _never_loads(self, model: Model) -> bool:
        """An app can register a custom op, and give an open dimension a size that suits."""
        if any(op.type == "CUSTOM" for op in model.ops()):
            return False
        if any(x.is_dynamic for graph in model.entry_graphs for x in graph.inputs):
            return False
        return self.search.litert.observe(model, "xnnpack").outcome == "fails"


def _sizes_follow_the_data(original: Model, candidate: Candidate) -> bool:
    """Then no form of the model loads on the GPU, whatever the user allows."""
    left = {op.type for plan in candidate.plans for op in plan.struck(Effect.FAILS)}
    had = (op.label.removeprefix("Flex").upper() for op in original.ops())
    return not (left & _SIZED_BY_VALUES).isdisjoint(had)


def _is_approximate(candidate: Candidate) -> bool:
    return any(r.exactness is Exactness.APPROXIMATE for r in candidate.rewritten.applied)


def _fails_on_cpu(model: Model) -> bool:
    return mirror(model, TARGETS["xnnpack"]).outcome is Outcome.FAILS
