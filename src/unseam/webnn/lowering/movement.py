"""Operations that only move data. Each works in the order of axes that its input is held in."""

import numpy as np

from unseam.ir.shapes import padded_to_rank
from unseam.lowering.movement import padded_with, spread, take
from unseam.lowering.orders import across_reshape, permuted
from unseam.webnn.lowering.data_types import number
from unseam.webnn.lowering.held import Held, common_order, plain
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node


@lowers("identity")
def identity(node: Node, scope: Scope) -> Held:
    return scope.held(node.inputs[0])


@lowers("transpose")
def transpose(node: Node, scope: Scope) -> Held:
    return scope.held(node.inputs[0]).transposed(node.options["permutation"])


@lowers("reshape")
def reshape(node: Node, scope: Scope) -> Held:
    (value,), shape = node.inputs, node.outputs[0].shape
    x, own = scope.held(value)
    order = across_reshape(value.shape, own, shape)
    if order is None:
        return plain(scope.b.reshape(scope.read(value), shape))
    return Held(scope.b.reshape(x, permuted(shape, order)), order)


@lowers("expand")
def expand(node: Node, scope: Scope) -> Held:
    held, shape = scope.as_held(node.inputs[0]), node.outputs[0].shape
    order = held.order_at_rank(len(shape))
    x = scope.b.reshape(held.tensor, padded_to_rank(held.tensor.shape, len(shape)))
    return Held(spread(scope.b, x, permuted(shape, order)), order)


@lowers("tile")
def tile(node: Node, scope: Scope) -> Held:
    x, order = scope.as_held(node.inputs[0])
    counts = permuted(node.options["repetitions"], order)
    return Held(scope.b.op("TILE", x, counts) if set(counts) - {1} else x, order)


@lowers("concat")
def concat(node: Node, scope: Scope) -> Held:
    order = common_order([scope.held(value) for value in node.inputs])
    parts = [scope.read(value, order) for value in node.inputs]
    return Held(scope.b.concat(parts, order.index(node.options["axis"])), order)


@lowers("split")
def split(node: Node, scope: Scope) -> list[Held]:
    x, order = scope.as_held(node.inputs[0])
    axis, start, parts = node.options["axis"], 0, []
    # Slices, since XNNPACK has no uneven split, and the GPU can merge a split with its reader.
    for output in node.outputs:
        parts.append(Held(scope.b.narrow(x, order.index(axis), start, output.shape[axis]), order))
        start += output.shape[axis]
    return parts


@lowers("slice")
def slice_(node: Node, scope: Scope) -> Held:
    x, order = scope.as_held(node.inputs[0])
    starts, sizes, strides = (node.options[name] for name in ("starts", "sizes", "strides"))
    ranges = [range(starts[axis], starts[axis] + sizes[axis], strides[axis]) for axis in order]
    return Held(scope.b.strided(x, ranges), order)


@lowers("reverse")
def reverse(node: Node, scope: Scope) -> Held:
    x, order = scope.as_held(node.inputs[0])
    for axis in map(order.index, node.options["axes"]):
        if x.shape[axis] > 1:
            x = scope.b.op("REVERSE_V2", x, [axis])
    return Held(x, order)


@lowers("pad")
def pad(node: Node, scope: Scope) -> Held:
    b, options, (x, order) = scope.b, node.options, scope.as_held(node.inputs[0])
    pads = [(options["beginning_padding"][i], options["ending_padding"][i]) for i in order]
    if not np.any(pads):
        return Held(x, order)
    if options["mode"] == "constant":
        value = b.constant(number(options["value"], node.inputs[0].data_type))
        return Held(padded_with(b, x, pads, value), order)
    if options["mode"] == "reflection":
        return Held(b.op("MIRROR_PAD", x, pads, mode="REFLECT"), order)
    for axis, (before, after) in enumerate(pads):
        size = x.shape[axis]
        x = take(b, x, axis, np.arange(-before, size + after).clip(0, size - 1))
    return Held(x, order)


@lowers("triangular")
def triangular(node: Node, scope: Scope) -> Held:
    b, x = scope.b, scope.read(node.inputs[0])
    rows, columns = x.shape[-2:]
    diagonal = min(max(node.options["diagonal"], -rows), columns)
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    kept = offsets >= diagonal if node.options["upper"] else offsets <= diagonal
    return plain(b.op("SELECT_V2", kept, x, b.constant(0, x.dtype)))
