"""LiteRT's tables and enums, as `scripts/generate_schema.py` recorded them."""

import json
from pathlib import Path
from typing import Any, NamedTuple


class Field(NamedTuple):
    name: str
    slot: int
    kind: str
    default: Any


_SCHEMA = json.loads(Path(__file__).with_name("schema.json").read_bytes())

ENUMS: dict[str, dict[str, int]] = _SCHEMA["enums"]
ENUM_NAMES = {enum: {v: k for k, v in members.items()} for enum, members in ENUMS.items()}
FIELDS = {name: [Field(*f) for f in table["fields"]] for name, table in _SCHEMA["tables"].items()}
SLOT_COUNTS: dict[str, int] = {name: table["slots"] for name, table in _SCHEMA["tables"].items()}
