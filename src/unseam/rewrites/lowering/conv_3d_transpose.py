import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.ir.shapes import same_padding
from unseam.ir.values import real_value
from unseam.lowering.movement import combined, interleaved, padded_with
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    require,
    rewrite,
)


@rewrite(
    "conv3d-transpose-as-2d",
    Exactness.ROUNDING,
    on="CONV_3D_TRANSPOSE",
    clears="OP RANK",
    examples=[
        Example(
            "gpu",
            """
            x = RESHAPE(f32[2, 3, 3, 4], [1, 2, 3, 3, 4])
            y = CONV_3D_TRANSPOSE(
                [1, 4, 6, 6, 2], const(f32[3, 2, 2, 2, 4]), x, const(f32[2]),
                stride_d=2, stride_h=2, stride_w=2, fused_activation_function="RELU",
            )
            RESHAPE(y, [4, 6, 6, 2])
            """,
        )
    ],
)
def conv3d_transpose_as_2d(op: Op, b: Builder, context: Context) -> Tensor:
    """Spread each frame with a 2-D transposed convolution for each depth of the kernel.

    CONV_3D_TRANSPOSE(x, w)  ->  sum over d of TRANSPOSE_CONV(frames, w[d]), shifted by d
    """
    x, y, options = op.data, op.output, op.options
    constant_ints(op["shape"], "output shape")
    weights = need(real_value(op.weights), "the weights are computed at run time")
    require(x.dtype is DType.FLOAT32 and y.size, "it is empty, or not float32")
    require(all(options[f"dilation_{axis}_factor"] == 1 for axis in "dhw"), "it is dilated")
    require(op.activation in ACTIVATION_RANGES, "its fused activation is not a clamp")
    (batch, depth), stride, taps = x.shape[:2], options["stride_d"], len(weights)
    lead = same_padding(y.shape[1], taps, stride)[0] if options["padding"] == "SAME" else 0
    frames, zero = b.reshape(x, (batch * depth, *x.shape[2:])), b.constant(0.0)
    planar = {name: options[name] for name in ("padding", "stride_h", "stride_w")}
    terms = []
    for tap, kernel in enumerate(weights.transpose(0, 3, 1, 2, 4)):
        start, length = tap - lead, (depth - 1) * stride + 1
        if -length < start < y.shape[1]:
            shape = [batch * depth, *y.shape[2:]]
            spread = b.op("TRANSPOSE_CONV", shape, kernel.astype(np.float32), frames, **planar)
            stack = interleaved(b, b.reshape(spread, (batch, depth, -1)), 1, stride - 1, zero)
            ends = [(0, 0), (start, y.shape[1] - start - length), (0, 0), (0, 0)]
            terms.append(
                padded_with(b, b.reshape(stack, (batch, length, -1, y.shape[4])), ends, zero)
            )
    if bias := op.bias:
        terms.append(b.reshape(bias, (1, 1, 1, bias.size)))
    total = combined(b, "ADD", terms)
    return b.reshape(b.activate(total, op.activation), y.shape)
