"""A faulty piece as files for a bug report."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unseam.arguments.sources import StrPath, check_destination, unused_path
from unseam.compare.inputs import draw_inputs
from unseam.compare.instrument import assembled
from unseam.compare.judge import Judge
from unseam.compare.samples import REPRODUCER_MARK
from unseam.diagnose.result import Reproducer
from unseam.diagnose.search import Evidence
from unseam.errors import UnseamError
from unseam.execute import Sample
from unseam.execute.litert import with_external_weights_inside
from unseam.execute.runner import Runner
from unseam.ir import Builder, DType, Model
from unseam.tflite import atomic_write, write_model

_NOISE_SEEDS = (0, 3, 6)  # those for which `draw_inputs` gives plain noise


def self_contained(evidence: Evidence, engine: Runner, cpu: Runner) -> tuple[Model, bool]:
    """The piece in a form that is wrong on any input, if there is one; and whether it is.

    Whoever gets the file will try it on noise first.
    """
    model = evidence.piece.model
    for candidate in filter(None, (model, _with_inputs_inside(model, evidence.samples[0]))):
        graph = candidate.graphs[0]
        bits = {t: (0.0, 1.0) for t in graph.inputs if t.dtype.is_integer and not t.quantization}
        noise = [draw_inputs(graph, seed, bits) for seed in _NOISE_SEEDS]
        expected, actual = cpu.run(candidate, noise), engine.run(candidate, noise)
        if expected.failure:
            continue
        if actual.failure:
            return candidate, True
        finite = all(np.isfinite(value).all() for each in expected.outputs for value in each)
        judge = Judge(graph, noise, expected.outputs, cpu.evaluate)
        if finite and not judge.verdict(actual.outputs, engine.precision).passed:
            return candidate, True
    return model, False


def _with_inputs_inside(model: Model, sample: Sample) -> Model | None:
    """Each input times zero, plus its value. A plain constant would get another kernel."""
    graph, builder, inputs = model.graphs[0], Builder(), []
    for tensor, value in zip(graph.inputs, sample, strict=True):
        if tensor.dtype not in (DType.FLOAT32, DType.INT32) or tensor.is_dynamic:
            inputs.append(tensor)
            continue
        inputs.append(tensor.like(name=tensor.name))
        zero = builder.op("MUL", inputs[-1], np.zeros((), value.dtype))
        builder.op("ADD", zero, value)
        builder.ops[-1].outputs = (tensor,)
    return assembled(builder.ops + graph.ops, graph.outputs, inputs) if builder.ops else None


@dataclass
class Destination:
    """Where reproducers go: `NAME.repro.tflite` in the current folder, unless told.

    Only a file that the user named is overwritten. Any other gets a number instead.
    """

    first: Path | None
    is_named: bool = False
    problems: list[str] = field(default_factory=list)

    @staticmethod
    def of(
        choice: StrPath | bool, model: Path | None, inputs: Iterable[Path | None]
    ) -> "Destination":
        kept = [path for path in inputs if path]
        if isinstance(choice, bool):
            name = f"{model.stem if model else 'model'}{REPRODUCER_MARK}.tflite"
            return Destination(Path(name) if choice else None)
        path = Path(choice)
        check_destination(path, kept)
        if path.suffix.lower() == ".npz":
            raise UnseamError(f"{path} would be the reproducer's input; name a .tflite file.")
        for file in _files(path):
            check_destination(file, kept)
        return Destination(path, is_named=True)

    def write(
        self, model: Model, sample: Sample, needs_its_input: bool, reference: Model | None = None
    ) -> Reproducer:
        """A folder that cannot be written to does not cost the user the verdict."""
        reproducer = Reproducer(model.graphs[0].op_count, needs_its_input)
        if self.first is None:
            return reproducer
        path, input_path, reference_path = _files(
            self.first if self.is_named else unused_path(self.first, _files)
        )
        self.is_named = False
        try:
            write_model(with_external_weights_inside(model), path)
            reproducer.path = str(path)
            with atomic_write(input_path) as file:
                np.savez(file, *sample)
            reproducer.input_path = str(input_path)
            if reference:
                write_model(with_external_weights_inside(reference), reference_path)
                reproducer.reference_path = str(reference_path)
        except UnseamError as error:
            self.problems.append(f"The reproducer: {error} Choose a place with --reproducer.")
        return reproducer


def _files(path: Path) -> tuple[Path, Path, Path]:
    return path, path.with_suffix(".npz"), path.with_stem(f"{path.stem}.reference")
