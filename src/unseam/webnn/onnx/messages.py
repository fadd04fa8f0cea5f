"""The few messages of onnx.proto that a model needs, by their field numbers."""

import struct
from collections.abc import Iterable, Mapping, Sequence

from unseam._version import __version__
from unseam.ir import Array
from unseam.ir.protobuf import encode, encode_fixed32
from unseam.webnn.data import Descriptor

IR_VERSION, OPSET = 10, 21

ELEMENT_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "uint32": 12,
    "uint64": 13,
    "uint4": 2,  # an element to a byte, as in this package's arrays
    "int4": 3,
}

Attribute = int | float | str | Sequence[int] | Sequence[str]
_FLOAT, _INT, _STRING, _INTS, _STRINGS = 1, 2, 3, 7, 8


def model(
    nodes: Iterable[bytes],
    constants: Iterable[bytes],
    inputs: Mapping[str, Descriptor],
    outputs: Mapping[str, Descriptor],
) -> bytes:
    graph = [
        _each(1, nodes),
        _each(2, ["webnn"]),
        _each(5, constants),
        _each(11, (_value_info(*port) for port in inputs.items())),
        _each(12, (_value_info(*port) for port in outputs.items())),
    ]
    header = encode(1, IR_VERSION) + _each(2, ["unseam"]) + _each(3, [__version__])
    return header + encode(7, b"".join(graph)) + encode(8, encode(2, OPSET))


def node(
    op: str, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Attribute]
) -> bytes:
    named = (_each(1, [name]) + _attribute(value) for name, value in attributes.items())
    return _each(1, inputs) + _each(2, outputs) + _each(4, [op]) + _each(5, named)


def tensor(name: str, values: Array, data_type: str) -> bytes:
    header = _each(1, values.shape) + encode(2, ELEMENT_TYPES[data_type]) + _each(8, [name])
    return header + encode(9, values.tobytes())


def _value_info(name: str, descriptor: Descriptor) -> bytes:
    shape = _each(1, (encode(1, size) for size in descriptor.shape))
    tensor_type = encode(1, ELEMENT_TYPES[descriptor.data_type]) + encode(2, shape)
    return _each(1, [name]) + encode(2, encode(1, tensor_type))


def _attribute(value: Attribute) -> bytes:
    if isinstance(value, float):
        return encode_fixed32(2, struct.pack("<f", value)) + encode(20, _FLOAT)
    if isinstance(value, int):
        return encode(3, value) + encode(20, _INT)
    if isinstance(value, str):
        return _each(4, [value]) + encode(20, _STRING)
    if any(isinstance(item, str) for item in value):
        return _each(9, value) + encode(20, _STRINGS)
    return _each(8, value) + encode(20, _INTS)


def _each(number: int, values: Iterable[int | str | bytes]) -> bytes:
    return b"".join(encode(number, v.encode() if isinstance(v, str) else v) for v in values)
