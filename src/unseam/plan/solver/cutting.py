"""Turning pieces into small models."""

from collections.abc import Sequence
from typing import NamedTuple

from unseam.ir import ABSENT, Graph, Model, Op, Tensor
from unseam.ir.copying import extract
from unseam.plan.solver.split import Piece
from unseam.plan.solver.ties import Ties


class Cut(NamedTuple):
    """The tensors and ops are the original graph's, in the order of their copies in `model`."""

    model: Model
    inputs: list[Tensor]
    outputs: list[Tensor]
    ops: list[Op]  # with those that prepare its constants


class Ports(NamedTuple):
    inputs: list[Tensor]
    outputs: list[Tensor]


def cut(model: Model, graph: Graph, pieces: Sequence[Piece]) -> list[Cut]:
    """A model for each piece. Weights are shared with the original, never copied."""
    ties = Ties(graph)
    cuts = []
    for piece, (inputs, outputs) in zip(pieces, ports(ties, pieces), strict=True):
        ops = sorted(ties.preparing(piece.ops).union(piece.ops), key=lambda op: op.position)
        small = extract(ops, outputs, inputs)
        small.graphs[0].name = graph.name
        small.unknown_fields = model.unknown_fields
        cuts.append(Cut(small, inputs, outputs, ops))
    return cuts


def ports(ties: Ties, pieces: Sequence[Piece]) -> list[Ports]:
    """What each piece is handed and hands on: the graph's own first, and in the graph's order."""
    reads = []
    for piece in pieces:
        own = set(piece.ops)
        read = (t for op in piece.ops for t in op.inputs if t.producer not in own)
        reads.append(_in_order(list(filter(ties.flows, read)), ties.graph.inputs))
    wanted = ties.outputs.union(*reads) - {ABSENT}
    writes = [[t for op in piece.ops for t in op.outputs if t in wanted] for piece in pieces]
    return [
        Ports(read, _in_order(written, ties.graph.outputs))
        for read, written in zip(reads, writes, strict=True)
    ]


def _in_order(tensors: list[Tensor], leading: list[Tensor]) -> list[Tensor]:
    present = set(tensors)
    return list(dict.fromkeys([*(t for t in leading if t in present), *tensors]))
