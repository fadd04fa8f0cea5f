import math

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor, opset
from unseam.ir.shapes import padded_to_rank
from unseam.rewrites.fusion.layers import unshared_weights, window
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.rewrites.speed.convolutions import (
    LEAST_USES_OF_A_WEIGHT,
    float_filter,
    no_bias,
    padding_of,
)

_MOST_STEPS = 8
_MOST_FACTOR = 4
_FILTER = "const(f32[16, 3, 3, 16]), const(f32[16])"


@rewrite(
    "fold-upsampling",
    Exactness.ROUNDING,
    on="CONV_2D",
    order=40,
    examples=[
        Example(
            "xnnpack", f"CONV_2D(RESIZE_NEAREST_NEIGHBOR(f32[1, 8, 10, 16], [16, 20]), {_FILTER})"
        ),
        Example(
            "xnnpack",
            """
            rows = TILE(RESHAPE(f32[1, 8, 8, 16], [1, 8, 1, 8, 16]), [1, 1, 2, 1, 1])
            pixels = TILE(RESHAPE(rows, [1, 16, 8, 1, 16]), [1, 1, 1, 3, 1])
            w, bias = const(f32[4, 3, 3, 16]), const(f32[4])
            CONV_2D(RESHAPE(pixels, [1, 16, 24, 16]), w, bias, fused_activation_function='RELU')
            """,
        ),
    ],
)
def fold_upsampling(op: Op, b: Builder, context: Context) -> Tensor:
    """Convolve a picture without first repeating its pixels.

        CONV_2D(upsample(x, 2), w[3x3])  ->  TRANSPOSE_CONV(x, sums of w [4x4], stride 2)

    Taps that would meet copies of one pixel are added up beforehand, which leaves four
    multiplications of every nine. The upsampling may be RESIZE_NEAREST_NEIGHBOR by a whole factor,
    or the TILE, BROADCAST_TO or CONCATENATION that converters write for it.
    """
    x, factors = _before_upsampling(op.data)
    require(
        1 < max(factors) <= _MOST_FACTOR, f"it does not follow upsampling by 2 to {_MOST_FACTOR}"
    )
    weights, (batch, height, width, channels) = float_filter(op), op.data.shape
    for (extent, *steps), pads in zip(window(op), padding_of(op), strict=True):
        is_centred = extent > 1 and steps == [1, 1] and pads == ((extent - 1) / 2,) * 2
        require(is_centred, "it is not an odd filter with SAME padding at stride 1")
    require(weights.shape[3] == channels, "it is a grouped convolution")
    require(unshared_weights(op, context).dtype is DType.FLOAT32, "its weights are compressed")
    uses = x.size // channels
    require(uses >= LEAST_USES_OF_A_WEIGHT, "its input is too small to repay larger weights")
    for axis, factor in enumerate(factors, start=1):
        weights = _summed_taps(np.flip(weights, axis), axis, factor)
    x = b.reshape(x, [batch, height // factors[0], width // factors[1], channels])
    operands = op.output.shape, weights, x, op.bias or no_bias(b, op)
    y = b.op("TRANSPOSE_CONV", *operands, stride_h=factors[0], stride_w=factors[1])
    return b.activate(y, op.activation)


def _summed_taps(weights: Array, axis: int, factor: int) -> Array:
    """The filter convolved with `factor` ones."""
    shifts = [
        [(0, 0)] * axis + [(i, factor - 1 - i)] + [(0, 0)] * (3 - axis) for i in range(factor)
    ]
    return np.asarray(sum(np.pad(weights, shift) for shift in shifts))


def _before_upsampling(picture: Tensor) -> tuple[Tensor, tuple[int, int]]:
    """The smallest tensor whose rows and pixels were repeated to make `picture`, and how often."""
    _, height, width, channels = picture.shape
    x, rows, columns = picture, 1, 1
    found = x, (rows, columns)
    for _ in range(_MOST_STEPS):
        if x.producer is None or (repeats := _repeats(x.producer)) is None:
            break
        for block, times in repeats:
            if block == channels and width // columns % times == 0:
                columns *= times
            elif block == channels * width // columns and height // rows % times == 0:
                rows *= times
            else:
                return found
        x = x.producer.inputs[0]
        if repeats:
            found = x, (rows, columns)
    return found


def _repeats(op: Op) -> list[tuple[int, int]] | None:
    """If the op only repeats blocks in place: their size and how often, innermost first."""
    if not op.inputs or any(tensor.is_dynamic for tensor in op.tensors) or not op.output.size:
        return None
    if op.type in opset.RESHAPES:
        return []
    y = op.output.shape
    x = padded_to_rank(op.inputs[0].shape, len(y))
    if op.type == "RESIZE_NEAREST_NEIGHBOR":
        if op.options["align_corners"] or y[1] % x[1] or y[2] % x[2]:
            return None
        return [(x[3], y[2] // x[2]), (x[2] * x[3], y[1] // x[1])]
    is_self_join = op.type == "CONCATENATION" and len(set(op.inputs)) == 1
    if (is_self_join and op.activation == "NONE") or op.type in ("BROADCAST_TO", "TILE"):
        grown = [axis for axis in reversed(range(len(y))) if y[axis] != x[axis]]
        return [(math.prod(x[axis:]), y[axis] // x[axis]) for axis in grown]
    return None
