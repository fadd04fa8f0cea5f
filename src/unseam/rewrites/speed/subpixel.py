import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.ir.shapes import same_padding
from unseam.rewrites.fusion.layers import as_operand, bias_of, unshared_weights
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.rewrites.speed.convolutions import LEAST_USES_OF_A_WEIGHT

_X = "f32[1, 8, 8, 16]"


@rewrite(
    "transposed-as-subpixel",
    Exactness.ROUNDING,
    on="TRANSPOSE_CONV",
    order=60,
    examples=[
        Example(
            "xnnpack",
            f"TRANSPOSE_CONV([1, 16, 16, 8], const(f32[8, 4, 4, 16]), {_X}, const(f32[8]),"
            " stride_h=2, stride_w=2, fused_activation_function='RELU')",
        ),
        Example(
            "xnnpack",
            f"TRANSPOSE_CONV([1, 17, 24, 8], DEQUANTIZE(const(f16[8, 3, 3, 16])), {_X},"
            " stride_h=2, stride_w=3, padding='VALID')",
        ),
    ],
)
def transposed_as_subpixel(op: Op, b: Builder, context: Context) -> Tensor:
    """Write a strided transposed convolution as an ordinary one with a channel for each phase.

        TRANSPOSE_CONV(x, w[o,4,4,i], stride 2)  ->  DEPTH_TO_SPACE(CONV_2D(x, w'[4o,2,2,i]))

    XNNPACK's strided transposed kernel takes over three times as long per multiplication.
    """
    x, y = op.data, op.output
    strides = op.options["stride_h"], op.options["stride_w"]
    require(max(strides) > 1 and y.size, "it has no stride")
    require(x.dtype is op.weights.dtype is DType.FLOAT32, "it does not compute in float32")
    require(op["shape"].is_constant, "its output size is computed at run time")
    require(op.activation in ACTIVATION_RANGES, f"it has a fused {op.activation}")
    stored = unshared_weights(op, context)
    require(stored.dtype.is_float, "its weights are quantised")
    weights = need(stored.value, "the weights cannot be read")
    channels, *extents, depth = weights.shape
    spare = [-extent % stride for extent, stride in zip(extents, strides, strict=True)]
    is_small = x.size < LEAST_USES_OF_A_WEIGHT * depth
    require(not (any(spare) and is_small), "its input is too small to repay larger weights")

    # Output position j * stride + phase is the sum over t of x[j - t] * w[t * stride + phase].
    weights = np.pad(weights, [(0, 0), *((0, count) for count in spare), (0, 0)])
    taps = [extent // stride for extent, stride in zip(weights.shape[1:3], strides, strict=True)]
    phased = weights.reshape(channels, taps[0], strides[0], taps[1], strides[1], depth)
    phased = phased[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5).reshape(-1, *taps, depth)
    pads, crop = [], []
    for axis, stride in enumerate(strides):
        size, is_same = y.shape[axis + 1], op.options["padding"] == "SAME"
        before = same_padding(size, extents[axis], stride)[0] if is_same else 0
        end = -(-(before + size) // stride)
        pads.append((taps[axis] - 1 - before // stride, max(end - x.shape[axis + 1], 0)))
        crop.append(before % stride)
    phases = b.op(
        "CONV_2D",
        b.pad(x, [(0, 0), *pads, (0, 0)]),
        as_operand(b, op, b.constant(phased, stored.dtype)),
        np.tile(bias_of(op), np.prod(strides)).astype(np.float32),
        padding="VALID",
        fused_activation_function=op.activation,
    )
    return b.slice(_interleaved(b, phases, *strides), [0, *crop, 0], y.shape)


def _interleaved(b: Builder, phases: Tensor, rows: int, columns: int) -> Tensor:
    if rows == columns:
        return b.op("DEPTH_TO_SPACE", phases, block_size=rows)
    batch, height, width, _ = phases.shape
    by_row = b.transpose(b.reshape(phases, [batch * height, width, rows, -1]), [0, 2, 1, 3])
    return b.reshape(by_row, [batch, height * rows, width * columns, -1])
