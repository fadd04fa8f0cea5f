"""What the lowering of one operation works with, and how it is declared."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from unseam.ir import DType, Tensor
from unseam.ir.shapes import padded_to_rank
from unseam.lowering.orders import Order, natural
from unseam.lowering.terms import Term
from unseam.webnn.lowering.data_types import STORED
from unseam.webnn.lowering.emitter import Emitter
from unseam.webnn.lowering.held import Held, common_order, plain
from unseam.webnn.nodes import Node, Value


class Scope:
    """The ops emitted so far, and the tensor that holds each operand."""

    def __init__(self) -> None:
        self.b = Emitter()
        self.values: dict[Value, Held] = {}
        self.quantised: dict[Tensor, Tensor] = {}  # dequantised weights, and what they came from

    def held(self, value: Value) -> Held:
        if value not in self.values:
            stored = STORED[value.data_type]
            self.values[value] = plain(Tensor.constant(np.asarray(value.constant), stored))
        return self.values[value]

    def read(self, value: Value, order: Order | None = None) -> Tensor:
        """An operand, widened, with its axes in `order`: by default, their own."""
        x, own = self.held(value)
        return self.arranged(Held(self.b.widened(x), own), order)

    def as_held(self, value: Value) -> Held:
        """An operand, widened, in the order that costs nothing."""
        x, order = self.held(value)
        return Held(self.b.widened(x), order)

    def arranged(self, held: Held, order: Order | None = None) -> Tensor:
        """The tensor in `order`, which may have more axes than it, as in broadcasting."""
        order = natural(held.tensor.rank) if order is None else order
        x = self.b.reshape(held.tensor, padded_to_rank(held.tensor.shape, len(order)))
        own = held.order_at_rank(len(order))
        return self.b.transpose(x, [own.index(axis) for axis in order])

    def aligned(self, operands: Sequence[Held]) -> tuple[list[Term], Order]:
        """Operands that broadcast together, all in one order."""
        order = common_order(operands)
        tensors = [
            self.b.reshape(held.tensor, ())
            if held.tensor.is_constant and held.tensor.size == 1 < max(map(_size, operands))
            else self.arranged(held, order)
            for held in operands
        ]
        return [Term(self.b, tensor) for tensor in tensors], order

    def rounded(self, value: Value) -> Held:
        """A float16 without the extra precision that it has between ops; any other as it is."""
        x, order = self.held(value)
        if value.data_type == "float16":
            x = self.b.narrowed(x, DType.FLOAT16)
        return Held(self.b.widened(x), order)

    def weights(self, value: Value, order: Order) -> Tensor:
        """A layer's weights. Float16 and quantised constants stay that small in the file."""
        x, own = self.held(value)
        x = self.quantised.get(x, x)
        if not x.is_constant or x.dtype is DType.FLOAT32:
            return self.read(value, order)
        permutation = [own.index(axis) for axis in order]
        scales = x.quantization
        if scales and scales.per_axis:
            scales = replace(scales, axis=permutation.index(scales.axis))
        moved = np.asarray(x.value).transpose(permutation)
        return self.b.op("DEQUANTIZE", self.b.constant(moved, x.dtype, scales))


def _size(held: Held) -> int:
    return held.tensor.size


Lowering: TypeAlias = Callable[[Node, Scope], Held | Sequence[Held]]
LOWERINGS: dict[str, Lowering] = {}

_L = TypeVar("_L", bound=Lowering)
_F = TypeVar("_F", bound=Callable[..., Term])


def lowers(*operations: str) -> Callable[[_L], _L]:
    """Declare the function that builds these operations, and returns what holds their outputs."""

    def register(function: _L) -> _L:
        LOWERINGS.update(dict.fromkeys(operations, function))
        return function

    return register


def formula(*operations: str) -> Callable[[_F], _F]:
    """Declare an elementwise operation as a function of its node and a term for each input."""

    def register(function: _F) -> _F:
        @lowers(*operations)
        def lower(node: Node, scope: Scope) -> Held:
            terms, order = scope.aligned([scope.as_held(value) for value in node.inputs])
            return Held(function(node, *terms).tensor, order)

        return function

    return register
