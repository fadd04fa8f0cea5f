"""Padding inputs up to a bucket, and cutting the padding off the outputs."""

import math
from collections.abc import Sequence

import numpy as np

from unseam.ir import Array, Shape
from unseam.runtime.ports import Port


def nearest_bucket(shapes: Sequence[Shape], buckets: Sequence[Sequence[Shape]]) -> int | None:
    """The smallest that holds every input."""
    holding = [
        (sum(map(math.prod, bucket)), number)
        for number, bucket in enumerate(buckets)
        if all(
            size <= room
            for shape, whole in zip(shapes, bucket, strict=True)
            for size, room in zip(shape, whole, strict=True)
        )
    ]
    return min(holding)[1] if holding else None


def padded(arrays: Sequence[Array], bucket: Sequence[Shape], ports: Sequence[Port]) -> list[Array]:
    """With real zeros, at the end of each axis."""
    results = []
    for array, shape, port in zip(arrays, bucket, ports, strict=True):
        blank = b"" if array.dtype.kind in "SUO" else port.zero_point or 0
        results.append(np.full(shape, blank, array.dtype))
        results[-1][tuple(map(slice, array.shape))] = array
    return results


def cropped(output: Array, port: Port, given: Sequence[Shape], bucket: Sequence[Shape]) -> Array:
    """A dynamic axis that is as long as a padded axis of an input gets that input's length.

    Where several are as long, the axis in the same position decides. Other axes stay as they are.
    """
    if output.ndim != len(port.shape):
        return output
    sizes = []
    for axis, (declared, size) in enumerate(zip(port.shape, output.shape, strict=True)):
        twins = [
            (position != axis, real == room, real)
            for shape, whole in zip(given, bucket, strict=True)
            for position, (real, room) in enumerate(zip(shape, whole, strict=True))
            if room == size and (real < room or position == axis)
        ]
        sizes.append(min(twins)[2] if declared < 0 and twins else size)
    return output[tuple(map(slice, sizes))] if sizes else output
