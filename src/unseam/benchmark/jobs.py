"""What the child processes of `bench` are asked to do."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unseam.benchmark import machine
from unseam.benchmark.race import Pace, Timings, race
from unseam.benchmark.result import ColdStart
from unseam.benchmark.runners import (
    BUNDLE,
    Launch,
    Runner,
    StockInterpreter,
    import_runtime,
    open_runner,
)
from unseam.execute.interface import Part
from unseam.runtime.events import PartitionInfo
from unseam.runtime.session import Session

_CALLS_FOR_MEMORY = 2
_SETTLE_SECONDS = 0.001
_SETTLE_SECONDS_WITH_THREADS = 0.01


class Seen(NamedTuple):
    """Where the work really went."""

    partitions: Sequence[PartitionInfo] = ()  # of our runtime
    events: Sequence[str] = ()
    nodes: tuple[int, list[int]] | None = None  # the Interpreter's delegate nodes, and the ops left


def cold_start(launch: Launch, cores: list[int] | None) -> tuple[ColdStart, Seen]:
    """The first job of a new process."""
    machine.pin(cores)
    import_runtime(launch)
    part, idle = _part(launch), machine.resident_bytes()
    runner = open_runner(launch, part)
    start = time.perf_counter()
    runner.call(launch.samples[0])
    first_ms = (time.perf_counter() - start) * 1e3
    for _ in range(_CALLS_FOR_MEMORY):
        runner.call(launch.samples[0])
    peak = max(machine.peak_resident_bytes(), idle)
    load_ms, compile_ms = runner.load_seconds * 1e3, runner.compile_seconds * 1e3
    return ColdStart(load_ms, compile_ms, first_ms, peak, idle), _seen(launch, runner)


def steady_state(
    launches: list[Launch], pace: Pace, cores: list[int] | None
) -> list[tuple[Timings, Seen]]:
    machine.pin(cores)
    runners = [open_runner(launch, _part(launch)) for launch in launches]
    has_threads = any(launch.threads > 1 for launch in launches)
    settle = _SETTLE_SECONDS_WITH_THREADS if has_threads else _SETTLE_SECONDS
    timings = race(list(map(_fed, launches, runners)), pace, settle)
    return list(zip(timings, map(_seen, launches, runners), strict=True))


def _part(launch: Launch) -> Part:
    part = Part(launch.source)
    if launch.engine != BUNDLE:
        _ = part.model  # our own reading of the file is no part of LiteRT's start
    return part


def _fed(launch: Launch, runner: Runner) -> Callable[[], object]:
    call, samples = runner.call, itertools.cycle(launch.samples)
    return lambda: call(next(samples))


def _seen(launch: Launch, runner: Runner) -> Seen:
    engine = runner.engine
    if isinstance(engine, Session):
        used = engine.partitions_for(launch.samples[0], launch.signature)
        partitions = [each for each in engine.partitions if each.index in used]
        return Seen(partitions, list(map(str, engine.events)))
    if isinstance(engine, StockInterpreter) and launch.entry == 0:
        return Seen(nodes=engine.nodes())
    return Seen()
