"""Inputs that `fix` has not seen: several magnitudes, zeros, ties, whole numbers and saturation."""

from collections.abc import Callable

import numpy as np

from conformance.cases import Case
from conformance.cases.case import draw
from conformance.differential.net import MASK
from unseam.compare.inputs import draw_inputs
from unseam.execute import Sample
from unseam.ir import Array, Graph, Shape, Tensor

Random = np.random.Generator

KINDS: dict[str, Callable[[Random, Shape], Array]] = {
    "noise": lambda rng, shape: rng.standard_normal(shape),
    "fractions": lambda rng, shape: rng.random(shape),
    "zeros": lambda rng, shape: np.zeros(shape),
    "half zeros": lambda rng, shape: np.maximum(3 * rng.standard_normal(shape), 0),
    "ties": lambda rng, shape: rng.integers(-4, 5, shape) / 2,
    "one value": lambda rng, shape: np.full(shape, rng.choice([1.0, -3.0, 255.0, 256.0])),
    "small values": lambda rng, shape: 0.02 * rng.standard_normal(shape),
    "tiny values": lambda rng, shape: 1e-5 * rng.standard_normal(shape),
    "pixels": lambda rng, shape: np.minimum(rng.integers(0, 280, shape), rng.choice([255, 256])),
    "multiples": lambda rng, shape: rng.integers(-9, 40, shape) * rng.choice([3, 7, 41], shape),
    "saturating values": lambda rng, shape: 12 * rng.standard_normal(shape),
    "hundreds": lambda rng, shape: 150 * rng.standard_normal(shape),
    "an offset": lambda rng, shape: 100 + 10 * rng.standard_normal(shape),
    "an outlier": lambda rng, shape: np.where(rng.random(shape) < 0.05, 3000, rng.random(shape)),
    "thousands": lambda rng, shape: 4000 * rng.standard_normal(shape),
}

OPEN_SIZES = (2, 3, 5, 8, 15, 17, 40, 129, 200)

Named = list[tuple[str, Sample]]


def at_declared_size(case: Case, graph: Graph) -> Named:
    return [(kind, _sample(case, graph, kind, [x.shape for x in graph.inputs])) for kind in KINDS]


def at_open_sizes(case: Case, graph: Graph) -> Named:
    if not any(x.is_dynamic for x in graph.inputs):
        return []
    declared = [x.signature or x.shape for x in graph.inputs]
    sizes = [[tuple(size if n < 0 else n for n in x) for x in declared] for size in OPEN_SIZES]
    return [_at(case, graph, shapes) for shapes in sizes]


def resized(case: Case, graph: Graph) -> Named:
    """At sizes that the file does not declare. Inputs that agree along an axis change together."""
    axes = sorted({each for x in graph.inputs for each in enumerate(x.shape)})
    rng, found = np.random.default_rng(case.seed), []
    for axis, size in axes:
        change = {(axis, size): int(rng.choice([size + 2, size * 3, max(size - 1, 1)]))}
        shapes = [tuple(change.get(e, e[1]) for e in enumerate(x.shape)) for x in graph.inputs]
        found.append(_at(case, graph, shapes))
    return found


def _at(case: Case, graph: Graph, shapes: list[Shape]) -> tuple[str, Sample]:
    return f"noise at {shapes}", _sample(case, graph, "noise", shapes)


def _sample(case: Case, graph: Graph, kind: str, shapes: list[Shape]) -> Sample:
    number = list(KINDS).index(kind)
    rng = np.random.default_rng([case.seed, number])
    # Which integers are indexes is known only from the graph.
    valid = draw_inputs(graph, 1000 + case.seed + number)
    sample = []
    for x, shape, value in zip(graph.inputs, shapes, valid, strict=True):
        domain = case.domains.get(x.name)
        if domain is MASK:
            value = _mask(rng, shape)
        elif domain is not None:
            value = draw(Tensor("", x.dtype, shape, x.quantization), domain, rng)
        elif x.dtype.is_float:
            value = KINDS[kind](rng, shape)
        elif shape != x.shape:
            value = np.resize(value, shape)
        sample.append(np.asarray(value, x.dtype.numpy))
    return sample


def _mask(rng: Random, shape: Shape) -> Array:
    kept = np.arange(shape[-1]) < rng.integers(1, shape[-1], (*shape[:-1], 1), endpoint=True)
    return np.asarray(kept[..., :: rng.choice([1, -1])])
