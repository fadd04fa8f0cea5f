"""Latency as a delegate is allowed more and more partitions."""

from collections.abc import Sequence

from unseam.benchmark import intervals, placement
from unseam.benchmark.case import BenchCase
from unseam.benchmark.configs import REBUILT, Choices, static_for, through_runtime
from unseam.benchmark.delegation import doubt, in_runtime, software_warning
from unseam.benchmark.harness import Harness
from unseam.benchmark.result import Sweep, SweepPoint
from unseam.errors import UnseamError
from unseam.execute.engines import get_backend, probe
from unseam.plan.solver import Piece

USUAL_CAPS = (1, 2, 3, 4, 8, 16, 32)


def sweep_caps(
    harness: Harness,
    case: BenchCase,
    backend: str,
    caps: Sequence[int],
    choices: Choices,
    warnings: list[str],
) -> Sweep | None:
    """From no partition to all of them. Where it cannot be done, a warning says so."""
    try:
        probe(get_backend(backend))
        case = static_for(backend, case)
        splits = _splits(case, backend, choices.without(backend), caps)
        launches = [through_runtime(case, backend, s, choices).launch for s in splits.values()]
        labels = ["no cap" if cap is None else f"a cap of {cap}" for cap in splits]
        tracks = [f"{case.name} on {backend}, {label}" for label in labels]
        timings, seen = harness.interleave("sweep", tracks, launches)
    except UnseamError as cause:
        warnings.append(f"{case.name} has no sweep on {backend}: {str(cause).rstrip('.')}.")
        return None
    points, baseline = [], (labels[0], timings[0].blocks)
    for cap, label, timed, actual in zip(splits, labels, timings, seen, strict=True):
        where, comparison = in_runtime(backend, actual), None
        if cap != 0:
            comparison = intervals.compare(
                baseline, (label, timed.blocks), doubt([(backend, where)])
            )
        if where.is_software:
            warnings.append(software_warning(where.device))
        warnings += [f"In the sweep, with {label}, {event}." for event in actual.events]
        there = {each.index for each in actual.partitions if each.backend == backend}
        ops = sum(len(piece.ops) for number, piece in enumerate(splits[cap]) if number in there)
        points.append(SweepPoint(cap, len(there), ops, intervals.latency(timed.blocks), comparison))
    return Sweep(case.name, backend, len(splits[0][0].ops), REBUILT, points)


def _splits(
    case: BenchCase, backend: str, host: str, caps: Sequence[int]
) -> dict[int | None, list[Piece]]:
    """A cap that leaves nothing out is no cap, and is not timed twice."""
    uncapped = placement.delegate_pieces(case, backend, host, 0)
    splits: dict[int | None, list[Piece]] = {0: placement.whole_piece(case, host)}
    for cap in sorted(set(caps) - {0}):
        pieces = placement.delegate_pieces(case, backend, host, cap)
        if pieces == uncapped:
            break
        splits[cap] = pieces
    return splits | {None: uncapped}
