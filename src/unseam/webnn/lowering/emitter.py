"""A builder whose ops come out in the forms that XNNPACK and the GPU both take."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor, opset
from unseam.ir.builder import Operand
from unseam.lowering.axes import RANK
from unseam.rewrites.rank.along_axis import rank4_along_axis
from unseam.rewrites.rank.elementwise import rank4_elementwise
from unseam.rewrites.rank.matmul import rank4_matmul
from unseam.rewrites.rank.per_axis import rank4_per_axis, slice_ranges
from unseam.rewrites.rank.reduction import rank4_reduction
from unseam.rewrites.rank.transpose import rank4_transpose
from unseam.rewrites.rewrite import NotApplicable, Rewrite
from unseam.webnn.lowering.data_types import WIDENED

_MOST_PADDED = 2**20  # elements
_TO_RANK_4 = {
    op_type: rewrite
    for rewrite in (
        rank4_along_axis,
        rank4_elementwise,
        rank4_matmul,
        rank4_per_axis,
        rank4_reduction,
        rank4_transpose,
    )
    for op_type in rewrite.op_types or ()
    if op_type not in ("DEQUANTIZE", "PRELU")  # weights and slopes keep their rank
}


class Emitter(Builder):
    """Takes ops of any rank and emits them at rank 4, between reshapes that merge or cancel.

    Constants are moved at once, and no tensor is reshaped, transposed or cast the same way twice.
    Ops that turn out not to be needed stay in `ops` until `prune`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._made: dict[Hashable, Tensor] = {}
        self._rewriting = False

    def multi(
        self, op_type: str, *inputs: Operand, out: Sequence[Tensor] | None = None, **options: Any
    ) -> list[Tensor]:
        results = super().multi(op_type, *inputs, out=out, **options)
        op = self.ops[-1]
        if out is not None:
            return results
        if (moved := _moved_constant(op)) is not None:
            return [self.constant(moved, op.output.dtype)]
        if op_type in _TO_RANK_4 and not self._rewriting and not _has_safe_ranks(op):
            self._rewriting = True
            with suppress(NotApplicable):
                results = self._rewritten(op, _TO_RANK_4[op_type])
            self._rewriting = False
        return results

    def _rewritten(self, op: Op, rewrite: Rewrite) -> list[Tensor]:
        """What a rewrite that needs no context builds for `op`."""
        earlier, self.ops = self.ops, []  # a rewrite expects a builder of its own
        try:
            results = rewrite.function(op, self, None)
        finally:
            earlier += self.ops
            self.ops = earlier
        return [results] if isinstance(results, Tensor) else list(results)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self._once(super().reshape, unreshaped(x), tuple(shape))

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        return self._once(super().transpose, x, tuple(permutation))

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        maker = unreshaped(x).producer
        if maker and maker.type == "CAST":
            source = maker.inputs[0]
            if source.dtype is dtype and WIDENED[dtype] is x.dtype:
                return self.reshape(source, x.shape)
        return self._once(super().cast, x, dtype)

    def widened(self, x: Tensor) -> Tensor:
        """`x` in the type that does its arithmetic."""
        return self._once(self._converted, x, WIDENED[x.dtype])

    def narrowed(self, x: Tensor, dtype: DType) -> Tensor:
        """`x` in a stored type. Floats round, and integers keep their low bits."""
        return self._once(self._converted, x, dtype)

    def prune(self, outputs: Sequence[Tensor]) -> None:
        """Drop the ops that `outputs` do not depend on."""
        needed, kept = set(outputs), []
        for op in reversed(self.ops):
            if not needed.isdisjoint(op.outputs):
                needed.update(op.inputs)
                kept.append(op)
        self.ops = kept[::-1]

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


def unreshaped(x: Tensor) -> Tensor:
    """The tensor of which `x` is a reshape, or else `x`."""
    return x.producer.inputs[0] if x.producer and x.producer.type == "RESHAPE" else x


def _has_safe_ranks(op: Op) -> bool:
    x = op.inputs[0]
    if op.type == "BATCH_MATMUL":
        return x.rank == RANK and x.shape[:-2] == op.inputs[1].shape[:-2]
    if op.type not in opset.ELEMENTWISE:
        return x.rank == RANK
    operands = [t for t in op.inputs if not (t.is_constant and t.rank == 0)]
    if op.output.rank == RANK:
        return all(t.rank == RANK for t in operands)
    # Like-shaped operands that come from the inputs are not worth a copy in and a copy out.
    return 0 < op.output.rank < RANK and all(
        t.shape == op.output.shape and not t.is_constant and unreshaped(t) is t for t in operands
    )


def _moved_constant(op: Op) -> Array | None:
    """The result of an op that only rearranges constants, unless it would repeat them."""
    if not all(tensor.is_constant for tensor in op.inputs):
        return None
    values = [np.asarray(tensor.value) for tensor in op.inputs]
    match op.type:
        case "TRANSPOSE":
            return values[0].transpose(values[1])
        case "SLICE" | "STRIDED_SLICE":
            return values[0][tuple(slice(s.start, s.stop, s.step) for s in slice_ranges(op))]
        case "REVERSE_V2":
            return np.flip(values[0], tuple(values[1]))
        case "CONCATENATION":
            return np.concatenate(values, op.options["axis"])
        case "PADV2" if op.output.size <= _MOST_PADDED:  # the GPU fails to pad one with infinity
            return np.pad(values[0], values[1], constant_values=values[2])
        case "GATHER" if op.output.size <= op.inputs[0].size:
            return np.take(values[0], values[1], op.options["axis"])
    return None
