"""Comparing a fixed model with its original, whole, on stock LiteRT."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from unseam.backends import Engine, LiteRT, Run, Sample
from unseam.compare.error import relative_error
from unseam.compare.inputs import adapted, draw_inputs
from unseam.compare.jumps import heads
from unseam.compare.limits import Tolerance, is_quantised
from unseam.ir import Graph, Model, Shape
from unseam.ir.values import dequantize
from unseam.workflows.fix.result import Measurement

_SEEDS = range(3)
_OTHER_SIZE = 3  # added to each dynamic dimension, for one more sample


@dataclass
class Findings:
    measurements: list[Measurement] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def excess(self) -> float:
        """How many times its limit the worst error is; at most 1 when everything passed."""
        ratios = [m.error / max(m.limit, 1e-30) for m in self.measurements if m.limit is not None]
        return math.inf if self.failures else max(ratios, default=0.0)

    @property
    def complaint(self) -> str:
        over = (m for m in self.measurements if not m.passed)
        errors = [f"{m.what} is off by {m.error:.2g}, limit {m.limit:.2g}" for m in over]
        return "; ".join(self.failures + errors)


@dataclass
class Entry:
    """One entry point of a model, with the inputs to try it on. Each run is made once."""

    litert: LiteRT
    model: Model
    graph: Graph
    samples: list[Sample]
    _runs: dict[Engine, Run] = field(default_factory=dict, init=False)

    @cached_property
    def signature(self) -> str | None:
        return next((s.key for s in self.model.signatures if s.graph is self.graph), None)

    def run(self, engine: Engine) -> Run:
        if engine not in self._runs:
            self._runs[engine] = self.litert.run(self.model, self.samples, engine, self.graph)
        return self._runs[engine]

    def on(self, model: Model, graph: Graph | None = None) -> "Entry":
        """The same inputs for another model, whose interface an opt-in may have narrowed."""
        graph = graph or model.graphs[0]
        return Entry(self.litert, model, graph, [adapted(each, graph) for each in self.samples])

    def distance(self, engine: Engine, other: "Entry", other_engine: Engine) -> float | None:
        """How far the other's answers are from this one's. None unless both run."""
        ours, theirs = self.run(engine), other.run(other_engine)
        if ours.failure or theirs.failure:
            return None
        errors = [0.0]
        for expected, actual in zip(ours.outputs, theirs.outputs, strict=True):
            sides = zip(expected, actual, self.graph.outputs, other.graph.outputs, strict=False)
            for old, new, tensor, twin in sides:
                if twin.quantization and twin.dtype is not tensor.dtype:
                    new = dequantize(new, twin.quantization)
                errors.append(relative_error(old, new, tensor))
        return max(errors)


def original_entries(
    litert: LiteRT, model: Model, shapes: dict[str, Shape] | None, given: list[Sample] | None
) -> Iterator[Entry]:
    """`shapes` are the pinned sizes. None leaves them open, so that another size is tried too."""
    for graph in model.entry_graphs:
        if given and graph is model.graphs[0]:
            yield Entry(litert, model, graph, given)
            continue
        samples = [draw_inputs(graph, seed, shapes=shapes) for seed in _SEEDS]
        if shapes is None and any(tensor.is_dynamic for tensor in graph.inputs):
            samples.append(draw_inputs(graph, 0, shapes=_other_sizes(graph)))
        entry = Entry(litert, model, graph, samples)
        if entry.run("xnnpack").failure:  # some models refuse negative inputs, or other sizes
            runs = [
                each for each in samples if not litert.run(model, [each], "xnnpack", graph).failure
            ]
            entry = replace(entry, samples=runs) if runs else entry
        yield entry


def _other_sizes(graph: Graph) -> dict[str, Shape]:
    return {
        tensor.name: tuple(
            size + _OTHER_SIZE * (declared < 0)
            for size, declared in zip(tensor.shape, tensor.signature, strict=False)
        )
        for tensor in graph.inputs
        if tensor.signature
    }


@dataclass
class Comparison:
    """The checks of one entry point, which add to `findings`."""

    old: Entry
    new: Entry
    tolerance: Tolerance
    findings: Findings

    def on_cpu(self, approximate: bool, should_load: bool) -> None:
        original, fixed = self.old.run("xnnpack"), self.new.run("xnnpack")
        if fixed.failure and (should_load or not original.failure):
            self.findings.failures.append(f"the fixed model does not run: {_brief(fixed.failure)}")
        elif original.failure:
            self.findings.not_checked.append(
                f"The whole model against the original, which stock LiteRT does not run"
                f" ({_brief(original.failure)})."
            )
        else:
            measured = self._judged(self._cpu_measurement)
            self.findings.measurements.append(
                replace(measured, limit=None) if approximate else measured
            )

    def on_gpu(self, should_load: bool) -> None:
        run = self.new.run("gpu")
        if run.failure or self.new.run("xnnpack").failure:
            why = _brief(run.failure or "it does not run on the CPU")
            if should_load and run.failure:
                self.findings.failures.append(f"the model does not run on the GPU: {why}")
            else:
                self.findings.not_checked.append(f"The answers on the GPU ({why}).")
            return
        outcome = run.observation.outcome if run.observation else None
        measured = self._judged(self._gpu_measurement)
        self.findings.measurements.append(
            replace(measured, outcome=outcome, device=self.new.litert.gpu)
        )

    def _judged(self, measure: Callable[[Entry, Entry], Measurement]) -> Measurement:
        whole = measure(self.old, self.new)
        cut = None if whole.passed else heads(self.old.graph, self.new.graph)
        if cut is None:
            return whole
        early = measure(self.old.on(cut.original), self.old.on(cut.other))
        return replace(early, signature=whole.signature, judged_before=cut.before)

    def _cpu_measurement(self, old: Entry, new: Entry) -> Measurement:
        error = _or_infinite(old.distance("xnnpack", new, "xnnpack"))
        quantised = is_quantised(old.model)
        limit = self.tolerance.end_to_end(quantised)
        if quantised and error > limit:
            limit = self.tolerance.end_to_end(True, old.distance("xnnpack", old, "builtin") or 0)
        what = "the fixed model against the original"
        return Measurement(what, "xnnpack", new.signature, len(new.samples), error, limit)

    def _gpu_measurement(self, old: Entry, new: Entry) -> Measurement:
        error = _or_infinite(new.distance("xnnpack", new, "gpu"))
        quantised = is_quantised(old.model)
        limit = self.tolerance.end_to_end(quantised, on_gpu=True)
        if quantised and error > limit:
            gaps = old.distance("xnnpack", old, "builtin"), old.distance("xnnpack", old, "gpu")
            limit = self.tolerance.end_to_end(True, max(gap or 0 for gap in gaps), on_gpu=True)
        what = "the GPU against the CPU"
        return Measurement(what, "gpu", new.signature, len(new.samples), error, limit)


def _or_infinite(error: float | None) -> float:
    return math.inf if error is None else error


def _brief(failure: str) -> str:
    return " ".join(failure.split())[:200].rstrip(".")
