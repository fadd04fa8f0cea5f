from collections.abc import Sequence

from unseam.ir import Builder, Op, Tensor
from unseam.lowering.axes import RANK
from unseam.rewrites.rank.elementwise import rank4_elementwise
from unseam.rewrites.rank.matmul import rank4_matmul
from unseam.rewrites.rank.per_axis import rank4_per_axis
from unseam.rewrites.rank.reduction import rank4_reduction
from unseam.rewrites.rank.transpose import rank4_transpose
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.targets.common import max_rank

_BY_TYPE = {
    op_type: each
    for each in (rank4_elementwise, rank4_matmul, rank4_per_axis, rank4_reduction, rank4_transpose)
    for op_type in each.op_types or ()
}


@rewrite(
    "rank4-beside-reshape",
    Exactness.ROUNDING,
    on=_BY_TYPE,
    order=65,
    exact_if=lambda op: _BY_TYPE[op.type].exactness_on(op) is Exactness.EXACT,
    examples=[
        Example("nnapi", "RESHAPE(EXP(RESHAPE(f32[1, 6, 4, 8], [1, 2, 3, 4, 8])), [1, 6, 4, 8])"),
        Example(
            "nnapi",
            "RESHAPE(TILE(RESHAPE(f32[2, 4, 8], [1, 2, 1, 4, 8]), [1, 1, 3, 1, 1]), [1, 6, 4, 8])",
        ),
    ],
)
def rank4_beside_reshape(op: Op, b: Builder, context: Context) -> Tensor | Sequence[Tensor]:
    """Give rank 4 to an op that is taken as it is, where the RESHAPE to its higher rank is not.

    RESHAPE(EXP(RESHAPE(x, rank 5)), rank 4)  ->  EXP(x)
    """
    sources = [x.producer for x in op.inputs if x.rank > RANK and x.producer]
    codes = {f.code for each in sources if each.type == "RESHAPE" for f in context.findings(each)}
    require(max_rank.code in codes, "it follows no RESHAPE that is refused for its rank")
    require(not context.findings(op), "it has findings of its own")
    results: Tensor | Sequence[Tensor] = _BY_TYPE[op.type].function(op, b, context)
    return results
