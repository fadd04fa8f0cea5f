"""Write `src/unseam/ir/schema.json` from the FlatBuffers API in the installed ai-edge-litert.

A field is `[name, slot, kind, default]`. A kind is a `struct` letter, `str`, a table's name,
`|Union`, or `[` and the kind of a vector's elements.
"""

import inspect
import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as api

DESTINATION = Path(__file__).parents[1] / "src/unseam/ir/schema.json"
LETTERS = {
    "Bool": "?", "Int8": "b", "Uint8": "B", "Int16": "h", "Uint16": "H", "Int32": "i",
    "Uint32": "I", "Int64": "q", "Uint64": "Q", "Float32": "f", "Float64": "d",
}  # fmt: skip


def _find(pattern: str, text: str) -> tuple[str, ...]:
    match = re.search(pattern, text)
    if match is None:
        raise SystemExit(f"the generated API has changed: no {pattern!r} in\n{text}")
    return match.groups()


def _offset_kind(table: str, field: str, source: dict[str, str]) -> str:
    reader = _find(rf"(?s)def {field}\(self(.*?)(?:\n\n|$)", source[table])[0]
    if ".Union(" in reader:
        return "|" + _find(rf"(\w+)Creator\([^,]+, \w+\.{field}\(\)\)", source[table + "T"])[0]
    if ".String(" in reader:
        kind = "str"
    elif ".Indirect(" in reader:
        kind = _find(r"obj = (\w+)\(\)", reader)[0]
    else:
        kind = LETTERS[_find(r"number_types\.(\w+)Flags, a", reader)[0]]
    return "[" + kind if ".Vector(" in reader else kind


def _table(table: str, source: dict[str, str]) -> dict[str, Any]:
    fields = []
    adders = rf"def {table}Add(\w+)\(builder, \w+\):\s+builder\.Prepend(\w+)Slot\((\d+), .*, (.+)\)"
    for field, width, slot, literal in re.findall(adders, source[""]):
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower()
        if width in LETTERS:
            default = bool(int(literal)) if width == "Bool" else json.loads(literal)
            fields.append([name, int(slot), LETTERS[width], default])
        else:
            fields.append([name, int(slot), _offset_kind(table, field, source), None])
    slots = _find(rf"def {table}Start\(builder\):\s+builder\.StartObject\((\d+)\)", source[""])[0]
    return {"slots": int(slots), "fields": fields}


def schema_text() -> str:
    """The contents of the schema file: one line per enum or table, so that diffs are readable."""
    module = inspect.getsource(api)
    source = dict(re.findall(r"(?ms)^class (\w+)\(object\):(.*?)(?=^\S|\Z)", module))
    names = list(source)
    source[""] = module
    tables = {name: _table(name, source) for name in names if name + "T" in source}
    enums = {
        name: {key: value for key, value in vars(getattr(api, name)).items() if key[0] != "_"}
        for name in names
        if name not in tables and name[:-1] not in tables
    }

    def section(entries: dict[str, Any]) -> str:
        return ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())

    return (
        f'{{"litert": "{version("ai-edge-litert")}",\n'
        f' "enums": {{\n{section(enums)}}},\n "tables": {{\n{section(tables)}}}}}\n'
    )


if __name__ == "__main__":
    DESTINATION.write_text(schema_text(), encoding="utf-8")
