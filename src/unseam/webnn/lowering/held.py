"""Operands in whichever order of axes they were last computed.

A transpose changes only the record of that order. Data moves when an op needs another one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from unseam.ir import Shape, Tensor
from unseam.lowering.orders import Order, inverse, moves_data, natural, permuted

CHANNELS_LAST: dict[str, Order] = {"nchw": (0, 2, 3, 1), "nhwc": (0, 1, 2, 3)}


class Held(NamedTuple):
    """Axis `i` of `tensor` is axis `order[i]` of the operand.

    The tensor has the operand's stored type or its widened one. A uint8 may be held as booleans.
    """

    tensor: Tensor
    order: Order

    @property
    def shape(self) -> Shape:
        return permuted(self.tensor.shape, inverse(self.order))

    def transposed(self, permutation: Sequence[int]) -> "Held":
        return Held(self.tensor, tuple(map(permutation.index, self.order)))

    def order_at_rank(self, rank: int) -> Order:
        """The order once broadcasting has added leading axes."""
        extra = rank - len(self.order)
        return (*range(extra), *(axis + extra for axis in self.order))


def plain(tensor: Tensor) -> Held:
    return Held(tensor, natural(tensor.rank))


def common_order(operands: Sequence[Held]) -> Order:
    """The order for an op on all these: that of the one which would cost the most to move.

    Between equals, one that is already permuted wins, as a layer has usually asked for that.
    """

    def weight(held: Held) -> tuple[bool, int, bool, bool]:
        x, order = held
        permutes = order != natural(x.rank)
        return not x.is_constant, x.size, moves_data(held.shape, order), permutes

    return max(operands, key=weight).order_at_rank(max(held.tensor.rank for held in operands))
