"""Splits of a graph over back ends, with no known hazard on any piece."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from unseam.cost import operations
from unseam.errors import UnseamError
from unseam.execute.interface import Backend
from unseam.ir import Graph, Model, Op
from unseam.plan.eligibility import faults, refusals, with_readers
from unseam.plan.solver import (
    NO_LIMITS,
    Limits,
    Objective,
    Piece,
    Processor,
    Split,
    cut,
    plan_graph,
    plan_side_by_side,
)
from unseam.plan.solver.problem import describe
from unseam.plan.solver.ties import Ties
from unseam.plan.solver.units import units
from unseam.targets import get_target


def preferring(
    model: Model,
    graph: Graph,
    backend: Backend,
    fallback: Backend | Sequence[Backend],
    limits: Limits = NO_LIMITS,
) -> Split:
    """All that `backend` can take, in few pieces, and the rest on the first fallback that can.

    Where limits force a choice, the most arithmetic stays on `backend`. The split is not priced.
    """
    fallbacks = [fallback] if isinstance(fallback, Backend) else fallback
    backends = list({each.name: each for each in [backend, *fallbacks]}.values())
    ties = Ties(graph)
    unlimited = not (limits.pins or limits.memory or limits.max_partitions == 0)
    if unlimited and refusals(model, graph, backend).keys().isdisjoint(ties.ops):
        whole = [Piece(backend.name, ties.ops)] if ties.ops else []
        if len(ties.ops) == graph.op_count or not _faults(model, ties, whole, [_free(backend, [])]):
            return Split(whole)
    work = {op: operations(op) for op in ties.ops}
    total = sum(work.values()) or 1
    # Every op outweighs the two seams around it, and the arithmetic outweighs the count of ops.
    worth = {op: 3 + 100 * len(work) * amount / total for op, amount in work.items()}
    processors = [
        replace(free, op_ms={op: rank * worth[op] for op in free.op_ms}, launch_ms=1)
        for rank, free in enumerate(_offers(model, ties, backends))
    ]
    found = _sound(model, ties, processors, lambda ps: plan_graph(graph, ps, limits, seconds=0))
    return Split(found.pieces)


def random_placement(model: Model, graph: Graph, backends: Sequence[Backend], seed: int) -> Split:
    """Several pieces, on every back end that can take something. The split is not priced."""
    ties, rng = Ties(graph), random.Random(seed)
    groups = units(ties)
    names = [backend.name for backend in backends]
    rng.shuffle(names)
    stretches = min(rng.randint(len(names), 2 * len(names) + 1), len(groups))
    starts = rng.sample(range(1, len(groups)), max(stretches - 1, 0))
    wanted = {
        op: names[sum(start <= index for start in starts) % len(names)]
        for index, group in enumerate(groups)
        for op in group
    }
    rng.shuffle(groups)

    def plan(offers: Sequence[Processor]) -> Split:
        processors = [
            replace(p, op_ms={op: float(wanted[op] != p.name) for op in p.op_ms}, launch_ms=0.9)
            for p in offers
        ]
        return plan_graph(
            graph, processors, Limits(pins=_one_each(offers, groups, wanted)), seconds=0
        )

    return Split(_sound(model, ties, _offers(model, ties, backends), plan).pieces)


def cheapest(
    model: Model,
    graph: Graph,
    processors: Sequence[Processor],
    limits: Limits = NO_LIMITS,
    objective: Objective = Objective.LATENCY,
    seconds: float = 3,
) -> Split:
    """The planner's split. Its bound is from before any op was moved to avoid a seam's hazard."""
    deadline = time.monotonic() + seconds
    attempts: list[Split] = []

    def plan(offers: Sequence[Processor]) -> Split:
        left = max(deadline - time.monotonic(), 0)
        attempts.append(plan_graph(graph, offers, limits, objective, left * 0.7))
        return attempts[-1]

    ties = Ties(graph)
    best = _sound(model, ties, processors, plan)
    if len(attempts) > 1:  # an op that was ruled out for a seam's sake is safe where there is none
        wholes = _wholes(model, ties, processors, limits, objective)
        best = min([*wholes, best], key=lambda split: split.cost)
    return replace(best, bound=attempts[0].bound)


def side_by_side(
    model: Model,
    graph: Graph,
    processors: Sequence[Processor],
    split: Split,
    limits: Limits = NO_LIMITS,
) -> Split | None:
    """A form of `split` whose `stages` run branches at the same time, if that may be quicker."""
    spread = plan_side_by_side(graph, processors, split, limits)
    return None if not spread or _faults(model, Ties(graph), spread.pieces, processors) else spread


def _wholes(
    model: Model, ties: Ties, processors: Sequence[Processor], limits: Limits, objective: Objective
) -> list[Split]:
    found = []
    for processor in processors:
        with suppress(UnseamError):
            whole = plan_graph(ties.graph, [processor], limits, objective, seconds=0)
            found += [] if _faults(model, ties, whole.pieces, processors) else [whole]
    return found


def _free(backend: Backend, ops: Sequence[Op]) -> Processor:
    return Processor(backend.name, dict.fromkeys(ops, 0), target=backend.target)


def _offers(model: Model, ties: Ties, backends: Sequence[Backend]) -> list[Processor]:
    """Processors that charge nothing for what they can take."""
    refused = {backend.name: refusals(model, ties.graph, backend) for backend in backends}
    for op in ties.ops:
        if refused and all(op in found for found in refused.values()):
            reasons = " ".join(f"{name}: {found[op]}." for name, found in refused.items())
            cure = "`unseam check` says whether `unseam fix` can replace it."
            raise UnseamError(f"no back end can run {describe(op)}. {reasons} {cure}")
    return [_free(b, [op for op in ties.ops if op not in refused[b.name]]) for b in backends]


def _one_each(
    processors: Sequence[Processor], groups: list[list[Op]], wanted: dict[Op, str]
) -> dict[Op, str]:
    """Pins that give each processor a unit, the one with the least choice first."""
    pins: dict[Op, str] = {}
    for processor in sorted(processors, key=lambda p: len(p.op_ms)):
        free = [g[0] for g in groups if g[0] not in pins and all(op in processor.op_ms for op in g)]
        if free:
            pins[next((op for op in free if wanted[op] == processor.name), free[0])] = (
                processor.name
            )
    return pins


def _sound(
    model: Model,
    ties: Ties,
    processors: Sequence[Processor],
    plan: Callable[[Sequence[Processor]], Split],
) -> Split:
    """Plan, and plan again without whatever the cut made unsafe. Each round rules out an op."""
    while True:
        split = plan(processors)
        if not (found := _faults(model, ties, split.pieces, processors)):
            return split
        processors = [
            replace(p, op_ms={op: ms for op, ms in p.op_ms.items() if (op, p.name) not in found})
            for p in processors
        ]


def _faults(
    model: Model, ties: Ties, pieces: Sequence[Piece], processors: Sequence[Processor]
) -> dict[tuple[Op, str], str]:
    targets = {p.name: get_target(p.target).in_float32() for p in processors if p.target}
    found: dict[tuple[Op, str], str] = {}
    for piece, part in zip(pieces, cut(model, ties.graph, pieces), strict=True):
        if piece.processor in targets and (struck := faults(part, targets[piece.processor])):
            struck = with_readers(ties, struck)
            found |= {(op, piece.processor): struck[op] for op in piece.ops if op in struck}
    return found
