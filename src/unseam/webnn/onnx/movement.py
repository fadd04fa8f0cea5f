"""Operations that only move elements."""

import numpy as np

from unseam.webnn.nodes import Node, Value
from unseam.webnn.onnx.writer import Writer, translates

_WITH_A_LIST = {
    "reshape": ("Reshape", "new_shape"),
    "expand": ("Expand", "new_shape"),
    "tile": ("Tile", "repetitions"),
}
_ALONG_AN_AXIS = {
    "gather": "Gather",
    "gatherElements": "GatherElements",
    "scatterElements": "ScatterElements",
}
_PAD_MODES = {"constant": "constant", "edge": "edge", "reflection": "reflect"}


@translates(*_WITH_A_LIST)
def with_a_list(w: Writer, node: Node) -> str:
    op, option = _WITH_A_LIST[node.op]
    return w.op(op, *node.inputs, w.constant(node.options[option]))


@translates("transpose")
def transpose(w: Writer, node: Node) -> str:
    (x,) = node.inputs
    return w.op("Transpose", x, perm=node.options["permutation"]) if x.shape else w.name(x)


@translates("slice")
def slice_(w: Writer, node: Node) -> str:
    (x,), options = node.inputs, node.options
    ends = np.add(options["starts"], options["sizes"])
    lists = options["starts"], ends, range(len(x.shape)), options["strides"]
    return w.op("Slice", x, *map(w.constant, lists)) if x.shape else w.name(x)


@translates("reverse")
def reverse(w: Writer, node: Node) -> str:
    (x,), axes = node.inputs, node.options["axes"]
    backwards, past_the_start = [-1] * len(axes), [-x.shape[axis] - 1 for axis in axes]
    lists = backwards, past_the_start, axes, backwards
    return w.op("Slice", x, *map(w.constant, lists)) if axes else w.name(x)


@translates("split")
def split(w: Writer, node: Node) -> list[str]:
    sizes = w.constant(node.options["splits"])
    return w.multi("Split", len(node.outputs), *node.inputs, sizes, axis=node.options["axis"])


@translates("pad")
def pad(w: Writer, node: Node) -> str:
    (x,), options = node.inputs, node.options
    if not x.shape:
        return w.name(x)
    pads = w.constant(options["beginning_padding"] + options["ending_padding"])
    fill = w.constant(options["value"], x.data_type)
    return w.op("Pad", x, pads, fill, mode=_PAD_MODES[options["mode"]])


@translates("triangular")
def triangular(w: Writer, node: Node) -> str:
    diagonal = w.constant(node.options["diagonal"])
    return w.op("Trilu", *node.inputs, diagonal, upper=node.options["upper"])


@translates(*_ALONG_AN_AXIS)
def along_an_axis(w: Writer, node: Node) -> str:
    (x, indices, *updates), axis = node.inputs, node.options["axis"]
    clamped = _clamped(w, indices, x.shape[axis])
    return w.op(_ALONG_AN_AXIS[node.op], x, clamped, *updates, axis=axis)


@translates("gatherND", "scatterND")
def at_coordinates(w: Writer, node: Node) -> str:
    x, indices, *updates = node.inputs
    clamped = _clamped(w, indices, x.shape[: indices.shape[-1]])
    return w.op("ScatterND" if updates else "GatherND", x, clamped, *updates)


def _clamped(w: Writer, indices: Value, sizes: int | tuple[int, ...]) -> str:
    """An index out of range is an error in ONNX, but not in WebNN."""
    above = w.op("Max", w.cast(indices, "int64"), w.constant(np.negative(sizes)))
    return w.op("Min", above, w.constant(np.subtract(sizes, 1)))
