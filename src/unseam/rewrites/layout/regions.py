"""Choosing which ops around a transpose should work in its order."""

import math
from collections.abc import Collection, Iterator
from typing import TypeAlias

from unseam.cost.runs import runs
from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.values import stored_source
from unseam.lowering.orders import Order, inverse, moves_data, natural, significant, transposition
from unseam.rewrites.layout import agnostic

Region: TypeAlias = dict[Op, Order]
"""The order of the frame for each op that is to change."""

_READER_LIMIT = 64  # a region stops at a tensor with more, which keeps the search linear
# A CPU vectorises only the innermost loop. Below this length, XNNPACK's broadcasts and reductions
# were measured to lose more than a pair of transposes costs.
_SHORTEST_CPU_LOOP = 16


def grown(
    start: Tensor,
    order: Order,
    on_cpu: bool,
    tried: Collection[tuple[Op, Order]],
    pinned: Collection[Op] = (),
) -> Region:
    """Every op that can follow suit if `start` is held in `order`, and has not been tried so.

    It stops at the `pinned` ops.
    """
    region: Region = {}
    pending = [(start, order)]
    for tensor, held in pending:
        for op in _neighbours(tensor):
            if op in region or op in pinned or not agnostic.is_agnostic(op):
                continue
            chosen = agnostic.frame_order(op, tensor, held)
            if chosen is None or (op, chosen) in tried or (on_cpu and _slows_cpu(op, chosen)):
                continue
            region[op] = chosen
            for other in _tensors(op):
                followed = agnostic.tensor_order(op, other, chosen)
                if other is not tensor and followed != natural(other.rank):
                    pending.append((other, followed))
    return region


def _slows_cpu(op: Op, order: Order) -> bool:
    if op.type not in opset.BINARY | opset.REDUCTIONS:
        return False
    b = Builder()
    data = [x.like(agnostic.operand_shape(x, order)) for x in agnostic.data_inputs(op)]
    agnostic.in_order(b, op, data, order)
    return runs(b.ops[0]) > max(runs(op), math.prod(agnostic.frame(op)) // _SHORTEST_CPU_LOOP)


def trimmed(region: Region, outputs: Collection[Tensor]) -> Region:
    """`region` without the ops at its edge that save nothing. Empty if it saves nothing at all."""
    region = dict(region)
    pending = list(region)
    while pending:
        op = pending.pop()
        if op not in region:
            continue
        tensors = _tensors(op)
        inside = sum(_cost(tensor, region, outputs) for tensor in tensors)
        order = region.pop(op)
        if sum(_cost(tensor, region, outputs) for tensor in tensors) > inside:
            region[op] = order
        else:
            pending += [other for tensor in tensors for other in _neighbours(tensor)]
    touched = {tensor for op in region for tensor in _tensors(op)}
    saved = sum(_cost(t, {}, outputs) - _cost(t, region, outputs) for t in touched)
    return region if saved > 0 else {}


def _cost(tensor: Tensor, region: Region, outputs: Collection[Tensor]) -> int:
    """The bytes transposed to give each reader its order, and one for each reshape."""

    def order_at(op: Op | None) -> Order:
        if op in region and tensor in (*agnostic.data_inputs(op), *op.outputs):
            return agnostic.tensor_order(op, tensor, region[op])
        if op and (order := transposition(op)):
            return inverse(order) if op is tensor.producer else order
        return natural(tensor.rank)

    if len(tensor.consumers) > _READER_LIMIT:
        return 0
    orders = set(map(order_at, [tensor.producer, *tensor.consumers, *[None] * (tensor in outputs)]))
    copies = {significant(tensor.shape, order) for order in orders}
    return (len(copies) - 1) * tensor.nbytes + len(orders) - 1


def seeds(op: Op) -> Iterator[tuple[Tensor, Order]]:
    """The ways to do without a transpose: hold its output, or its input, in the other's order."""
    order = transposition(op)
    if order and moves_data(op.inputs[0].shape, order) and not stored_source(op.inputs[0]):
        yield op.output, inverse(order)
        yield op.inputs[0], order


def _tensors(op: Op) -> list[Tensor]:
    data = [*agnostic.data_inputs(op), *op.outputs]
    return [tensor for tensor in dict.fromkeys(data) if not stored_source(tensor)]


def _neighbours(tensor: Tensor) -> list[Op]:
    if len(tensor.consumers) > _READER_LIMIT:
        return []
    return [op for op in (tensor.producer, *tensor.consumers) if op]
