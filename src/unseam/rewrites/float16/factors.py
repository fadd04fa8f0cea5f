import numpy as np

from unseam.ir import Array, Builder, Op, Tensor
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.lowering.any_size import keeps_open_axes
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.float16.masks import destinations

_LARGEST_STEP = 14  # a power of two that float16 holds as a normal number, and its inverse too


@rewrite(
    "split-factor",
    Exactness.ROUNDING,
    on="DIV MUL",
    clears="HALF002",
    dynamic=True,
    examples=[
        Example("gpu", "MUL(f32[1, 8], 1e5)"),
        Example("gpu", "DIV(f32[1, 8], 1e6)"),
        Example("gpu", "MUL(f32[1, 8], 1e-7)"),
    ],
)
@keeps_open_axes
def split_factor(op: Op, b: Builder, context: Context) -> Tensor:
    """Split a factor or a divisor that float16 cannot hold into several that it can.

        x * 1e6  ->  (x * 61.03515625) * 16384

    All but one are powers of two, so float32 rounds as before. In float16 the answer is then right
    wherever it fits, and zero stays zero.
    """
    users = destinations(op.output)
    is_mask = any(user and user.type == "SOFTMAX" and context.findings(user) for user in users)
    require(not is_mask, "it makes the mask of a SOFTMAX, which is cured there")
    at = int(stored_source(op["right"]) is not None)
    rest, steps = _split(need(real_value(op.inputs[at]), "neither operand is constant"))
    require(steps, "its constant fits float16")
    y = b.op(op.type, *((op["left"], rest) if at else (rest, op["right"])))
    for step in steps:
        y = b.op("MUL", y, np.asarray(1 / step) if at and op.type == "DIV" else step)
    return b.activate(y, op.activation)


def _split(value: Array) -> tuple[Array, list[Array]]:
    """What is left of each element, and the powers of two that were taken out of it."""
    steps: list[Array] = []
    while True:
        exponent = np.frexp(value)[1]
        outside = (exponent > _LARGEST_STEP + 1) | (exponent <= -_LARGEST_STEP)
        if not outside.any():
            return value, steps
        step = np.ldexp(np.float32(1), np.where(outside, np.sign(exponent) * _LARGEST_STEP, 0))
        steps.append(np.asarray(step, np.float32))
        value = np.asarray(value / step, np.float32)
