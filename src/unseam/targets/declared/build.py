"""A description as a `Target`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from unseam.ir import DType, Op
from unseam.targets import common, prepare
from unseam.targets.declared import limits, rules
from unseam.targets.declared.description import OP_TYPES, REFUSED, UNKNOWN, Description
from unseam.targets.rule import Check, Effect
from unseam.targets.target import NO_KERNEL, Choice, Target

BLANK = Target(
    name="",
    title="",
    upstream="no stated version",
    evidence="",
    checks=[
        common.unsupported_op.on(supported=()),
        common.invalid_model.on(),
        common.custom_op.on("CUSTOM"),
        common.unresolved_custom_op.on("CUSTOM"),
        common.flex_op.on("CUSTOM"),
        common.unresolved_flex_op.on("CUSTOM"),
        common.dynamic_shape.on(prepare.SIZED_BY_VALUES),
    ],
    max_partitions=None,
    on_cpu=False,
    least_runtime=None,
)
"""What a file extends by default: no op, and what LiteRT itself asks of a model."""


def build(described: Description, name: str, source: str) -> Target:
    """The base's real delegate is no judge of the result, so it has none."""
    base = described.base
    defaults: dict[str, Any] = {
        "name": name,
        "title": f"A variant of {base.name}" if base.name else "A declared target",
        "evidence": "as its file declares" + (f", on top of {base.name}" if base.name else ""),
    }
    return replace(
        base,
        **(defaults | described.fields),
        checks=[*_kernels(described), *_inherited(described), *_declared(described)],
        choose=_with_least_size(base.choose, described.least_ops),
        keeps=_policy_in_words(described),
        engine=None,
        tool=None,
        source=source,
    )


def _policy_in_words(described: Description) -> str:
    if described.least_ops > 1:
        cap = described.fields.get("max_partitions", described.base.max_partitions)
        kept = "every partition" if cap is None else f"up to {cap} of the partitions"
        return f"{kept} of {described.least_ops} ops or more"
    return "" if "max_partitions" in described.fields else described.base.keeps


def _having(described: Description, status: str) -> frozenset[str]:
    return frozenset(op_type for op_type in OP_TYPES if described.status(op_type) == status)


def _kernels(described: Description) -> list[Check]:
    refused, unknown = _having(described, REFUSED), _having(described, UNKNOWN)
    offered = frozenset(OP_TYPES) - refused
    # By exemption, so that it also meets ops that are newer than this version of LiteRT.
    lacking = common.unsupported_op.on(unless=" ".join({*offered, "CUSTOM"}), supported=offered)
    return [lacking, rules.unknown_op.on(unknown)]


def _inherited(described: Description) -> Iterator[Check]:
    everywhere = described.ignored.get(None, set()) | {NO_KERNEL}
    for check in described.base.checks:
        if check.rule.code in everywhere:
            continue
        exempt = {op for op, codes in described.ignored.items() if op and check.rule.code in codes}
        if check.rule.effect is Effect.UNKNOWN and check.rule.code.startswith("OP"):
            exempt |= described.ops.keys()  # the file settles what the base left open
        for part in _parts(_with_custom_ops(check, described.custom_ops)):
            replaced = {
                op_type
                for op_type, own in described.limits.items()
                if any(_replaces(limit, part, op_type) for limit in own.values())
            }
            if None not in replaced:
                yield _exempting(part, exempt | {op_type for op_type in replaced if op_type})


def _parts(check: Check) -> list[Check]:
    """A limit on one option must leave those on the others alone."""
    if check.rule is not common.option_value:
        return [check]
    return [replace(check, limits={name: values}) for name, values in check.limits.items()]


def _replaces(limit: Check, inherited: Check, op_type: str | None) -> bool:
    """A limit for every op leaves alone what the base says of particular ones."""
    if limit.rule is not inherited.rule:
        return False
    if limit.rule is common.option_value:
        return op_type is not None and limit.limits.keys() == inherited.limits.keys()
    if limit.rule is common.element_type and _is_of_weights(limit) != _is_of_weights(inherited):
        return False
    return op_type is not None or inherited.op_types is None


def _is_of_weights(check: Check) -> bool:
    return list(check.limits.get("inputs") or ()) == [1]


def _with_custom_ops(check: Check, names: set[str]) -> Check:
    if check.rule is common.custom_op:
        return replace(check, limits={"supported": {*check.limits.get("supported", ()), *names}})
    if check.rule is common.unresolved_custom_op:
        known = check.limits.get("registered", common.STOCK_CUSTOM_OPS)
        return replace(check, limits={"registered": {*known, *names}})
    return check


def _declared(described: Description) -> Iterator[Check]:
    general = dict(described.limits.get(None, {}))
    if integers := described.fields.get("integers"):
        general.setdefault("types", limits.computed_types({*integers, DType.INT32, DType.BOOL}))
    particular = {op_type: own for op_type, own in described.limits.items() if op_type}
    for key, check in general.items():
        yield _exempting(check, {op_type for op_type, own in particular.items() if key in own})
    for own in particular.values():
        yield from own.values()


def _exempting(check: Check, op_types: set[str]) -> Check:
    return replace(check, exempt=check.exempt | op_types) if op_types else check


def _with_least_size(
    choose: Callable[[Choice], set[Op]], least_ops: int
) -> Callable[[Choice], set[Op]]:
    def choose_large(choice: Choice) -> set[Op]:
        return {
            op for part in choice.split(choose(choice)) if len(part) >= least_ops for op in part
        }

    return choose_large if least_ops > 1 else choose
