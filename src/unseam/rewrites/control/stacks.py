"""Tensors that a loop fills row by row.

Converters turn a TensorList into one tensor, which every iteration cuts up and joins again, or
updates. Unrolled as it stands, that copies the whole list at each step. A `Stack` only notes where
each row comes from, and ops are built once something reads it.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from unseam.ir import Builder, Op, Shape, Tensor, opset, same_quantization
from unseam.ir.shapes import is_sized, output_shapes, taken_ranges, with_dim

_MAX_ROWS = 2**16


class Row(NamedTuple):
    source: Tensor
    axis: int
    number: int


@dataclass(eq=False, slots=True, repr=False)
class Stack(Tensor):
    axis: int = 0
    rows: list[Row] = field(default_factory=list)
    joined: Tensor | None = None


def real(b: Builder, tensor: Tensor) -> Tensor:
    """`tensor`, with the ops that make it if it is a stack."""
    if not isinstance(tensor, Stack):
        return tensor
    if tensor.joined is None:
        parts = [_part(b, tensor, first, count) for first, count in _runs(tensor.rows)]
        empty = None if parts else b.constant([], tensor.dtype, tensor.quantization)
        tensor.joined = b.reshape(empty, tensor.shape) if empty else b.concat(parts, tensor.axis)
    return tensor.joined


def restack(op: Op, b: Builder, by_counter: bool) -> Tensor | None:
    """The output of an op that only moves whole rows; None for any other op.

    `by_counter` says that the op's positions or sizes differ from one iteration to the next.
    """
    if not (by_counter or any(isinstance(tensor, Stack) for tensor in op.inputs)):
        return None
    x = op.inputs[0]
    if not (x.dtype.bits and all(map(is_sized, op.inputs))):
        return None
    if op.type == "CONCATENATION":
        return _joined(op, b)
    positions = [op["begin"]] if op.type == "DYNAMIC_UPDATE_SLICE" else op.inputs[1:]
    if any(tensor.value is None for tensor in positions):
        return None
    if op.type == "DYNAMIC_UPDATE_SLICE":
        return _updated(b, *op.inputs)
    if op.type in opset.RESHAPES:
        return _reshaped(x, output_shapes(op)[0]) if isinstance(x, Stack) else None
    ranges = taken_ranges(op)
    return None if ranges is None else _taken(b, x, ranges, output_shapes(op)[0])


def _stack(like: Tensor, axis: int, rows: list[Row]) -> Stack:
    shape = with_dim(like.shape, axis, len(rows))
    return Stack("", like.dtype, shape, like.quantization, axis=axis, rows=rows)


def _rows(b: Builder, x: Tensor, axis: int, span: range | None = None) -> list[Row]:
    span = range(x.shape[axis]) if span is None else span
    if isinstance(x, Stack) and x.axis == axis:
        return x.rows[span.start : span.stop]
    source = real(b, x)
    return [Row(source, axis, number) for number in span]


def _runs(rows: list[Row]) -> list[tuple[Row, int]]:
    runs: list[tuple[Row, int]] = []
    for row in rows:
        if runs and row == runs[-1][0]._replace(number=runs[-1][0].number + runs[-1][1]):
            runs[-1] = runs[-1][0], runs[-1][1] + 1
        else:
            runs.append((row, 1))
    return runs


def _part(b: Builder, stack: Stack, first: Row, count: int) -> Tensor:
    part = b.narrow(first.source, first.axis, first.number, count)
    return b.reshape(part, with_dim(stack.shape, stack.axis, count))


def _only_axis(part: Shape, whole: Shape) -> int | None:
    """The one axis along which `part` is smaller."""
    axes = [axis for axis, (a, b) in enumerate(zip(part, whole, strict=True)) if a != b]
    return axes[0] if len(axes) == 1 and whole[axes[0]] <= _MAX_ROWS else None


def _joined(op: Op, b: Builder) -> Tensor | None:
    x = op.inputs[0]
    axis = op.options["axis"] % x.rank
    alike = all(same_quantization(t.quantization, op.output.quantization) for t in op.inputs)
    fit = len({with_dim(tensor.shape, axis) for tensor in op.inputs}) == 1
    if not (alike and fit) or op.activation != "NONE" or output_shapes(op)[0][axis] > _MAX_ROWS:
        return None
    rows: list[Row] = []
    for part in op.inputs:
        rows += _rows(b, part, axis)
    return _stack(x, axis, rows)


def _updated(b: Builder, x: Tensor, update: Tensor, start: Tensor) -> Tensor | None:
    if update.shape == x.shape:
        return update
    if (axis := _only_axis(update.shape, x.shape)) is None:
        return None
    rows, count = _rows(b, x, axis), update.shape[axis]
    first = max(min((start.ints() or [])[axis], len(rows) - count), 0)  # as the kernel clamps it
    rows[first : first + count] = _rows(b, update, axis)
    return _stack(x, axis, rows)


def _reshaped(stack: Stack, shape: Shape) -> Tensor | None:
    """Rows stay rows if as many elements lie before the axis as did."""
    outer = math.prod(stack.shape[: stack.axis])
    for axis, size in enumerate(shape):
        if size == len(stack.rows) and math.prod(shape[:axis]) == outer:
            return _stack(stack.like(shape), axis, stack.rows)
    return None


def _taken(b: Builder, x: Tensor, ranges: list[range], shape: Shape) -> Tensor | None:
    sizes = tuple(map(len, ranges))
    if sizes != x.shape:
        if (axis := _only_axis(sizes, x.shape)) is None:
            return None
        x = _stack(x, axis, _rows(b, x, axis, ranges[axis]))
    return x if shape == sizes else b.reshape(real(b, x), shape)
