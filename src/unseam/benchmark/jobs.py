"""What the child processes of `bench` are asked to do."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unseam.benchmark import machine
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
from unseam.execute.timer import Pace, Timings, interleave, once
from unseam.runtime.events import PartitionInfo
from unseam.runtime.session import Session

_CALLS_FOR_MEMORY = 2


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
    first_ms = once(runner.call, launch.samples[0])[1]
    for _ in range(_CALLS_FOR_MEMORY):
        runner.call(launch.samples[0])
    peak = max(machine.peak_resident_bytes(), idle)
    cold = ColdStart(runner.load_ms, runner.compile_ms, first_ms, peak, idle)
    return cold, _seen(launch, runner)


def steady_state(
    launches: list[Launch], pace: Pace, cores: list[int] | None
) -> list[tuple[Timings, Seen]]:
    machine.pin(cores)
    runners = [open_runner(launch, _part(launch)) for launch in launches]
    threads = max(launch.threads for launch in launches)
    timings = interleave(list(map(_fed, launches, runners)), pace, threads)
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
