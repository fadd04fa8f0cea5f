"""The oldest runtime that has an op, in TensorFlow Lite's numbers, which files still use."""

import json
from functools import cache
from pathlib import Path
from typing import TypeAlias

from unseam.ir.graph import Model, Op

Version: TypeAlias = tuple[int, ...]
"""Empty where any runtime will do."""


def parse_version(text: str) -> Version:
    return tuple(int(part) for part in text.split(".") if part)


def version_text(version: Version) -> str:
    """As people say it: 2.14, not 2.14.0."""
    return ".".join(map(str, version[:2] if version[2:] == (0,) else version))


@cache
def _table() -> dict[str, list[Version]]:
    stored = json.loads(Path(__file__).with_suffix(".json").read_text())
    return {op_type: list(map(parse_version, each)) for op_type, each in stored.items()}


@cache
def _first_runtime(op_type: str, version: int) -> Version:
    known = _table().get(op_type)
    if known is None:
        return ()
    if version > len(known):  # newer than the table
        return max(map(max, _table().values()))
    return known[max(version, 1) - 1]


def runtime_for(op: Op) -> Version:
    return _first_runtime(op.type, op.version)


def runtime_needed(model: Model) -> Version:
    return max(map(runtime_for, model.ops()), default=())
