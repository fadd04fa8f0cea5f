"""The options of custom ops. Their format is the op's own affair, but most use a FlexBuffer."""

import struct
from typing import Any

from unseam.ir.graph import Op

FLEXBUFFER_ERRORS = (
    AssertionError,
    LookupError,
    OverflowError,
    TypeError,
    ValueError,
    struct.error,
)
"""What the FlexBuffer reader raises on bytes of another format."""

MOST_FLEXBUFFER_DEPTH = 64
_GROWTH_LIMIT = 16  # values may be shared, so a few bytes could describe an enormous tree


def stored_options(op: Op) -> bytes:
    return bytes(op.custom_options.data or b"") if op.custom_options else b""


def named_options(op: Op) -> dict[str, Any]:
    """The op's FlexBuffer map; empty if it has no options. Raises `ValueError` for all else."""
    return flexbuffer_map(stored) if (stored := stored_options(op)) else {}


def flexbuffer_map(stored: bytes) -> dict[str, Any]:
    """Raises `ValueError` if the bytes are anything else."""
    from flatbuffers import flexbuffers

    budget = _GROWTH_LIMIT * len(stored) + 2**12

    def read(item: Any, depth: int) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0 or depth > MOST_FLEXBUFFER_DEPTH:
            raise ValueError
        if item.IsMap:
            pairs = zip(item.AsMap.Keys, item.AsMap.Values, strict=False)
            return {read(key, depth): read(value, depth + 1) for key, value in pairs}
        if item.IsVector:
            return [read(each, depth + 1) for each in item.AsVector]
        if item.IsTypedVector:
            return [read(each, depth) for each in item.AsTypedVector]
        value = item.Value
        budget -= len(value) if isinstance(value, str | bytes | bytearray) else 0
        return value

    try:
        options = read(flexbuffers.GetRoot(stored), 0)
    except FLEXBUFFER_ERRORS:
        options = None
    if not isinstance(options, dict):
        raise ValueError("its options are not a FlexBuffer map")
    return options
