"""The drawn inputs on which a model is tested: every kind of value, several sizes, every index."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unseam.compare.inputs import Kind, Sample, draw_inputs
from unseam.compare.roles import index_count
from unseam.ir import Graph, Model, Shape
from unseam.ir.graph import called_graphs

LEAST_CALLS = 5
"""The ordinary kinds and the large one, which are tried whatever they cost."""

_SEQUENCE = 48  # ordinary calls of a model with state, which may need that many to fill a buffer
_MOST_INDEX_CALLS = 128
# For an open batch, and for the other open dimensions. Networks that halve a picture need 64.
_SIZES = ((2, 7), (3, 64), (1, 301))
_LONG = 4096
_MOST_ELEMENTS = 2**20  # in the inputs, at another size


class Probe(NamedTuple):
    name: str
    sample: Sample
    kind: Kind | None = None  # of drawn values
    is_given: bool = False
    is_generated: bool = False  # a step of a real sequence

    @property
    def is_extreme(self) -> bool:
        return self.kind is not None and self.kind.is_extreme


def draw_probes(
    graph: Graph, calls: int, shapes: Mapping[str, Shape] | None = None, pinned: bool = False
) -> list[Probe]:
    """`calls` is about how many the time allows. For a model with state they are one sequence.

    `shapes` are further sizes for dynamic inputs, by name; the only ones, if `pinned`.
    """
    kinds = list(Kind)[: max(calls, LEAST_CALLS)]
    if Model(called_graphs([graph])).has_state:
        ordinary = [kind for kind in kinds if not kind.is_extreme]
        repeats = max(min(calls, _SEQUENCE) // len(ordinary), 1)
        # Extremes come last, since what they leave in the state would spoil the calls after them.
        order = [kind for kind in ordinary for _ in range(repeats)] + kinds[len(ordinary) :]
        return [
            Probe(f"call {n}, {kind}", draw_inputs(graph, n, None, shapes, kind), kind)
            for n, kind in enumerate(order)
        ]
    own = shapes if pinned else None
    probes = [_probe(graph, kind, own) for kind in kinds]
    probes += _every_index(graph, own, min(calls, _MOST_INDEX_CALLS))
    if not pinned and any(x.is_dynamic for x in graph.inputs):
        probes += [_probe(graph, kind, shapes) for kind in kinds if shapes]
        for sizes in _other_sizes(graph, calls):
            probes += [_probe(graph, kind, sizes) for kind in (Kind.NOISE, Kind.SMOOTH)]
    return probes


def runnable(
    probes: list[Probe],
    run: Callable[[list[Sample]], list[Sample] | None],
    graph: Graph,
    any_size: bool = False,
) -> list[Probe]:
    """Without those on which the reference fails or gives a NaN, as a logarithm would.

    If no size suits a dynamic graph, a long one may: a spectrogram needs a whole window of sound.
    """
    ran = _answered(probes, run, graph)
    any_size |= len({tuple(value.shape for value in each.sample) for each in probes}) > 1
    if not ran and any_size and probes[0].kind and (sizes := _long_sizes(graph)):
        ran = _answered([_probe(graph, kind, sizes) for kind in Kind], run, graph)
    return [probe for probe, is_a_number in ran if is_a_number] or [p for p, _ in ran] or probes[:1]


def _answered(
    probes: list[Probe], run: Callable[[list[Sample]], list[Sample] | None], graph: Graph
) -> list[tuple[Probe, bool]]:
    """Each with whether its answer is free of NaN. An empty one means that a size is too small."""
    answers = run([probe.sample for probe in probes])
    if answers is None:
        alone = [(probe, run([probe.sample])) for probe in probes]
        ran = [(probe, found[0]) for probe, found in alone if found]
    else:
        ran = list(zip(probes, answers, strict=True))
    is_static = not any(x.is_dynamic for x in graph.inputs)
    return [
        (probe, not any(np.isnan(y).any() for y in answer if y.dtype.kind == "f"))
        for probe, answer in ran
        if is_static or any(y.size for y in answer)
    ]


def _long_sizes(graph: Graph) -> dict[str, Shape]:
    length = min([_LONG, *(_MOST_ELEMENTS // max(x.size, 1) for x in graph.inputs if x.is_dynamic)])
    return {
        x.name: (*x.shape[:axis], length, *x.shape[axis + 1 :])
        for x in graph.inputs
        if x.signature and x.is_dynamic and length
        for axis in [max(n for n, size in enumerate(x.signature) if size < 0)]
    }


def resized_probes(graph: Graph) -> list[list[Probe]]:
    """By size, at sizes that the file does not declare, as an app can ask for all the same.

    Inputs that agree along an axis, as tokens and their mask do, change together.
    """
    axes = {(axis, size) for x in graph.inputs for axis, size in enumerate(x.signature or x.shape)}
    fixed = sorted((axis, size) for axis, size in axes if size > 0)
    inner = [(axis, size) for axis, size in fixed if axis and size > 4]
    changes = [{each: each[1] + 1} for each in fixed] + [{each: each[1] * 2} for each in fixed]
    changes += [{each: each[1] // 2} for each in fixed if each[1] > 1]
    for first, second in pairwise(inner):  # as a picture's height and width
        (_, height), (_, width) = first, second
        changes += [{first: height + 32, second: width + 32}, {first: width, second: height}]
        changes += [{first: height * 2, second: width // 2}]
    found = {
        tuple(tuple(change.get(each, each[1]) for each in enumerate(x.shape)) for x in graph.inputs)
        for change in changes
    } - {tuple(x.shape for x in graph.inputs)}
    names, kinds = [x.name for x in graph.inputs], (Kind.NOISE, Kind.LARGE)
    sizes = (dict(zip(names, each, strict=True)) for each in sorted(found))
    return [[_probe(graph, kind, shapes) for kind in kinds] for shapes in sizes]


def _probe(graph: Graph, kind: Kind, shapes: Mapping[str, Shape] | None) -> Probe:
    sample = draw_inputs(graph, list(Kind).index(kind), None, shapes, kind)
    resized = [
        str(list(v.shape)) for v, x in zip(sample, graph.inputs, strict=True) if v.shape != x.shape
    ]
    return Probe(" at ".join([kind, *resized[:1]]), sample, kind)


def _every_index(graph: Graph, shapes: Mapping[str, Shape] | None, most: int) -> Iterator[Probe]:
    """Where there are more positions than fit, an even spread of them, with both ends."""
    counts = {
        place: count
        for place, x in enumerate(graph.inputs)
        if x.dtype.is_integer and not x.quantization and x.size and (count := index_count(x))
    }
    needed = [math.ceil(count / graph.inputs[place].size) for place, count in counts.items()]
    calls = max((each if each <= most else 2 for each in needed), default=0)
    for call in range(calls):
        sample = draw_inputs(graph, len(Kind) + call, None, shapes, Kind.NOISE)
        for place, count in counts.items():
            value, last = sample[place], min(count - 1, graph.inputs[place].dtype.limits[1])
            spread = np.linspace(0, last, max(calls * value.size, 2)).round()[call::calls]
            sample[place] = spread[: value.size].reshape(value.shape).astype(value.dtype)
        yield Probe(f"indexes {call + 1} of {calls}", sample)


def _other_sizes(graph: Graph, calls: int) -> Iterator[dict[str, Shape]]:
    only_batch = not any(-1 in (x.signature or ())[1:] for x in graph.inputs)
    declared = sum(x.size for x in graph.inputs)
    for number, (batch, size) in enumerate(_SIZES):
        first = size if only_batch and number else batch
        sizes = {
            x.name: tuple(
                own if own >= 0 else size + axis * (size % 2) if axis else first
                for axis, own in enumerate(x.signature or x.shape)
            )
            for x in graph.inputs
        }
        elements = sum(map(math.prod, sizes.values()))
        affordable = elements <= _MOST_ELEMENTS and (
            not only_batch or 4 * elements <= calls * declared
        )
        if affordable or not number:
            yield sizes
