"""One static entry point for each of several input shapes.

An app picks the smallest bucket that fits and pads its input. Whether padding changes the result
is up to the model: it does, unless the model masks the padding or its rows are independent.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.ir import Graph, Model, Shape, Signature
from unseam.ir.copying import copy_model
from unseam.ir.graph import called_graphs
from unseam.rewrites.shapes.pinning import pinned_graph, signature_for

Bucket: TypeAlias = Mapping[str, Shape]
"""Shapes by the name of the input tensor."""

_DEFAULT_KEY = "serving_default"
_MAX_SIZES = 2**20  # beyond so many, sizes are taken at even steps


def with_buckets(original: Model, buckets: Sequence[Bucket], litert: LiteRT) -> Model:
    """A model with one graph and signature for each bucket, smallest first, sharing its weights.

    A dynamic input that a bucket does not name keeps the shape that the file declares. Entry
    points with no dynamic input are kept as they are.
    """
    model = copy_model(original)
    _check(model, buckets)
    known = {signature.graph for signature in model.signatures}
    unnamed = [] if model.graphs[0] in known else [_default_signature(model.graphs[0])]
    entries = sorted(unnamed + model.signatures, key=lambda s: model.graphs.index(s.graph))
    signatures = [new for old in entries for new in _for_each_bucket(old, buckets, litert)]
    graphs = called_graphs(signature.graph for signature in signatures)
    return replace(model, graphs=graphs, signatures=signatures)


class Waste(NamedTuple):
    """The share of a bucket's input elements that are padding."""

    worst: float
    mean: float


def padding_waste(buckets: Sequence[Bucket]) -> Waste:
    """Over every size from the smallest bucket to the largest, each in the least that holds it.

    Dimensions that are equal in every bucket, such as the lengths of tokens and their mask, are
    taken to be one. This counts input elements: compute may grow faster than they do.
    """
    names = [name for name in buckets[0] if all(name in bucket for bucket in buckets)]
    inputs = [list(zip(*(bucket[name] for bucket in buckets), strict=True)) for name in names]
    varying = list(dict.fromkeys(axis for axes in inputs for axis in axes if len(set(axis)) > 1))
    if not varying:
        return Waste(0.0, 0.0)
    most = max(int(_MAX_SIZES ** (1 / len(varying))), 2)
    spans = [
        np.linspace(min(axis), max(axis), min(max(axis) - min(axis) + 1, most)).round()
        for axis in varying
    ]
    sizes = dict(zip(varying, np.meshgrid(*spans, sparse=True), strict=True))
    used = sum(math.prod(sizes.get(axis, axis[0]) for axis in axes) for axes in inputs)
    held = np.full(np.shape(used), np.inf)
    for number, bucket in enumerate(buckets):
        fits = math.prod(size <= axis[number] for axis, size in sizes.items())
        elements = sum(math.prod(bucket[name]) for name in names)
        held = np.where(fits, np.minimum(held, elements), held)
    waste = (1 - used / held)[np.isfinite(held)]
    return Waste(float(waste.max()), float(waste.mean()))


def _check(model: Model, buckets: Sequence[Bucket]) -> None:
    dynamic = [t for graph in model.entry_graphs for t in graph.inputs if t.is_dynamic]
    if not dynamic:
        raise UnseamError("buckets need an input with a dynamic dimension, and the model has none.")
    if not buckets:
        raise UnseamError("give at least one bucket.")
    inputs = {t.name: t for graph in model.entry_graphs for t in graph.inputs}
    for name, shape in (entry for bucket in buckets for entry in bucket.items()):
        if name not in inputs:
            raise UnseamError(f"the model has no input {name}; it has {', '.join(inputs)}.")
        declared = inputs[name].signature or inputs[name].shape
        sizes = zip(declared, shape, strict=False)
        if len(shape) != len(declared) or not all(n > 0 and d in (-1, n) for d, n in sizes):
            raise UnseamError(f"the bucket {list(shape)} does not fit {name}, {list(declared)}.")


def _default_signature(graph: Graph) -> Signature:
    inputs, outputs = ([(t.name, t) for t in side] for side in (graph.inputs, graph.outputs))
    return Signature(_DEFAULT_KEY, graph, inputs, outputs)


def _for_each_bucket(old: Signature, buckets: Sequence[Bucket], litert: LiteRT) -> list[Signature]:
    dynamic = [tensor for tensor in old.graph.inputs if tensor.is_dynamic]
    if not dynamic:
        return [old]
    distinct = {tuple(tuple(each.get(t.name, t.shape)) for t in dynamic) for each in buckets}
    signatures = []
    for shapes in sorted(distinct, key=lambda shapes: (sum(map(math.prod, shapes)), shapes)):
        sizes = {tensor.name: shape for tensor, shape in zip(dynamic, shapes, strict=True)}
        signature = signature_for(pinned_graph(old.graph, sizes, litert), old)
        suffix = "_".join("x".join(map(str, shape)) for shape in shapes)
        signature.key = signature.graph.name = f"{old.key}_{suffix}"
        signatures.append(signature)
    return signatures
