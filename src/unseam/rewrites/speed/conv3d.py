from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unseam.ir import Array, Builder, Op, Tensor
from unseam.rewrites.fusion.layers import window
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite
from unseam.rewrites.speed.convolutions import (
    float_filter,
    no_bias,
    padding_of,
    stored_alike,
    summed,
)

_MOST_TAPS = 64
_CLIP = "x = RESHAPE(f32[1, 4, 6, 24], [1, 4, 6, 6, 4])"


class _Tap(NamedTuple):
    """One step of the filter along the depth."""

    position: int
    first_output: int
    reads: range  # the input frame for each output frame from the first


@rewrite(
    "conv3d-as-conv2d",
    Exactness.ROUNDING,
    on="CONV_3D",
    clears="OP RANK ATTR001",
    examples=[
        Example("xnnpack", "CONV_3D(f32[1, 4, 12, 12, 8], const(f32[3, 3, 3, 8, 16]))"),
        Example(
            "gpu",
            f"""{_CLIP}
y = CONV_3D(x, const(f32[3, 3, 3, 4, 8]), const(f32[8]), stride_d=2, stride_h=2,
    fused_activation_function='RELU')
RESHAPE(y, [1, 2, 3, 48])""",
        ),
        Example("gpu", f"{_CLIP}\nRESHAPE(CONV_3D(x, const(f32[3, 1, 1, 4, 8])), [1, 4, 6, 48])"),
    ],
)
def conv3d_as_conv2d(op: Op, b: Builder, context: Context) -> Tensor:
    """Write a 3-D convolution as a sum of 2-D ones, one for each tap along the depth.

        CONV_3D(x, w)  ->  CONV_2D(frames(x, 0), w[0]) + CONV_2D(frames(x, 1), w[1]) + ...

    Frames become the batch, and those that are only padding are never computed. A filter that
    spans the depth alone is a single CONV_2D. Nothing in between has a rank above 4.
    """
    x, y, weights = op.data, op.output, float_filter(op)
    bias = op.bias or no_bias(b, op)
    depth, *plane = window(op)
    if all(extent == stride == 1 for extent, stride, _ in plane):
        strip = b.reshape(x, [*x.shape[:2], -1, x.shape[-1]])
        result = _conv2d(b, op, strip, weights[:, 0], bias, [depth, (1, 1, 1)])
        return b.reshape(b.activate(result, op.activation), y.shape)

    x, (depth_pads, *plane_pads) = _before_padding(op)
    before = depth_pads[0] + padding_of(op)[0][0]
    taps, (batch, count) = list(_taps(op, x.shape[1], before)), y.shape[:2]
    require(0 < len(taps) <= _MOST_TAPS, f"it does not have 1 to {_MOST_TAPS} taps along the depth")
    carrier = next((tap for tap in taps if len(tap.reads) == count), None)
    frames, terms = b.reshape(x, [1, *x.shape[:2], -1]), []
    for tap in taps:
        pictures = b.reshape(_pick(b, frames, tap.reads), [-1, *x.shape[2:]])
        pictures = b.pad(pictures, [(0, 0), *plane_pads, (0, 0)])
        own_bias = bias if tap is carrier else no_bias(b, op)
        term = _conv2d(b, op, pictures, weights[tap.position], own_bias, plane)
        if missing := count - len(tap.reads):
            term = b.reshape(term, [1, batch, len(tap.reads), -1])
            term = _padded(b, term, tap.first_output, missing - tap.first_output)
        terms.append(b.reshape(term, [-1, *y.shape[2:]]))
    if carrier is None:
        terms.append(b.reshape(bias, [1, 1, 1, -1]))
    return b.reshape(summed(b, terms, op.activation), y.shape)


def _before_padding(op: Op) -> tuple[Tensor, list[list[int]]]:
    """The input before a PAD of its spatial axes, if there is one, and how much that adds."""
    x = op.inputs[0]
    if x.producer and x.producer.type == "PAD" and len(x.consumers) == 1:
        source, pads = x.producer.data, x.producer["paddings"].value
        if pads is not None and not pads[::4].any() and source.size and not source.is_dynamic:
            return source, pads[1:4].tolist()
    return x, [[0, 0]] * 3


def _taps(op: Op, frames: int, before: int) -> Iterator[_Tap]:
    """Those that meet a frame, and not only padding."""
    extent, stride, dilation = window(op)[0]
    for position in range(extent):
        start = position * dilation - before
        reads = range(start, frames, stride)[: op.output.shape[1]]
        first = sum(frame < 0 for frame in reads)
        if reads[first:]:
            yield _Tap(position, first, reads[first:])


def _conv2d(
    b: Builder, op: Op, x: Tensor, weights: Array, bias: Tensor, spans: Sequence[tuple[int, ...]]
) -> Tensor:
    options = {"padding": op.options["padding"]}
    for axis, (_, stride, dilation) in zip("hw", spans, strict=True):
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
    channels_first = stored_alike(b, op, weights.transpose(3, 0, 1, 2), channel_axis=0)
    return b.op("CONV_2D", x, channels_first, bias, **options)


def _padded(b: Builder, frames: Tensor, before: int, after: int) -> Tensor:
    return b.pad(frames, [(0, 0), (0, 0), (before, after), (0, 0)])


def _pick(b: Builder, frames: Tensor, span: range) -> Tensor:
    """Evenly spaced frames, by reshapes and plain slices, which every target has."""
    _, batch, count, elements = frames.shape
    if span.step == 1 or len(span) == 1:
        return b.narrow(frames, 2, span.start, len(span))
    length = len(span) * span.step
    start = max(min(span.start, count - length), 0)
    frames = b.narrow(_padded(b, frames, 0, max(length - count, 0)), 2, start, length)
    groups = b.reshape(frames, [batch, len(span), span.step, elements])
    return b.narrow(groups, 2, span.start - start, 1)
