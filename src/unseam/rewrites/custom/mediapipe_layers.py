"""MediaPipe's layers for segmentation models. Their options are C structs of int32."""

import struct
from itertools import product
from typing import Any

import numpy as np

from unseam.ir import Builder, Op, Tensor
from unseam.ir.custom_options import stored_options
from unseam.ir.floats import SINGLE
from unseam.ir.shapes import same_padding, window_count
from unseam.ir.values import stored_source
from unseam.lowering.terms import Term
from unseam.rewrites.custom.declare import custom_rewrite
from unseam.rewrites.rewrite import Context, Exactness, Example, require

_POOL, _UNPOOL = "MaxPoolingWithArgmax2D", "MaxUnpooling2D"
_PADDINGS = {1: "SAME", 2: "VALID"}
_ACTIVATIONS = {0: "NONE", 1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}
_INDEX_MARGIN = 0.1  # added to each index, so that truncating it is safe
_MAX_TAPS = 64


def _fields(op: Op, count: int) -> tuple[str, list[int]]:
    """The padding, and the `count` fields after it."""
    stored = stored_options(op).ljust(4 * (count + 1), b"\0")
    padding, *rest = struct.unpack_from(f"<{count + 1}i", stored)
    require(padding in _PADDINGS and min(rest[:4]) > 0, "its options are malformed")
    return _PADDINGS[padding], rest


@custom_rewrite(
    "custom-transposed-convolution",
    Exactness.ROUNDING,
    on="Convolution2DTransposeBias",
    examples=[
        Example(
            "xnnpack",
            f"""
            CUSTOM(f32[1, 3, 3, 4], const(f32[2, 2, 2, 4]), f32[2],
                code='Convolution2DTransposeBias', options={struct.pack("<3i", 1, 2, 2)!r},
                out=f32[1, 6, 6, 2])
            """,
        )
    ],
)
def custom_transposed_convolution(op: Op, b: Builder, context: Context) -> Tensor:
    """Use TRANSPOSE_CONV, which takes a bias, for MediaPipe's transposed convolution.

    Convolution2DTransposeBias(x, w, bias)  ->  TRANSPOSE_CONV(shape, w, x, bias)
    """
    x, weights, bias = op.inputs
    padding, (across, down) = _fields(op, 2)
    spans = zip(op.output.shape[1:3], weights.shape[1:3], (down, across), strict=True)
    reached = tuple(window_count(size, window, stride, padding) for size, window, stride in spans)
    require(reached == x.shape[1:3], "the shape of its output does not fit its options")
    options: dict[str, Any] = {"padding": padding, "stride_h": down, "stride_w": across}
    if stored_source(bias):
        return b.op("TRANSPOSE_CONV", op.output.shape, weights, x, bias, **options)
    return b.op("ADD", b.op("TRANSPOSE_CONV", op.output.shape, weights, x, **options), bias)


def _sharing_indexes(op: Op) -> list[Op]:
    """Engines encode the indexes differently, so their writer and their readers change together."""
    found = []
    for indexes in op.outputs[1:2] if op.label == _POOL else op.inputs[1:2]:
        found += [indexes.producer, *indexes.consumers]
    return [
        other for other in found if other and other is not op and other.label in (_POOL, _UNPOOL)
    ]


@custom_rewrite(
    "custom-argmax-pool",
    Exactness.EXACT,
    on=f"{_POOL} {_UNPOOL}",
    clears="HAZ155",
    together=_sharing_indexes,
    examples=[
        Example(
            "xnnpack",
            f"""
            y, indexes = CUSTOM(f32[1, 5, 5, 4], code={_POOL!r},
                options={struct.pack("<6i", 1, 2, 2, 3, 3, 0)!r},
                out=[f32[1, 3, 3, 4], f32[1, 3, 3, 4]])
            return y
            """,
        )
    ],
)
def custom_argmax_pool(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Write MediaPipe's pool that remembers where each maximum was, and its inverse, with builtins.

        MaxPoolingWithArgmax2D(x)  ->  MAX_POOL_2D(x), and a comparison with each place in a window
        MaxUnpooling2D(y, indexes)  ->  y enlarged, and kept where the index matches the place

    The indexes are those of MediaPipe's kernels: the place in the window, row by row, plus 0.1.
    Of equal maxima the first wins. Where the windows do not overlap that is the first by columns,
    as in XNNPACK, which is stock LiteRT's only kernel for them.
    """
    padding, (across, down, width, height, activation) = _fields(op, 5)
    require(op.inputs[0].rank == 4, "its input is not an image")
    require(width * height <= _MAX_TAPS, f"its window has {width * height} places")
    if op.label == _UNPOOL:
        require((across, down) == (width, height), "its stride differs from its window")
        return [_unpooled(op, b, height, width)]
    require(activation in _ACTIVATIONS, "its activation is unknown")
    (x,), axes = op.inputs, [(height, down), (width, across)]
    geometry: dict[str, Any] = {
        "filter_height": height,
        "filter_width": width,
        "stride_h": down,
        "stride_w": across,
    }
    maxima = b.op("MAX_POOL_2D", x, padding=padding, **geometry)
    pads = [same_padding(size, *axis) for size, axis in zip(x.shape[1:3], axes, strict=True)]
    if padding == "SAME" and np.any(pads):
        x = b.op("PADV2", x, [(0, 0), *pads, (0, 0)], -SINGLE.largest)
    batch, rows, columns, channels = maxima.shape
    indexes = b.constant(_INDEX_MARGIN)
    places = list(product(range(height), range(width)))
    if (across, down) == (width, height):
        places.sort(key=lambda place: place[1])
    for i, j in reversed(places):  # so that the first of equal maxima has the last word
        spans = range(i, i + rows * down, down), range(j, j + columns * across, across)
        found = b.op("EQUAL", b.strided(x, [range(batch), *spans, range(channels)]), maxima)
        indexes = b.op("SELECT_V2", found, i * width + j + _INDEX_MARGIN, indexes)
    return [b.activate(maxima, _ACTIVATIONS[activation]), indexes]


def _unpooled(op: Op, b: Builder, height: int, width: int) -> Tensor:
    values, indexes = op.inputs
    size = values.shape[1] * height, values.shape[2] * width
    places = np.tile(np.arange(height * width).reshape(height, width), values.shape[1:3])

    def enlarged(x: Tensor) -> Term:
        return Term(b, b.op("RESIZE_NEAREST_NEIGHBOR", x, size, half_pixel_centers=True))

    chosen = enlarged(b.op("FLOOR", indexes)).op("EQUAL", places.reshape(1, *size, 1))
    return enlarged(values).where(chosen, 0).tensor
