"""The original's entry points, each with its inputs and its answers, to hold other models to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from unseam.compare.comparison import Comparison
from unseam.compare.error import MASK, is_real
from unseam.compare.inputs import Kind
from unseam.compare.judge import Judge, Tolerance, Verdict
from unseam.compare.pairing import Pair, Side, pairs
from unseam.compare.probes import Probe
from unseam.compare.unrounded import unrounded
from unseam.diagnose.sampling import probes_for
from unseam.diagnose.trace import Untraceable, samples_that_fit, trace
from unseam.errors import UnseamError
from unseam.execute import Engine, Run, Sample
from unseam.execute.protocol import ON_GPU
from unseam.execute.runner import Runner
from unseam.ir import Array, Graph, Model, Shape
from unseam.ir.floats import HALF, SINGLE


@dataclass
class Trial:
    """One model on one engine. Without a verdict, the run says why."""

    entry: "Entry"
    pair: Pair
    engine: Engine
    run: Run
    verdict: Verdict | None = None

    @property
    def worst_probe(self) -> str | None:
        return self.entry.probes[self.verdict.worst_first()[0]].name if self.verdict else None


@dataclass
class Entry:
    """`cpu` gives the answers that count as right. Each trial is made once."""

    reference: Side
    key: str | None  # of the signature in the fixed model, where each bucket has its own
    probes: list[Probe]
    cpu: Runner
    tolerance: Tolerance
    _trials: dict[tuple[Model, Engine], Trial] = field(default_factory=dict, init=False)
    _originals: dict[Engine, Verdict | None] = field(default_factory=dict, init=False)

    @property
    def is_given(self) -> bool:
        return self.probes[0].is_given

    @property
    def is_generated(self) -> bool:
        return self.probes[0].is_generated

    @cached_property
    def samples(self) -> list[Sample]:
        return [probe.sample for probe in self.probes]

    @cached_property
    def expected(self) -> Run:
        return self.cpu.run(self.reference.model, self.samples, self.reference.graph)

    def pair(self, model: Model) -> Pair:
        graph = next((s.graph for s in model.signatures if s.key == self.key), model.graphs[0])
        return Pair(self.reference, Side(model, graph))

    def trial(self, model: Model, engine: Engine) -> Trial:
        if (model, engine) not in self._trials:
            kept = {
                key: t for key, t in self._trials.items() if key[0] in (model, self.reference.model)
            }
            tested = model if engine in ON_GPU else unrounded(model, self.reference.model)
            self._trials = kept | {(model, engine): self._try(self.pair(tested), engine)}
        return self._trials[model, engine]

    def with_rounding(self, model: Model) -> Trial:
        """As the CPU really runs it; see `compare.unrounded`."""
        return self._try(self.pair(model), self.cpu.engine)

    def of_itself(self, model: Model) -> "Entry":
        """With the fixed model as its own reference, where the original can be none."""
        pair = self.pair(model)
        probes = [probe._replace(sample=pair.for_tested(probe.sample)) for probe in self.probes]
        entry = replace(self, reference=pair.tested, probes=probes)
        if self.is_given or self.is_generated or not self.expected.failure:
            return entry
        return replace(entry, probes=probes_for(Pair(pair.tested, pair.tested), self.cpu, {}))

    def on(self, engine: Engine) -> "Entry":
        """With that CPU engine's answers as the right ones."""
        entry = replace(self, cpu=self.cpu.on(engine))
        entry._judge.copies = self._judge.copies
        return entry

    @cached_property
    def _judge(self) -> Judge:
        evaluate = self.cpu.on("xnnpack").evaluate
        return Judge(self.reference.graph, self.samples, self.expected.outputs, evaluate)

    def _try(self, pair: Pair, engine: Engine) -> Trial:
        runner, tested = self.cpu.on(engine), pair.tested
        run = runner.run(tested.model, list(map(pair.for_tested, self.samples)), tested.graph)
        if run.failure or self.expected.failure:
            return Trial(self, pair, engine, run)
        # A tolerance is for the rewrites: it cannot make a fault out of the GPU's own rounding.
        usual = replace(self.tolerance, error=None) if engine in ON_GPU else self.tolerance
        comparison = Comparison(
            self._judge, pair, runner.evaluate, runner.precision, usual, self.cpu.evaluate
        )
        actual = list(map(pair.in_order, run.outputs))
        verdict = comparison.verdict(actual)
        if (
            engine in ON_GPU
            and not verdict.passed
            and (unfair := self._unfair(pair, engine, verdict))
        ):
            verdict = comparison.verdict(actual, unfair)
        if not verdict.passed and usual != self.tolerance:
            lenient = replace(comparison, tolerance=self.tolerance).verdict(actual)
            verdict = lenient if lenient.passed else verdict
        return Trial(self, pair, engine, run, verdict)

    def _unfair(self, pair: Pair, engine: Engine, verdict: Verdict) -> list[int]:
        """The extreme inputs that the original does not survive either, so that no app has them.

        In float32 only the most extreme kind is in question, and any on which the original reaches
        an infinity, of which each engine makes something else. In float16, values in the hundreds
        overflow any honest product of two, so they count only where the original's values fit.
        """
        half = engine == "gpu16"
        extremes = [
            number
            for number, probe in enumerate(self.probes)
            if probe.is_extreme
            if half
            or probe.kind is Kind.MIXED
            or (verdict.by_sample[number] > 1 and self._reaches_infinity(probe))
        ]
        if pair.is_one_model or all(verdict.by_sample[number] <= 1 for number in extremes):
            return extremes
        before = self._original_on(engine)
        return [
            number
            for number in extremes
            if not before
            or before.by_sample[number] > 1
            or (half and self._overflows(self.probes[number]))
        ]

    def _overflows(self, probe: Probe) -> bool:
        if probe.kind not in (Kind.MIXED, Kind.PIXELS):
            return False
        reals = self._reals(probe)
        return reals is None or any((np.abs(x[x.real > MASK]) > HALF.largest).any() for x in reals)

    def _reaches_infinity(self, probe: Probe) -> bool:
        """LiteRT's own kernels clamp one to the largest number."""
        return any((np.abs(x) >= SINGLE.largest).any() for x in self._reals(probe) or ())

    def _reals(self, probe: Probe) -> list[Array] | None:
        """All that the original computes, unless that is too much."""
        try:
            samples_that_fit(self.reference.graph)
            (values,) = trace(self.cpu, self.reference.graph, [probe.sample])
        except Untraceable:
            return None
        return list(filter(is_real, values.values()))

    def _original_on(self, engine: Engine) -> Verdict | None:
        if engine not in self._originals:
            runner, side = self.cpu.on(engine), self.reference
            run = runner.run(side.model, self.samples, side.graph)
            comparison = Comparison(
                self._judge,
                Pair(side, side),
                runner.evaluate,
                runner.precision,
                reference=self.cpu.evaluate,
            )
            self._originals[engine] = None if run.failure else comparison.verdict(run.outputs)
        return self._originals[engine]


def reference_entries(
    original: Model,
    base: Model,
    cpu: Runner,
    tolerance: Tolerance,
    shapes: Mapping[str, Shape],
    pins: bool,
    given: Mapping[Graph, list[Sample]],
    steps: Callable[[Graph], list[Probe]] | None = None,
) -> list[Entry]:
    """One for each signature of `base`, which is the original or its buckets.

    `shapes` are tried beside the usual sizes, or in their place if the fix `pins` them.
    """
    entries = []
    for pair in pairs(original, base):
        graph = pair.reference.graph
        sizes = {
            x.name: shapes.get(x.name, twin.shape)
            for x, twin in zip(graph.inputs, pair.inputs, strict=True)
            if x.is_dynamic
        }
        own, real = given.get(graph, ()), steps(graph) if steps else None
        probes = probes_for(pair, cpu, sizes if pins else shapes, pins, own, real)
        entries.append(Entry(pair.reference, pair.tested.key, probes, cpu, tolerance))
    if given and not any(entry.is_given for entry in entries):
        first = [list(value.shape) for value in next(iter(given.values()))[0]]
        raise UnseamError(f"no sample has the pinned shapes; the first is {first}. See --shape.")
    return entries
