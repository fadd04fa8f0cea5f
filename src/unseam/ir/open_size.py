"""The size of a dynamic dimension as a symbol, which stands in a shape where a number would.

It takes part in the arithmetic of shapes, and answers a question only if the answer is the same at
every size from 2 up. So it is never taken for a unit axis or an empty one, for which code only has
shortcuts. Any other question raises `SizeIsOpen`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Number
from typing import NoReturn, cast

from unseam.ir.dtypes import Shape
from unseam.ir.graph import Op
from unseam.ir.tensor import Tensor

_LEAST = 2


class SizeIsOpen(Exception):
    """The answer depends on a size that is known only at run time."""


@dataclass(eq=False, frozen=True)
class _Unknown:
    declared: int  # the file's placeholder


@dataclass(eq=False, frozen=True)
class OpenSize:
    """times * n + plus, where n is what the unknowns of `symbol` broadcast to."""

    symbol: frozenset[_Unknown]
    times: int = 1
    plus: int = 0

    @property
    def declared(self) -> int:
        return self.times * max(unknown.declared for unknown in self.symbol) + self.plus

    def _terms(self, other: int | OpenSize) -> tuple[int, int]:
        if isinstance(other, OpenSize) and other.symbol == self.symbol:
            return other.times, other.plus
        return 0, _whole_number(other)

    def _of(self, times: int, plus: int) -> int | OpenSize:
        return OpenSize(self.symbol, times, plus) if times else plus

    def _compare(self, other: int | OpenSize, holds: Callable[[int, int], bool]) -> bool:
        """The difference is linear in the size, so it is settled by both ends of the range."""
        times, plus = self._terms(other)
        slope = self.times - times
        least = slope * _LEAST + self.plus - plus
        if slope and holds(least, 0) != holds(slope, 0):
            raise SizeIsOpen
        return holds(least, 0)

    def __add__(self, other: int | OpenSize) -> int | OpenSize:
        times, plus = self._terms(other)
        return self._of(self.times + times, self.plus + plus)

    def __mul__(self, other: int | OpenSize) -> int | OpenSize:
        factor = _whole_number(other)
        return self._of(self.times * factor, self.plus * factor)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: int | OpenSize) -> int | OpenSize:
        return self + other * -1

    def __rsub__(self, other: int) -> int | OpenSize:
        return self * -1 + other

    def __divmod__(self, other: int | OpenSize) -> tuple[int | OpenSize, int]:
        times, plus = self._terms(other)
        if times and self == other * (self.times // times):
            return self.times // times, 0
        if times or self.times % plus:
            raise SizeIsOpen
        return self._of(self.times // plus, self.plus // plus), self.plus % plus

    def __floordiv__(self, other: int | OpenSize) -> int | OpenSize:
        return divmod(self, other)[0]

    def __mod__(self, other: int | OpenSize) -> int:
        return divmod(self, other)[1]

    def __lt__(self, other: int | OpenSize) -> bool:
        return self._compare(other, operator.lt)

    def __le__(self, other: int | OpenSize) -> bool:
        return self._compare(other, operator.le)

    def __gt__(self, other: int | OpenSize) -> bool:
        return self._compare(other, operator.gt)

    def __ge__(self, other: int | OpenSize) -> bool:
        return self._compare(other, operator.ge)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number | OpenSize) and cast(int, other) <= self <= cast(int, other)

    def __bool__(self) -> bool:
        return self != 0

    def _refuse(self, *_: object) -> NoReturn:
        raise SizeIsOpen

    # A set or a dictionary would answer by the hash alone, and so without asking.
    __hash__ = __index__ = __float__ = _refuse
    __rfloordiv__ = __rmod__ = __truediv__ = __rtruediv__ = __pow__ = __neg__ = _refuse


def _whole_number(value: object) -> int:
    if not isinstance(value, Integral):
        raise SizeIsOpen
    return int(value)


def open_size(declared: int) -> int:
    """A size that is equal to no other."""
    return cast(int, OpenSize(frozenset([_Unknown(declared)])))


def open_shape(tensor: Tensor) -> Shape:
    """With a size that is equal to no other for each dynamic dimension."""
    sizes = zip(tensor.shape, tensor.signature or tensor.shape, strict=False)
    return tuple(open_size(size) if mark < 0 else size for size, mark in sizes)


def is_open(size: object) -> bool:
    return isinstance(size, OpenSize)


def signature_of(shape: Shape) -> Shape:
    return tuple(-1 if is_open(size) else size for size in shape)


def declared_tensor(tensor: Tensor) -> Tensor:
    """The tensor as a file would hold it: with a placeholder and a mark for each open size."""
    if not any(map(is_open, tensor.shape)):
        return tensor
    sizes: Sequence[int | OpenSize] = tensor.shape
    declared = tensor.like(tuple(n.declared if isinstance(n, OpenSize) else n for n in sizes))
    declared.signature = signature_of(tensor.shape)
    return declared


def declared_op(op: Op) -> Op:
    """The op, or if it has open sizes a copy of it that rules can judge."""
    if not any(OpenSize in map(type, tensor.shape) for tensor in op.inputs):
        return op
    declared = {tensor: declared_tensor(tensor) for tensor in op.inputs + op.outputs}
    copy = op.copy(map(declared.__getitem__, op.inputs), map(declared.__getitem__, op.outputs))
    copy.graph = op.graph
    return copy


def broadcast_size(a: int, b: int) -> int:
    """Of two unrelated open sizes either can be 1, so their broadcast is a third."""
    if a == 1 or b == 1:
        return a * b
    both: Sequence[int | OpenSize] = a, b
    bare = {n.symbol for n in both if isinstance(n, OpenSize) and (n.times, n.plus) == (1, 0)}
    if len(bare) == 2:
        return cast(int, OpenSize(frozenset.union(*bare)))
    if a != b:
        raise ValueError(f"the sizes {a} and {b} do not broadcast")
    return a
