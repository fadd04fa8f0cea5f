"""Index tensors whose last axis holds one coordinate for each axis of the data."""

import math
from collections.abc import Sequence

import numpy as np

from unseam.ir import Array, Builder, DType, Tensor, opset
from unseam.lowering.conversions import as_int32
from unseam.lowering.movement import combined

_LOOK_BACK = 8  # ops; keeps the cost independent of the graph's size


def column_groups(index: Tensor, width: int, budget: int = _LOOK_BACK) -> list[tuple[Tensor, int]]:
    """The tensors that were joined into rows of `width`, each with how many columns it gives.

    Exporters stack one tensor for each coordinate, often at a rank or in a type that a target
    lacks. Reading the parts leaves the stack unused.
    """
    op = index.producer
    if op is None or not budget or any(tensor.is_dynamic for tensor in op.inputs):
        return [(index, width)]
    source = op.inputs[0] if op.inputs else index
    widened = op.type == "CAST" and (source.dtype, index.dtype) == (DType.INT32, DType.INT64)
    if op.type in opset.RESHAPES or widened:
        groups = column_groups(source, width, budget - 1)
        return groups if len(groups) > 1 or widened else [(index, width)]
    if op.type in opset.JOINS:
        tail = math.prod(index.shape[op.options["axis"] :])
        if tail == width and index.size:
            rows = index.size // width
            parts = [part for part in op.inputs if part.size]
            return [g for part in parts for g in column_groups(part, part.size // rows, budget - 1)]
    return [(index, width)]


def flat_index(b: Builder, index: Tensor, bounds: Sequence[int]) -> Tensor | Array:
    """Each row of coordinates as one row-major position in a block of `bounds`."""
    count = index.size // len(bounds)
    strides = [math.prod(bounds[axis + 1 :]) for axis in range(len(bounds))]
    offset, terms = np.zeros(count, np.int64), []
    for part, width in column_groups(index, len(bounds)):
        own, strides = strides[:width], strides[width:]
        if (value := part.value) is not None:
            offset += value.reshape(count, width) @ np.array(own, np.int64)
        else:
            terms.append(_weighted_rows(b, as_int32(b, part), count, own))
    if not terms:
        return offset.astype(np.int32)
    if offset.any():
        terms.append(b.constant(offset.reshape(1, 1, 1, count), DType.INT32))
    return combined(b, "ADD", terms)


def _weighted_rows(b: Builder, part: Tensor, count: int, strides: list[int]) -> Tensor:
    if len(strides) == 1:
        column = b.reshape(part, (1, 1, 1, count))
        return column if strides == [1] else b.op("MUL", column, strides[0])
    weighted = b.op("MUL", b.reshape(part, (1, 1, count, len(strides))), [[[strides]]])
    return b.reshape(b.op("SUM", weighted, [3], keep_dims=True), (1, 1, 1, count))


def entries(b: Builder, vector: Tensor) -> list[Tensor | int]:
    """The elements of a short integer vector: a number where it is known, else an int32[1]."""
    found: list[Tensor | int] = []
    for part, width in column_groups(vector, vector.size):
        if (known := part.ints()) is not None:
            found += known
        else:
            flat = b.reshape(as_int32(b, part), [width])
            found += [b.narrow(flat, 0, position, 1) for position in range(width)]
    return found
