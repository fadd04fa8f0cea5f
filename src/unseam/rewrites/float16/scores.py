from unseam.ir import Builder, Op, Tensor
from unseam.ir.patterns import beside_scalar, made_by
from unseam.rewrites.lowering.any_size import keeps_open_axes
from unseam.rewrites.rewrite import Context, Exactness, Example, need, rewrite

_SCORES = "BATCH_MATMUL(f32[1, 2, 8, 16], f32[1, 2, 16, 8])"


@rewrite(
    "scale-queries",
    Exactness.ROUNDING,
    on="DIV MUL",
    clears="HALF008",
    dynamic=True,
    examples=[Example("gpu", f"SOFTMAX(DIV({_SCORES}, 4.0))")],
)
@keeps_open_axes
def scale_queries(op: Op, b: Builder, context: Context) -> Tensor:
    """Scale attention's queries, or its keys if they are fewer, in place of its scores.

        SOFTMAX(BATCH_MATMUL(q, k) * s)  ->  SOFTMAX(BATCH_MATMUL(q * s, k))

    The product then fits float16 wherever the scores do. A query small enough to vanish there adds
    too little to a score for SOFTMAX to tell.
    """
    scores, number = need(beside_scalar(op), "it does not scale by one number")
    product = need(made_by(scores, "BATCH_MATMUL"), "it does not follow BATCH_MATMUL")
    operands = list(product.inputs)
    smaller = operands[1].size < operands[0].size
    operands[smaller] = b.op(op.type, operands[smaller], number)
    y = b.add(product.copy(operands, [product.output.like()]))[0]
    return b.activate(b.reshape(y, op.output.shape), op.activation)
