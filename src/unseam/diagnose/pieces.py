"""Cutting ops out of a graph so that a delegate still sees them as it did in the whole."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from unseam.compare.instrument import assembled, is_numeric, tap
from unseam.ir import Builder, Graph, Model, Op, Tensor
from unseam.ir.copying import free_tensors
from unseam.ir.graph import has_side_effect
from unseam.ir.values import is_weight_unpacking


@dataclass
class Piece:
    """`ops`, `inputs` and `outputs` are the whole graph's, in the order of the piece's own."""

    model: Model
    ops: list[Op]
    inputs: list[Tensor]
    outputs: list[Tensor]
    places: dict[Op, int]

    @property
    def graph(self) -> Graph:
        return self.model.graphs[0]

    def twin(self, op: Op, copy: Model) -> Op:
        """What stands for one of `ops` in a copy of the piece's model."""
        return copy.graphs[0].ops[self.places[op]]


def can_stand_alone(op: Op) -> bool:
    """Not weights, and nothing with state, text or no result."""
    if is_weight_unpacking(op) or not op.outputs or (has_side_effect(op) and not op.subgraphs):
        return False
    return all(t.is_constant or (is_numeric(t) and t.size) for t in op.tensors)


def with_weights(ops: Iterable[Op]) -> list[Op]:
    found = list(ops)
    for op in found:
        found += [t.producer for t in op.inputs if t.producer and is_weight_unpacking(t.producer)]
    return sorted(set(found), key=lambda op: op.position)


def cut_out(
    graph: Graph, chosen: Iterable[Op], delegated: Collection[Op], hidden: Collection[Tensor] = ()
) -> Piece:
    """What a delegate fuses depends on who reads a tensor, so that stays as it was.

    A tensor that left the delegate is an output. One whose other readers are cut away gets a copy
    as a reader. Of the tensors that the piece itself reads, those in `hidden` get neither.
    """
    ops = with_weights(chosen)
    inside, final, builder = set(ops), set(graph.outputs), Builder()
    outputs = {}
    for op in ops:
        builder.ops.append(op)
        for tensor in () if is_weight_unpacking(op) else op.outputs:
            elsewhere = [reader for reader in tensor.consumers if reader not in inside]
            if len(elsewhere) == len(tensor.consumers):
                outputs[tensor] = tensor
            elif tensor in hidden:
                continue
            elif tensor in final or any(reader not in delegated for reader in elsewhere):
                outputs[tensor] = tensor
            elif elsewhere:
                outputs[tensor] = tensor if tensor.is_dynamic else tap(builder, tensor)
    inputs = free_tensors(ops)
    model = assembled(builder.ops, list(outputs.values()), inputs)
    return Piece(model, ops, inputs, list(outputs), {op: n for n, op in enumerate(builder.ops)})
