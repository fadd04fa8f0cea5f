import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.rewrites.fusion.affine import (
    ARITHMETIC,
    CHAIN_LIMIT,
    Affine,
    as_affine,
    sole_reader,
    variable_operand,
)
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_BATCH_NORM = "ADD(MUL(DIV(SUB(f32[1, 4, 4, 8], const(f32[8])), 0.7), const(f32[8])), 0.5)"


@rewrite(
    "merge-scales",
    Exactness.ROUNDING,
    on=ARITHMETIC,
    order=61,
    examples=[Example("xnnpack", _BATCH_NORM), Example("gpu", _BATCH_NORM)],
)
def merge_scales(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace a chain of float arithmetic with constants by one scale and one shift.

        ((x - m) / d) * g + t  ->  x * (g / d) + (t - m * g / d)

    Very large constants, such as those of attention masks, are left as they are: regrouping would
    round the small terms away.
    """
    steps = [need(as_affine(op), "it does not scale or shift floats by a constant")]
    x = variable_operand(op)
    while (earlier := x.producer) and sole_reader(x) and len(steps) < CHAIN_LIMIT:
        if earlier.activation != "NONE" or (step := as_affine(earlier)) is None:
            break
        steps.insert(0, step)
        x = variable_operand(earlier)
    shapes = [constant.shape for step in steps for constant in step]
    grows = math.prod(np.broadcast_shapes(*shapes)) > max(map(math.prod, shapes))
    require(len(steps) > 1, "it stands alone")
    require(not grows, "the constants vary along different axes")
    total = Affine()
    for step in steps:
        total = total.then(step)
    needed = [("MUL", total.scale)] * total.scales + [("ADD", total.shift)] * total.shifts
    require(len(needed) < len(steps), "it is one scale and one shift already")
    x = b.reshape(x, op.output.shape)
    for count, (op_type, constant) in enumerate(needed, 1):
        activation = op.activation if count == len(needed) else "NONE"
        x = b.op(
            op_type, x, b.constant(constant, DType.FLOAT32), fused_activation_function=activation
        )
    return x if needed else b.activate(x, op.activation)
