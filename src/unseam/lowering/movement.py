"""Repeating, gathering, padding and sliding a window."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from unseam.ir import Array, Builder, DType, Shape, Tensor
from unseam.ir.shapes import padded_to_rank, with_dim
from unseam.ir.values import real_value

_MOST_STORED = 2**14  # elements of a constant that is repeated without asking whether that pays


def flipped(b: Builder, x: Tensor) -> Tensor:
    """Each matrix transposed."""
    return b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def tiled(b: Builder, x: Tensor, shape: Shape) -> Tensor:
    """`x` repeated up to `shape`, which is of the same rank."""
    multiples = [wanted // size for wanted, size in zip(shape, x.shape, strict=True)]
    return x if x.shape == shape else b.op("TILE", x, multiples)


def spread(b: Builder, x: Tensor, shape: Shape) -> Tensor:
    """`x` broadcast to `shape`."""
    if (value := x.value) is not None and x.shape != shape and math.prod(shape) <= _MOST_STORED:
        return b.constant(np.broadcast_to(value, shape), x.dtype, x.quantization)
    return tiled(b, b.reshape(x, padded_to_rank(x.shape, len(shape))), shape)


def counting(shape: Shape, axis: int) -> Array:
    """0, 1, 2 and so on along one axis of `shape`, with size 1 on the others."""
    count = shape[axis]
    return np.arange(count, dtype=np.int32).reshape(with_dim((1,) * len(shape), axis, count))


def take(b: Builder, x: Tensor, axis: int, positions: Tensor | Array) -> Tensor:
    """The elements at a vector of positions along one axis."""
    if not isinstance(positions, Tensor):
        if np.array_equal(positions, np.arange(x.shape[axis])):
            return x
        positions = b.constant(positions, DType.INT32)
    return b.op("GATHER", x, b.reshape(positions, [positions.size]), axis=axis)


def take_rows(b: Builder, x: Tensor, axes: int, rows: Tensor | Array) -> Tensor:
    """Look up `rows` in `x` with its leading `axes` merged. The result is [1, 1, rows, rest]."""
    view = 1, 1, math.prod(x.shape[:axes]), math.prod(x.shape[axes:])
    return take(b, b.reshape(x, view), 2, rows)


def padded_with(b: Builder, x: Tensor, pads: Sequence[Sequence[int]], value: Tensor) -> Tensor:
    """`x` with a scalar before and after each axis. Negative amounts cut instead."""
    added = np.maximum(pads, 0).tolist()
    if (known := real_value(value)) is not None and not known.any():
        x = b.pad(x, added)
    elif np.any(added):
        x = b.op("PADV2", x, added, value)
    cuts = np.maximum(np.negative(pads), 0)
    return b.slice(x, cuts[:, 0].tolist(), (x.shape - cuts.sum(axis=1)).tolist())


def interleaved(b: Builder, x: Tensor, axis: int, gap: int, value: Tensor) -> Tensor:
    """`x` with `gap` copies of a scalar between neighbours along one axis."""
    size = x.shape[axis]
    if not gap or size == 1:
        return x
    view = math.prod(x.shape[:axis]), size, 1, math.prod(x.shape[axis + 1 :])
    spaced = padded_with(b, b.reshape(x, view), [(0, 0), (0, 0), (0, gap), (0, 0)], value)
    whole = b.reshape(spaced, with_dim(x.shape, axis, size * (gap + 1)))
    return b.narrow(whole, axis, 0, whole.shape[axis] - gap)


def taps(
    b: Builder, x: Tensor, axis: int, window: int, stride: int, dilation: int, steps: int
) -> list[Tensor]:
    """For each place in a window that takes `steps` along one axis, the elements that it meets."""
    ranges, found = [range(size) for size in x.shape], []
    for start in range(0, window * dilation, dilation):
        ranges[axis] = range(start, x.shape[axis], stride)[:steps]
        found.append(b.strided(x, ranges))
    return found


def combined(b: Builder, op_type: str, parts: Iterable[Tensor]) -> Tensor:
    """The parts put through a binary op, from the left."""
    return reduce(lambda so_far, part: b.op(op_type, so_far, part), parts)
