"""A file that is to be timed, with the entry point and the inputs to time it on."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from unseam.arguments import sources
from unseam.arguments.samples import samples_to_run
from unseam.arguments.shapes import resolve_shapes
from unseam.arguments.sources import StrPath
from unseam.display import Member, OneModel
from unseam.errors import UnseamError
from unseam.execute import LiteRT, Sample
from unseam.ir import Array, Graph, Model, Shape, Tensor
from unseam.ir.copying import extract
from unseam.runtime.bundle import is_bundle, read_bundle
from unseam.runtime.execution_plan import ExecutionPlan
from unseam.runtime.ports import Inputs, Interface
from unseam.textfile.toml import nearest_hint

PLACEHOLDERS = "Its dynamic inputs are at the sizes in the file; --shape sets others."


@dataclass(frozen=True)
class Feed:
    """What the user said about inputs."""

    signature: str | None = None
    inputs: Inputs | StrPath | None = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        given = self.inputs.values() if isinstance(self.inputs, Mapping) else [self.inputs]
        return [Path(each) for each in given if isinstance(each, str | os.PathLike)]


@dataclass
class BenchCase:
    name: str
    model: Model  # of a bundle, the original
    graph: Graph
    signature: str | None
    samples: list[Sample]  # all of one shape
    notes: list[str]
    bundle: tuple[Path | bytes, ExecutionPlan] | None = None
    source: OneModel | None = None

    @property
    def entry(self) -> int:
        return self.model.entry_graphs.index(self.graph)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return _shapes(self.samples[0])

    @property
    def is_dynamic(self) -> bool:
        return any(tensor.is_dynamic for tensor in self.graph.inputs)

    @property
    def is_resized(self) -> bool:
        return self.shapes != tuple(tensor.shape for tensor in self.graph.inputs)

    def pinned(self) -> "BenchCase":
        """With its shapes fixed at those of its inputs, as accelerators need them."""
        from unseam.rewrites.shapes.pinning import pinned_graph

        shapes = {t.name: shape for t, shape in zip(self.graph.inputs, self.shapes, strict=True)}
        with LiteRT() as litert:
            graph = pinned_graph(self.graph, shapes, litert)
        model = extract(graph.ops, graph.outputs, graph.inputs)
        note = "Its shapes were pinned first, as `fix --allow static-shapes` would pin them."
        notes = [*self.notes, note]
        return replace(self, model=model, graph=model.graphs[0], notes=notes)


def read_case(source: OneModel, feed: Feed) -> BenchCase:
    name, bundle = sources.source_label(source), None
    if not isinstance(source, Member) and is_bundle(source) and not _is_task(source):
        bundle = source, read_bundle(source)
    plan = bundle[1] if bundle else None
    model = plan.original.model if plan else sources.load(source)
    graph, signature = _entry_point(name, model, feed.signature)
    shapes = _planned_shapes(plan, graph) if plan else {}
    shapes |= resolve_shapes(model, feed.shapes)
    given = _samples(model, graph, feed, shapes)
    samples = [sample for sample in given if _shapes(sample) == _shapes(given[0])]
    notes = []
    if len(samples) < len(given):
        notes.append(f"Only the {len(samples)} of {len(given)} samples of one shape were used.")
    if len(model.entry_graphs) > 1 and feed.signature is None:
        others = ", ".join(each.key for each in model.signatures if each.graph is not graph)
        notes.append(f"This is its first entry point; --signature chooses among {others}.")
    case = BenchCase(name, model, graph, signature, samples, notes, bundle, source)
    if case.is_dynamic and not shapes and feed.inputs is None:
        notes.append(PLACEHOLDERS)
    return case


def _is_task(source: Path | bytes) -> bool:
    """Both are zips, so only its name tells a damaged one from a bundle."""
    return isinstance(source, Path) and source.suffix.lower() == ".task"


def _entry_point(name: str, model: Model, wanted: str | None) -> tuple[Graph, str | None]:
    graphs = {signature.key: signature.graph for signature in model.signatures}
    if wanted is None:
        first = model.entry_graphs[0]
        return first, next((key for key, graph in graphs.items() if graph is first), None)
    if wanted not in graphs:
        hint = nearest_hint(wanted, list(graphs)) if graphs else "It has none."
        raise UnseamError(f"{name} has no signature {wanted!r}. {hint}")
    return graphs[wanted], wanted


def _planned_shapes(plan: ExecutionPlan, graph: Graph) -> dict[str, Shape]:
    entry = plan.original.model.entry_graphs.index(graph)
    first = next((each.shapes for each in plan.schedules if each.entry == entry), None)
    return {tensor.name: shape for tensor, shape in zip(graph.inputs, first or (), strict=False)}


def _samples(model: Model, graph: Graph, feed: Feed, shapes: Mapping[str, Shape]) -> list[Sample]:
    interface, inputs = Interface(model, graph), feed.inputs
    if inputs is not None and not isinstance(inputs, Mapping):
        return list(map(interface.accept, samples_to_run(model, graph, inputs, shapes)))
    bounds = {_input(interface, name): _range(name, *ends) for name, ends in feed.ranges.items()}
    (drawn,) = samples_to_run(model, graph, None, shapes, bounds)
    values: dict[Tensor, Any] = dict(zip(graph.inputs, drawn, strict=True))
    for name, value in (inputs or {}).items():
        tensor = _input(interface, name)
        is_file = isinstance(value, os.PathLike)
        values[tensor] = _raw(Path(value), values[tensor]) if is_file else value
    return [interface.accept([values[tensor] for tensor in graph.inputs])]


def _input(interface: Interface, name: str) -> Tensor:
    for port, tensor in zip(interface.inputs, interface.graph.inputs, strict=True):
        if name in (port.name, port.tensor_name):
            return tensor
    raise UnseamError(
        f"the model has no input {name!r}. {nearest_hint(name, interface.input_names)}"
    )


def _range(name: str, low: int, high: int) -> tuple[int, int]:
    if low > high:
        raise UnseamError(f"the range of {name!r} is from {low} to {high}, which is empty.")
    return low, high


def _raw(path: Path, like: Array) -> Array:
    """A file of nothing but the values, as benchmark_model reads them."""
    try:
        if (size := path.stat().st_size) != like.nbytes:
            wanted = f"{like.dtype}{list(like.shape)} takes {like.nbytes:,}"
            raise UnseamError(f"{path} has {size:,} bytes, but {wanted}.")
        return np.fromfile(path, like.dtype, math.prod(like.shape)).reshape(like.shape)
    except OSError as error:
        raise UnseamError(f"cannot read {path}: {error.strerror}.") from None


def _shapes(sample: Sample) -> tuple[Shape, ...]:
    return tuple(array.shape for array in sample)
