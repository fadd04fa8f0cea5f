from contextlib import suppress

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import unshaped
from unseam.ir.ranges import ACTIVATION_RANGES, value_range
from unseam.ir.shapes import padded_to_rank, with_dim
from unseam.rewrites.fusion.affine import Affine, as_affine, is_link, is_static, variable_operand
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    constant_ints,
    produced_by,
    require,
    rewrite,
)

_SOFTMAX = """
x = BATCH_MATMUL(f32[1, 2, 6, 8], f32[1, 2, 8, 16])
e = EXP(SUB(x, REDUCE_MAX(x, [-1], keep_dims=True)))
DIV(e, RESHAPE(SUM(e, [3]), [1, 2, 6, 1]))
"""


@rewrite(
    "recognise-softmax",
    Exactness.ROUNDING,
    on="DIV",
    order=45,
    examples=[Example("xnnpack", _SOFTMAX), Example("gpu", _SOFTMAX)],
)
def recognise_softmax(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace float ops that spell out a softmax along the last axis with SOFTMAX.

        e = EXP(x - REDUCE_MAX(x)); e / SUM(e)  ->  SOFTMAX(x)

    A GPU's SOFTMAX is NaN on a row that starts with minus infinity, where these ops are right. So
    if an accelerator takes them as they are, they are replaced only where no mask can reach `x`.
    """
    exponentials, total = op.inputs
    x = produced_by(exponentials, "EXP").inputs[0]
    require(x.dtype is DType.FLOAT32 and not x.is_dynamic, "it does not work on static floats")
    require(op.activation in ACTIVATION_RANGES, f"it has a fused {op.activation}")
    _require_row_reduction(total, "SUM", exponentials)
    with suppress(NotApplicable):
        difference = produced_by(x, "SUB")
        require(difference.activation == "NONE" and is_static(difference), "it is not a plain SUB")
        _require_row_reduction(difference["right"], "REDUCE_MAX", difference["left"])
        x = difference.inputs[0]
    spelt = [tensor.producer for tensor in (op.output, total, exponentials) if tensor.producer]
    is_needed = any(map(context.findings, spelt))
    require(is_needed or not context.may_use_float16 or _is_unmasked(x), "it may be masked")
    return b.activate(b.reshape(b.op("SOFTMAX", x), op.output.shape), op.activation)


def _is_unmasked(x: Tensor) -> bool:
    while x.producer and is_link(x.producer):
        affine = as_affine(x.producer) or Affine()
        x = variable_operand(x.producer)
        if not affine.is_moderate:
            return False
    is_product = x.producer is not None and x.producer.type in opset.PRODUCTS
    return is_product or value_range(x)[0] >= -HALF.largest


def _require_row_reduction(result: Tensor, op_type: str, x: Tensor) -> None:
    """`result` must hold one value for each row of `x`, and broadcast along that row."""
    fits = x.rank and padded_to_rank(result.shape, x.rank) == with_dim(x.shape, -1, 1)
    reduction = produced_by(unshaped(result), op_type)
    require(fits and reduction.inputs[0] is x, "it is not divided by its own sum")
    axes = {axis % x.rank for axis in constant_ints(reduction["axis"], "axis")}
    require(axes == {x.rank - 1}, "it is not along the last axis")
