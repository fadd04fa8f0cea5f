"""What a run of reshapes and transposes does as a whole."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from unseam.ir import Op, Shape, Tensor, opset, same_quantization
from unseam.lowering.orders import Order, transposition

_CHAIN_LIMIT = 12  # keeps rewriting linear


class Loop(NamedTuple):
    size: int
    stride: int


Shuffle: TypeAlias = list[Loop]
"""Nested loops, outermost first, that read a source's elements in the order of the result.

No loop counts to one, and none merely continues the next. So a plain copy has at most one.
"""


def is_reshape(op: Op) -> bool:
    x = op.inputs[0] if op.type in opset.RESHAPES else None
    return x is not None and not (x.is_dynamic or op.output.is_dynamic) and x.size == op.output.size


def chains(x: Tensor) -> Iterator[list[Op]]:
    """Ever longer runs of reshapes and transposes that end in `x`."""
    chain: list[Op] = []
    while (op := x.producer) and (is_reshape(op) or transposition(op)):
        source = op.inputs[0]
        if len(chain) == _CHAIN_LIMIT or not same_quantization(source.quantization, x.quantization):
            return
        chain, x = [op, *chain], source
        yield chain


def shuffle_of(chain: Sequence[Op]) -> Shuffle | None:
    """None if a reshape cuts across the loops, so that no single transpose does the same."""
    shuffle: Shuffle | None = _joined([Loop(chain[0].inputs[0].size, 1)])
    for op in chain:
        if shuffle is not None and (order := transposition(op)):
            shuffle = transposed(shuffle, op.inputs[0].shape, order)
    return shuffle


def transposed(shuffle: Shuffle, shape: Shape, order: Order) -> Shuffle | None:
    """`shuffle`, followed by a transpose of its result seen as `shape`."""
    axes = by_axis(shuffle, shape)
    return None if axes is None else _joined([loop for axis in order for loop in axes[axis]])


def by_axis(shuffle: Shuffle, shape: Shape) -> list[list[Loop]] | None:
    """The loops that run along each axis of the result, if the axes divide them evenly."""
    remaining = list(shuffle)
    axes: list[list[Loop]] = []
    for size in reversed(shape):
        axes.insert(0, [])
        while size > 1:
            whole, stride = remaining.pop()
            taken = min(whole, size)
            if whole % taken or size % taken:
                return None
            if whole > taken:
                remaining.append(Loop(whole // taken, stride * taken))
            axes[0].insert(0, Loop(taken, stride))
            size //= taken
    return axes


def _joined(loops: Sequence[Loop]) -> Shuffle:
    shuffle: Shuffle = []
    for loop in loops:
        if shuffle and shuffle[-1].stride == loop.size * loop.stride:
            shuffle[-1] = Loop(shuffle[-1].size * loop.size, loop.stride)
        elif loop.size > 1:
            shuffle.append(loop)
    return shuffle
