"""Running candidate programs. These functions are called in a child process."""

import statistics
import time
from collections.abc import Mapping
from typing import NamedTuple

from unseam.execute import Sample
from unseam.execute.engines import get_backend
from unseam.execute.engines.probing import probe_here
from unseam.execute.interface import Settings
from unseam.runtime.executor import Executor
from unseam.runtime.program import Program
from unseam.runtime.station import Conditions, Station

_BLOCK_SECONDS = 0.015
_LEAST_ROUNDS, _MOST_ROUNDS = 5, 25
_HOPELESS = 1.5  # times the best so far


class Timing(NamedTuple):
    seconds: float  # the median call
    by_partition: list[float]


class _Entrant(NamedTuple):
    executor: Executor
    stations: list[Station]


_entrants: dict[int, _Entrant] = {}


def enter(number: int, program: Program, settings: Settings) -> None:
    for partition in program.partitions:
        probe_here(get_backend(partition.backend))
    named = [partition.backend for partition in program.partitions]
    conditions = Conditions(settings, strict=True, named=named)
    stations = [Station(n, each, conditions) for n, each in enumerate(program.partitions)]
    _entrants[number] = _Entrant(Executor(program, program.schedules[0], stations), stations)


def present() -> list[int]:
    return list(_entrants)


def leave(number: int) -> None:
    for station in _entrants.pop(number).stations if number in _entrants else ():
        station.close()


def answers(number: int, samples: list[Sample]) -> list[Sample]:
    """From fresh state, which is then carried from call to call."""
    executor, stations = _entrants[number]
    for station in stations:
        station.reset()
    calls = map(executor.run, samples)
    return [[values[slot].copy() for slot in executor.schedule.outputs] for values in calls]


def export(number: int) -> list[bytes | None]:
    return [station.now.executable.export() for station in _entrants[number].stations]


def race(numbers: list[int], sample: Sample, seconds_each: float) -> dict[int, Timing]:
    """They take turns, so that drift slows all alike; in blocks, as idle threads spin a while."""
    times: dict[int, list[float]] = {number: [] for number in numbers}
    running, deadline = list(numbers), time.perf_counter() + seconds_each * len(numbers)
    for done in range(_MOST_ROUNDS):
        if done >= _LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        for number in running:
            times[number].append(_block(_entrants[number].executor, sample))
        if done:
            running = _hopeful(running, times)
            if len(running) == 1:
                break
    return {
        number: Timing(statistics.median(blocks), _by_partition(number, sample, blocks))
        for number, blocks in times.items()
    }


def _hopeful(running: list[int], times: Mapping[int, list[float]]) -> list[int]:
    best = min(max(times[number][-2:]) for number in running)
    return [number for number in running if min(times[number]) <= _HOPELESS * best]


def _block(executor: Executor, sample: Sample) -> float:
    call, _ = executor.shortest_call()
    calls: list[float] = []
    end = time.perf_counter() + _BLOCK_SECONDS
    while (start := time.perf_counter()) < end or len(calls) < 2:
        call(sample)
        calls.append(time.perf_counter() - start)
    return statistics.median(calls[1:])  # the first finds the caches cold


def _by_partition(number: int, sample: Sample, blocks: list[float]) -> list[float]:
    executor, stations = _entrants[number]
    if len(stations) == 1:
        return [statistics.median(blocks)]
    spans = sorted(executor.trace(list(sample)))
    return [(span.end_ns - span.start_ns) / 1e9 for span in spans]
