"""A check of a split that shares none of the search's working: no units, tables or programs."""

from collections.abc import Iterator, Sequence

from unseam.ir import Graph, Op
from unseam.plan.solver.memory import memory_needed
from unseam.plan.solver.split import NO_LIMITS, Limits, Piece, Processor
from unseam.plan.solver.ties import Ties


def validate_split(
    graph: Graph,
    pieces: Sequence[Piece],
    processors: Sequence[Processor] | None = None,
    limits: Limits = NO_LIMITS,
) -> list[str]:
    """Every fault, in words. With `processors`, each op must be one that its own can take."""
    ties = Ties(graph)
    names = {op: f"#{index} {op.label}" for index, op in enumerate(graph.ops)}
    if any(op not in names for piece in pieces for op in piece.ops):
        return ["a piece has an op of another graph"]
    faults = [*_structure(ties, pieces, names), *_limits(ties, pieces, limits, names)]
    if processors is not None:
        taken = {processor.name: processor.op_ms for processor in processors}
        faults += [
            f"{piece.processor} cannot run {names[op]}"
            for piece in pieces
            for op in piece.ops
            if op not in taken.get(piece.processor, ())
        ]
    return faults


def _structure(ties: Ties, pieces: Sequence[Piece], names: dict[Op, str]) -> Iterator[str]:
    piece_of: dict[Op, int] = {}
    for number, piece in enumerate(pieces):
        if not piece.ops:
            yield f"piece {number} is empty"
        if piece.ops != sorted(piece.ops, key=lambda op: op.position):
            yield f"the ops of piece {number} are out of order"
        for op in piece.ops:
            if op in piece_of:
                yield f"{names[op]} is placed twice"
            piece_of[op] = number
    yield from (f"{names[op]} is in no piece" for op in ties.ops if op not in piece_of)
    for op, number in piece_of.items():
        for tensor in filter(ties.flows, op.inputs):
            if tensor.producer is None or piece_of.get(tensor.producer) == number:
                continue
            if piece_of.get(tensor.producer, len(pieces)) > number:
                yield f"{names[op]} runs before {names[tensor.producer]}, whose result it reads"
            elif not ties.can_cross(tensor):
                yield f"the {tensor.dtype} result of {names[tensor.producer]} cannot cross a seam"
    if len({piece_of[op] for op in ties.stateful if op in piece_of}) > 1:
        yield "the ops that keep state are in several pieces"


def _limits(
    ties: Ties, pieces: Sequence[Piece], limits: Limits, names: dict[Op, str]
) -> Iterator[str]:
    counted = [piece for piece in pieces if piece.processor not in limits.exempt]
    if limits.max_partitions is not None and len(counted) > limits.max_partitions:
        yield f"{len(counted)} partitions, over the cap of {limits.max_partitions}"
    for piece in counted:
        if len(pieces) > 1 and len(piece.ops) < limits.min_size:
            yield f"a piece of {len(piece.ops)} ops, under the minimum size of {limits.min_size}"
    for piece in pieces:
        for op in piece.ops:
            if limits.pins.get(op, piece.processor) != piece.processor:
                yield f"{names[op]} is on {piece.processor}, and pinned to {limits.pins[op]}"
    for name, limit in limits.memory.items():
        ops = [op for piece in pieces if piece.processor == name for op in piece.ops]
        if (needed := memory_needed(ties, ops)) > limit:
            yield f"{needed:,} bytes on {name}, over its memory limit of {limit:,}"
