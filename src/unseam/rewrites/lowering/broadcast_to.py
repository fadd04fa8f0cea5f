from unseam.ir import Builder, Op, Tensor
from unseam.ir.shapes import padded_to_rank
from unseam.lowering.movement import tiled
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, rewrite


@rewrite(
    "broadcast-as-tile",
    Exactness.EXACT,
    on="BROADCAST_TO",
    clears="OP",
    examples=[Example("gpu", "BROADCAST_TO(f32[1, 3, 1, 8], [1, 3, 5, 8])")],
)
def broadcast_as_tile(op: Op, b: Builder, context: Context) -> Tensor:
    """Repeat with TILE what BROADCAST_TO would stretch.

    BROADCAST_TO(x[3,1,8], [3,5,8])  ->  TILE(x, [1,5,1])
    """
    x = op.data
    constant_ints(op["shape"], "shape")
    return tiled(b, b.reshape(x, padded_to_rank(x.shape, op.output.rank)), op.output.shape)
