from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.patterns import unshaped
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "reshape-by-signature",
    Exactness.EXACT,
    on=opset.RESHAPES,
    clears="OP RANK CONST SHAPE",
    always=True,
    dynamic=True,
    order=1,
    examples=[
        Example(
            "gpu",
            """
            x = f32[-1, 2, 3, 4]
            batch = STRIDED_SLICE(SHAPE(x, out_type=i32), [0], [1], [1], shrink_axis_mask=1)
            y: f32[-1, 24] = RESHAPE(x, PACK(batch, 24, values_count=2))
            z: f32[-1, 24] = TANH(y)
            """,
        )
    ],
)
def reshape_by_signature(op: Op, b: Builder, context: Context) -> Tensor:
    """Leave the one open dimension of a reshape to LiteRT, instead of computing it.

        RESHAPE(x, PACK(SHAPE(x)[0], 24))  ->  RESHAPE(x, [-1, 24])

    The model still takes any size, and the shape arithmetic goes. So do reshapes just before it.
    """
    x, y = op.data, op.output
    shape = list(y.signature or ())
    require(x.is_dynamic and shape.count(-1) == 1, "it does not have exactly one open dimension")
    require(0 not in shape, "it is empty")
    x = unshaped(x)
    is_plain = op.type == "RESHAPE" and (len(op.inputs) == 1 or op["shape"].is_constant)
    require(x is not op.data or not is_plain, "its shape is stored already")
    if (x.signature, x.shape) == (y.signature, y.shape):
        return x
    return b.op("RESHAPE", x, shape, out=y.like())
