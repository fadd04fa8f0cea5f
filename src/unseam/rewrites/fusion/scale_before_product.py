from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.floats import HALF
from unseam.ir.values import stored_source
from unseam.rewrites.fusion.affine import (
    as_affine,
    is_static,
    links_before,
    moved_again,
    variable_operand,
)
from unseam.rewrites.fusion.regrouping import require_no_pole
from unseam.rewrites.rewrite import Context, Exactness, Example, need, produced_by, require, rewrite

_SCORES = "DIV(BATCH_MATMUL(f32[1, 2, 32, 8], f32[1, 2, 8, 32]), 2.828)"


@rewrite(
    "scale-before-product",
    Exactness.ROUNDING,
    on="DIV MUL",
    order=60,
    examples=[Example("xnnpack", _SCORES)],
)
def scale_before_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Scale the smaller operand of a matrix product instead of its result.

        BATCH_MATMUL(q, k) * s  ->  BATCH_MATMUL(q * s, k)

    In attention the queries are far fewer than the scores, and the scale can then fold into the
    weights that make them. Only a factor a little below 1 moves, so that nothing overflows, and
    none for a target that may compute in float16, where small queries would vanish.
    """
    scale = need(as_affine(op), "it does not scale floats by a constant").scale
    require(
        scale.size == 1 and HALF.least_normal < abs(scale.item()) < 1,
        "it is not by a moderate factor",
    )
    chain = links_before(op)
    product = produced_by(variable_operand(chain[0]), "BATCH_MATMUL")
    require(not any(map(as_affine, chain[:-1])), "other arithmetic lies between")
    plain = all(x.dtype is DType.FLOAT32 and not stored_source(x) for x in product.inputs)
    require(plain and is_static(product), "the product is not of two computed, static floats")
    require(not context.may_use_float16, "a small operand could vanish in float16")
    require_no_pole(op.output, context)
    operands = list(product.inputs)
    smaller = operands[1].size < operands[0].size
    operands[smaller] = b.op("MUL", operands[smaller], scale.item())
    return b.activate(moved_again(b, b.again(product, *operands), chain), op.activation)
