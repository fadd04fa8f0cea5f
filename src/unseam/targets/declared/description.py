"""What a chain of target files says, with each file laid over the one that it extends."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from unseam.ir import DType, opset
from unseam.targets.compiled import Compiled
from unseam.targets.declared import limits
from unseam.targets.declared.rules import ROLES
from unseam.targets.rule import Check
from unseam.targets.target import NO_KERNEL, OnChip, Target
from unseam.textfile.toml import Value

FORMAT = 1
OP_TYPES = sorted(opset.BUILTINS - {"CUSTOM"})
TAKEN, REFUSED, UNKNOWN = "add", "remove", "unknown"

_QUANTISED_TYPES = (DType.INT8, DType.INT16, DType.UINT8)


def _line(value: Value) -> str:
    text = " ".join(value.text().split())
    if not (text and text.replace("\N{ZERO WIDTH JOINER}", "").isprintable()):
        raise value.expected("printable text")
    return text


def _name(value: Value) -> str:
    if not re.fullmatch(r"\w[\w .+-]{0,59}", value.text()):
        raise value.expected("a short name of letters, digits and hyphens")
    return value.text()


def _integers(value: Value) -> tuple[DType, ...]:
    valid = {str(dtype): dtype for dtype in _QUANTISED_TYPES}
    return tuple(valid[item.word(valid, "type for activations")] for item in value.items())


def _on_chip(value: Value) -> OnChip:
    keys = value.table("bytes", "holds", required=["bytes", "holds"])
    holds = keys["holds"].word(ROLES, "kind of tensor")
    return OnChip(keys["bytes"].integer(1), "weights" if holds == "weights" else "activations")


# The keys that each set one field of `Target`.
_FIELDS: dict[str, tuple[str, Callable[[Value], Any]]] = {
    "name": ("name", _name),
    "title": ("title", _line),
    "upstream": ("upstream", _line),
    "evidence": ("evidence", _line),
    "note": ("note", _line),
    "on_cpu": ("on_cpu", Value.flag),
    "integers": ("integers", _integers),
    "on_chip": ("on_chip", _on_chip),
    "compiled_op": ("compiled", lambda value: Compiled(_line(value))),
}
KEYS = ("extends", *_FIELDS, "ops", "partitions", "limits", "op")


@dataclass
class Description:
    base: Target  # a built-in target, or the blank one
    fields: dict[str, Any] = field(default_factory=dict)
    ops: dict[str, str] = field(default_factory=dict)  # TAKEN, REFUSED or UNKNOWN
    others_unknown: bool = False
    custom_ops: set[str] = field(default_factory=set)
    least_ops: int = 1
    # By op type, where None is every op.
    limits: dict[str | None, dict[str, Check]] = field(default_factory=dict)
    ignored: dict[str | None, set[str]] = field(default_factory=dict)

    def overlay(self, keys: dict[str, Value]) -> None:
        for own in ("name", "title", "evidence"):  # these describe one file
            self.fields.pop(own, None)
        for key, (name, read) in _FIELDS.items():
            if key in keys:
                self.fields[name] = read(keys[key])
        if "ops" in keys:
            self._read_ops(keys["ops"].table(TAKEN, REFUSED, UNKNOWN, "custom", "others"))
        if "partitions" in keys:
            self._read_partitions(keys["partitions"].table("max", "min_ops", "in_file_order"))
        if "limits" in keys:
            self._read_limits(keys["limits"], None)
        if "op" in keys:
            for op_type, table in keys["op"].table(*OP_TYPES, noun="builtin op").items():
                if self.status(op_type) != TAKEN:
                    raise table.error(f"the target does not take {op_type}; list it in ops.add.")
                self._read_limits(table, op_type)

    def status(self, op_type: str) -> str:
        if op_type in self.ops:
            return self.ops[op_type]
        kernels = (c for c in self.base.checks_for(op_type) if c.rule.code == NO_KERNEL)
        if all(op_type in check.limits["supported"] for check in kernels):
            return TAKEN
        return UNKNOWN if self.others_unknown else REFUSED

    def _read_ops(self, keys: dict[str, Value]) -> None:
        listed: dict[str, str] = {}
        for status in (key for key in keys if key in (TAKEN, REFUSED, UNKNOWN)):
            for item in keys[status].items():
                op_type = item.word(OP_TYPES, "builtin op")
                if listed.setdefault(op_type, status) != status:
                    raise item.error(f"{op_type} is in both {listed[op_type]} and {status}.")
        self.ops |= listed
        if "custom" in keys:
            self.custom_ops |= set(map(_line, keys["custom"].items()))
        if "others" in keys:
            self.others_unknown = keys["others"].word(("refused", UNKNOWN), "verdict") == UNKNOWN

    def _read_partitions(self, keys: dict[str, Value]) -> None:
        if "max" in keys:
            self.fields["max_partitions"] = keys["max"].integer() or None
        if "in_file_order" in keys:
            self.fields["in_file_order"] = keys["in_file_order"].flag()
        if "min_ops" in keys:
            self.least_ops = keys["min_ops"].integer(1)

    def _read_limits(self, table: Value, op_type: str | None) -> None:
        keys = table.table(*limits.KEYS, "ignore")
        self.limits.setdefault(op_type, {}).update(limits.read_limits(keys, op_type))
        if "ignore" in keys:
            checks = self.base.checks_for(op_type) if op_type else self.base.checks
            codes = sorted({check.rule.code for check in checks})
            found = {item.word(codes, "inherited rule") for item in keys["ignore"].items()}
            self.ignored.setdefault(op_type, set()).update(found)
