"""Attention scores that are scaled down only after their product has been stored."""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.ir.patterns import beside_scalar, is_real, made_by
from unseam.ir.values import stored_source
from unseam.targets.float16 import masks
from unseam.targets.rule import Effect, Example, rule

_PRODUCT = "BATCH_MATMUL({}, f32[1, 1, 8, 4])"


@rule(
    "HALF008",
    "scores scaled after the product",
    Effect.RISK,
    example=Example(
        "gpu",
        f"SOFTMAX({_PRODUCT.format('MUL(f32[1, 1, 4, 8], 0.125)')})",
        f"SOFTMAX(MUL({_PRODUCT.format('f32[1, 1, 4, 8]')}, 0.125))",
        ([128], [128, 96, 64, 32]),
    ),
)
def late_scale(op: Op) -> Iterator[str]:
    """The product of queries and keys can overflow float16 where the scaled scores would fit.

    Scale the queries instead.
    """
    x, number = beside_scalar(op) or (op.output, 1.0)
    shrinks = 0 < abs(number) < 1 if op.type == "MUL" else abs(number) > 1
    product = made_by(x, "BATCH_MATMUL") if shrinks and is_real(x) else None
    if product is None or any(map(stored_source, product.inputs)):
        return
    if any(user and user.type == "SOFTMAX" for user in masks.destinations(op.output)):
        yield "the product before it can overflow float16"
