"""Changing the type in which values are held."""

import numpy as np

from unseam.ir import Builder, DType, Tensor
from unseam.ir.values import real_value


def as_float32(b: Builder, x: Tensor) -> Tensor:
    """The real values of a quantised or float tensor."""
    if x.is_constant and x.dtype is not DType.FLOAT32 and (value := real_value(x)) is not None:
        return b.constant(value, DType.FLOAT32)
    return b.dequantize(x) if x.quantization and x.dtype.is_integer else b.cast(x, DType.FLOAT32)


def stored_like(b: Builder, x: Tensor, like: Tensor) -> Tensor:
    """Real values in the type and quantisation of `like`."""
    quantised = like.quantization and like.dtype.is_integer
    return b.quantize(x, like) if quantised else b.cast(x, like.dtype)


def as_int32(b: Builder, x: Tensor) -> Tensor:
    if x.dtype is not DType.INT32 and (value := x.value) is not None:
        return b.constant(value.astype(np.int32))
    return b.cast(x, DType.INT32)
