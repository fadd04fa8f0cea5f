"""A `.litertlm`: a FlatBuffer that lists sections, and then the sections, aligned for mapping.

Writing copies the header and corrects its offsets, so every field stays, known or not.
`litert-lm-builder` would stamp a new version and date, and work through an unpacked folder.
"""

import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

from flatbuffers.table import Table

from unseam.errors import PastLimit
from unseam.tflite import slots
from unseam.tflite.containers.part import HEAD_BYTES, MOST_PARTS, Damaged, Part, chunks

MAGIC = b"LITERTLM"

_PREAMBLE = struct.Struct("<8s3I4xQ")  # the mark, a version in three parts, and the header's end
_OFFSET = struct.Struct("<Q")
_MAJOR_VERSION = 1
_ALIGNMENT = 16 * 1024
_MODEL, _WEIGHTS = 3, 7  # kinds of section
_STRING = 9  # a kind of value
_MOST_ITEMS = 256
_LONGEST_TEXT = 200


@dataclass
class _Section:
    name: str
    kind: int
    role: str | None  # the header's `model_type`
    begin: int
    end: int
    fields: tuple[int, int]  # where the file stores `begin` and `end`


def parts(data: memoryview) -> list[Part]:
    sections = _sections(data)
    weights = {s.role: data[s.begin : s.end] for s in sections if s.kind == _WEIGHTS}
    return [
        Part(
            s.name,
            bytes(view[:HEAD_BYTES]),
            view.toreadonly,
            True,
            0,
            weights.get(s.role),
        )
        for s in sections
        if s.kind == _MODEL
        for view in [data[s.begin : s.end]]
    ]


def write(data: memoryview, replaced: Mapping[str, memoryview], file: BinaryIO) -> None:
    sections = sorted(_sections(data), key=lambda section: (section.begin, section.end))
    header = bytearray(data[: _PREAMBLE.unpack_from(data)[-1]])
    file.write(header)
    for section in sections:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        _OFFSET.pack_into(header, section.fields[0], file.tell())
        file.writelines(chunks(replaced.get(section.name, data[section.begin : section.end])))
        _OFFSET.pack_into(header, section.fields[1], file.tell())
    file.writelines(chunks(data[sections[-1].end :]))
    file.seek(0)
    file.write(header)


def _sections(data: memoryview) -> list[_Section]:
    if len(data) < _PREAMBLE.size:
        raise Damaged("it is cut short")
    _, major, minor, _, header_end = _PREAMBLE.unpack_from(data)
    if major != _MAJOR_VERSION:
        raise Damaged(f"it states version {major}.{minor}, and Unseam reads {_MAJOR_VERSION}.x")
    if header_end > len(data):
        raise Damaged("it is cut short")
    try:
        sections = list(_listed(data[:header_end]))
    except slots.MALFORMED:
        raise Damaged("its list of sections cannot be read") from None
    spans = sorted((section.begin, section.end) for section in sections)
    if any(end > len(data) for _, end in spans):
        raise Damaged("it is cut short")
    edges = [header_end, *(edge for span in spans for edge in span)]
    if any(first > second for first, second in pairwise(edges)):
        raise Damaged("its sections overlap")
    counts = Counter(section.name for section in sections)
    for number, section in enumerate(sections):
        if counts[section.name] > 1:
            section.name += f".{number}"
    if len({section.name for section in sections}) < len(sections):
        raise Damaged("two of its sections have one name")
    return sections


def _listed(header: memoryview) -> Iterator[_Section]:
    listing = slots.child(slots.root(header, _PREAMBLE.size), 1)
    tables = slots.children(listing, 0, MOST_PARTS + 1) if listing else []
    if len(tables) > MOST_PARTS:
        raise PastLimit(f"it has more than {MOST_PARTS:,} sections")
    for number, table in enumerate(tables):
        fields = slots.position(table, 1), slots.position(table, 2)
        if not all(fields):
            raise Damaged(f"section {number} has no place in the file")
        begin, end = (_OFFSET.unpack_from(header, each)[0] for each in fields)
        kind, role = slots.byte(table, 3), _role(table)
        name = role if role and kind == _MODEL else f"section_{number}"
        yield _Section(name, kind, role, begin, end, fields)


def _role(section: Table) -> str | None:
    for item in slots.children(section, 0, _MOST_ITEMS):
        value = slots.child(item, 2)
        if value and slots.byte(item, 1) == _STRING and _text(item) == "model_type":
            return _text(value)
    return None


def _text(table: Table) -> str:
    """Its first field."""
    return str(slots.items(table, 0, "s", _LONGEST_TEXT)[0], "utf-8", "replace")
