"""Constants as numbers."""

from weakref import WeakKeyDictionary

import numpy as np

from unseam.ir.dtypes import Array, DType
from unseam.ir.graph import Model, Op
from unseam.ir.tensor import Quantization, Tensor

_UNPACKERS = ("DENSIFY", "DEQUANTIZE")
_EXTREMES: WeakKeyDictionary[object, dict[object, Array | None]] = WeakKeyDictionary()


def dequantize(stored: Array, quantization: Quantization) -> Array:
    scale, zero_point = quantization.broadcast(stored.ndim)
    return np.asarray((stored.astype(np.float32) - zero_point.astype(np.float32)) * scale)


def quantize(real: Array, dtype: DType, quantization: Quantization) -> Array:
    scale, zero_point = quantization.broadcast(real.ndim)
    stored = np.clip(np.round(real / scale.astype(np.float64)) + zero_point, *dtype.limits)
    return np.asarray(stored, dtype.numpy)


def stored_source(tensor: Tensor) -> Tensor | None:
    """The constant behind `tensor`: itself, or the weights that a DEQUANTIZE widens into it."""
    if tensor.producer and tensor.producer.type == "DEQUANTIZE":
        tensor = tensor.producer.inputs[0]
    return tensor if tensor.is_constant else None


def is_weight_unpacking(op: Op) -> bool:
    """Such an op belongs to its reader: a delegate must find stored weights behind it."""
    while op.type in _UNPACKERS and op.inputs[0].producer:
        op = op.inputs[0].producer
    return op.type in _UNPACKERS and op.inputs[0].is_constant


def real_value(tensor: Tensor) -> Array | None:
    """What a constant means: dequantised, and seen through a DEQUANTIZE. None if not constant."""
    source = stored_source(tensor) or tensor
    value = source.value
    if value is None:
        return None
    if source.quantization and source.dtype.is_integer:
        return None if source.quantization.scheme else dequantize(value, source.quantization)
    return value if source is tensor else value.astype(tensor.dtype.numpy)


def extremes(tensor: Tensor) -> Array | None:
    """The least and greatest of `real_value`. Large weights are read only once for it."""
    source = stored_source(tensor) or tensor
    holder = source.external or source.buffer
    known = _EXTREMES.setdefault(holder, {}) if holder else {}
    key = tensor.dtype, source.dtype, source.shape, source.quantization, source.is_variable
    if key not in known:
        value = real_value(tensor)
        known[key] = None
        if value is not None and value.size and value.dtype.kind in "biuf":
            known[key] = np.array([np.min(value), np.max(value)])
    return known[key]


def real_range(tensor: Tensor) -> tuple[float, float]:
    """The least and greatest real value that a per-tensor quantised tensor can hold."""
    assert tensor.quantization
    low, high = dequantize(np.array(tensor.dtype.limits), tensor.quantization)
    return float(low), float(high)


def is_quantised(model: Model) -> bool:
    tensors = (tensor for op in model.ops() for tensor in op.tensors)
    return any(tensor.quantization and tensor.dtype.is_integer for tensor in tensors)
