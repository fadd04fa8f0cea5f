from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.shapes import padded_to_rank
from unseam.lowering.axes import RANK, is_unquantised
from unseam.lowering.movement import spread
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "batch-into-height",
    Exactness.ROUNDING,
    on=opset.ELEMENTWISE | {"ADD_N"},
    clears="SIZE402 SIZE451 HAZ451",
    exact_if=lambda op: len(op.inputs) == 1 or is_unquantised(op),
    examples=[Example("gpu-classic", "ADD(f32[4, 2, 4, 4], const(f32[4, 1, 4, 4]))")],
)
def batch_into_height(op: Op, b: Builder, context: Context) -> Tensor:
    """Merge the first two axes of an elementwise op, so that it has a batch of one.

        ADD(x[4,2,h,w], c[4,1,h,w])  ->  ADD(x[1,8,h,w], c[1,8,h,w])

    An operand that is broadcast along just one of the two is repeated.
    """
    shape = op.output.shape
    require(len(shape) == RANK and shape[0] > 1, "it has no batch at rank 4")
    require(
        not any(t.quantization and not t.quantization.per_tensor for t in op.tensors),
        "it is quantised per axis",
    )

    def merged(x: Tensor) -> Tensor:
        own = padded_to_rank(x.shape, RANK)
        if own[:2] == (1, 1):
            return b.reshape(x, own)
        return b.reshape(spread(b, x, shape[:2] + own[2:]), (1, shape[0] * shape[1], *own[2:]))

    return b.reshape(b.again(op, *map(merged, op.inputs)), shape)
