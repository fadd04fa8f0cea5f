from unseam.ir import Builder, Op, Tensor, opset
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "merge-reshapes",
    Exactness.EXACT,
    on=opset.RESHAPES,
    clears="OP RANK CONST",
    always=True,
    order=1,
    examples=[
        Example("gpu", "RELU(RESHAPE(RESHAPE(f32[1, 24], [1, 2, 3, 2, 2]), [1, 2, 3, 4]))"),
        Example("gpu", "RELU(SQUEEZE(EXPAND_DIMS(f32[1, 2, 3, 4], 0), squeeze_dims=[0]))"),
    ],
)
def merge_reshapes(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace a run of reshapes with one, or with none.

        RESHAPE(RESHAPE(x, a), b)  ->  RESHAPE(x, b)

    SQUEEZE and EXPAND_DIMS are reshapes too. This is also what removes the high-rank tensors
    between two ops whose rank was reduced.
    """
    x = op.inputs[0]
    while x.producer and x.producer.type in opset.RESHAPES and not x.producer.inputs[0].is_dynamic:
        x = x.producer.inputs[0]
    plain = op.type == "RESHAPE" and (len(op.inputs) == 1 or op.inputs[1].is_constant)
    require(x is not op.inputs[0] or x.shape == op.output.shape or not plain, "it stands alone")
    return b.reshape(x, op.output.shape)
