"""Gathers and scatters. All become a GATHER along one axis, with int32 positions in range."""

import math
from typing import TypeAlias

import numpy as np

from unseam.ir import Array, DType, Shape, Tensor
from unseam.ir.shapes import with_dim
from unseam.lowering.coordinates import flat_index
from unseam.lowering.movement import counting, take, take_rows
from unseam.lowering.terms import Term
from unseam.webnn.lowering.held import Held, plain
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node, Value

Positions: TypeAlias = Tensor | Array


@lowers("gather")
def gather(node: Node, scope: Scope) -> Held:
    (value, indices), axis = node.inputs, node.options["axis"]
    positions = _in_range(scope, indices, value.shape[axis])
    x, order = scope.as_held(value)
    if len(indices.shape) == 1:
        return Held(take(scope.b, x, order.index(axis), _flat(positions)), order)
    taken = take(scope.b, scope.read(value), axis, _flat(positions))
    return plain(scope.b.reshape(taken, node.outputs[0].shape))


@lowers("gatherElements", "gatherND")
def gather_rows(node: Node, scope: Scope) -> Held:
    axes, rows = _rows(node, scope)
    taken = take_rows(scope.b, scope.read(node.inputs[0]), axes, rows)
    return plain(scope.b.reshape(taken, node.outputs[0].shape))


@lowers("scatterElements", "scatterND")
def scatter(node: Node, scope: Scope) -> Held:
    """Each row of the result is fetched from the input, or from the last update that names it."""
    b, (value, _, updates) = scope.b, node.inputs
    axes, rows = _rows(node, scope)
    count, width = math.prod(value.shape[:axes]), math.prod(value.shape[axes:])
    parts = [b.reshape(scope.read(each), (1, 1, -1, width)) for each in (value, updates)]
    sources = np.arange(count, dtype=np.int32)
    writers = np.arange(count, count + rows.size, dtype=np.int32)
    chosen: Positions = sources
    if isinstance(rows, Tensor):
        latest = Tensor("", DType.INT32, (count,))  # the least int32 where nothing is written
        b.op("UNSORTED_SEGMENT_MAX", writers, b.reshape(rows, [rows.size]), [count], out=latest)
        chosen = b.op("MAXIMUM", latest, sources)
    else:
        np.maximum.at(sources, rows, writers)
    if isinstance(chosen, np.ndarray):
        chosen = b.constant(chosen)
    return plain(b.reshape(take(b, b.concat(parts, 2), 2, chosen), value.shape))


def _rows(node: Node, scope: Scope) -> tuple[int, Positions]:
    """How many leading axes of the input the indices address, and their places among those."""
    shape, indices = node.inputs[0].shape, node.inputs[1]
    if node.op.endswith("Elements"):
        return len(shape), _element_places(scope, shape, indices, node.options["axis"])
    bounds = shape[: indices.shape[-1]]
    coordinates = _in_range(scope, indices, bounds[0] if len(bounds) == 1 else bounds)
    if not isinstance(coordinates, Tensor):
        coordinates = scope.b.constant(coordinates)
    return len(bounds), _flat(flat_index(scope.b, coordinates, list(bounds)))


def _element_places(scope: Scope, shape: Shape, indices: Value, axis: int) -> Positions:
    strides = [math.prod(shape[each + 1 :]) for each in range(len(shape))]
    starts = np.zeros(with_dim(indices.shape, axis, 1), np.int32)
    for other in set(range(len(shape))) - {axis}:
        starts += counting(indices.shape, other) * strides[other]
    along = _in_range(scope, indices, shape[axis])
    if isinstance(along, Tensor):
        return (Term(scope.b, along) * strides[axis] + starts).tensor
    return _flat(along * strides[axis] + starts)


def _in_range(scope: Scope, indices: Value, sizes: int | Shape) -> Positions:
    """Indices clamped to [-size, size), then counted from the end if negative."""
    x, size = scope.read(indices), np.array(sizes)
    if (known := x.value) is not None:
        return np.asarray(known.clip(-size, size - 1) % size, np.int32)
    clamped = Term(scope.b, x).clipped(-size, size - 1)
    return clamped.cast(DType.INT32).op("FLOOR_MOD", size).tensor


def _flat(positions: Positions) -> Positions:
    return positions if isinstance(positions, Tensor) else positions.ravel()
