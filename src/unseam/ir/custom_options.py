"""The options of custom ops. Their format is the op's own affair, but most use a FlexBuffer."""

import struct
from typing import Any

from unseam.ir.graph import Op

FLEXBUFFER_ERRORS = (LookupError, RecursionError, TypeError, ValueError, struct.error)
"""What the FlexBuffer reader raises on bytes of another format."""


def stored_options(op: Op) -> bytes:
    return bytes(op.custom_options.data or b"") if op.custom_options else b""


def named_options(op: Op) -> dict[str, Any]:
    """The op's FlexBuffer map; empty if it has no options. Raises `ValueError` for all else."""
    from flatbuffers import flexbuffers

    stored = stored_options(op)
    try:
        options = flexbuffers.Loads(stored) if stored else {}
    except FLEXBUFFER_ERRORS:
        options = None
    if not isinstance(options, dict):
        raise ValueError("its options are not a FlexBuffer map")
    return options
