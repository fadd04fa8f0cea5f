import math

from unseam.ir import Builder, Op, Tensor
from unseam.ir.shapes import padded_to_rank
from unseam.lowering.axes import RANK, is_unquantised, lifted
from unseam.lowering.movement import tiled
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "rank4-matmul",
    Exactness.ROUNDING,
    on="BATCH_MATMUL FULLY_CONNECTED",
    clears="RANK SIZE ATTR HAZ",
    exact_if=is_unquantised,
    examples=[
        Example(
            "gpu",
            """
            x = RESHAPE(f32[1, 6, 4, 8], [1, 2, 3, 4, 8])
            y = FULLY_CONNECTED(x, const(f32[4, 8]), None, keep_num_dims=True)
            RESHAPE(BATCH_MATMUL(y, x), [1, 6, 4, 8])
            """,
        )
    ],
)
def rank4_matmul(op: Op, b: Builder, context: Context) -> Tensor:
    """Give rank 4 to a matrix product.

        BATCH_MATMUL(a[2,3,2,m,k], b[2,3,2,k,n])  ->  BATCH_MATMUL(a[1,12,m,k], b[1,12,k,n])

    The batch axes merge into one. An operand that is broadcast along them is repeated.
    """
    x, weights = op.inputs[:2]
    if op.type == "FULLY_CONNECTED":
        require(weights.rank == 2, "its weights are not a matrix")
        depth = weights.shape[1]
        whole_rows = x.rank < RANK and x.shape[-1:] == (depth,)
        rows = lifted(b, x, None if whole_rows else (x.size // depth, depth))
        return b.reshape(b.again(op, rows, *op.inputs[1:], keep_num_dims=True), op.output.shape)
    require(bool(x.quantization) == bool(weights.quantization), "only its weights are quantised")
    batch = op.output.shape[:-2]
    operands = []
    for operand in op.inputs:
        require(
            not (operand.quantization and operand.quantization.per_axis), "it is quantised per axis"
        )
        full = b.reshape(operand, padded_to_rank(operand.shape, op.output.rank))
        own = [wanted if n == 1 else n for n, wanted in zip(full.shape, batch, strict=False)]
        full = tiled(b, full, (*own, *operand.shape[-2:]))
        operands.append(lifted(b, full, (math.prod(own), *operand.shape[-2:])))
    return b.reshape(b.again(op, *operands), op.output.shape)
