import math

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.ir.values import real_value
from unseam.lowering.terms import Term
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    constant_ints,
    need,
    produced_by,
    require,
    rewrite,
)

_ENERGY = "x = f32[1, 96, 96, 8]; s = SUM(ABS(x), [1, 2, 3], keep_dims=True); "
_GUARDS = ("ADD", "MAXIMUM")  # with a constant, they keep a sum away from zero
_LARGE = 32768.0  # a sum below this is used as it is


@rewrite(
    "rescale-sum",
    Exactness.ROUNDING,
    on="DIV LOG MUL RSQRT SQRT SUM",
    clears="HAZ190",
    always=True,
    examples=[
        Example("gpu", _ENERGY + "MUL(x, RSQRT(ADD(s, 1e-3)))"),
        Example("gpu", _ENERGY + "MUL(s, 1e-4)"),
        Example("gpu", _ENERGY + "LOG(s), SQRT(MAXIMUM(s, 1.0)), DIV(x, s)"),
    ],
    together=lambda op: _other_readers(op),
)
def rescale_sum(op: Op, b: Builder, context: Context) -> Tensor:
    """Take the mean where a long sum is only scaled down again, so that it fits float16.

        SUM(x) / n         ->  MEAN(x)
        RSQRT(SUM(x) + e)  ->  RSQRT(MEAN(x) + e / n) * (1 / sqrt(n)), where the sum is large

    A GPU adds in float32 inside the kernel; it is the stored sum that overflows. A small sum is
    used as it is, since float16 would lose its mean, and `e / n` too.
    """
    require(op.type != "SUM", "the sum itself is used, and it may not fit float16")
    require(op.output.dtype is DType.FLOAT32, "it is not float32")
    require(op.activation in ACTIVATION_RANGES, f"it has a fused {op.activation}")
    source, factor = _scaled_operand(op)
    total, guard = _sum_behind(source)
    x = total.inputs[0]
    require(not x.is_dynamic and x.size > total.output.size > 0, "its number of terms is not fixed")
    count, axes = x.size // total.output.size, constant_ints(total["axis"], "axis")
    mean = b.op("MEAN", x, axes, keep_dims=total.options["keep_dims"])
    if factor is not None:
        require(np.all(np.abs(factor) < 1), "it does not scale the sum down")
        if not guard and factor.size == 1 and np.float32(factor.item()) == np.float32(1 / count):
            return b.activate(b.reshape(mean, op.output.shape), op.activation)
    require(context.findings(total), "the sum fits float16")
    capped = small = b.op("MINIMUM", b.again(total, *total.inputs), _LARGE)
    if guard:
        constant = _beside_constant(guard)[1]
        small = b.op(guard.type, capped, np.asarray(constant, np.float32))
        # Beside a large sum, a small addend changes no bit.
        if guard.type != "ADD" or np.abs(constant).max() > _LARGE * 2**-25:
            mean = b.op(guard.type, mean, np.asarray(constant / count, np.float32))
    fits = b.op("LESS", b.op("MAXIMUM", b.op("ABS", small), capped), _LARGE)
    as_it_was = b.op(op.type, *(small if each is source else each for each in op.inputs))
    chosen = b.op("SELECT_V2", fits, as_it_was, _from_mean(op, Term(b, mean), count, factor).tensor)
    return b.activate(chosen, op.activation)


def _from_mean(op: Op, mean: Term, count: int, factor: Array | None) -> Term:
    """The count goes in as two roots, since float16 holds neither it nor its reciprocal."""
    root = math.sqrt(count)
    match op.type:
        case "LOG":
            return mean.op("LOG") + math.log(count)
        case "SQRT" | "RSQRT":
            return mean.op(op.type) * (root if op.type == "SQRT" else 1 / root)
    if factor is None:
        return Term(mean.builder, op.inputs[0]) * (1 / root) / (mean * root)
    return mean * (factor * root) * root


def _scaled_operand(op: Op) -> tuple[Tensor, Array | None]:
    """The operand that may be a sum, and the constant that multiplies it, if any."""
    if op.type not in ("MUL", "DIV"):
        return op.inputs[0], None
    if op.type == "MUL":
        return _beside_constant(op)
    divisor = real_value(op["right"])
    if divisor is None:
        return op["right"], None
    require(divisor.all(), "it divides by zero")
    return op.inputs[0], 1 / divisor.astype(np.float64)


def _beside_constant(op: Op) -> tuple[Tensor, Array]:
    left, right = op.inputs
    if (value := real_value(right)) is not None:
        return left, value
    return right, need(real_value(left), "neither operand is constant")


def _sum_behind(x: Tensor) -> tuple[Op, Op | None]:
    """The SUM that makes `x`, and the guard between them, if any."""
    op = produced_by(x, "SUM", *_GUARDS)
    if op.type == "SUM":
        return op, None
    require(op.activation == "NONE", "the sum passes through an activation")
    return produced_by(_beside_constant(op)[0], "SUM"), op


def _other_readers(op: Op) -> list[Op]:
    """The sum goes only once all that read it have been rewritten."""
    try:
        total = _sum_behind(_scaled_operand(op)[0])[0].output
    except NotApplicable:
        return []
    readers = [
        last
        for reader in total.consumers
        for last in (reader.output.consumers if reader.type in _GUARDS else [reader])
    ]
    return [other for other in readers if other is not op and rescale_sum.covers(other.type)]
