from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.values import stored_source
from unseam.rewrites.fusion.affine import (
    as_affine,
    is_static,
    links_before,
    moved_again,
    variable_operand,
)
from unseam.rewrites.rewrite import Context, Exactness, Example, need, produced_by, require, rewrite

_SCORES = "DIV(BATCH_MATMUL(f32[1, 2, 32, 8], f32[1, 2, 8, 32]), 2.828)"


@rewrite(
    "scale-before-product",
    Exactness.ROUNDING,
    on="DIV MUL",
    order=60,
    examples=[Example("xnnpack", _SCORES), Example("gpu", _SCORES)],
)
def scale_before_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Scale the smaller operand of a matrix product instead of its result.

        BATCH_MATMUL(q, k) * s  ->  BATCH_MATMUL(q * s, k)

    In attention the queries are far fewer than the scores, and the scale can then fold into the
    weights that make them. Only a factor below 1 moves, as it cannot make float16 overflow.
    """
    scale = need(as_affine(op), "it does not scale floats by a constant").scale
    require(scale.size == 1 and 0 < abs(scale.item()) < 1, "it is not by one factor below 1")
    chain = links_before(op)
    product = produced_by(variable_operand(chain[0]), "BATCH_MATMUL")
    require(not any(map(as_affine, chain[:-1])), "other arithmetic lies between")
    plain = all(x.dtype is DType.FLOAT32 and not stored_source(x) for x in product.inputs)
    require(plain and is_static(product), "the product is not of two computed, static floats")
    operands = list(product.inputs)
    smaller = operands[1].size < operands[0].size
    operands[smaller] = b.op("MUL", operands[smaller], scale.item())
    return b.activate(moved_again(b, b.again(product, *operands), chain), op.activation)
