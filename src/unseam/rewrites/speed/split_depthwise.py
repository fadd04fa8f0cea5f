from itertools import product

from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.fusion.layers import window
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.rewrites.speed.convolutions import (
    float_filter,
    no_bias,
    padding_of,
    stored_alike,
    summed,
)

_MOST_TAPS = 25  # of XNNPACK's largest depthwise kernel
_MOST_PIECES = 64


@rewrite(
    "split-depthwise",
    Exactness.ROUNDING,
    on="DEPTHWISE_CONV_2D",
    examples=[
        Example(
            "xnnpack",
            "DEPTHWISE_CONV_2D(f32[1, 14, 14, 32], const(f32[1, 7, 7, 32]), const(f32[32]))",
        ),
        Example(
            "xnnpack",
            "DEPTHWISE_CONV_2D(f32[2, 50, 1, 32], DEQUANTIZE(const(f16[1, 31, 1, 32])),"
            " const(f32[32]), stride_h=2, fused_activation_function='RELU')",
        ),
    ],
)
def split_depthwise(op: Op, b: Builder, context: Context) -> Tensor:
    """Cut a depthwise filter of more than 25 taps into pieces, and add up their results.

        DEPTHWISE_CONV_2D(x, w[7x7])  ->  one with w[0:3] + one with w[3:6] + one with w[6:7]

    XNNPACK has depthwise kernels for up to 25 taps. It runs a larger filter, as in ConvNeXt or a
    Conformer, as one tiny product per channel, which is about ten times slower per tap.
    """
    x, weights = op.data, float_filter(op)
    _, height, width, _ = weights.shape
    require(height * width > _MOST_TAPS, f"it has no more than {_MOST_TAPS} taps")
    columns = min(width, _MOST_TAPS)
    rows = _MOST_TAPS // columns
    corners = list(product(range(0, height, rows), range(0, width, columns)))
    require(len(corners) <= _MOST_PIECES, f"it would take more than {_MOST_PIECES} pieces")
    terms: list[Tensor] = []
    for top, left in corners:
        piece = weights[:, top : top + rows, left : left + columns]
        covered = _covered(b, op, x, (top, left), piece.shape[1:3])
        if covered is not None:
            bias = (None if terms else op.bias) or no_bias(b, op)
            operands = covered, stored_alike(b, op, piece, channel_axis=3), bias
            terms.append(b.again(op, *operands, padding="VALID", fused_activation_function="NONE"))
    require(terms, "its filter meets only padding")
    return summed(b, terms, op.activation)


def _covered(
    b: Builder, op: Op, x: Tensor, corner: tuple[int, int], extents: tuple[int, ...]
) -> Tensor | None:
    """The part of the padded input that a piece of the filter slides over, unless it is all 0."""
    begin, size, pads = [0] * 4, list(x.shape), [(0, 0)] * 4
    spans = zip(corner, extents, window(op), padding_of(op), strict=True)
    for axis, (offset, extent, (_, stride, dilation), (before, _)) in enumerate(spans, start=1):
        start = offset * dilation - before
        stop = start + (op.output.shape[axis] - 1) * stride + (extent - 1) * dilation + 1
        begin[axis] = max(start, 0)
        size[axis] = min(stop, x.shape[axis]) - begin[axis]
        pads[axis] = max(-start, 0), max(stop - x.shape[axis], 0)
    return b.pad(b.slice(x, begin, size), pads) if min(size) > 0 else None
