"""Whole models, fixed and then put to the classic delegate."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import unseam
from conformance.classic.delegate import ClassicGpu, can_judge, fails_in_the_parser
from conformance.classic.graphs import ON_OPENGL, differences
from unseam.compare.error import worst_error
from unseam.compare.inputs import adapted, draw_inputs
from unseam.compare.noise import ACCELERATOR
from unseam.execute import Sample
from unseam.ir import Model
from unseam.ir.copying import entry_alone
from unseam.ir.values import is_quantised
from unseam.partition import mirror
from unseam.targets import Target
from unseam.tflite import read_model

_SAMPLES = 2


class Outcome(NamedTuple):
    is_right: bool
    is_predicted: bool  # both before and after
    words: str


def fixed(
    gpu: ClassicGpu, path: Path, target: Target, samples: list[Sample] | None = None
) -> Outcome | None:
    """None for a model that is not float, that the CPU does not run, or that is beyond the judge.

    The judge's entry point keeps the state of only one graph.
    """
    original = _first_entry(path)
    graph = original.graphs[0]
    if is_quantised(original):
        return None
    samples = samples or [draw_inputs(graph, seed) for seed in range(_SAMPLES)]
    if (expected := gpu.run(original, samples, "xnnpack")).failure:
        return None
    with tempfile.TemporaryDirectory() as folder:
        # The judge is here, so the rewrites get no other test to lean on.
        result = unseam.fix(path, target.name, Path(folder, path.name), verify="none")
        if not result.outputs:
            return Outcome(False, False, f"fix wrote nothing: {' '.join(result.warnings)}")
        model = _first_entry(Path(result.outputs[0]))
        wrong = _mispredicted(gpu, original, target, "before") if can_judge(original) else []
        seen = gpu.observe(model, "gpu")
        plan = mirror(model, target)
        if sum(bool(each.delegated) for each in plan.graphs.values()) > 1 or not can_judge(model):
            return None
        wrong += [f"after: {each}" for each in differences(plan, seen)]
        words = f"{len(plan.first.delegated)} of {plan.first.graph.op_count} ops on the GPU"
        if target.name != ON_OPENGL:
            is_right = not fails_in_the_parser(seen)
            words += "; it parses" if is_right else f"; {seen.failure}"
        else:
            run = gpu.run(model, [adapted(each, model.graphs[0]) for each in samples], "gpu")
            error = (
                0.0 if run.failure else worst_error(expected.outputs, run.outputs, graph.outputs)
            )
            is_right = not run.failure and error <= ACCELERATOR.limit
            words += f"; {run.failure or f'error {error:.2g}'}"
    return Outcome(is_right, not wrong, "; ".join([words + " WRONG" * (not is_right), *wrong]))


def _first_entry(path: Path) -> Model:
    model = read_model(path)
    return entry_alone(model, model.graphs[0]) if len(model.entry_graphs) > 1 else model


def _mispredicted(gpu: ClassicGpu, model: Model, target: Target, when: str) -> list[str]:
    found = differences(mirror(model, target), gpu.observe(model, "gpu"))
    return [f"{when}: {each}" for each in found]
