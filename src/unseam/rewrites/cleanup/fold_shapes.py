from unseam.ir import Builder, Op, Tensor
from unseam.ir.shapes import is_sized
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "fold-shapes",
    Exactness.EXACT,
    on="RANK SHAPE ZEROS_LIKE",
    clears="OP",
    always=True,
    order=0,
    examples=[
        Example(
            "gpu",
            """
            x = f32[1, 2, 3, 4]
            y: f32[1, 2, 3, 4] = RESHAPE(f32[1, 24], SHAPE(x, out_type=i32))
            ADD(x, y)
            """,
        ),
        Example("gpu", "x = f32[1, 2, 3, 4]; MAXIMUM(x, ZEROS_LIKE(x))"),
    ],
)
def fold_shapes(op: Op, b: Builder, context: Context) -> Tensor:
    """Store the result of an op that looks only at the shape of a static tensor.

        SHAPE(x)  ->  constant

    The shape arithmetic that follows then folds too.
    """
    x = op.data
    require(is_sized(x), "the file does not give its rank")
    if op.type == "ZEROS_LIKE":
        zero = b.constant(0, x.dtype, op.output.quantization)
        return b.op("FILL", x.shape, zero) if x.rank else zero
    return b.constant(x.shape if op.type == "SHAPE" else x.rank, op.output.dtype)
