"""The Protocol Buffers wire format, as far as a TensorFlow NodeDef needs it."""

from collections.abc import Iterator
from typing import TypeAlias

Field: TypeAlias = int | bytes
"""A varint; or the bytes of a string, a message, a packed list or a fixed-width number."""

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_WIDTHS = {_FIXED64: 8, _FIXED32: 4}


def fields(message: bytes) -> Iterator[tuple[int, Field]]:
    """Each field's number and value. Raises `ValueError` if the message is malformed."""
    at = 0
    while at < len(message):
        key, at = _read_varint(message, at)
        number, kind = divmod(key, 8)
        if kind == _VARINT:
            value, at = _read_varint(message, at)
            yield number, value
            continue
        size, at = _read_varint(message, at) if kind == _DELIMITED else (_WIDTHS.get(kind, -1), at)
        if not 0 <= size <= len(message) - at:
            raise ValueError("a field is cut short or of no known kind")
        yield number, message[at : at + size]
        at += size


def integers(value: Field) -> list[int]:
    """The items of one field of a repeated integer, packed or not."""
    if isinstance(value, int):
        return [value]
    items, at = [], 0
    while at < len(value):
        item, at = _read_varint(value, at)
        items.append(item)
    return items


def encode(number: int, value: Field) -> bytes:
    if isinstance(value, int):
        return _varint(number * 8 + _VARINT) + _varint(value)
    return _varint(number * 8 + _DELIMITED) + _varint(len(value)) + value


def encode_fixed32(number: int, value: bytes) -> bytes:
    return _varint(number * 8 + _FIXED32) + value


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    """A signed 64-bit value, and where the next thing starts."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return (value + 2**63) % 2**64 - 2**63, start + count + 1
    raise ValueError("a number is cut short")


def _varint(value: int) -> bytes:
    rest, low = divmod(value % 2**64, 128)
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])
