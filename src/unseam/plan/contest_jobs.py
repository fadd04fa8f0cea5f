"""The routes that a child process keeps loaded, by number, and what it is asked about them."""

from collections.abc import Callable
from functools import partial

from unseam.execute import Sample
from unseam.execute.engines import get_backend
from unseam.execute.engines.probing import probe_here
from unseam.execute.interface import Settings
from unseam.execute.jobs import Loaded
from unseam.runtime.executor import Executor
from unseam.runtime.program import Program
from unseam.runtime.station import Conditions, Station


class _LoadedRoute(Loaded):
    def __init__(self, program: Program, settings: Settings) -> None:
        named = [partition.backend for partition in program.partitions]
        for name in named:
            probe_here(get_backend(name))
        conditions = Conditions(settings, strict=True, named=named)
        self.stations = [Station(n, each, conditions) for n, each in enumerate(program.partitions)]
        self.executor = Executor(program, program.schedules[0], self.stations)

    def run(self, sample: Sample) -> Sample:
        values = self.executor.run(sample)
        return [values[slot].copy() for slot in self.executor.schedule.outputs]

    def timed_call(self, sample: Sample) -> Callable[[], object]:
        return partial(self.executor.shortest_call()[0], sample)


_routes: dict[int, _LoadedRoute] = {}


def load(number: int, program: Program, settings: Settings) -> None:
    _routes[number] = _LoadedRoute(program, settings)


def present() -> list[int]:
    return list(_routes)


def unload(number: int) -> None:
    for station in _routes.pop(number).stations if number in _routes else ():
        station.close()


def with_fresh_state(number: int) -> Loaded:
    for station in _routes[number].stations:
        station.reset()
    return _routes[number]


def export(number: int) -> list[bytes | None]:
    return [station.now.executable.export() for station in _routes[number].stations]


def ms_by_partition(number: int, sample: Sample) -> list[float]:
    spans = sorted(_routes[number].executor.trace(list(sample)))
    return [(span.end_ns - span.start_ns) / 1e6 for span in spans]
