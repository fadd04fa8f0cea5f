"""LiteRT's way of cutting a graph into partitions (`graph_info.cc`), in linear time.

LiteRT alternates between the delegate and the CPU, each taking every op that is ready. So a
partition is not a connected region: it is all that one side can do before it needs the other.
"""

from collections.abc import Container, Iterable, Sequence
from itertools import groupby

from unseam.ir.graph import Op


def schedule(
    ops: Sequence[Op], chosen: Container[Op], constraints: Iterable[tuple[Op, Op]] = ()
) -> list[list[Op]]:
    """The ops in turns, alternately inside and outside `chosen`. The first op sets the first."""
    after: dict[Op, list[Op | None]] = {}
    for earlier, later in constraints:
        after.setdefault(later, []).append(earlier)
    turn_of: dict[Op | None, int] = {}
    turns: list[list[Op]] = []
    starts_inside = bool(ops) and ops[0] in chosen
    for op in ops:
        turn = max([turn_of.get(need, 0) for need in after[op]]) if op in after else 0
        for tensor in op.inputs:
            if (ready := turn_of.get(tensor.producer, 0)) > turn:
                turn = ready
        if (turn % 2 == 0) != ((op in chosen) == starts_inside):
            turn += 1
        if turn == len(turns):
            turns.append([])
        turns[turn].append(op)
        turn_of[op] = turn
    return turns


def runs(ops: Sequence[Op], chosen: Container[Op]) -> list[list[Op]]:
    """The turns of LiteRT's partitioner for NPU plugins (`algo.cc`), which never reorders ops."""
    return [list(run) for _, run in groupby(ops, chosen.__contains__)]
