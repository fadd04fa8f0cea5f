"""Float functions that a target lacks, though it has their close relatives."""

from unseam.ir import Builder, DType, Op, Tensor
from unseam.lowering.functions import (
    expm1,
)
from unseam.lowering.terms import Term
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "elu-as-exponential",
    Exactness.ROUNDING,
    on="ELU",
    clears="OP",
    dynamic=True,
    examples=[Example("intel-npu", "ELU(f32[2, 8])")],
)
@any_size
def elu_as_exponential(op: Op, b: Builder, context: Context) -> Tensor:
    """Add the two halves of the function.

        ELU(x)  ->  RELU(x) + TANH(m / 2) * (EXP(m) + 1), where m = MINIMUM(x, 0)

    That product is `EXP(m) - 1`, without its cancellation near zero.
    """
    x = op.inputs[0]
    require(x.dtype is DType.FLOAT32, "its data is not float32")
    return b.op("ADD", b.op("RELU", x), expm1(Term(b, x).op("MINIMUM", 0)).tensor)


@rewrite(
    "minimum-as-maximum",
    Exactness.EXACT,
    on="REDUCE_MIN",
    clears="OP",
    dynamic=True,
    examples=[Example("intel-npu", "REDUCE_MIN(f32[2, 3, 8], [1])")],
)
@any_size
def minimum_as_maximum(op: Op, b: Builder, context: Context) -> Tensor:
    """Find the largest of the negated values.

    REDUCE_MIN(x)  ->  -REDUCE_MAX(-x)
    """
    x, axes = op.inputs
    require(x.dtype is DType.FLOAT32, "its data is not float32")
    largest = b.op("REDUCE_MAX", b.op("MUL", x, -1.0), axes, out=op.output.like(), **op.options)
    return b.op("MUL", largest, -1.0)
