"""The routes that a child process keeps loaded, by number, and what it is asked about them."""

from collections.abc import Callable
from functools import partial

from unseam.execute import Sample
from unseam.execute.engines import get_backend
from unseam.execute.engines.probing import probe_here
from unseam.execute.interface import Settings
from unseam.execute.jobs import Loaded
from unseam.runtime.execution_plan import ExecutionPlan
from unseam.runtime.executor import Executor
from unseam.runtime.partition_runner import Conditions, PartitionRunner


class _LoadedRoute(Loaded):
    def __init__(self, plan: ExecutionPlan, settings: Settings) -> None:
        named = [partition.backend for partition in plan.partitions]
        for name in named:
            probe_here(get_backend(name))
        conditions = Conditions(settings, strict=True, named=named)
        self.runners = [
            PartitionRunner(n, each, conditions) for n, each in enumerate(plan.partitions)
        ]
        self.executor = Executor(plan, plan.schedules[0], self.runners)

    def run(self, sample: Sample) -> Sample:
        values = self.executor.run(sample)
        return [values[slot].copy() for slot in self.executor.schedule.outputs]

    def timed_call(self, sample: Sample) -> Callable[[], object]:
        return partial(self.executor.shortest_call()[0], sample)


_routes: dict[int, _LoadedRoute] = {}


def load(number: int, plan: ExecutionPlan, settings: Settings) -> None:
    _routes[number] = _LoadedRoute(plan, settings)


def present() -> list[int]:
    return list(_routes)


def unload(number: int) -> None:
    for runner in _routes.pop(number).runners if number in _routes else ():
        runner.close()


def with_fresh_state(number: int) -> Loaded:
    for runner in _routes[number].runners:
        runner.reset()
    return _routes[number]


def export(number: int) -> list[bytes | None]:
    return [runner.now.executable.export() for runner in _routes[number].runners]


def ms_by_partition(number: int, sample: Sample) -> list[float]:
    spans = sorted(_routes[number].executor.trace(list(sample)))
    return [(span.end_ns - span.start_ns) / 1e6 for span in spans]
