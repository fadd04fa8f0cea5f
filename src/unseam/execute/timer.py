"""The timer: one call, a block of calls, and several things whose blocks take turns."""

import math
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from unseam.errors import UnseamError

Clock = Callable[[], int]  # nanoseconds
Timed = Callable[[], object]
_Result = TypeVar("_Result")

MOST_RUNS = 10**7
MOST_SECONDS = 86_400

_ROUNDS, _LEAST_ROUNDS = 40, 10
_ROUNDS_REMEMBERED = 9
_LONGEST_BLOCK = 0.05  # seconds
_SLOW_CALL = 0.1  # seconds; beside this, what another left in the caches does not show
_SETTLE_SECONDS, _SETTLE_SECONDS_WITH_THREADS = 0.001, 0.01
_STARTS_KEPT = 2000
_SPELLS = 8


@dataclass(frozen=True)
class Pace:
    """How long each thing is timed for. The names mean what benchmark_model's do."""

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
                not isinstance(value, int if is_count else (int, float))
                or not least <= value <= most
            ):
                kind = "a whole number" if is_count else "a number"
                raise UnseamError(f"{name} is {value!r}; give {kind} from {least} to {most:,}.")

    @staticmethod
    def at_least(runs: int, seconds: float) -> "Pace":
        """After one call that does not count."""
        return Pace(runs, seconds, MOST_SECONDS, warmup_seconds=0)

    def pause(self, call_seconds: float) -> float:
        return max(1 / self.frequency - call_seconds, 0) if self.frequency else self.delay


class Block(NamedTuple):
    starts_ns: list[int]
    ms: NDArray[np.float64]

    @property
    def median_ms(self) -> float:
        return float(np.median(self.ms))


@dataclass
class Timings:
    """The calls of one thing."""

    blocks: list[NDArray[np.float64]] = field(default_factory=list)  # in ms, one for each round
    starts_ns: list[int] = field(default_factory=list)  # of the first calls, for a trace
    calls: int = 0

    @property
    def median_ms(self) -> float:
        return float(np.median(np.concatenate(self.blocks)))


def once(call: Callable[..., _Result], *arguments: object) -> tuple[_Result, float]:
    """Its result, and its milliseconds."""
    start = time.perf_counter()
    return call(*arguments), (time.perf_counter() - start) * 1e3


def repeat(
    call: Timed,
    runs: int,
    seconds: float = 0,
    most_seconds: float = math.inf,
    clock: Clock = time.perf_counter_ns,
    pause: Callable[[float], float] | None = None,
) -> Block:
    """At least `runs` calls, for at least `seconds`."""
    starts, lengths, first = list[int](), list[int](), clock()
    while True:
        start = clock()
        call()
        if (end := clock()) == start:
            continue  # in a virtual machine, a thread's clock can stall
        starts.append(start)
        lengths.append(end - start)
        if pause:
            time.sleep(pause((end - start) / 1e9))
        elapsed = (end - first) / 1e9
        if (len(starts) >= runs and elapsed >= seconds) or elapsed >= most_seconds:
            return Block(starts, np.divide(lengths, 1e6))


def interleave(
    calls: Sequence[Timed], pace: Pace, threads: int = 1, clock: Clock = time.perf_counter_ns
) -> list[Timings]:
    """In each round, every one makes a block of calls. Drift then slows all alike.

    A block opens with untimed calls: they refill the caches, and let the threads of the one before
    stop spinning.
    """
    settle = _SETTLE_SECONDS_WITH_THREADS if threads > 1 else _SETTLE_SECONDS
    pause = pace.pause if pace.delay or pace.frequency else None
    # It takes one call to know how many make a block, even where no warming is asked for.
    warm_ups = (
        repeat(call, pace.warmup_runs, pace.warmup_seconds, pace.max_seconds, clock)
        for call in calls
    )
    # Each one's typical call in the latest rounds. A warm-up alone is too short to go by.
    recent = [deque([block.median_ms / 1e3], _ROUNDS_REMEMBERED) for block in warm_ups]
    timings = [Timings() for _ in calls]
    order, rng = list(range(len(calls))), random.Random(0)
    start, rounds = clock(), 0
    while True:
        typical = [sorted(each)[(len(each) - 1) // 2] for each in recent]
        sizes = _block_sizes([seconds + pace.pause(seconds) for seconds in typical], pace)
        rng.shuffle(order)  # a fixed order could fall into step with something periodic
        for number in order:
            if len(calls) > 1 and typical[number] < _SLOW_CALL:
                repeat(calls[number], 1, settle, clock=clock)
            block = repeat(calls[number], sizes[number], clock=clock, pause=pause)
            own = timings[number]
            own.blocks.append(block.ms)
            own.calls += len(block.ms)
            own.starts_ns += block.starts_ns[: _STARTS_KEPT - len(own.starts_ns)]
            recent[number].append(block.median_ms / 1e3)
        rounds += 1
        seconds_each = (clock() - start) / 1e9 / len(calls)
        has_runs = all(each.calls >= pace.runs for each in timings)
        has_enough = has_runs and rounds >= min(_LEAST_ROUNDS, pace.runs)
        if (has_enough and seconds_each >= pace.min_seconds) or seconds_each >= pace.max_seconds:
            return timings


def medians_ms(calls: Sequence[Timed], pace: Pace) -> list[float]:
    return [each.median_ms for each in interleave(calls, pace)]


def medians_by_round(calls: Sequence[Timed], pace: Pace) -> list[list[float]]:
    return [[float(np.median(block)) for block in each.blocks] for each in interleave(calls, pace)]


def quickest_ms(calls: Sequence[Timed], seconds_each: float) -> list[float]:
    """Each one's median in its quickest spell. They take turns, so no slow time covers them all.

    It is the thread's own time, which other programs disturb the least. Windows has it too coarse.
    """
    clock = time.perf_counter_ns if sys.platform == "win32" else time.thread_time_ns
    spells = [
        [repeat(call, 3, seconds_each / _SPELLS, clock=clock).median_ms for call in calls]
        for _ in range(_SPELLS)
    ]
    return list(map(min, zip(*spells)))


def _block_sizes(seconds: Sequence[float], pace: Pace) -> list[int]:
    """Calls in a block, such that all finish together, however much their speeds differ."""
    wanted = [min(max(pace.runs, pace.min_seconds / s), pace.max_seconds / s) for s in seconds]
    longest = max(calls * each for calls, each in zip(wanted, seconds))
    rounds = max(min(max(_ROUNDS, longest / _LONGEST_BLOCK), *wanted), 1)
    return [max(int(calls / rounds + 1e-9), 1) for calls in wanted]
