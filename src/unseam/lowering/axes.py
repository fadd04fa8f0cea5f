"""Merging axes. Data is stored row-major, so merging neighbours moves nothing."""

import math
from collections.abc import Hashable, Sequence
from itertools import groupby

from unseam.ir import Builder, Op, Shape, Tensor
from unseam.ir.shapes import padded_to_rank

RANK = 4
"""What rank reduction aims for. Lower would do, but GPUs are at their most reliable at 4."""


def is_unquantised(op: Op) -> bool:
    """A quantised op has a kernel for each way of broadcasting, and they round differently."""
    return not any(tensor.quantization for tensor in op.tensors)


def group_axes(shape: Sequence[int], roles: Sequence[Hashable]) -> list[list[int]]:
    """Runs of neighbouring axes that have the same role. Axes of size 1 belong to none."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    return [list(run) for _, run in groupby(axes, key=roles.__getitem__)]


def merged(shape: Sequence[int], groups: Sequence[Sequence[int]]) -> Shape:
    return tuple(math.prod(shape[axis] for axis in group) for group in groups)


def lifted(b: Builder, x: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    """`x`, viewed as `shape` if given, with leading unit axes up to rank 4."""
    return b.reshape(x, padded_to_rank(x.shape if shape is None else shape, RANK))


def around(shape: Sequence[int], axis: int) -> Shape:
    """A rank-4 view in which `axis` stands alone: last if nothing follows it, else at 2."""
    axis %= len(shape)
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return (
        (1, 1, before, shape[axis]) if axis == len(shape) - 1 else (1, before, shape[axis], after)
    )


def position_in_view(rank: int, axis: int) -> int:
    """Where `around` puts the axis."""
    return 3 if axis % rank == rank - 1 else 2
