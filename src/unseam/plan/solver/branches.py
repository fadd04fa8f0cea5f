"""Pieces that can run at the same time, and splits that are made to have some."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from unseam.ir import Graph, Op
from unseam.plan.solver.problem import Block, Layout, Problem
from unseam.plan.solver.split import NO_LIMITS, Limits, Objective, Piece, Processor, Split
from unseam.plan.solver.ties import Ties
from unseam.plan.solver.units import components

_MOST_FORKS = 32  # those with the most work off their longest branch are tried
_LEAST_SAVING = 0.02

_Fork = list[list[int]]  # branches, each a list of units


def stages(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Groups that run one after another.

    In each, the pieces are on different processors and none needs another's results.
    """
    grouped: list[list[Piece]] = []
    stage_of: dict[Op | None, int] = {}
    for piece in pieces:
        needs = (stage_of.get(tensor.producer, -1) for op in piece.ops for tensor in op.inputs)
        stage = max(needs, default=-1) + 1
        while stage < len(grouped) and any(p.processor == piece.processor for p in grouped[stage]):
            stage += 1
        if stage == len(grouped):
            grouped.append([])
        grouped[stage].append(piece)
        stage_of.update(dict.fromkeys(piece.ops, stage))
    return grouped


def plan_side_by_side(
    graph: Graph, processors: Sequence[Processor], split: Split, limits: Limits = NO_LIMITS
) -> Split | None:
    """`split` with independent branches spread over the processors, where that should be quicker.

    It takes the processors not to slow each other down, which only a measurement can confirm.
    """
    problem = Problem(Ties(graph), processors, limits, Objective.LATENCY)
    unit_of = {op: index for index, unit in enumerate(problem.units) for op in unit}
    layout = start = [
        Block(problem.names.index(piece.processor), sorted({unit_of[op] for op in piece.ops}))
        for piece in split.pieces
    ]
    forks = [fork for block in layout for fork in _forks(problem, block.units)]
    forks.sort(key=lambda fork: -_work_aside(problem, fork))
    least = before = _elapsed(problem, layout)
    for fork in forks[:_MOST_FORKS]:
        spread = _spread(problem, layout, fork)
        if problem.permits(spread) and (elapsed := _elapsed(problem, spread)) < least:
            layout, least = spread, elapsed
    if layout is start or least > before * (1 - _LEAST_SAVING):
        return None
    costs = problem.costs(layout)
    return Split(problem.pieces(layout), costs, split.bound, overlap=costs.total - least)


def _elapsed(problem: Problem, layout: Layout) -> float:
    pieces = problem.pieces(layout)
    own = {p.ops[0]: costs.total for p, costs in zip(pieces, problem.each(layout), strict=True)}
    return sum(max(own[piece.ops[0]] for piece in stage) for stage in stages(pieces))


def _work_aside(problem: Problem, fork: _Fork) -> float:
    work = [problem.compute[branch].min(axis=1).sum() for branch in fork]
    return float(sum(work) - max(work))


def _forks(problem: Problem, units: list[int]) -> Iterator[_Fork]:
    """Between two units that every other precedes or follows, the parts that do not touch."""
    inside = set(units)
    after = {unit: [u for u in problem.after[unit] if u in inside] for unit in units}
    above, below = dict.fromkeys(units, 0), dict.fromkeys(units, 0)  # sets of units, as bits
    for unit in units:
        for follower in after[unit]:
            above[follower] |= above[unit] | 1 << unit
    for unit in reversed(units):
        for follower in after[unit]:
            below[unit] |= below[follower] | 1 << follower
    on_trunk = {u: (above[u] | below[u]).bit_count() == len(units) - 1 for u in units}
    for is_trunk, run in groupby(units, on_trunk.__getitem__):
        if not is_trunk and len(fork := _apart(list(run), after)) > 1:
            yield fork


def _apart(units: list[int], after: dict[int, list[int]]) -> _Fork:
    number = {unit: position for position, unit in enumerate(units)}
    touches: list[list[int]] = [[] for _ in units]
    for unit in units:
        for follower in filter(number.__contains__, after[unit]):
            touches[number[unit]].append(number[follower])
            touches[number[follower]].append(number[unit])
    return [sorted(units[position] for position in part) for part in components(touches)]


def _spread(problem: Problem, layout: Layout, fork: _Fork) -> Layout:
    """Each branch, the longest first, goes to the processor that would finish it soonest."""
    loads = problem.launch.copy()
    shares: list[list[int]] = [[] for _ in problem.names]
    for branch in sorted(fork, key=lambda units: -problem.compute[units].min(axis=1).sum()):
        finish = loads + problem.compute[branch].sum(axis=0)
        home = int(np.argmin(finish))
        loads[home] = finish[home]
        shares[home] += branch
    first, last = min(map(min, fork)), max(map(max, fork))
    index = next(i for i, block in enumerate(layout) if first in block.units)
    home, units = layout[index]
    blocks = [
        Block(home, [unit for unit in units if unit < first]),
        *(Block(each, sorted(share)) for each, share in enumerate(shares)),
        Block(home, [unit for unit in units if unit > last]),
    ]
    return [*layout[:index], *(block for block in blocks if block.units), *layout[index + 1 :]]
