"""Dicts, as `decode` makes them, to a FlatBuffer that can be streamed.

The `flatbuffers` builder assembles everything in memory, back to front, so it would copy every
weight. This one lays out tables front to back and only refers to the weights, which follow them.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from unseam.ir.schema import ENUMS, FIELDS, Field
from unseam.tflite.decode import Table

ALIGNMENT = 16


class Outside(NamedTuple):
    """As the value of an offset field: store `data` after the FlatBuffer, and point there."""

    data: memoryview


class _Layout(NamedTuple):
    vtable: int
    fields: list[tuple[Field, int]]
    pack: struct.Struct


def _width(field: Field) -> int:
    return struct.calcsize(field.kind) if len(field.kind) == 1 else 4


class Encoder:
    def __init__(self, root_name: str, root: Table, identifier: bytes) -> None:
        self._head = bytearray(4) + identifier
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self._inside: list[tuple[int, memoryview]] = []
        self._outside: list[tuple[int, memoryview]] = []
        self._point(0, self._table(root_name, root))

    @property
    def flatbuffer_size(self) -> int:
        """An upper bound, not counting what is stored outside."""
        return len(self._head) + sum(len(data) + 4 + ALIGNMENT for _, data in self._inside)

    def chunks(self) -> Iterator[bytes | memoryview]:
        body: list[bytes | memoryview] = []
        end = len(self._head)
        for field, data in self._inside:
            gap = -(end + 4) % ALIGNMENT
            self._point(field, end + gap)
            body += bytes(gap) + struct.pack("<I", len(data)), data
            end += gap + 4 + len(data)
        offsets: dict[int, int] = {}
        for field, data in self._outside:
            if id(data) not in offsets:
                gap = -end % ALIGNMENT
                offsets[id(data)] = end + gap
                body += bytes(gap), data
                end += gap + len(data)
            struct.pack_into("<Q", self._head, field, offsets[id(data)])
        yield bytes(self._head)
        yield from body

    def _align(self, alignment: int, ahead: int = 0) -> int:
        """Pad so that the byte `ahead` of the end is aligned, and return the new end."""
        self._head += bytes(-(len(self._head) + ahead) % alignment)
        return len(self._head)

    def _point(self, field: int, target: int) -> None:
        struct.pack_into("<I", self._head, field, target - field)

    def _table(self, name: str, table: Table) -> int:
        values: Table = {}
        for field in FIELDS[name]:
            value = table.get(field.name)
            if value is None or (len(field.kind) == 1 and value == field.default):
                continue
            if field.kind[0] == "|":
                values[field.name + "_type"] = ENUMS[field.kind[1:]][value[0]]
            values[field.name] = value
        layout = self._layouts.get((name, *values)) or self._layout(name, values)
        start = self._align(8, 4)
        scalars = [values[field.name] if len(field.kind) == 1 else 0 for field, _ in layout.fields]
        scalars = [0 if type(value) is Outside else value for value in scalars]
        self._head += layout.pack.pack(start - layout.vtable, *scalars)
        for field, offset in layout.fields:
            value = values[field.name]
            if type(value) is Outside:
                self._outside.append((start + offset, value.data))
            elif field.kind == "[B":
                self._inside.append((start + offset, memoryview(value)))
            elif len(field.kind) > 1:
                self._point(start + offset, self._child(field.kind, value))
        return start

    def _layout(self, name: str, values: Table) -> _Layout:
        # Widest first, after a start that is aligned for the widest, so nothing needs padding.
        present = sorted((f for f in FIELDS[name] if f.name in values), key=_width, reverse=True)
        slots = [0] * (1 + max((field.slot for field in present), default=-1))
        size = 4
        for field in present:
            slots[field.slot] = size
            size += _width(field)
        vtable = self._align(2)
        self._head += struct.pack(f"<{len(slots) + 2}H", 2 * len(slots) + 4, size, *slots)
        letters = "".join(field.kind if len(field.kind) == 1 else "I" for field in present)
        fields = [(field, slots[field.slot]) for field in present]
        layout = _Layout(vtable, fields, struct.Struct("<i" + letters))
        self._layouts[(name, *values)] = layout
        return layout

    def _child(self, kind: str, value: Any) -> int:
        if kind == "str":
            encoded = value.encode("utf-8", "surrogateescape")
            return self._vector(len(encoded), encoded + b"\0", 4)
        if kind[0] == "|":
            return self._table(*value)
        if kind[0] != "[":
            return self._table(kind, value)
        if len(kind) == 2:
            array = np.asarray(value, "<" + kind[1])
            return self._vector(len(array), array.tobytes(), max(array.itemsize, 4))
        start = self._vector(len(value), bytes(4 * len(value)), 4)
        for position, table in enumerate(value):
            self._point(start + 4 + 4 * position, self._table(kind[1:], table))
        return start

    def _vector(self, count: int, payload: bytes, alignment: int) -> int:
        start = self._align(alignment, 4)
        self._head += struct.pack("<I", count) + payload
        return start
