import math
from functools import reduce

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.patterns import sole_reader
from unseam.rewrites.fusion.affine import CHAIN_LIMIT, Affine, as_affine, variable_operand
from unseam.rewrites.fusion.regrouping import is_rounded, least_normal, require_no_pole
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_BATCH_NORM = """
x = TANH(f32[1, 4, 4, 8])
ADD(MUL(DIV(SUB(x, const(f32[8])), 0.7), const(f32[8])), 0.5)
"""


@rewrite(
    "merge-scales",
    Exactness.ROUNDING,
    on=opset.ARITHMETIC,
    order=61,
    examples=[Example("xnnpack", _BATCH_NORM), Example("gpu", _BATCH_NORM)],
)
def merge_scales(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace a chain of float arithmetic with constants by one scale and one shift.

        ((x - m) / d) * g + t  ->  x * (g / d) + (t - m * g / d)

    Ops stay as they are where rounding differently would show: ahead of a logarithm, a root, a
    power or a quotient; after a shift of values that can be exact, such as an input's; and beside
    a constant that is very large, like an attention mask's, or very small, like a guard.
    """
    need(as_affine(op), "it does not scale or shift floats by a constant")
    chain, x = [op], variable_operand(op)
    while (earlier := x.producer) and sole_reader(x) and len(chain) < CHAIN_LIMIT:
        if earlier.activation != "NONE" or (step := as_affine(earlier)) is None:
            break
        if step.shifts and not is_rounded(variable_operand(earlier)):
            break
        chain, x = [earlier, *chain], variable_operand(earlier)
    steps = list(filter(None, map(as_affine, chain)))
    shapes = [constant.shape for step in steps for constant in step]
    grows = math.prod(np.broadcast_shapes(*shapes)) > max(map(math.prod, shapes))
    require(len(steps) > 1, "it stands alone")
    require(not grows, "the constants vary along different axes")
    total = reduce(Affine.then, steps, Affine())
    vanishes = (total.scale != 0) & (np.abs(total.scale) < least_normal(context))
    require(not vanishes.any(), "its scale would be too small to hold")
    needed = [("MUL", total.scale)] * total.scales + [("ADD", total.shift)] * total.shifts
    require(len(needed) < len(steps), "it is one scale and one shift already")
    require_no_pole(op.output, context)
    x = b.reshape(x, op.output.shape)
    for count, (op_type, constant) in enumerate(needed, 1):
        activation = op.activation if count == len(needed) else "NONE"
        x = b.op(
            op_type, x, b.constant(constant, DType.FLOAT32), fused_activation_function=activation
        )
    return x if needed else b.activate(x, op.activation)
