from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.patterns import readers
from unseam.ir.values import stored_source
from unseam.lowering.movement import flipped
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite

_LEAST_RATIO = 8  # of the two sides' rows; below it, the transposes cost what is saved


@rewrite(
    "pack-smaller-operand",
    Exactness.ROUNDING,
    on="BATCH_MATMUL",
    examples=[Example("xnnpack", "BATCH_MATMUL(f32[1, 2, 8, 32], f32[1, 2, 512, 32], adj_y=True)")],
)
def pack_smaller_operand(op: Op, b: Builder, context: Context) -> Tensor:
    """Put the larger of two computed matrices on the left of their product.

        BATCH_MATMUL(q, cache, adj_y)  ->  TRANSPOSE(BATCH_MATMUL(cache, q, adj_y))

    Kernels read the left side where it lies, and copy the right side into a layout of their own.
    In a decoding step that copy is of the whole cache, for every token.
    """
    left, right = op.inputs
    require(all(x.dtype is DType.FLOAT32 for x in op.tensors), "it is not in float32")
    require(not any(map(stored_source, op.inputs)), "a constant is packed only once")
    require(op.options["adj_y"] and not op.options["adj_x"], "the right side would be transposed")
    require(left.shape[:-2] == right.shape[:-2], "one side is broadcast")
    require(0 < _LEAST_RATIO * left.shape[-2] <= right.shape[-2], "the sides are of like size")
    is_read_soundly = not any(map(context.findings, readers(op.output)))
    require(is_read_soundly, "a transpose would hide its result from the rule that a reader breaks")
    return flipped(b, b.again(op, right, left))
