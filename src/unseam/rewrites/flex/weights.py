"""Changing the layout of an operand that may be stored, and may be stored compressed."""

from collections.abc import Sequence

from unseam.ir import Builder, Tensor
from unseam.ir.values import stored_source


def permuted(b: Builder, x: Tensor, order: Sequence[int], shape: Sequence[int]) -> Tensor:
    """`x` transposed and then reshaped. Stored weights are rearranged where they are stored."""
    if list(order) == sorted(order) and tuple(shape) == x.shape:
        return x
    source = stored_source(x)
    value = source.value if source else None
    if not source or value is None or (source.quantization and not source.quantization.per_tensor):
        return b.reshape(b.transpose(x, order), shape)
    stored = b.constant(value.transpose(order).reshape(shape), source.dtype, source.quantization)
    return stored if source is x else b.op("DEQUANTIZE", stored)
