"""Which elements of a tensor share one value of a smaller one, whatever reshapes lie between."""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import TypeAlias

from unseam.ir import Op, Shape, Tensor
from unseam.ir.shapes import padded_to_rank
from unseam.targets.float16.norms import reduced_axes

Rows: TypeAlias = tuple[tuple[int, bool], ...]
"""The larger tensor's axes, merged as far as can be: each one's size, and whether the smaller
tensor varies along it."""

_OPEN = 1_000_003  # stands for an open dimension: a prime that no fixed size is taken for


def sizes(x: Tensor) -> Shape:
    return tuple(_OPEN if size < 0 else size for size in x.signature or x.shape)


def _merged(axes: Iterable[tuple[int, bool]]) -> Rows:
    runs = groupby((axis for axis in axes if axis[0] != 1), key=lambda axis: axis[1])
    return tuple((math.prod(size for size, _ in run), varies) for varies, run in runs)


def whole(x: Tensor) -> Rows:
    return _merged((size, True) for size in sizes(x))


def reduced_by(reduction: Op) -> Rows:
    axes = reduced_axes(reduction)
    return _merged((size, at not in axes) for at, size in enumerate(sizes(reduction.inputs[0])))


def of_operand(rows: Rows | None, result: Tensor, operand: Tensor) -> Rows | None:
    """The rows of an operand that is broadcast to `result`, given those of `result`."""
    pairs = list(zip(sizes(result), padded_to_rank(sizes(operand), result.rank), strict=True))
    if rows is None or any(own not in (1, size) for size, own in pairs):
        return None
    inner, found = list(_merged((size, own != 1) for size, own in pairs)), []
    for size, varies in rows:
        while varies and size > 1:
            if not inner or max(size, inner[0][0]) % min(size, inner[0][0]):
                return None
            length, own_varies = inner.pop(0)
            if length > size:
                inner.insert(0, (length // size, own_varies))
            found.append((min(length, size), own_varies))
            size //= min(length, size)
        found.append((size, False))
    return None if inner else _merged(found)


def varying_axes(rows: Rows, like: Tensor) -> list[bool] | None:
    """Whether the smaller tensor varies along each axis of `like`; None if along part of one."""
    left, varying = list(rows), []
    for size in sizes(like):
        if size > 1 and (not left or left[0][0] % size):
            return None
        varying.append(size == 1 or left[0][1])
        if size > 1:
            length, varies = left.pop(0)
            left[:0] = [(length // size, varies)] * (length > size)
    return None if left else varying
