"""Ops that can work with their axes in another order.

An op's frame is the shape in which it thinks: its output's, or its input's for a reduction. Given
an order for the frame, every tensor of the op has an order that follows from it.
"""

from collections.abc import Sequence

import numpy as np

from unseam.ir import Builder, Op, Shape, Tensor, opset
from unseam.ir.shapes import output_shapes, padded_to_rank, strided_slicing
from unseam.ir.validate import OPERAND_ERRORS
from unseam.ir.values import stored_source
from unseam.lowering.orders import Order, across_reshape, natural, permuted
from unseam.rewrites.layout.shuffles import is_reshape

_BROADCASTING = opset.ELEMENTWISE
_ALL_DATA = _BROADCASTING | opset.names("ADD_N CONCATENATION")
_REDUCTIONS = opset.REDUCTIONS | opset.ARG_EXTREMES
_ALONG_LAST_AXIS = opset.names("L2_NORMALIZATION LOG_SOFTMAX SOFTMAX")
# The operands that hold a row for each axis.
_ROW_OPERANDS = ("paddings", "begin", "size", "multiples")
_NAME_AXES = _REDUCTIONS | opset.names("CUMSUM REVERSE_V2 SPLIT SPLIT_V")
_AGNOSTIC = _ALL_DATA | _ALONG_LAST_AXIS | _NAME_AXES | opset.PADS | opset.SLICES | {"TILE"}


def data_inputs(op: Op) -> Sequence[Tensor]:
    return op.inputs if op.type in _ALL_DATA else [op.data]


def frame(op: Op) -> Shape:
    return (op.output if op.type in _ALL_DATA else op.data).shape


def is_agnostic(op: Op) -> bool:
    if not (is_reshape(op) or (op.type in _AGNOSTIC and _has_declared_shapes(op))):
        return False
    data = data_inputs(op)
    settings = [] if is_reshape(op) else [t for t in op.inputs if t not in data]
    if all(map(stored_source, data)) or any(tensor.value is None for tensor in settings):
        return False
    if op.type == "STRIDED_SLICE" and not _is_plain_slice(op):
        return False
    return all(map(_can_reorder, [*data, *op.outputs]))


def _has_declared_shapes(op: Op) -> bool:
    """The IR holds invalid ops too, and ops whose axes or sizes are computed at run time."""
    try:
        return output_shapes(op) == [tensor.shape for tensor in op.outputs]
    except OPERAND_ERRORS:
        return False


def _is_plain_slice(op: Op) -> bool:
    if op.options["new_axis_mask"] or op.options["shrink_axis_mask"]:
        return False
    return all(span.step > 0 for span in strided_slicing(op).ranges)


def _can_reorder(tensor: Tensor) -> bool:
    stored = stored_source(tensor)
    quantization = (stored or tensor).quantization
    if stored:
        return stored.value is not None and not (quantization and quantization.scheme)
    usable = tensor.size and tensor.dtype.bits and not (tensor.is_dynamic or tensor.is_variable)
    return bool(usable) and (quantization is None or quantization.per_tensor)


def frame_order(op: Op, tensor: Tensor, order: Order) -> Order | None:
    """The order of the frame in which `op` reads or writes `tensor` in `order`, if there is one."""
    if op.type in opset.RESHAPES:
        found = order if tensor is op.inputs[0] else across_reshape(tensor.shape, order, frame(op))
        return found if found and across_reshape(frame(op), found, op.output.shape) else None
    if tensor.rank != len(frame(op)) or tensor not in (*data_inputs(op), *op.outputs):
        return None
    if op.type == "REVERSE_V2" and np.any(np.diff(sorted(map(order.index, _named_axes(op)))) > 1):
        return None  # LiteRT's kernel reverses only neighbouring axes
    if op.type in _ALONG_LAST_AXIS and order[-1] != len(order) - 1:
        return None
    # A tensor that is broadcast, or reduced, says nothing of the axes that it lacks.
    lacks_axes = op.type in _BROADCASTING | _REDUCTIONS and tensor.shape != frame(op)
    return None if lacks_axes else order


def tensor_order(op: Op, tensor: Tensor, order: Order) -> Order:
    """The order of one of the op's tensors, given that of its frame."""
    if op.type in opset.RESHAPES and tensor is op.output:
        return across_reshape(frame(op), order, tensor.shape) or natural(tensor.rank)
    if tensor.rank == len(order):
        return order
    if tensor in op.outputs:
        kept = [axis for axis in range(len(order)) if axis not in _named_axes(op)]
    else:
        kept = list(range(len(order) - tensor.rank, len(order)))
    return tuple(kept.index(axis) for axis in order if axis in kept)


def _named_axes(op: Op) -> list[int]:
    return [axis % len(frame(op)) for axis in op["axis"].ints() or ()]


def operand_shape(x: Tensor, order: Order) -> Shape:
    """The shape in which a data operand broadcasts against the frame in `order`."""
    shape = permuted(padded_to_rank(x.shape, len(order)), order)
    while len(shape) > x.rank and shape[0] == 1:
        shape = shape[1:]
    return shape


def in_order(b: Builder, op: Op, data: Sequence[Tensor], order: Order) -> list[Tensor]:
    """The op with its frame in `order`, on data operands that are in their orders already."""
    if op.type == "STRIDED_SLICE":
        ranges = strided_slicing(op).ranges
        return [b.strided(data[0], [ranges[axis] for axis in order])]
    changed, options = {"data": data[0]}, dict(op.options)
    for name in _ROW_OPERANDS:
        if rows := op.get(name):
            changed[name] = b.constant(np.asarray(rows.value)[list(order)])
    if axes := op.get("axis"):
        moved = np.reshape(sorted(map(order.index, _named_axes(op))), axes.shape)
        changed["axis"] = b.constant(moved, axes.dtype)
    inputs = data if op.type in _ALL_DATA else op.inputs_with(**changed)
    if op.type == "CONCATENATION":
        options["axis"] = order.index(options["axis"] % len(order))
    outputs = [t.like(permuted(t.shape, tensor_order(op, t, order))) for t in op.outputs]
    return b.multi(op.type, *inputs, out=outputs, **options)
