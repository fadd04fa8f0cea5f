"""Reading a few fields of a FlatBuffer by their slots, where the schema is not that of a model."""

import struct
from typing import Any

from flatbuffers.table import Table

MALFORMED = (struct.error, TypeError)
"""What reading a damaged one raises: the second, for an offset below zero."""


def root(data: memoryview, at: int = 0) -> Table:
    return Table(data, Table(data, 0).Indirect(at))


def position(table: Table, slot: int) -> int:
    """Of the field in the data, or 0 if it is absent."""
    offset: int = table.Offset(4 + 2 * slot)
    return offset and table.Pos + offset


def byte(table: Table, slot: int) -> int:
    at = position(table, slot)
    return at and int(struct.unpack_from("B", table.Bytes, at)[0])


def child(table: Table, slot: int) -> Table | None:
    return Table(table.Bytes, table.Indirect(at)) if (at := position(table, slot)) else None


def length(table: Table, slot: int) -> int:
    return int(table.VectorLen(offset)) if (offset := table.Offset(4 + 2 * slot)) else 0


def items(table: Table, slot: int, layout: str, most: int) -> tuple[Any, ...]:
    """The first `most` of a vector, as `struct` reads that many of `layout`."""
    count = min(length(table, slot), most)
    return struct.unpack_from(f"<{count}{layout}", table.Bytes, _start(table, slot))


def children(table: Table, slot: int, most: int) -> list[Table]:
    places = (_start(table, slot) + 4 * n for n in range(min(length(table, slot), most)))
    return [Table(table.Bytes, table.Indirect(place)) for place in places]


def _start(table: Table, slot: int) -> int:
    return int(table.Vector(offset)) if (offset := table.Offset(4 + 2 * slot)) else 0
