"""Timing several things so that their calls take turns."""

import math
import random
import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from unseam.errors import UnseamError
from unseam.ir import Array

Clock = Callable[[], int]  # nanoseconds

MOST_RUNS = 10**7
MOST_SECONDS = 86_400

_ROUNDS, _LEAST_ROUNDS = 40, 10
_ROUNDS_REMEMBERED = 9
_LONGEST_BLOCK = 0.05  # seconds
_SLOW_CALL = 0.1  # seconds; beside this, what the last entrant left in the caches does not show
_STARTS_KEPT = 2000


@dataclass(frozen=True)
class Pace:
    """How long each entrant runs. The names mean what benchmark_model's do."""

    runs: int = 50
    min_seconds: float = 1
    max_seconds: float = 10
    warmup_runs: int = 1
    warmup_seconds: float = 0.2
    delay: float = 0  # seconds after each call
    frequency: float = 0  # calls a second; 0 is as many as can be

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_count = name.endswith("runs")
            least, most = int(name == "runs"), MOST_RUNS if is_count else MOST_SECONDS
            if (
                not isinstance(value, int if is_count else int | float)
                or not least <= value <= most
            ):
                kind = "a whole number" if is_count else "a number"
                raise UnseamError(f"{name} is {value!r}; give {kind} from {least} to {most:,}.")

    def pause(self, call_seconds: float) -> float:
        return max(1 / self.frequency - call_seconds, 0) if self.frequency else self.delay


@dataclass
class Timings:
    """One entrant's calls."""

    blocks: list[Array] = field(default_factory=list)  # in milliseconds, one for each round
    starts_ns: list[int] = field(default_factory=list)  # of the first calls, for a trace
    calls: int = 0


def race(
    entrants: Sequence[Callable[[], object]],
    pace: Pace,
    settle_seconds: float = 0,
    clock: Clock = time.perf_counter_ns,
) -> list[Timings]:
    """In each round, every entrant makes a block of calls. Drift then slows all alike.

    A block opens with untimed calls for `settle_seconds`, and at least one: they refill the caches,
    and let the threads of the entrant before stop spinning.
    """
    # Each one's typical call in the latest rounds. A warm-up alone is too short to go by.
    recent = [deque([_warm_up(call, pace, clock)], _ROUNDS_REMEMBERED) for call in entrants]
    timings = [Timings() for _ in entrants]
    order, rng = list(range(len(entrants))), random.Random(0)
    start, rounds = clock(), 0
    while True:
        typical = list(map(statistics.median_low, recent))
        sizes = _block_sizes([seconds + pace.pause(seconds) for seconds in typical], pace)
        rng.shuffle(order)  # a fixed order could fall into step with something periodic
        for number in order:
            if len(entrants) > 1 and typical[number] < _SLOW_CALL:
                _repeat(entrants[number], 1, settle_seconds, math.inf, clock)
            _block(entrants[number], sizes[number], pace, timings[number], clock)
            recent[number].append(float(np.median(timings[number].blocks[-1])) / 1e3)
        rounds += 1
        seconds_each = (clock() - start) / 1e9 / len(entrants)
        has_runs = all(each.calls >= pace.runs for each in timings)
        has_enough = has_runs and rounds >= min(_LEAST_ROUNDS, pace.runs)
        if (has_enough and seconds_each >= pace.min_seconds) or seconds_each >= pace.max_seconds:
            return timings


def typical_ms(call: Callable[[], object], seconds: float) -> float:
    """The median of a short run, after one call that does not count."""
    call()
    return statistics.median(_repeat(call, 3, seconds, math.inf, time.perf_counter_ns)) * 1e3


def _warm_up(call: Callable[[], object], pace: Pace, clock: Clock) -> float:
    """A typical call's seconds. It takes one call to know, even where no warming is asked for."""
    runs = max(pace.warmup_runs, 1)
    return statistics.median(_repeat(call, runs, pace.warmup_seconds, pace.max_seconds, clock))


def _repeat(
    call: Callable[[], object], runs: int, least: float, most: float, clock: Clock
) -> list[float]:
    times: list[float] = []
    start = before = clock()
    while True:
        call()
        now = clock()
        times.append(max(now - before, 1) / 1e9)
        before, elapsed = now, (now - start) / 1e9
        if (len(times) >= runs and elapsed >= least) or elapsed >= most:
            return times


def _block_sizes(seconds: Sequence[float], pace: Pace) -> list[int]:
    """Calls in a block, such that all finish together, however much their speeds differ."""
    wanted = [min(max(pace.runs, pace.min_seconds / s), pace.max_seconds / s) for s in seconds]
    longest = max(calls * each for calls, each in zip(wanted, seconds, strict=True))
    rounds = max(min(max(_ROUNDS, longest / _LONGEST_BLOCK), *wanted), 1)
    return [max(int(calls / rounds + 1e-9), 1) for calls in wanted]


def _block(call: Callable[[], object], size: int, pace: Pace, into: Timings, clock: Clock) -> None:
    starts, ends, pauses = [], [], pace.delay or pace.frequency
    for _ in range(size):
        start = clock()
        call()
        ends.append(clock())
        starts.append(start)
        if pauses:
            time.sleep(pace.pause((ends[-1] - start) / 1e9))
    into.blocks.append(np.maximum(np.subtract(ends, starts), 1) / 1e6)
    into.calls += size
    into.starts_ns += starts[: _STARTS_KEPT - len(into.starts_ns)]
