"""Comparing a fixed model with its original, whole, on stock LiteRT."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from unseam.backends import Engine
from unseam.compare.jumps import heads
from unseam.compare.limits import Tolerance, is_quantised
from unseam.workflows.fix.entries import Entry
from unseam.workflows.fix.result import Measurement


@dataclass
class Findings:
    measurements: list[Measurement] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    failures: dict[Engine, str] = field(default_factory=dict)

    @property
    def excess(self) -> float:
        """How many times its limit the worst error is; at most 1 when everything passed."""
        ratios = [m.error / max(m.limit, 1e-30) for m in self.measurements if m.limit is not None]
        return math.inf if self.failures else max(ratios, default=0.0)

    @property
    def right_on_cpu(self) -> bool:
        passed = all(m.passed for m in self.measurements if m.engine != "gpu")
        return passed and self.failures.keys() <= {"gpu"}

    @property
    def complaint(self) -> str:
        over = (m for m in self.measurements if not m.passed)
        errors = [f"{m.what} is off by {m.error:.2g}, limit {m.limit:.2g}" for m in over]
        return "; ".join([*self.failures.values(), *errors])


@dataclass
class Comparison:
    """The checks of one entry point, which add to `findings`."""

    old: Entry
    new: Entry
    tolerance: Tolerance
    findings: Findings

    def on_cpu(self, approximate: bool, made_loadable: bool) -> None:
        original, fixed = self.old.run("xnnpack"), self.new.run("xnnpack")
        # Only a run of the original shows that drawn sizes suit a dynamic input.
        fitting = not any(tensor.is_dynamic for tensor in self.new.graph.inputs)
        if fixed.failure and ((made_loadable and fitting) or not original.failure):
            why = _brief(fixed.failure)
            self.findings.failures["xnnpack"] = f"the fixed model does not run: {why}"
        elif original.failure:
            self.findings.not_checked.append(
                "The whole model against the original, which stock LiteRT does not run"
                f" ({_brief(original.failure)})."
            )
        else:
            measured = _judged(self.old, self.new, self._cpu_measurement)
            self.findings.measurements.append(
                replace(measured, limit=None) if approximate else measured
            )

    def on_gpu(self, should_load: bool) -> None:
        old, new = self.old, self.new
        if any(tensor.is_dynamic for tensor in new.graph.inputs):
            old, new = old.at_declared_shapes(), new.at_declared_shapes()
        run = new.run("gpu")
        if run.failure and should_load and not (run.timed_out or new.run("xnnpack").failure):
            why = _brief(run.failure)
            self.findings.failures["gpu"] = f"the model does not run on the GPU: {why}"
        elif run.failure or new.run("xnnpack").failure or not new.samples:
            why = _brief(run.failure or "no sample runs on the CPU at the declared shapes")
            self.findings.not_checked.append(f"The answers on the GPU ({why}).")
        else:
            measured = _judged(old, new, self._gpu_measurement)
            outcome = run.observation.outcome if run.observation else None
            self.findings.measurements.append(
                replace(measured, outcome=outcome, device=new.litert.gpu)
            )

    def _cpu_measurement(self, old: Entry, new: Entry) -> Measurement:
        error = _or_infinite(old.distance("xnnpack", new, "xnnpack"))
        quantised = is_quantised(old.model)
        limit = self.tolerance.on_cpu(old.model)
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


def _judged(old: Entry, new: Entry, measure: Callable[[Entry, Entry], Measurement]) -> Measurement:
    whole = measure(old, new)
    cut = None if whole.passed else heads(old.graph, new.graph)
    if cut is None:
        return whole
    early = measure(old.on(cut.original), old.on(cut.other))
    return replace(early, signature=whole.signature, judged_before=cut.before)


def _or_infinite(error: float | None) -> float:
    return math.inf if error is None else error


def _brief(failure: str) -> str:
    return " ".join(failure.split())[:200].rstrip(".")
