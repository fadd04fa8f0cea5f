"""Choosing the samples for an entry point: the user's where they fit, and otherwise drawn ones."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from unseam.compare.inputs import Sample, draw_inputs
from unseam.compare.probes import Probe, draw_probes
from unseam.compare.samples import load_samples
from unseam.cost import operations
from unseam.ir import Graph, Model, Shape, Tensor
from unseam.ir.graph import called_graphs
from unseam.ir.ranges import Interval

_OPERATIONS = 5 * 10**9  # in all the drawn calls of one signature


def samples_to_test(
    graph: Graph, given: Iterable[Sample], shapes: Mapping[str, Shape], pinned: bool
) -> list[Probe]:
    """`shapes` are of dynamic inputs: beside the usual sizes, or if `pinned` in their place."""
    wanted = [shapes.get(x.name) if pinned and x.is_dynamic else None for x in graph.inputs]
    fitting = [
        sample
        for sample in given
        if all(shape in (None, value.shape) for shape, value in zip(wanted, sample, strict=True))
    ]
    own = [Probe(f"sample {n}", sample, is_given=True) for n, sample in enumerate(fitting)]
    return own or draw_probes(graph, affordable_calls(graph), shapes, pinned)


def samples_to_run(
    model: Model,
    graph: Graph,
    given: Any,
    shapes: Mapping[str, Shape],
    bounds: Mapping[Tensor, Interval] | None = None,
) -> list[Any]:
    """`given` is a path, or one call's arrays, which are not checked. One sample is drawn."""
    if isinstance(given, str | os.PathLike):
        return load_samples(Path(given), model, graph)
    return [draw_inputs(graph, 0, bounds, shapes) if given is None else given]


def affordable_calls(graph: Graph) -> int:
    """By a fixed amount of arithmetic, so the same on any machine."""
    work = sum(operations(op) for each in called_graphs([graph]) for op in each.ops)
    return _OPERATIONS // max(work, 1)
