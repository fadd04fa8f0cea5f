"""A JSON Schema for each command's `--format json`, generated from its result's dataclasses.

A field's description is the text in its `Annotated` type.
"""

import collections.abc
import inspect
import types
import typing
from dataclasses import fields, is_dataclass
from enum import Enum
from importlib import import_module
from typing import Any, TypeAlias, get_args, get_origin, get_type_hints

from unseam.errors import UnseamError
from unseam.report.as_json import SCHEMA
from unseam.textfile.toml import nearest_hint

Schema: TypeAlias = dict[str, Any]

# The dataclass whose fields each command prints, as `module:class` under `unseam`.
RESULTS = {
    "check": "api.check:CheckResult",
    "fix": "api.fix_result:FixResult",
    "verify": "diagnose.result:VerifyResult",
    "bench": "benchmark.result:BenchResult",
    "compile": "plan.result:CompileResult",
    "run": "report.run_summary:RunSummary",
    "arena": "memory.arena.result:ArenaResult",
    "explain": "api.explain:Page",
    "targets": "report.listings:Listing",
    "profile": "api.profile:ProfileResult",
    "demo": "report.listings:Demo",
    "schema": "report.listings:Schemas",
    "completion": "report.listings:CompletionScript",
}

_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}


def json_schema(command: str) -> Schema:
    """Objects take further fields, since a later release may add some."""
    if command not in RESULTS:
        raise UnseamError(f"there is no schema for {command!r}. {nearest_hint(command, RESULTS)}")
    module, _, name = RESULTS[command].partition(":")
    generator = _Generator()
    top = generator.object(getattr(import_module(f"unseam.{module}"), name))
    top["properties"] = {"schema": {"const": SCHEMA}, **top["properties"]}
    top["required"] = ["schema", *top["required"]]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"unseam {command} --format json",
        **top,
        "$defs": dict(sorted(generator.definitions.items())),
    }


class _Generator:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}
        self._names: dict[type, str] = {}

    def object(self, kind: type) -> Schema:
        hints, annotated = get_type_hints(kind), get_type_hints(kind, include_extras=True)
        properties = {}
        for name in (field.name for field in fields(kind)):
            # `plain_fields` writes an unbounded error as null.
            is_error = (name, hints[name]) == ("error", float)
            properties[name] = self._schema(float | None if is_error else hints[name])
            if get_origin(annotated[name]) is typing.Annotated:
                properties[name]["description"] = get_args(annotated[name])[1]
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        text = inspect.getdoc(kind) or ""
        is_written = text and not text.startswith(f"{kind.__name__}(")  # dataclasses make one up
        return {"description": " ".join(text.split()), **schema} if is_written else schema

    def _schema(self, hint: Any) -> Schema:
        origin, arguments = get_origin(hint), get_args(hint)
        if hint is Any:
            return {}
        if hint in _SCALARS:
            return {"type": _SCALARS[hint]}
        if origin in (types.UnionType, typing.Union):
            return {"anyOf": list(map(self._schema, arguments))}
        if origin is typing.Literal:
            return {"enum": list(arguments)}
        if origin in (dict, collections.abc.Mapping):
            return {"type": "object", "additionalProperties": self._schema(arguments[1])}
        if origin is tuple and ... not in arguments:
            items = list(map(self._schema, arguments))
            return {"type": "array", "prefixItems": items, "minItems": len(items)}
        if origin in (list, tuple, collections.abc.Sequence):
            return {"type": "array", "items": self._schema(arguments[0])}
        if isinstance(hint, type) and issubclass(hint, Enum):
            return {"enum": [member.value for member in hint]}
        if isinstance(hint, type) and is_dataclass(hint):
            return {"$ref": f"#/$defs/{self._defined(hint)}"}
        raise TypeError(f"{hint} has no JSON form")

    def _defined(self, kind: type) -> str:
        if kind not in self._names:
            is_taken = kind.__name__ in self._names.values()
            name = self._names[kind] = f"{kind.__module__}." * is_taken + kind.__name__
            self.definitions[name] = self.object(kind)
        return self._names[kind]
