"""Data types and shapes, and users' data as arrays of them."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from unseam.ir import Array, DType, Shape
from unseam.ir.dtypes import unpack
from unseam.webnn.errors import ValidationError

Data = ArrayLike | bytes | bytearray | memoryview

FLOATS = ("float32", "float16")
STANDARD_TYPES = (*FLOATS, "int32", "uint32", "int64", "uint64", "int8", "uint8")
FOUR_BIT_TYPES = ("int4", "uint4")
DATA_TYPES = (*STANDARD_TYPES, *FOUR_BIT_TYPES)

MAX_RANK = 8  # beyond it, LiteRT's broadcasting kernels crash
MAX_BYTES = 2**31 - 1


class Descriptor(NamedTuple):
    """The type and shape of an operand or a tensor."""

    data_type: str
    shape: Shape

    def __str__(self) -> str:
        return f"{self.data_type}{list(self.shape)}"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_length(self) -> int:
        return (self.size * ir_type(self.data_type).bits + 7) // 8


def ir_type(data_type: str) -> DType:
    return DType[data_type.upper()]


def integer(value: Any, what: str, least: int = 0, most: int = 2**32 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ValidationError(f"{what} must be an integer, not {value!r}") from None
    if not least <= number <= most:
        raise ValidationError(f"{what} must be from {least} to {most}, not {number}")
    return number


def sequence(values: object, what: str) -> tuple[Any, ...]:
    scalar_array = isinstance(values, np.ndarray) and values.ndim == 0
    if scalar_array or isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
        raise ValidationError(f"{what} must be a sequence, not {values!r}")
    return tuple(values)


def integers(values: object, what: str, least: int = 0) -> tuple[int, ...]:
    return tuple(integer(item, f"each item of {what}", least) for item in sequence(values, what))


def describe(data_type: object, shape: object) -> Descriptor:
    """A descriptor that is valid, and within this implementation's limits."""
    if not isinstance(data_type, str) or data_type not in DATA_TYPES:
        raise ValidationError(f"unsupported data type {data_type!r}: use {', '.join(DATA_TYPES)}")
    descriptor = Descriptor(data_type, integers(shape, "the shape", least=1))
    if len(descriptor.shape) > MAX_RANK:
        raise ValidationError(f"{descriptor} is over the limit of rank {MAX_RANK}")
    if max(descriptor.byte_length, descriptor.size) > MAX_BYTES:
        raise ValidationError(f"{descriptor} is over the limit of {MAX_BYTES:,} bytes")
    return descriptor


def cast_number(number: float, data_type: str) -> float:
    """The nearest value of a type. Integers saturate, and take NaN as zero."""
    if data_type in FLOATS:
        with np.errstate(over="ignore"):
            return float(ir_type(data_type).numpy.type(min(max(number, -1e300), 1e300)))
    if isinstance(number, float) and math.isnan(number):
        return 0
    least, most = ir_type(data_type).limits
    return round(min(max(number, least), most))


def to_array(data: Data, descriptor: Descriptor, *, any_shape: bool = False) -> Array:
    """`data` in the descriptor's type and shape. It may share memory with `data`.

    Numbers are converted, provided that an integer type holds them exactly. They come in the
    descriptor's shape or flat, unless `any_shape`. Bytes are read as the specification lays them
    out, and so is a uint8 vector of that length.
    """
    if is_bytes(data):
        return _from_bytes(memoryview(bytes(data)), descriptor)
    array = numbers(data, descriptor.data_type)
    if array.size != descriptor.size and _is_buffer(array, descriptor):
        return _from_bytes(np.ascontiguousarray(array).data, descriptor)
    arranged = any_shape or array.shape == descriptor.shape or array.ndim <= 1
    if array.size != descriptor.size or not arranged:
        raise ValidationError(
            f"Shape mismatch: data of shape {list(array.shape)} does not fit {descriptor}"
        )
    return _converted(array, descriptor.data_type).reshape(descriptor.shape)


def is_bytes(data: object) -> TypeGuard[bytes | bytearray | memoryview]:
    if isinstance(data, memoryview):
        return data.format == "B" and data.ndim == 1
    return isinstance(data, bytes | bytearray)


def numbers(data: Data, data_type: str | None = None) -> Array:
    """`data` as an array of real numbers, in whatever type they have."""
    try:
        array = np.asarray(data)
        if data_type == "uint64" and array.dtype == np.float64 and isinstance(data, list | tuple):
            # NumPy holds a list of integers as floats once one of them needs the top bit.
            exact = np.asarray(data, object)
            if all(isinstance(item, int) for item in exact.flat):
                return exact.astype(np.uint64)
    except (ValueError, OverflowError) as error:
        raise ValidationError(f"the data is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValidationError(f"the data must be real numbers, not {array.dtype}")
    return array


def _is_buffer(array: Array, descriptor: Descriptor) -> bool:
    return array.dtype == np.uint8 and array.shape == (descriptor.byte_length,)


def _from_bytes(data: memoryview, descriptor: Descriptor) -> Array:
    if data.nbytes != descriptor.byte_length:
        raise ValidationError(
            f"{descriptor} takes {descriptor.byte_length} bytes, not {data.nbytes}"
        )
    return unpack(data, ir_type(descriptor.data_type), descriptor.size).reshape(descriptor.shape)


def _converted(array: Array, data_type: str) -> Array:
    dtype = ir_type(data_type).numpy
    if array.dtype == dtype and data_type not in FOUR_BIT_TYPES:
        return array
    if data_type not in FLOATS:
        least, most = ir_type(data_type).limits
        in_range = least <= array.min().item() and array.max().item() <= most
        if not in_range or (array.dtype.kind == "f" and (array % 1).any()):
            raise ValidationError(f"{data_type} holds only whole numbers from {least} to {most}")
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def fill(destination: object, data: Array) -> Array:
    """Copy `data` into a user's array of the same type and size."""
    if not isinstance(destination, np.ndarray) or not destination.flags.writeable:
        raise ValidationError("the destination must be a writable NumPy array")
    if destination.dtype != data.dtype or destination.shape not in (data.shape, (data.size,)):
        raise ValidationError(
            f"the destination is {destination.dtype}{list(destination.shape)}, "
            f"but the data is {data.dtype}{list(data.shape)}"
        )
    destination[...] = data.reshape(destination.shape)
    return destination
