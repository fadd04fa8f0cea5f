from unseam.ir import Builder, Op, Tensor
from unseam.ir.shapes import same_padding
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

_EXAMPLE = (
    "TRANSPOSE_CONV([1, {0}, {0}, 4], const(f32[4, {1}, {1}, 4]), f32[1, 3, 3, 4], const(f32[4]),"
    " stride_h=2, stride_w=2)"
)


@rewrite(
    "crop-transposed-convolution",
    Exactness.ROUNDING,
    on="TRANSPOSE_CONV",
    clears="HAZ120 ATTR903",
    examples=[Example("gpu", _EXAMPLE.format(6, 3)), Example("gpu", _EXAMPLE.format(6, 5))],
)
def crop_transposed_convolution(op: Op, b: Builder, context: Context) -> Tensor:
    """Compute all of a transposed convolution, and cut out the part that SAME padding keeps.

    TRANSPOSE_CONV(x, SAME)  ->  SLICE(TRANSPOSE_CONV(x, VALID))
    """
    require(op.options["padding"] == "SAME", "its padding is VALID already")
    wanted = constant_ints(op["shape"], "output shape")
    whole, start = list(wanted), [0] * 4
    for axis, stride in ((1, op.options["stride_h"]), (2, op.options["stride_w"])):
        window = op.weights.shape[axis]
        start[axis] = same_padding(wanted[axis], window, stride)[0]
        reach = (op.data.shape[axis] - 1) * stride + window
        whole[axis] = max(reach, start[axis] + wanted[axis])
    return b.slice(b.again(op, whole, *op.inputs[1:], padding="VALID"), start, wanted)
