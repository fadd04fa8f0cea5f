"""A builder that rearranges and widens constants at once, so that weights stay constants."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.builder import Operand
from unseam.webnn.lowering.data_types import WIDENED

_MOST_PADDED = 2**20  # elements


class Emitter(Builder):
    """No tensor is transposed or converted the same way twice, as that would copy weights."""

    def __init__(self) -> None:
        super().__init__()
        self._made: dict[Hashable, Tensor] = {}

    def multi(
        self, op_type: str, *inputs: Operand, out: Sequence[Tensor] | None = None, **options: Any
    ) -> list[Tensor]:
        results = super().multi(op_type, *inputs, out=out, **options)
        moved = _moved_constant(self.ops[-1]) if out is None else None
        return results if moved is None else [self.constant(moved, self.ops.pop().output.dtype)]

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        return self._once(super().transpose, x, tuple(permutation))

    def widened(self, x: Tensor) -> Tensor:
        """`x` in the type that does its arithmetic."""
        return self._once(self._converted, x, WIDENED[x.dtype])

    def narrowed(self, x: Tensor, dtype: DType) -> Tensor:
        """`x` in a stored type. Floats round, and integers keep their low bits."""
        return self._once(self._converted, x, dtype)

    def _converted(self, x: Tensor, dtype: DType) -> Tensor:
        if x.dtype is dtype:
            return x
        if dtype is WIDENED[x.dtype] and (value := x.value) is not None:
            return self.constant(value.astype(dtype.numpy))
        if DType.UINT64 in (x.dtype, dtype):
            return self.op("BITCAST", x, out=Tensor("", dtype, x.shape))
        return self.cast(x, dtype)

    def _once(self, make: Callable[[Tensor, Any], Tensor], x: Tensor, how: Hashable) -> Tensor:
        key = make.__name__, x, how
        if key not in self._made:
            self._made[key] = make(x, how)
        return self._made[key]


def _moved_constant(op: Op) -> Array | None:
    """The result of an op that only rearranges constants, unless it would repeat them."""
    if not all(tensor.is_constant for tensor in op.inputs):
        return None
    values = [np.asarray(tensor.value) for tensor in op.inputs]
    match op.type:
        case "TRANSPOSE":
            return values[0].transpose(values[1])
        case "SLICE":
            return values[0][tuple(map(slice, values[1], values[1] + values[2]))]
        case "STRIDED_SLICE":
            return values[0][tuple(map(slice, *values[1:]))]
        case "REVERSE_V2":
            return np.flip(values[0], tuple(values[1]))
        case "CONCATENATION":
            return np.concatenate(values, op.options["axis"])
        case "PADV2" if op.output.size <= _MOST_PADDED:  # the GPU fails to pad one with infinity
            return np.pad(values[0], values[1], constant_values=values[2])
        case "GATHER" if op.output.size <= op.inputs[0].size:
            return np.take(values[0], values[1], op.options["axis"])
    return None
