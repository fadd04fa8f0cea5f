"""Orders of axes. A tensor held in `order` is `TRANSPOSE(tensor, order)`."""

from collections.abc import Sequence
from typing import TypeAlias

from unseam.ir import Op, Shape

Order: TypeAlias = tuple[int, ...]


def natural(rank: int) -> Order:
    return tuple(range(rank))


def inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def permuted(values: Sequence[int], order: Order) -> tuple[int, ...]:
    return tuple(values[axis] for axis in order)


def significant(shape: Shape, order: Order) -> Order:
    """`order` without unit axes, whose place makes no difference to the bytes."""
    return tuple(axis for axis in order if shape[axis] != 1)


def moves_data(shape: Shape, order: Order) -> bool:
    axes = significant(shape, order)
    return list(axes) != sorted(axes)


def transposition(op: Op | None) -> Order | None:
    """The order that a TRANSPOSE of a static tensor gives; None for any other op."""
    if op is None or op.type != "TRANSPOSE" or op.inputs[0].is_dynamic:
        return None
    rank = op.inputs[0].rank
    order = tuple(axis + rank * (axis < 0) for axis in op["permutation"].ints() or ())
    valid = rank and sorted(order) == list(range(rank)) and op.inputs[0].size
    return order if valid and permuted(op.inputs[0].shape, order) == op.output.shape else None


def across_reshape(shape: Shape, order: Order, other: Shape) -> Order | None:
    """The order in which a reshape to `other` has the same bytes as `shape` has in `order`.

    There is none if `order` parts two axes that the reshape merges.
    """
    blocks = _matching_blocks(shape, other)
    by_first_axis = {own[0]: (own, theirs) for own, theirs in blocks}
    pending = significant(shape, order)
    result: list[int] = []
    while pending:
        own, theirs = by_first_axis.get(pending[0], ((), ()))
        if not own or pending[: len(own)] != own:
            return None
        pending = pending[len(own) :]
        result += theirs
    return (*(axis for axis, size in enumerate(other) if size == 1), *result)


def _matching_blocks(a: Shape, b: Shape) -> list[tuple[Order, Order]]:
    """The shortest runs of axes, unit ones aside, that hold the same elements in both shapes."""
    left, right = (list(significant(shape, natural(len(shape)))) for shape in (a, b))
    blocks = []
    while left:
        own, theirs = [left.pop(0)], [right.pop(0)]
        own_size, their_size = a[own[0]], b[theirs[0]]
        while own_size != their_size:
            if own_size < their_size:
                own.append(left.pop(0))
                own_size *= a[own[-1]]
            else:
                theirs.append(right.pop(0))
                their_size *= b[theirs[-1]]
        blocks.append((tuple(own), tuple(theirs)))
    return blocks
