"""The options of a Select TF (Flex) op: a FlexBuffer pair of its name and a TensorFlow NodeDef."""

import struct
from collections.abc import Mapping
from typing import Any

from unseam.ir import protobuf
from unseam.ir.custom_options import FLEXBUFFER_ERRORS, stored_options
from unseam.ir.dtypes import DType
from unseam.ir.graph import Op

PREFIX = "Flex"

# Families of ops that have outputs and yet act, on state that no resource tensor shows.
_ACTING = ("Apply", "Assign", "CheckNumerics", "Print", "SparseApply", "Stack", "TensorArray")

_OP, _ATTRIBUTE = 2, 5  # fields of a NodeDef
_KEY, _VALUE = 1, 2  # of a map's entry
_LIST, _TEXT, _INT, _FLOAT, _BOOL, _TYPE = range(1, 7)  # of an attribute, and of a list in one

_TYPES = {
    1: DType.FLOAT32, 2: DType.FLOAT64, 3: DType.INT32, 4: DType.UINT8, 5: DType.INT16,
    6: DType.INT8, 7: DType.STRING, 8: DType.COMPLEX64, 9: DType.INT64, 10: DType.BOOL,
    14: DType.BFLOAT16, 17: DType.UINT16, 18: DType.COMPLEX128, 19: DType.FLOAT16,
    20: DType.RESOURCE, 21: DType.VARIANT, 22: DType.UINT32, 23: DType.UINT64,
}  # fmt: skip
_TYPE_NUMBERS = {dtype: number for number, dtype in _TYPES.items()}


def node_def(op: Op) -> bytes:
    """The serialised NodeDef. Raises `ValueError` if the options hold none."""
    from flatbuffers import flexbuffers

    try:
        pair = flexbuffers.GetRoot(stored_options(op)).AsVector
        return bytes(pair[1].AsStringBytes)
    except FLEXBUFFER_ERRORS:
        raise ValueError("its options hold no TensorFlow node") from None


def attributes(op: Op) -> dict[str, Any]:
    """The node's text, numbers, flags, types and lists of them. Raises `ValueError` if malformed.

    Shapes, tensors and functions come back as None. An op without options has no attributes.
    """
    found = {}
    for number, value in protobuf.fields(node_def(op) if stored_options(op) else b""):
        if number == _ATTRIBUTE:
            entry = dict(protobuf.fields(_bytes(value)))
            found[_bytes(entry.get(_KEY, b"")).decode()] = _attribute(entry.get(_VALUE, b""))
    return found


def only_computes(op: Op) -> bool:
    """Whether this is a Flex op that need not run if nothing reads its outputs."""
    if not (op.is_flex and op.outputs):
        return False
    touches_state = any(tensor.dtype is DType.RESOURCE for tensor in op.tensors)
    return not (touches_state or op.label.removeprefix(PREFIX).startswith(_ACTING))


def flex_options(label: str, values: Mapping[str, Any]) -> bytes:
    """The options of the Flex op `label` with these attributes."""
    name = label.removeprefix(PREFIX).encode()
    node = protobuf.encode(_OP, name)
    for key, value in values.items():
        entry = protobuf.encode(_KEY, key.encode()) + protobuf.encode(_VALUE, _encode(value))
        node += protobuf.encode(_ATTRIBUTE, entry)
    return _string_pair(name, node)


def _bytes(value: protobuf.Field) -> bytes:
    if isinstance(value, int):
        raise ValueError("a number stands where a message should")
    return value


def _attribute(message: protobuf.Field) -> Any:
    for kind, value in protobuf.fields(_bytes(message)):
        if kind == _LIST:
            return [item for field in protobuf.fields(_bytes(value)) for item in _items(*field)]
        return next(iter(_items(kind, value)), None)
    return None


def _items(kind: int, value: protobuf.Field) -> list[Any]:
    if kind == _TEXT:
        return [_bytes(value).decode(errors="replace")]
    if kind == _FLOAT and not len(_bytes(value)) % 4:
        return [number for (number,) in struct.iter_unpack("<f", _bytes(value))]
    if kind == _INT:
        return protobuf.integers(value)
    if kind == _BOOL:
        return [bool(flag) for flag in protobuf.integers(value)]
    if kind == _TYPE:
        return [_TYPES.get(number) for number in protobuf.integers(value)]
    return [None]


def _encode(value: Any) -> bytes:
    match value:
        case str():
            return protobuf.encode(_TEXT, value.encode())
        case DType():
            return protobuf.encode(_TYPE, _TYPE_NUMBERS[value])
        case bool():
            return protobuf.encode(_BOOL, int(value))
        case int():
            return protobuf.encode(_INT, value)
        case float():
            return protobuf.encode_fixed32(_FLOAT, struct.pack("<f", value))
    return protobuf.encode(_LIST, b"".join(map(_encode, value)))


def _string_pair(first: bytes, second: bytes) -> bytes:
    """A FlexBuffer vector with 4-byte fields. The library's writer takes only UTF-8 strings."""
    string_type, vector_type = 5 << 2 | 2, 10 << 2 | 2
    data, starts = b"", []
    for text in first, second:
        starts.append(len(data) + 4)
        data += struct.pack("<I", len(text)) + text + bytes(4 - len(text) % 4)
    vector = len(data) + 4
    data += struct.pack("<3I", 2, vector - starts[0], vector + 4 - starts[1])
    data += bytes([string_type, string_type, 0, 0])
    return data + struct.pack("<I2B", len(data) - vector, vector_type, 4)
