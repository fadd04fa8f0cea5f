import math

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.values import real_value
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

_ENERGY = "x = f32[1, 96, 96, 8]; s = SUM(SQUARE(x), [1, 2, 3], keep_dims=True); "
_GUARDS = ("ADD", "MAXIMUM")  # with a constant, they keep a sum away from zero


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

        RSQRT(SUM(x) + e)  ->  RSQRT(MEAN(x) + e / n) * (1 / sqrt(n))

    A GPU adds in float32 inside the kernel; it is the stored sum that overflows.
    """
    require(op.type != "SUM", "the sum itself is used, and it may not fit float16")
    require(op.output.dtype is DType.FLOAT32, "it is not float32")
    source, factor = _scaled_operand(op)
    mean, count = _mean_of(b, source)
    match op.type:
        case "LOG":
            return b.op("ADD", b.op("LOG", mean), math.log(count))
        case "SQRT" | "RSQRT":
            return b.op("MUL", b.op(op.type, mean), count ** (0.5 if op.type == "SQRT" else -0.5))
    if factor is None:
        scaled = b.op("MUL", b.op("DIV", op.inputs[0], mean), 1 / count)
    elif factor.size == 1 and abs(factor.item() * count - 1) < 1e-6:
        scaled = b.reshape(mean, op.output.shape)
    else:
        require(np.all(np.abs(factor) < 1), "it does not scale the sum down")
        scaled = b.op("MUL", mean, np.asarray(factor * count, np.float32))
    return b.activate(scaled, op.activation)


def _scaled_operand(op: Op) -> tuple[Tensor, Array | None]:
    """The operand that may be a sum, and the constant that multiplies it, if any."""
    if op.type not in ("MUL", "DIV"):
        return op.inputs[0], None
    if op.type == "MUL":
        return _beside_constant(op)
    divisor = real_value(op.inputs[1])
    if divisor is None:
        return op.inputs[1], None
    require(divisor.all(), "it divides by zero")
    return op.inputs[0], 1 / divisor.astype(np.float64)


def _beside_constant(op: Op) -> tuple[Tensor, Array]:
    left, right = op.inputs
    if (value := real_value(right)) is not None:
        return left, value
    return right, need(real_value(left), "neither operand is constant")


def _mean_of(b: Builder, total: Tensor) -> tuple[Tensor, int]:
    """`total` over its number of terms, and that number."""
    op = produced_by(total, "SUM", *_GUARDS)
    if op.type == "SUM":
        x = op.inputs[0]
        require(not x.is_dynamic and x.size > total.size > 0, "its number of terms is not fixed")
        axes = constant_ints(op.inputs[1], "axis")
        return b.op("MEAN", x, axes, keep_dims=op.options["keep_dims"]), x.size // total.size
    inner, guard = _beside_constant(op)
    produced_by(inner, "SUM")
    require(op.activation == "NONE", "the sum passes through an activation")
    mean, count = _mean_of(b, inner)
    return b.op(op.type, mean, np.asarray(guard / count, np.float32)), count


def _other_readers(op: Op) -> list[Op]:
    """The sum goes only once all that read it have been rewritten."""
    try:
        total = _scaled_operand(op)[0]
        if (step := produced_by(total, "SUM", *_GUARDS)).type != "SUM":
            total = produced_by(_beside_constant(step)[0], "SUM").output
    except NotApplicable:
        return []
    readers = [
        last
        for reader in total.consumers
        for last in (reader.output.consumers if reader.type in _GUARDS else [reader])
    ]
    return [other for other in readers if other is not op and rescale_sum.covers(other.type)]
