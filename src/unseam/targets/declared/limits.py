"""The keys of `[limits]` and `[op.NAME]`, each read into a rule and its settings."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from unseam.ir import DType, opset
from unseam.ir.declaration import DECLARED
from unseam.targets import common
from unseam.targets.declared import rules
from unseam.targets.rule import Check
from unseam.textfile.toml import Value

_TYPES = {str(dtype): dtype for dtype in DType}
_MOST_ENUM_MEMBERS = 64
_UNBOUNDED = 2**31  # options are 32-bit


def element_types(value: Value) -> list[DType]:
    return [_TYPES[name] for name in _words(value, _TYPES, "element type")]


def _words(value: Value, valid: Collection[str], noun: str) -> list[str]:
    return [item.word(valid, noun) for item in value.items()]


def computed_types(allowed: Collection[DType]) -> Check:
    return common.element_type.on(allowed=allowed, constants=False)


def _constant_inputs(value: Value) -> Check:
    roles = {item.integer(): f"input at position {item.data}" for item in value.items()}
    return common.constant_operand.on(inputs=roles, through_dequantize=True)


_READERS: dict[str, Callable[[Value], Check]] = {
    "types": lambda value: computed_types(element_types(value)),
    "weight_types": lambda value: common.element_type.on(
        opset.PRODUCTS - {"BATCH_MATMUL"}, allowed=element_types(value), inputs=[1]
    ),
    "weight_scales": lambda value: rules.weight_scales.on(
        allowed=_words(value, rules.SCALES, "kind of scale")
    ),
    "symmetric": lambda value: rules.zero_point.on(
        symmetric=_words(value, rules.ROLES, "kind of tensor")
    ),
    "same_scale": lambda value: rules.rescaling.on(None if value.flag() else ()),
    "max_rank": lambda value: common.max_rank.on(limit=value.integer()),
    "max_dimension": lambda value: rules.max_dimension.on(limit=value.integer(1)),
    "max_elements": lambda value: rules.max_elements.on(limit=value.integer(1)),
    "max_version": lambda value: common.op_version.on(newest=value.integer(1)),
    "constant_inputs": _constant_inputs,
}
KEYS = (*_READERS, "options")


def read_limits(keys: dict[str, Value], op_type: str | None) -> dict[str, Check]:
    """A check for each limit, on one op type or on all. Each option is a limit of its own."""
    checks = {key: _READERS[key](value) for key, value in keys.items() if key in _READERS}
    if "options" in keys:
        checks |= _options(keys["options"], opset.BUILTINS if op_type is None else [op_type])
    if op_type is None:
        return checks
    if "weight_types" in checks and not checks["weight_types"].covers(op_type):
        raise keys["weight_types"].error(f"{op_type} has no weights; types limits its data.")
    return {
        key: replace(check, op_types=frozenset([op_type] if check.covers(op_type) else []))
        for key, check in checks.items()
    }


def _options(table: Value, op_types: Collection[str]) -> dict[str, Check]:
    defaults: dict[str, dict[str, Any]] = {}  # by option, then by op type
    for op_type in sorted(op_types):
        options = DECLARED[op_type].options_table
        for name, default in opset.default_options(options).items():
            is_plain = isinstance(default, str | int | float)
            if is_plain and name not in opset.subgraph_options(options):
                defaults.setdefault(name, {})[op_type] = default
    checks = {}
    for name, value in table.table(*defaults, noun="option").items():
        limit: dict[str, Any] = {name: _allowed(name, next(iter(defaults[name].values())), value)}
        checks[f"options.{name}"] = common.option_value.on(defaults[name], **limit)
    return checks


def _allowed(name: str, default: Any, value: Value) -> Collection[Any]:
    if isinstance(default, DType):
        return element_types(value)
    if isinstance(default, str):
        members = (opset.option_from_file(name, number) for number in range(_MOST_ENUM_MEMBERS))
        return _words(value, [each for each in members if isinstance(each, str)], name)
    if isinstance(default, bool):
        return [item.flag() for item in value.items()]
    if isinstance(default, float):
        with np.errstate(over="ignore"):  # a model holds its options in float32
            return [float(np.float32(item.number(None))) for item in value.items()]
    if not isinstance(value.data, dict):
        return [item.integer(None) for item in value.items()]
    bounds = {key: bound.integer(None) for key, bound in value.table("min", "max").items()}
    allowed = range(bounds.get("min", -_UNBOUNDED), bounds.get("max", _UNBOUNDED) + 1)
    if not allowed:
        raise value.error(f"the min of {name} is above its max.")
    return allowed
