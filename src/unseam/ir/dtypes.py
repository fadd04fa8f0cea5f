"""Element types."""

from enum import IntEnum
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class DType(IntEnum):
    """An element type, numbered as in the file."""

    FLOAT32 = 0
    FLOAT16 = 1
    INT32 = 2
    UINT8 = 3
    INT64 = 4
    STRING = 5
    BOOL = 6
    INT16 = 7
    COMPLEX64 = 8
    INT8 = 9
    FLOAT64 = 10
    COMPLEX128 = 11
    UINT64 = 12
    RESOURCE = 13
    VARIANT = 14
    UINT32 = 15
    UINT16 = 16
    INT4 = 17
    BFLOAT16 = 18
    INT2 = 19
    UINT4 = 20
    FLOAT8_E4M3FN = 21
    FLOAT8_E5M2 = 22

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    @property
    def bits(self) -> int:
        """Stored bits per element; 0 for strings, resources and variants."""
        return _bits(self)

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type that holds one element. Types smaller than a byte widen to one."""
        return _numpy(self)

    @property
    def is_float(self) -> bool:
        return "FLOAT" in self.name

    @property
    def is_integer(self) -> bool:
        return "INT" in self.name

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        if self.name.startswith("U"):
            return 0, 2**self.bits - 1
        return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1

    @staticmethod
    def of(array: Array) -> "DType":
        return DType[array.dtype.name.upper()]


_SUB_BYTE = {DType.INT4: 4, DType.UINT4: 4, DType.INT2: 2}
_OPAQUE = (DType.STRING, DType.RESOURCE, DType.VARIANT)
_EXOTIC_FLOATS = {DType.BFLOAT16: 16, DType.FLOAT8_E4M3FN: 8, DType.FLOAT8_E5M2: 8}


@cache
def _bits(dtype: DType) -> int:
    if dtype in _OPAQUE:
        return 0
    return _SUB_BYTE.get(dtype) or _EXOTIC_FLOATS.get(dtype) or dtype.numpy.itemsize * 8


@cache
def _numpy(dtype: DType) -> np.dtype[Any]:
    if dtype in _OPAQUE:
        return np.dtype(object)
    if dtype in _SUB_BYTE:
        return np.dtype(np.uint8 if dtype is DType.UINT4 else np.int8)
    if dtype in _EXOTIC_FLOATS:
        import ml_dtypes

        exotic: np.dtype[Any] = np.dtype(getattr(ml_dtypes, str(dtype)))
        return exotic
    return np.dtype(str(dtype))


def unpack(data: memoryview, dtype: DType, count: int) -> Array:
    """The first `count` elements of `data`: a view, unless they are smaller than a byte."""
    if dtype not in _SUB_BYTE:
        return np.frombuffer(data, dtype.numpy, count)
    # Move each element to the top of a byte, so that shifting it down extends its sign.
    shifts = np.arange(8 - dtype.bits, -1, -dtype.bits, dtype=np.uint8)
    raised = (np.frombuffer(data, np.uint8)[:, None] << shifts).view(dtype.numpy)
    return np.asarray(raised.ravel()[:count] >> (8 - dtype.bits))


def pack(values: Array, dtype: DType) -> memoryview:
    """The bytes that store `values`, low bits first for types smaller than a byte."""
    flat = np.ascontiguousarray(values, dtype.numpy).reshape(-1).view(np.uint8)
    if dtype in _SUB_BYTE:
        per_byte = 8 // dtype.bits
        groups = np.pad(flat, (0, -len(flat) % per_byte)).reshape(-1, per_byte)
        shifts = np.arange(0, 8, dtype.bits, dtype=np.uint8)
        flat = np.bitwise_or.reduce((groups & (2**dtype.bits - 1)) << shifts, axis=1)
    return flat.data
