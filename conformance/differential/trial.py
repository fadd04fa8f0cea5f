"""One graph through a default `fix`, and the promise checked on the file that it writes."""

import random
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import unseam
from conformance.cases import Case
from conformance.differential import inputs
from conformance.differential.oracle import Oracle
from unseam.api.fix_result import FixResult
from unseam.compare.instrument import with_checked_slices
from unseam.execute import Engine, LiteRT
from unseam.ir import Model
from unseam.ir.text import format_graph, type_text
from unseam.optimise.verifier import Depth
from unseam.targets import TARGETS
from unseam.tflite import read_model, write_model

USUAL_TARGETS = (*["gpu"] * 11, *["xnnpack"] * 6, "coreml", "nnapi", "gpu-classic")


@dataclass
class Trial:
    case: Case
    target: str
    depth: Depth
    outcome: str = "not run by LiteRT"
    fault: str | None = None
    remarks: list[str] = field(default_factory=list)  # what `fix` backed out or healed
    rewrites: list[str] = field(default_factory=list)
    fixed: str = ""
    _is_said_to_load: bool = True

    @staticmethod
    def of(case: Case, targets: Sequence[str], depths: Sequence[Depth]) -> "Trial":
        rng = random.Random(case.seed)
        return Trial(case, targets[int(rng.random() * len(targets))], rng.choice(depths))

    def run(self, litert: LiteRT, folder: Path) -> None:
        path = folder / f"{self.case.seed}.tflite"
        write_model(self.case.model(), path)
        original = read_model(path)
        graph = original.graphs[0]
        declared = _runnable(litert, original, inputs.at_declared_size(self.case, graph))
        others = _runnable(litert, original, inputs.at_open_sizes(self.case, graph))
        for answer in declared.before("builtin").outputs[:1]:
            results = zip(graph.outputs, answer, strict=True)
            if any(y.shape != value.shape and not y.is_dynamic for y, value in results):
                return  # the file declares a wrong shape
        if declared.named or others.named:
            try:
                self.fault = next(self._faults(path, declared, others), None)
            except Exception:
                self.fault = traceback.format_exc()
            self.outcome = "fault" if self.fault else self.outcome

    def _faults(self, path: Path, declared: Oracle, others: Oracle) -> Iterator[str]:
        result = self._fix(path, self.depth)
        checks = result.verification
        self.rewrites = [change.rewrite for change in result.changes]
        self.remarks += [f"backed out: {each}" for each in checks.backed_out]
        self.remarks += [f"healed: {each}" for each in checks.healed]
        if not result.outputs:
            self.outcome = "refused, and the original is wrong"
            self.remarks += result.warnings
            if all(map(declared.was_right, self._engines(declared.litert))):
                yield f"exit 1, though the original is right: {result.warnings}"
            return
        self.outcome = "fixed" if result.changed else "unchanged"
        self._is_said_to_load = result.targets[self.target].after.outcome != "fails"
        written = Path(result.outputs[0])
        yield from self._broken_promises(read_model(written), declared, others)
        if result.changed and self._fix(written, "none").changed:
            again = self._fix(written, self.depth)
            if not again.outputs:
                yield f"fixed twice, exit 1: {again.warnings}"
            elif again.changed:
                twice = read_model(Path(again.outputs[0]))
                yield from (
                    f"fixed twice, {f}" for f in self._broken_promises(twice, declared, others)
                )

    def _fix(self, path: Path, depth: Depth) -> FixResult:
        return unseam.fix(path, self.target, path.with_stem(f"{path.stem}.{depth}"), verify=depth)

    def _engines(self, litert: LiteRT) -> list[Engine]:
        return ["gpu", "gpu16"] if self.target == "gpu" and litert.gpu else ["xnnpack"]

    def _broken_promises(self, model: Model, declared: Oracle, others: Oracle) -> Iterator[str]:
        litert, original = declared.litert, declared.original
        self.fixed = format_graph(model.graphs[0])
        if _interface(model) != _interface(original):
            yield f"the interface is {_interface(model)}, not {_interface(original)}"
        is_open = any(x.is_dynamic for x in original.graphs[0].inputs)
        trials: list[tuple[Oracle, Engine]] = [(declared, "xnnpack"), (others, "xnnpack")]
        trials += [(declared, e) for e in self._engines(litert) if e != "xnnpack" and not is_open]
        for oracle, engine in trials:
            if not oracle.named:
                continue
            run = litert.run(model, oracle.samples, engine)
            if "crashed" in (run.failure or ""):  # an earlier graph may have damaged that process
                run = litert.run(model, oracle.samples, engine)
            on_target = engine == TARGETS[self.target].engine
            if run.failure and not run.timed_out:
                if oracle.was_right(engine):
                    yield f"it no longer runs on {engine}: {run.failure}"
                elif on_target and self._is_said_to_load and not is_open:
                    self.remarks.append(f"like the original, it fails on {engine}: {run.failure}")
            elif fault := oracle.fault(run, engine, on_target):
                yield fault
        # That kernel reads past the end of a diagonal that an app has made too short.
        is_unchecked = any(op.type == "MATRIX_SET_DIAG" for op in original.ops())
        # Only a run shows where a guard is needed.
        if self.depth != "none" and not (is_open or is_unchecked):
            for each in inputs.resized(self.case, original.graphs[0]):
                oracle = Oracle(litert, original, [each])
                if not (oracle.before("builtin").failure or oracle.before("xnnpack").failure):
                    run = litert.run(model, oracle.samples, "xnnpack")
                    fault = oracle.fault(run, "xnnpack", must_be_right=False)
                    if fault and not oracle.is_empty_inside():
                        yield f"resized, {fault}"


def _runnable(litert: LiteRT, model: Model, named: inputs.Named) -> Oracle:
    """Without the sizes at which the original fails, or reads past the end of a tensor."""
    checked, _ = with_checked_slices(model, model.graphs[0])
    failure = litert.run(checked, [sample for _, sample in named], "builtin").failure
    if failure and ("crashed" in failure or model.has_state):
        named = []
    elif failure:
        named = [each for each in named if not litert.run(checked, [each[1]], "builtin").failure]
    oracle = Oracle(litert, model, named)
    return Oracle(litert, model, []) if named and oracle.before("builtin").failure else oracle


def _interface(model: Model) -> list[str]:
    graph = model.graphs[0]
    return [f"{tensor.name}: {type_text(tensor)}" for tensor in graph.inputs + graph.outputs]
