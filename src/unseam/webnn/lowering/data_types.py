"""How each of WebNN's data types is stored, and which type does its arithmetic.

LiteRT's kernels cover float32, int32 and int64 well. Others are missing, and some crash or give
wrong answers on plain 8-bit integers. So every operand is widened before it is worked on. A uint64
is held as the int64 of the same bits.
"""

import numpy as np

from unseam.ir import Array, DType
from unseam.webnn.data import FLOATS, ir_type

STORED = {
    "float32": DType.FLOAT32,
    "float16": DType.FLOAT16,
    "int4": DType.INT8,
    "uint4": DType.UINT8,
    "int8": DType.INT8,
    "uint8": DType.UINT8,
    "int32": DType.INT32,
    "uint32": DType.UINT32,
    "int64": DType.INT64,
    "uint64": DType.UINT64,
}
"""The type of an input or output in the file. A 4-bit element has a byte to itself."""

WIDENED = {
    DType.FLOAT32: DType.FLOAT32,
    DType.FLOAT16: DType.FLOAT32,
    DType.BOOL: DType.INT32,
    DType.INT8: DType.INT32,
    DType.UINT8: DType.INT32,
    DType.INT32: DType.INT32,
    DType.UINT32: DType.INT64,
    DType.INT64: DType.INT64,
    DType.UINT64: DType.INT64,
}


def is_float(data_type: str) -> bool:
    return data_type in FLOATS


def limits(data_type: str) -> tuple[int, int]:
    return ir_type(data_type).limits


def number(value: float, data_type: str) -> Array:
    """A value of `data_type`, widened."""
    stored = STORED[data_type]
    return np.array(value, stored.numpy).astype(WIDENED[stored].numpy)


def to_carrier(array: Array, data_type: str) -> Array:
    """An input's elements in the type that the lowered model takes."""
    return array.view(STORED[data_type].numpy)


def from_carrier(array: Array, data_type: str) -> Array:
    """An output of the lowered model as elements of `data_type`."""
    return array.view(ir_type(data_type).numpy)
