"""Running one schedule."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from unseam.errors import UnseamError
from unseam.execute.engines import get_backend
from unseam.execute.interface import Writes, own_buffer
from unseam.ir import Array
from unseam.runtime.buffers import allocate
from unseam.runtime.events import Span
from unseam.runtime.execution_plan import ExecutionPlan, Schedule
from unseam.runtime.partition_runner import Buffers, PartitionRunner


class Call(NamedTuple):
    runner: PartitionRunner
    inputs: tuple[int, ...]
    buffers: Buffers
    entry: int


class Executor:
    def __init__(
        self, plan: ExecutionPlan, schedule: Schedule, runners: Sequence[PartitionRunner]
    ) -> None:
        self.schedule = schedule
        self.stages: list[list[Call]] = []
        planned = allocate(plan, schedule)
        number = self._input_count = sum(slot.writer is None for slot in plan.slots(schedule))
        for stage in schedule.stages:
            self.stages.append([])
            for step in stage:
                runner, buffers = runners[step.partition], []
                for tensor in plan.graph_of(step).outputs:
                    # A later version of a back end may need a buffer where the plan has none.
                    unplanned = number not in planned and _fills(runner)
                    buffers.append(own_buffer(tensor) if unplanned else planned.get(number))
                    number += 1
                self.stages[-1].append(Call(runner, step.inputs, buffers, step.entry))

    def sole_call(self) -> Call | None:
        """The one call, if it takes the schedule's inputs and gives its outputs, all in order."""
        if len(self.schedule.steps) != 1:
            return None
        call, count = self.stages[0][0], self._input_count
        slots = (*call.inputs, *self.schedule.outputs)
        is_all = len(call.inputs) == count and slots == tuple(range(count + len(call.buffers)))
        return call if is_all else None

    def shortest_call(self) -> tuple[Callable[[list[Array]], Sequence[Array]], Sequence[int]]:
        """A function of the inputs, and where each output is in its result."""
        if sole := self.sole_call():
            runner, _, buffers, entry = sole
            return partial(runner.invoke, buffers, entry), range(len(buffers))
        return self.run, self.schedule.outputs

    def run(self, given: list[Array]) -> list[Array]:
        """The value of every slot. They are only lent, until the next call."""
        values = given.copy()
        for stage in self.stages:
            if len(stage) == 1:
                runner, inputs, buffers, entry = stage[0]
                values += runner.invoke(buffers, entry, [values[slot] for slot in inputs])
            else:
                values += _together(stage, values)
        return values

    def walk(
        self, values: list[Array], make: Callable[[Call, list[Array]], Sequence[Array]]
    ) -> None:
        """Like `run`, one step at a time, with `make` making each call."""
        for stage in self.stages:
            for call in stage:
                values += make(call, [values[slot] for slot in call.inputs])

    def trace(self, values: list[Array]) -> list[Span]:
        def timed(call: Call) -> tuple[Span, Sequence[Array]]:
            runner, inputs = call.runner, [values[slot] for slot in call.inputs]
            start = time.perf_counter_ns()
            results = runner.invoke(call.buffers, call.entry, inputs)
            end = time.perf_counter_ns()
            return Span(runner.number or 0, runner.now.name, start, end), results

        spans = []
        for stage in self.stages:
            if len(stage) == 1:
                done = [timed(stage[0])]
            else:
                with ThreadPoolExecutor(len(stage)) as pool:
                    done = list(pool.map(timed, stage))
            for span, results in done:
                spans.append(span)
                values += results
        return spans


def _together(stage: list[Call], values: list[Array]) -> list[Array]:
    """The first call runs on this thread. All are waited for, whichever of them fails."""
    first, *others = stage
    results: list[Sequence[Array]] = [()] * len(stage)

    def collect(position: int, finish: Callable[[], Sequence[Array]]) -> None:
        results[position] = finish()

    with ExitStack() as running:
        for position, (runner, inputs, buffers, entry) in enumerate(others, 1):
            finish = runner.start(buffers, entry, [values[slot] for slot in inputs])
            running.callback(collect, position, finish)
        given = [values[slot] for slot in first.inputs]
        results[0] = first.runner.invoke(first.buffers, first.entry, given)
    return [array for arrays in results for array in arrays]


def _fills(runner: PartitionRunner) -> bool:
    try:
        return get_backend(runner.partition.backend).writes is not Writes.OWN
    except UnseamError:
        return False
