"""A baseline as TOML: sorted, one figure a line, and nothing that changes from run to run."""

import re
from dataclasses import fields
from pathlib import Path
from typing import TypeAlias

from unseam.gates.record import OUTCOMES, Record
from unseam.textfile.decoding import read_text
from unseam.textfile.toml import Value, parse_toml
from unseam.tflite import atomic_write

Records: TypeAlias = dict[str, dict[str, Record]]
"""By model, then by target."""

FORMAT = 1
_MOST_BYTES = 20_000_000
_HEADING = "# Written by `unseam check --update-baseline`. Paths are relative to this file."
_KEYS = [field.name for field in fields(Record)]


def read_records(path: Path) -> Records:
    keys = parse_toml(read_text(path, _MOST_BYTES), str(path)).document(FORMAT, "models")
    return {
        model: {target: _record(table) for target, table in targets.entries().items()}
        for model, targets in (keys["models"].entries() if "models" in keys else {}).items()
    }


def _record(table: Value) -> Record:
    keys = table.table(*_KEYS, required=_KEYS)
    if keys["compute_share"].number() > 1:
        raise keys["compute_share"].expected("a number from 0 to 1")
    return Record(
        keys["outcome"].word(OUTCOMES, "outcome"),
        keys["partitions"].integer(),
        keys["cpu_ops"].integer(),
        keys["compute_share"].number(),
        keys["hazards"].integer(),
        keys["flex_ops"].integer(),
        tuple(item.text() for item in keys["codes"].items()),
    )


def write_records(path: Path, records: Records) -> None:
    lines = [_HEADING, f"format = {FORMAT}"]
    for model, targets in sorted(records.items()):
        for target, record in sorted(targets.items()):
            lines += ["", f"[models.{_quoted(model)}.{_key(target)}]"]
            lines += [f"{key} = {_value(getattr(record, key))}" for key in _KEYS]
    with atomic_write(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def _value(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    return _quoted(value) if isinstance(value, str) else str(value)


def _key(text: str) -> str:
    return text if re.fullmatch(r"[\w-]+", text, re.A) else _quoted(text)


def _quoted(text: str) -> str:
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(escaped)}"'
