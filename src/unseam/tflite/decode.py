"""FlatBuffer tables to dicts, driven by the schema, with every offset checked.

A dict holds only the fields that are present. Byte vectors are views of the input, int32 and bool
vectors are tuples, other numeric vectors are NumPy views, and a union is `(table name, dict)`.
"""

import struct
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from unseam.errors import ModelError, PastLimit
from unseam.ir.schema import ENUM_NAMES, FIELDS, SLOT_COUNTS

Table: TypeAlias = dict[str, Any]

_uint32 = struct.Struct("<I").unpack_from
_int32 = struct.Struct("<i").unpack_from

# Tables may share children, so a tiny file could describe an enormous tree. No converter's output
# decodes to more than about its own size.
_GROWTH_LIMIT = 16
_TABLE_COST = 32

MOST_TABLES = {"Operator": 1_000_000, "Tensor": 4_000_000, "SubGraph": 100_000}
_NOUNS = {"Operator": "ops", "Tensor": "tensors", "SubGraph": "subgraphs"}


class _Layout(NamedTuple):
    """Where one vtable puts the fields that it has."""

    scalars: list[tuple[str, int, Callable[[memoryview, int], tuple[Any, ...]]]]
    children: list[tuple[str, int, Callable[[int], Any]]]
    unions: list[tuple[str, int, str]]
    size: int


class Decoder:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.unknown: dict[str, None] = {}  # fields that this schema does not describe
        self.extent = 0  # the end of the last byte that belongs to the model
        self._layouts: dict[tuple[str, int], _Layout] = {}
        self._budget = _GROWTH_LIMIT * min(len(data), 2**26) + 2**20
        self._view_budget = _GROWTH_LIMIT * len(data)  # views are free here, but not to the writer
        self._counts = Counter[str]()
        self._outside: dict[tuple[int, int], memoryview] = {}

    def root(self, name: str) -> Table:
        try:
            return self._table(name, _uint32(self.data, 0)[0])
        except struct.error:
            raise self._out_of_bounds() from None

    def outside(self, start: int, size: int) -> memoryview:
        """Bytes after the FlatBuffer. Equal spans give one object, so they are written once."""
        if (start, size) not in self._outside:
            self._outside[start, size] = self._span(start, size)
        return self._outside[start, size]

    def _span(self, start: int, size: int) -> memoryview:
        self._claim(start + size)
        self._view_budget -= size
        self._spend(0)
        return self.data[start : start + size]

    def _claim(self, end: int) -> None:
        if end > self.extent:
            if end > len(self.data):
                raise self._out_of_bounds()
            self.extent = end

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0 or self._view_budget < 0:
            raise ModelError("its tables expand to far more than the file's size")

    def _out_of_bounds(self) -> ModelError:
        return ModelError(f"it is truncated: it refers to data past its {len(self.data):,} bytes")

    def _table(self, name: str, start: int) -> Table:
        data = self.data
        key = name, start - _int32(data, start)[0]
        layout = self._layouts.get(key) or self._layouts.setdefault(key, self._layout(*key))
        self._claim(start + layout.size)
        table = {field: read(data, start + offset)[0] for field, offset, read in layout.scalars}
        for field, offset, read_child in layout.children:
            at = start + offset
            table[field] = read_child(at + _uint32(data, at)[0])
        for field, offset, union in layout.unions:
            at, tag = start + offset, table.pop(field + "_type", 0)
            if tag not in ENUM_NAMES[union]:
                self.unknown[f"{union} member {tag}"] = None
            elif tag:
                member = ENUM_NAMES[union][tag]
                table[field] = member, self._table(member, at + _uint32(data, at)[0])
        return table

    def _layout(self, name: str, vtable: int) -> _Layout:
        if vtable < 0:
            raise ModelError(f"a {name} table points before the start of the file")
        length, size = struct.unpack_from("<HH", self.data, vtable)
        if length < 4:
            raise ModelError(f"a {name} table has no valid field list")
        self._claim(vtable + length)
        self._spend(length)
        offsets = struct.unpack_from(f"<{length // 2 - 2}H", self.data, vtable + 4)
        for slot in range(SLOT_COUNTS[name], len(offsets)):
            if offsets[slot]:
                self.unknown[f"{name} field {slot}"] = None
        layout = _Layout([], [], [], size)
        for field, slot, kind, _ in FIELDS[name]:
            if slot >= len(offsets) or not (offset := offsets[slot]):
                continue
            if len(kind) == 1:
                layout.scalars.append((field, offset, struct.Struct("<" + kind).unpack_from))
            elif kind[0] == "|":
                layout.unions.append((field, offset, kind[1:]))
            else:
                layout.children.append((field, offset, self._reader(kind)))
        return layout

    def _reader(self, kind: str) -> Callable[[int], Any]:
        if kind == "str":
            return self._string
        if kind == "[B":
            return self._bytes
        if kind in ("[i", "[?"):
            return partial(self._tuple, kind[1], struct.calcsize(kind[1]))
        if kind[0] != "[":
            return partial(self._table, kind)
        if len(kind) == 2:
            return partial(self._array, np.dtype("<" + kind[1]))
        return partial(self._tables, kind[1:])

    def _bytes(self, start: int) -> memoryview:
        return self._span(start + 4, _uint32(self.data, start)[0])

    def _string(self, start: int) -> str:
        encoded = self._bytes(start)
        self._spend(len(encoded))
        return str(encoded, "utf-8", "surrogateescape")

    def _tuple(self, letter: str, width: int, start: int) -> tuple[int, ...]:
        count = _uint32(self.data, start)[0]
        self._claim(start + 4 + count * width)
        self._spend(count * width)
        return struct.unpack_from(f"<{count}{letter}", self.data, start + 4)

    def _array(self, dtype: np.dtype[Any], start: int) -> Any:
        size = _uint32(self.data, start)[0] * dtype.itemsize
        return np.frombuffer(self._span(start + 4, size), dtype)

    def _tables(self, name: str, start: int) -> list[Table]:
        offsets = self._tuple("I", 4, start)
        self._counts[name] += len(offsets)
        if name in MOST_TABLES and self._counts[name] > MOST_TABLES[name]:
            raise PastLimit(f"it has more than {MOST_TABLES[name]:,} {_NOUNS[name]}")
        self._spend(len(offsets) * _TABLE_COST)
        return [self._table(name, start + 4 + 4 * i + offset) for i, offset in enumerate(offsets)]
