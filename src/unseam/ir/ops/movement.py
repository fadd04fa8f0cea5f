"""Ops that reshape, cut, join, pad, repeat or reorder."""

import math

from unseam.ir.dtypes import Shape
from unseam.ir.graph import Op
from unseam.ir.ops import declare
from unseam.ir.shapes import (
    data_shape,
    known_ints,
    reshaped,
    stated_shape,
    strided_spans,
    with_dim,
    with_new_dim,
)


def _reshape(op: Op) -> Shape:
    shape = op.get("shape")
    return reshaped(op.data.shape, known_ints(shape) if shape else op.options["new_shape"])


def _expand_dims(op: Op) -> Shape:
    return with_new_dim(op.data.shape, known_ints(op["axis"])[0], 1)


def _squeeze(op: Op) -> Shape:
    x = op.data
    axes = {axis % x.rank for axis in op.options["squeeze_dims"] or range(x.rank)}
    return tuple(size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes)


declare("RESHAPE", "data | shape", "RESHAPES SELECTIONS", _reshape)
declare("EXPAND_DIMS", "data axis", "RESHAPES SELECTIONS", _expand_dims)
declare("SQUEEZE", "data", "RESHAPES SELECTIONS", _squeeze)


def _slice(op: Op) -> Shape:
    spans = zip(op.data.shape, known_ints(op["begin"]), known_ints(op["size"]), strict=True)
    return tuple(whole - begin if size == -1 else size for whole, begin, size in spans)


def _split(op: Op) -> list[Shape]:
    (axis,), shape, count = known_ints(op["axis"]), op.data.shape, op.options["num_splits"]
    return [with_dim(shape, axis, shape[axis] // count)] * count


def _split_v(op: Op) -> list[Shape]:
    shape, sizes, (axis,) = op.data.shape, known_ints(op["sizes"]), known_ints(op["axis"])
    rest = shape[axis] - sum(size for size in sizes if size != -1)
    return [with_dim(shape, axis, rest if size == -1 else size) for size in sizes]


def _unpack(op: Op) -> list[Shape]:
    return [with_dim(op.data.shape, op.options["axis"])] * op.options["num"]


declare("SLICE", "data begin size", "SLICES SELECTIONS", _slice)
declare(
    "STRIDED_SLICE", "data begin end strides", "SLICES SELECTIONS", lambda op: strided_spans(op)[1]
)
declare("SPLIT", "axis data", "SPLITS SELECTIONS", _split)
declare("SPLIT_V", "data sizes axis", "SPLITS SELECTIONS", _split_v)
declare("UNPACK", "data", "SPLITS SELECTIONS", _unpack)


def _concatenation(op: Op) -> Shape:
    axis = op.options["axis"]
    return with_dim(op.data.shape, axis, sum(tensor.shape[axis] for tensor in op.inputs))


def _pack(op: Op) -> Shape:
    return with_new_dim(op.data.shape, op.options["axis"], len(op.inputs))


def _pad(op: Op) -> Shape:
    pads = known_ints(op["paddings"])
    return tuple(n + pads[2 * i] + pads[2 * i + 1] for i, n in enumerate(op.data.shape))


def _tile(op: Op) -> Shape:
    return tuple(n * k for n, k in zip(op.data.shape, known_ints(op["multiples"]), strict=True))


def _resize(op: Op) -> Shape:
    return (op.data.shape[0], *known_ints(op["size"]), op.data.shape[3])


declare("CONCATENATION", "data", "JOINS SELECTIONS", _concatenation)
declare("PACK", "data", "JOINS SELECTIONS", _pack)
declare("PAD PADV2", "data paddings | value", "PADS SELECTIONS", _pad)
declare("MIRROR_PAD", "data paddings", "PADS SELECTIONS", _pad)
declare("DILATE", "data | dilations value", "SELECTIONS")
declare("TILE", "data multiples", "SELECTIONS", _tile)
declare("BROADCAST_TO", "data shape", "SELECTIONS", stated_shape)
declare("RESIZE_BILINEAR", "data size", "RESIZES", _resize)
declare("RESIZE_NEAREST_NEIGHBOR", "data size", "RESIZES SELECTIONS", _resize)


def _transpose(op: Op) -> Shape:
    shape = op.data.shape
    return tuple(shape[axis] for axis in known_ints(op["permutation"]))


def _blocks(op: Op) -> Shape:
    (n, h, w, c), block = op.data.shape, op.options["block_size"]
    if op.type == "DEPTH_TO_SPACE":
        return n, h * block, w * block, c // block**2
    return n, h // block, w // block, c * block**2


def _batch_blocks(op: Op) -> Shape:
    (batch, *rest), blocks, edges = op.data.shape, known_ints(op["blocks"]), known_ints(op["edges"])
    to_batch = op.type == "SPACE_TO_BATCH_ND"
    for i, block in enumerate(blocks):
        edge = edges[2 * i] + edges[2 * i + 1]
        rest[i] = (rest[i] + edge) // block if to_batch else rest[i] * block - edge
    return (batch * math.prod(blocks) if to_batch else batch // math.prod(blocks), *rest)


declare("TRANSPOSE", "data permutation", "SELECTIONS", _transpose)
declare("DEPTH_TO_SPACE SPACE_TO_DEPTH", "data", "SELECTIONS", _blocks)
declare("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", "data blocks edges", "SELECTIONS", _batch_blocks)
declare("REVERSE_V2", "data axis", "SELECTIONS", data_shape)
declare("REVERSE_SEQUENCE", "data lengths", "SELECTIONS", data_shape)
