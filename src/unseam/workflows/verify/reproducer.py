"""A faulty piece as files for a bug report."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from unseam.backends import Sample
from unseam.backends.litert import with_external_weights_inside
from unseam.compare.dataset import REPRODUCER_MARK
from unseam.compare.inputs import draw_inputs
from unseam.errors import UnseamError
from unseam.ir import Builder, DType, Model
from unseam.tflite import atomic_write, write_model
from unseam.workflows.sources import StrPath, check_destination
from unseam.workflows.verify.instrument import assembled
from unseam.workflows.verify.result import Reproducer
from unseam.workflows.verify.rounding import gaps
from unseam.workflows.verify.runner import Runner
from unseam.workflows.verify.search import Evidence

_NOISE_SEEDS = (0, 3, 6)  # those for which `draw_inputs` gives plain noise


def self_contained(evidence: Evidence, engine: Runner, cpu: Runner) -> tuple[Model, bool]:
    """The piece in a form that is wrong on any input, if there is one; and whether it is.

    Whoever gets the file will try it on noise first.
    """
    model = evidence.piece.model
    for candidate in filter(None, (model, _with_inputs_inside(model, evidence.sample))):
        graph = candidate.graphs[0]
        bits = {t: (0.0, 1.0) for t in graph.inputs if t.dtype.is_integer and not t.quantization}
        noise = [draw_inputs(graph, seed, bits) for seed in _NOISE_SEEDS]
        expected, actual = cpu.run(candidate, noise), engine.run(candidate, noise)
        if expected.failure or actual.failure:
            continue
        finite = all(np.isfinite(value).all() for each in expected.outputs for value in each)
        if finite and max(gaps(expected.outputs, actual.outputs, graph.outputs)) > evidence.limit:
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
    """Where reproducers go: `NAME.repro.tflite` in the current folder, unless told."""

    first: Path | None
    inputs: list[Path]
    problems: list[str] = field(default_factory=list)
    _used: list[Path] = field(default_factory=list)

    @staticmethod
    def of(
        choice: StrPath | bool, model: Path | None, inputs: Iterable[Path | None]
    ) -> "Destination":
        kept = [path for path in inputs if path]
        if isinstance(choice, bool):
            name = f"{model.stem if model else 'model'}{REPRODUCER_MARK}.tflite"
            return Destination(Path(name) if choice else None, kept)
        path = Path(choice)
        check_destination(path, kept)
        if path.suffix.lower() == ".npz":
            raise UnseamError(f"{path} would be the reproducer's input; name a .tflite file.")
        for file in _files(path):
            check_destination(file, kept)
        return Destination(path, kept)

    def write(
        self, model: Model, sample: Sample, needs_its_input: bool, reference: Model | None = None
    ) -> Reproducer:
        """A folder that cannot be written to does not cost the user the verdict."""
        reproducer = Reproducer(model.graphs[0].op_count, needs_its_input)
        if self.first is None:
            return reproducer
        path, input_path, reference_path = _files(self._next_path(self.first))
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

    def _next_path(self, first: Path) -> Path:
        paths = (first.with_stem(f"{first.stem}.{n}") if n > 1 else first for n in count(1))
        path = next(p for p in paths if p not in self._used and not self._holds_an_input(p))
        self._used.append(path)
        return path

    def _holds_an_input(self, path: Path) -> bool:
        present = [each for each in self.inputs if each.exists()]
        return any(f.exists() and f.samefile(each) for f in _files(path) for each in present)


def _files(path: Path) -> tuple[Path, Path, Path]:
    return path, path.with_suffix(".npz"), path.with_stem(f"{path.stem}.reference")
