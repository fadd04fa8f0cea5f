"""Damage that keeps a file's outer structure, so that it reaches the code behind the parser."""

import io
import json
import math
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from random import Random
from typing import Any, TypeAlias

import numpy as np

from unseam.errors import UnseamError
from unseam.ir.schema import ENUM_NAMES, FIELDS
from unseam.tflite.decode import Decoder, Table
from unseam.tflite.encode import Encoder
from unseam.tflite.identify import IDENTIFIER

Mutator: TypeAlias = Callable[[bytes, Random], bytes]

_INTEGERS = 0, 0, 1, 1, 2, 3, 4, 5, 7, -1, -2, 127, 255, 2**16, 2**31 - 1, -(2**31), 2**62, 2**64
_FLOATS = 0.0, -1.0, 0.5, 1e-45, 3e38, math.inf, math.nan
_NAMES = "", "x", "../x", "\x1b[2J\n", "</script>", "\udcff", "a/" * 300, "FlexErf"
_WORDS = (
    *map(str, (*_INTEGERS, *_FLOATS)),
    *("9" * 400, "9" * 5000, "1e999", "1e-320", "1.2.3", "²", "٣", "true", "null", "1979-05-27"),
    *('""', '"\\u0000"', '"*"', '"**/*"', '"."', '"x.toml"', "[]", "{}", "[[1]]", "{ a = 1 }"),
    *("[" * 2000, "a." * 2000, "(" * 200, " " * 5000, "\0", '"'),
)
_TOKEN = re.compile(r'"[^"\n]*"|\[[^\[\]\n]*\]|[\w.+-]+')


def any_bytes(data: bytes, rng: Random) -> bytes:
    if len(data) < 8 or rng.random() < 0.05:
        return data[: rng.randint(0, len(data))]
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data) - 3)
        if rng.random() < 0.6:
            changed[at] = rng.choice([rng.randrange(256), changed[at] ^ 1 << rng.randrange(8)])
        else:
            struct.pack_into("<I", changed, at - at % 4, rng.choice(_INTEGERS) % 2**32)
    return bytes(changed)


def text(data: bytes, rng: Random) -> bytes:
    """Swaps a word, a number or a list for another, or drops or repeats a line."""
    content = data.decode(errors="replace")
    tokens, lines = list(_TOKEN.finditer(content)), content.splitlines(keepends=True)
    if not tokens:
        return rng.choice(_WORDS).encode()
    if rng.random() < 0.25:
        at = rng.randrange(len(lines))
        lines[at : at + rng.randrange(2)] = rng.choices(lines, k=rng.randrange(2))
        return "".join(lines).encode()
    old = rng.choice(tokens)
    new = rng.choice(_WORDS) if rng.random() < 0.7 else rng.choice(tokens)[0]
    return (content[: old.start()] + new + content[old.end() :]).encode()


def model(data: bytes, rng: Random) -> bytes:
    """Sets, adds or removes fields of the file's tables."""
    try:
        root = Decoder(memoryview(data)).root("Model")
        tables = list(_tables("Model", root))
        for _ in range(rng.choice([1, 1, 2, 3])):
            _edit_table(*rng.choice(tables), rng)
        return b"".join(Encoder("Model", root, IDENTIFIER).chunks())
    except (UnseamError, struct.error, OverflowError):  # no tables, or a value that none can hold
        return any_bytes(data, rng)


def _tables(name: str, table: Table) -> Iterator[tuple[str, Table]]:
    if FIELDS[name]:
        yield name, table
    for field, _, kind, _ in FIELDS[name]:
        if (value := table.get(field)) is None:
            continue
        if kind[0] == "|":
            yield from _tables(*value)
        elif kind.lstrip("[") in FIELDS:
            for child in value if kind[0] == "[" else [value]:
                yield from _tables(kind.lstrip("["), child)


def _edit_table(name: str, table: Table, rng: Random) -> None:
    if name == "OperatorCode" and rng.random() < 0.7:
        table["deprecated_builtin_code"] = 0
        table["builtin_code"] = rng.choice(list(ENUM_NAMES["BuiltinOperator"]))
        return
    present = [each for each in FIELDS[name] if each[0] in table]
    field, _, kind, _ = rng.choice(present if present and rng.random() < 0.6 else FIELDS[name])
    old = table.pop(field, None)
    if kind[0] == "|" or (old is not None and rng.random() < 0.1):
        return
    if len(kind) == 1:
        table[field] = _scalar(kind, rng)
    elif kind == "str":
        table[field] = rng.choice(_NAMES)
    elif kind == "[B":
        table[field] = memoryview(any_bytes(bytes(old or bytes(8)), rng))
    elif kind in FIELDS:
        table[field] = {}
    elif kind[1:] in FIELDS:
        table[field] = _edited_list(list(old or ()), {}, rng)
    else:
        items = _edited_list([] if old is None else list(old), _scalar(kind[1], rng), rng)
        table[field] = tuple(items) if kind[1] in "i?" else np.array(items, "<" + kind[1])


def _scalar(kind: str, rng: Random) -> float:
    if kind in "fd":
        return rng.choice(_FLOATS)
    number = rng.choice(_INTEGERS) if rng.random() < 0.6 else rng.randrange(20)
    width = struct.calcsize(kind)
    wrapped: int = struct.unpack("<" + kind, (number % 256**width).to_bytes(width, "little"))[0]
    return wrapped


def _edited_list(items: list[Any], new: Any, rng: Random) -> list[Any]:
    at = rng.randint(0, max(len(items) - 1, 0))
    replaced = [*items[:at], new, *items[at + 1 :]]
    edits = [replaced, replaced, items[:at], items[at + 1 :], [*items, new], items + items[:1]]
    return rng.choice([*edits, items[::-1]])


def json_text(data: bytes, rng: Random) -> bytes:
    try:
        root = [json.loads(data)]
        holder, key = rng.choice(list(_places(root)))
    except (ValueError, RecursionError):
        return text(data, rng)
    old = holder[key]
    if type(old) is int and rng.random() < 0.8:
        holder[key] = rng.choice([old + 1, old - 1, old * 2, *_INTEGERS])
    elif isinstance(old, list) and rng.random() < 0.8:
        holder[key] = _edited_list(old, rng.choice(old or [0]), rng)
    else:
        other, other_key = rng.choice(list(_places(root)))
        copied = json.loads(json.dumps(other[other_key]))
        holder[key] = rng.choice([None, True, [], {}, rng.choice(_NAMES + _FLOATS), copied])
    return json.dumps(root[0]).encode()


def _places(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def array(data: bytes, rng: Random) -> bytes:
    """Edits the header of an `.npy` file, and keeps its stated length true."""
    header, newline, rest = data[10:].partition(b"\n")
    header = text(header, rng) + newline
    return data[:8] + struct.pack("<H", len(header) % 2**16) + header + rest


def zipped(data: bytes, rng: Random) -> bytes:
    """Damages one member, and writes its checksum anew."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = rng.choice([*members, *[next(iter(members))] * len(members)])  # a manifest is first
    except Exception:  # an earlier mutation broke the zip itself
        return any_bytes(data, rng)
    by_suffix: dict[str, Mutator] = {"json": json_text, "tflite": model, "npy": array}
    members[name] = by_suffix.get(name.rpartition(".")[2], any_bytes)(members[name], rng)
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return result.getvalue()
