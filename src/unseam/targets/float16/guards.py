"""Small constants that keep an operand away from zero, where the op has a pole."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unseam.ir import Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import is_real, made_by, scalar
from unseam.ir.ranges import value_range
from unseam.ir.values import real_value, stored_source
from unseam.targets.float16 import norms
from unseam.targets.rule import Effect, Example, rule

OP_TYPES = opset.names("DIV LOG POW RSQRT SQRT")

_PASSING = opset.RESHAPES | opset.names("BROADCAST_TO TILE TRANSPOSE")
_REACH = 6


class Guard(NamedTuple):
    operand: Tensor
    least: float  # what the operand is where it would have been zero
    in_float16: float  # the same, once the constants are rounded
    ops: tuple[Op, ...] = ()  # from the one that adds it; none if the operand is proved never less


def weak_guard(op: Op) -> Guard | None:
    """The guard of the op's pole, if float16 cannot be trusted with it."""
    power = power_of(op)
    if not is_real(op.output) or not power or power >= 1 or norms.is_part_of_norm(op):
        return None
    operand = op["right"] if op.type == "DIV" else op.data
    guard = guard_of(operand)
    if guard is None or guard.in_float16 >= HALF.least_normal or _is_restored(op, operand):
        return None
    if power > 0 and guard.least**power < HALF.least:
        return None
    return guard


def power_of(op: Op) -> float | None:
    """Of the operand that is guarded. A logarithm counts as a negative one."""
    return scalar(op["right"]) if op.type == "POW" else 0.5 if op.type == "SQRT" else -0.5


def guard_of(operand: Tensor) -> Guard | None:
    if stored_source(operand):
        return None
    if (least := value_range(operand)[0]) > 0:
        return Guard(operand, least, value_range(operand, rounded_to=np.float16)[0])
    return _added_guard(operand, _REACH)


def _added_guard(x: Tensor, reach: int) -> Guard | None:
    """A small constant that is added to something whose sign is not known."""
    op = x.producer
    if op is None or not reach or op.activation != "NONE":
        return None
    if op.type in _PASSING or op.type == "SQRT":
        inner, power = _added_guard(op.inputs[0], reach - 1), 0.5 if op.type == "SQRT" else 1
        return inner and Guard(x, inner.least**power, inner.in_float16**power, (*inner.ops, op))
    # Converters fold such a constant into the bias of a layer, such as a bank of mel filters.
    addends = {"ADD": op.inputs, "CONV_2D": op.inputs[2:], "FULLY_CONNECTED": op.inputs[2:]}
    for value in map(real_value, addends.get(op.type, ())):
        if value is not None and value.size and 0 < value.min() == value.max() < HALF.least_normal:
            return Guard(x, float(value.min()), float(np.float16(value.min())), (op,))
    return None


def guarded_quotient(logarithm: Op) -> Op | None:
    """The DIV of a log-odds, if both its sides are positive and it can leave float16's range."""
    division = made_by(logarithm.inputs[0], "DIV")
    if division is None or not is_real(division.output) or stored_source(division["right"]):
        return None
    (low, high), (least, _) = map(value_range, division.inputs)
    return division if low > 0 and least > 0 and HALF.largest < high / least < math.inf else None


def _is_restored(op: Op, operand: Tensor) -> bool:
    """Whether the pole is dealt with: by a test for zero, or by a floor on a rising result."""
    if op.type == "DIV":
        return _tests_for_zero(made_by(operand, "SELECT_V2"))
    return bool(op.output.consumers) and all(
        _tests_for_zero(reader) or (rises(op) and reader.type == "MAXIMUM")
        for reader in op.output.consumers
    )


def rises(op: Op) -> bool:
    return op.type == "LOG" or _is_root(op)


def _is_root(op: Op) -> bool:
    return (power_of(op) or 0) > 0


def _tests_for_zero(selection: Op | None) -> bool:
    if selection is None or selection.type != "SELECT_V2":
        return False
    test = made_by(selection.inputs[0], "EQUAL")
    return test is not None and scalar(test["right"]) == 0


@rule(
    "HALF004",
    "guard against zero is lost",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "x = f32[1, 8]; DIV(x, ADD(ABS(x), 1e-3))",
        "x = f32[1, 8]; DIV(x, ADD(ABS(x), 1e-11))",
        ([0, 1, -2],),
    ),
)
def lost_guard(op: Op) -> Iterator[str]:
    """A small constant keeps this op away from zero, and float16 rounds that constant away.

    So silence or padding gives an infinity or NaN. `log(max(x, 1e-10))`, `x / (|x| + 1e-11)` and
    a clip at `1 - 1e-7` all meet this. A larger constant would change the answers; the op's answer
    at the guard can be put back instead.
    """
    if (guard := weak_guard(op)) and guard.in_float16 <= 0 and not _is_root(op):
        yield "the constant that keeps it from zero is lost in float16"


@rule(
    "HALF005",
    "guard against zero is faint",
    Effect.RISK,
    example=Example(
        "gpu",
        "LOG(ADD(ABS(f32[1, 8]), 1e-3))",
        "p = MINIMUM(f32[1, 8], 1.0); LOG(DIV(MAXIMUM(p, 1e-5), MAXIMUM(SUB(1.0, p), 1e-5)))",
        ([0, 0.5, 1],),
    ),
)
def faint_guard(op: Op) -> Iterator[str]:
    """A constant below 6.1e-5 keeps this op away from zero, as in `log(x + 1e-6)`.

    Float16 holds such a number only as a subnormal, which hardware is free to take for zero.
    Dividing by it can also overflow where the logarithm of the quotient would fit. Under a root, as
    in `sqrt(x + 1e-8)`, losing it gives zero for an answer that float16 holds.
    """
    if (guard := weak_guard(op)) and (guard.in_float16 > 0 or _is_root(op)):
        yield "the constant that keeps it from zero is subnormal in float16, or less"
    elif op.type == "LOG" and guarded_quotient(op):
        yield "the quotient before it can pass the 65,504 of float16"
