"""Moving arrays in and out of CompiledModel's buffers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_KNOWN = tuple(map(np.dtype, (np.float32, np.int32, np.int8)))


def write_buffer(buffer: Any, value: NDArray[Any]) -> None:
    buffer.write(_carried(value))


def read_buffer(buffer: Any, into: NDArray[Any]) -> NDArray[Any]:
    """`into` is C-contiguous. The public `read` would allocate, and cost a second copy."""
    from ai_edge_litert import _pywrap_litert_tensor_buffer_wrapper as native

    flat = _carried(into)
    native.ReadTensorToBuffer(buffer.capsule, flat, flat.dtype.name)
    return into


def _carried(array: NDArray[Any]) -> NDArray[Any]:
    """The Python binding knows a few element types. Others travel as their bytes."""
    flat = array.ravel()
    return flat if flat.dtype in _KNOWN else flat.view(np.int8)
