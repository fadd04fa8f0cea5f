"""TFLITE_METADATA's list of inputs and outputs, which its readers match to the graph's by position.

A FlatBuffer's offsets point forward. So new tables go in front of the old bytes and refer to them,
and all that is not edited stays as it was, whatever its type.
"""

import struct
from collections.abc import Sequence

from unseam.ir import Graph

NAME = "TFLITE_METADATA"
IDENTIFIER = b"M001"
_ALIGNMENT = 16

# Slots in the schema of tflite-support. Each field of these two tables is an offset.
_MODEL_SLOTS, SUBGRAPHS = 8, 3
_SUBGRAPH_SLOTS, INPUTS, _OUTPUTS = 10, 2, 3


def with_further_tensors(stored: bytes, graph: Graph, original: Graph) -> bytes:
    """With an entry for each input and output that `graph` has after those of `original`.

    Raises `ValueError` if the bytes are not metadata that this can extend.
    """
    try:
        return _Extension(stored).of(graph, original)
    except (IndexError, struct.error):
        raise ValueError("it is malformed") from None


class _Extension:
    """Objects are named as the builder names them: by their distance from the end."""

    def __init__(self, stored: bytes) -> None:
        from flatbuffers import Builder

        if stored[4:8] != IDENTIFIER:
            raise ValueError("its format is unknown")
        self.old = stored + bytes(-len(stored) % _ALIGNMENT)
        self.builder = Builder()
        self.builder.Prep(_ALIGNMENT, 0)
        self.builder.CreateByteVector(self.old)

    def of(self, graph: Graph, original: Graph) -> bytes:
        model = self._fields(self._follow(0), _MODEL_SLOTS)
        subgraphs = self._items(model.get(SUBGRAPHS))
        if not subgraphs:
            return self.old
        first = self._fields(subgraphs[0], _SUBGRAPH_SLOTS)
        for slot, tensors, own in (
            (INPUTS, graph.inputs, len(original.inputs)),
            (_OUTPUTS, graph.outputs, len(original.outputs)),
        ):
            if len(entries := self._items(first.get(slot))) == own:
                names = [tensor.name for tensor in tensors[own:]]
                further = [self._table({0: self.builder.CreateString(name)}) for name in names]
                first[slot] = self._vector(entries + further)
        model[SUBGRAPHS] = self._vector([self._table(first), *subgraphs[1:]])
        self.builder.Finish(self._table(model), IDENTIFIER)
        return bytes(self.builder.Output())

    def _read(self, layout: str, position: int) -> tuple[int, ...]:
        if position < 0:
            raise IndexError
        return struct.unpack_from(layout, self.old, position)

    def _follow(self, position: int) -> int:
        distance = len(self.old) - position - self._read("<I", position)[0]
        if distance <= 0:
            raise IndexError
        return distance

    def _fields(self, table: int, known: int) -> dict[int, int]:
        start = len(self.old) - table
        vtable = start - self._read("<i", start)[0]
        offsets = self._read(f"<{self._read('<H', vtable)[0] // 2}H", vtable)[2:]
        if any(offsets[known:]):
            raise ValueError("it has fields of a newer format")
        return {slot: self._follow(start + at) for slot, at in enumerate(offsets) if at}

    def _items(self, vector: int | None) -> list[int]:
        if vector is None:
            return []
        start = len(self.old) - vector
        return [self._follow(start + 4 + 4 * n) for n in range(self._read("<I", start)[0])]

    def _table(self, fields: dict[int, int]) -> int:
        self.builder.StartObject(max(fields, default=0) + 1)
        for slot, child in fields.items():
            self.builder.PrependUOffsetTRelativeSlot(slot, child, 0)
        return int(self.builder.EndObject())

    def _vector(self, items: Sequence[int]) -> int:
        self.builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            self.builder.PrependUOffsetTRelative(item)
        return int(self.builder.EndVector())
