from unseam.ir import Builder, Op, Tensor
from unseam.lowering.movement import flipped
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "adjoints-as-transposes",
    Exactness.ROUNDING,
    on="BATCH_MATMUL",
    clears="HAZ184 LOAD180 HAZ401",
    examples=[Example("gpu-classic", "BATCH_MATMUL(f32[1, 4, 4], f32[1, 4, 4], adj_y=True)")],
)
def adjoints_as_transposes(op: Op, b: Builder, context: Context) -> Tensor:
    """Transpose an operand of a matrix product with an op, instead of an option.

    BATCH_MATMUL(a, b, adj_y)  ->  BATCH_MATMUL(a, TRANSPOSE(b))
    """
    flags = op.options["adj_x"], op.options["adj_y"]
    require(any(flags), "it has no adjoint")
    left, right = op.inputs
    require(bool(left.quantization) == bool(right.quantization), "only its weights are quantised")
    require(not (right.quantization and right.quantization.per_axis), "it is quantised per axis")
    operands = [flipped(b, x) if flag else x for x, flag in zip(op.inputs, flags, strict=True)]
    return b.again(op, *operands, adj_x=False, adj_y=False)
