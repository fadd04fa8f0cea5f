from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite


@rewrite(
    "merge-transposes",
    Exactness.EXACT,
    on="TRANSPOSE",
    order=1,
    examples=[
        Example("gpu", "RELU(TRANSPOSE(TRANSPOSE(f32[1, 2, 3, 4], [0, 3, 1, 2]), [0, 2, 3, 1]))"),
        Example("xnnpack", "TRANSPOSE(f32[1, 30, 1, 40], [2, 0, 1, 3])"),
    ],
)
def merge_transposes(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace two transposes with one, and one that moves only unit axes with a reshape.

    TRANSPOSE(TRANSPOSE(x, p), q)  ->  TRANSPOSE(x, p[q])
    """
    x = op.data
    order = [axis % x.rank for axis in constant_ints(op["permutation"], "permutation")]
    inner = x.producer
    if inner and inner.type == "TRANSPOSE" and (first := inner["permutation"].ints()):
        return b.transpose(inner.inputs[0], [first[axis] % x.rank for axis in order])
    moved = [axis for axis in order if x.shape[axis] != 1]
    require(moved == sorted(moved), "it stands alone")
    return b.reshape(x, op.output.shape)
