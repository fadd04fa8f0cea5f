"""Rebuilding a region in its new order.

Each op in turn gets transposes before and after it. A transpose before an op looks through those
that precede it, so the ones inside the region are left unread, and go.
"""

from itertools import islice

import numpy as np

from unseam.ir import Builder, Op, Shape, Tensor
from unseam.ir.values import stored_source
from unseam.lowering.orders import Order, inverse, moves_data, natural, permuted, transposition
from unseam.rewrites.editor import Editor
from unseam.rewrites.layout import agnostic
from unseam.rewrites.layout.regions import Region
from unseam.rewrites.layout.shuffles import chains, is_reshape, shuffle_of, transposed

_SEARCH_LIMIT = 16  # readers of one tensor, searched for a conversion that is made already


class Reorderer:
    def __init__(self, editor: Editor, label: str) -> None:
        self.editor, self.label = editor, label
        # One copy of a constant for each order, however many ops read it.
        self._constants: dict[tuple[Tensor, Order], Tensor] = {}

    def apply(self, region: Region) -> None:
        tensors = {t for op in region for t in (*agnostic.data_inputs(op), *op.outputs)}
        readers = (op for tensor in tensors if not stored_source(tensor) for op in tensor.consumers)
        moves = {op for op in readers if transposition(op) or is_reshape(op)}
        for op in sorted(moves.union(region), key=lambda op: op.position):
            if op.graph is None:
                continue
            b = Builder()
            results = [_move(b, op)] if op in moves else self._reordered(b, op, region[op])
            if not (len(b.ops) == 1 and op in moves and b.ops[0].inputs[0] is op.inputs[0]):
                self.editor.replace(op, b.ops, results, self.label)

    def _reordered(self, b: Builder, op: Op, order: Order) -> list[Tensor]:
        data = {x: self._operand(b, op, x, order) for x in dict.fromkeys(agnostic.data_inputs(op))}
        results = agnostic.in_order(b, op, [data[x] for x in agnostic.data_inputs(op)], order)
        return [
            b.transpose(new, inverse(agnostic.tensor_order(op, old, order)))
            for new, old in zip(results, op.outputs, strict=True)
        ]

    def _operand(self, b: Builder, op: Op, x: Tensor, order: Order) -> Tensor:
        if x.size == 1:
            return x
        shape, own_order = agnostic.operand_shape(x, order), agnostic.tensor_order(op, x, order)
        if (stored := stored_source(x)) is None:
            return _converted(b, x, own_order, shape, op)
        if (stored, order) not in self._constants:
            self._constants[stored, order] = _transposed_constant(stored, own_order, shape)
        constant = self._constants[stored, order]
        return constant if stored is x else b.op("DEQUANTIZE", constant)


def _transposed_constant(stored: Tensor, order: Order, shape: Shape) -> Tensor:
    quantization = stored.quantization
    if quantization and quantization.per_axis:
        # Only unit axes were added, so the quantised axis has as many long ones after it as before.
        later = sum(stored.shape[axis] > 1 for axis in order[order.index(quantization.axis) + 1 :])
        long_axes = [axis for axis, size in enumerate(shape) if size > 1]
        quantization = quantization.along(long_axes[-1 - later])
    value = np.asarray(stored.value).transpose(order).reshape(shape)
    return Tensor.constant(value, stored.dtype, quantization)


def _move(b: Builder, op: Op) -> Tensor:
    x = op.inputs[0]
    return _converted(b, x, transposition(op) or natural(x.rank), op.output.shape, op)


def _converted(b: Builder, x: Tensor, order: Order, shape: Shape, reader: Op) -> Tensor:
    """`x` in `order` and then seen as `shape`, by the shortest way, for use by `reader`."""
    for chain in reversed(list(chains(x))):
        shuffle = shuffle_of(chain)
        whole = None if shuffle is None else transposed(shuffle, x.shape, order)
        if whole is not None and len(whole) <= 1:
            return _reshaped(b, chain[0].inputs[0], shape, reader)
    if x.producer and (first := transposition(x.producer)) and order != natural(x.rank):
        x, order = x.producer.inputs[0], permuted(first, order)
    twins = (op.output for op in _earlier_readers(x, reader) if transposition(op) == order)
    if (twin := next(twins, None)) is None and moves_data(x.shape, order):
        twin = b.transpose(x, order)
    return _reshaped(b, twin or x, shape, reader)


def _reshaped(b: Builder, x: Tensor, shape: Shape, reader: Op) -> Tensor:
    twins = (op.output for op in _earlier_readers(x, reader) if is_reshape(op))
    return next((y for y in (x, *twins) if y.shape == shape), None) or b.reshape(x, shape)


def _earlier_readers(x: Tensor, reader: Op) -> list[Op]:
    readers = islice(x.consumers, _SEARCH_LIMIT)
    return [op for op in readers if op.position < reader.position and op.inputs[0] is x]
