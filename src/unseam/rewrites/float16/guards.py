import math

import numpy as np

from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import made_by, readers
from unseam.ir.ranges import value_range
from unseam.lowering.functions import unless_zero
from unseam.rewrites.lowering.any_size import keeps_open_axes
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.float16.guards import (
    OP_TYPES,
    Guard,
    guarded_quotient,
    power_of,
    rises,
    weak_guard,
)

_ROUNDING = 0.005
_CLIPPED = "p = MINIMUM(MAXIMUM(f32[1, 8], 1e-7), 0.9999999); "


@rewrite(
    "restore-guard",
    Exactness.ROUNDING,
    on=OP_TYPES,
    clears="HALF004 HALF005",
    dynamic=True,
    examples=[
        Example("gpu", "LOG(MAXIMUM(f32[1, 8], 1e-10))"),
        Example("gpu", "x = f32[1, 8]; DIV(x, ADD(ABS(x), 1e-11))"),
        Example("gpu", _CLIPPED + "LOG(DIV(p, SUB(1.0, p)))"),
    ],
)
@keeps_open_axes
def restore_guard(op: Op, b: Builder, context: Context) -> Tensor:
    """Where float16 loses a guard against zero, put in the answer that the guard would give.

        LOG(MAXIMUM(x, e))  ->  MAXIMUM(LOG(MAXIMUM(x, e)), log(e)),  and the same for a root
        RSQRT(g)            ->  SELECT_V2(g == 0, 1 / sqrt(e), RSQRT(g)),  where g = x + e
        a / g               ->  a / SELECT_V2(g == 0, 6.1e-5, g)
        LOG(p / q)          ->  LOG(p) - LOG(q)

    The guard stays as it is, so float32 takes the other branch only at the pole, where `x` is
    exactly `-e`. In float16, an answer that does not fit becomes a large finite number, and so zero
    over zero is zero. Where float16 holds a root's guard only roughly, as it does 1e-7, the answer
    is put in at `g == e` too.
    """
    if op.type == "LOG" and (division := guarded_quotient(op)):
        difference = b.op("SUB", *(b.op("LOG", x) for x in division.inputs))
        return b.reshape(difference, op.output.shape)
    guard = need(weak_guard(op), "it has no guard that float16 would lose")
    x, least = _rebuilt(b, guard), guard.least
    if op.type == "DIV":
        logged = any(each.type == "LOG" and guarded_quotient(each) for each in readers(op.output))
        require(not logged, "the logarithm after it is cured instead")
        return b.again(op, op.inputs[0], unless_zero(b, x, x, max(least, HALF.least_normal)))
    y = b.again(op, x, *op.inputs[1:])
    power = need(power_of(op), "its power is computed")
    if rises(op):
        floor = math.log(least) if op.type == "LOG" else least**power
        return unless_zero(b, x, y, floor) if guard.ops else b.op("MAXIMUM", y, floor)
    at_guard = math.exp(min(power * math.log(least), math.log(HALF.largest - 1)))
    y = unless_zero(b, x, y, at_guard)
    held = float(np.float16(least))
    is_off = held and abs(held / least - 1) > _ROUNDING and at_guard < HALF.largest / 2
    return b.op("SELECT_V2", b.op("EQUAL", x, least), at_guard, y) if is_off else y


def _rebuilt(b: Builder, guard: Guard) -> Tensor:
    """The cure is right only behind the guard, so the guard's ops belong to the patch."""
    x = guard.ops[0].inputs[0] if guard.ops else _past_idle_test(guard.operand)
    for op in guard.ops:
        (x,) = b.add(op.copy([x, *op.inputs[1:]], [op.output.like()]))
    return x


def _past_idle_test(x: Tensor) -> Tensor:
    """A second guard, for values that the first rules out, would act in float16 alone."""
    select = x.producer if x.producer and x.producer.type in opset.SELECTS else None
    test = select and made_by(select["condition"], "LESS", "LESS_EQUAL")
    if not (select and test and select["if_false"].shape == x.shape):
        return x
    is_idle = value_range(test["left"])[0] > value_range(test["right"])[1]
    return select["if_false"] if is_idle else x
