"""Trying routes for real, in a child process: first whether each is right, then how fast."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from unseam.compare.judge import Evaluate, Judge, Verdict
from unseam.compare.noise import Precision
from unseam.compare.probes import Probe, runnable
from unseam.execute import Sample, jobs
from unseam.execute.interface import Part, Settings
from unseam.execute.process import ChildProcess
from unseam.execute.timer import Pace, Timings, interleave
from unseam.plan import route_jobs
from unseam.plan.routes import Route, link

_TIME_LIMIT = 300.0
_FIRST_LOOK = Pace.at_least(runs=3, seconds=0.03)
_CLOSE_LOOK = Pace.at_least(runs=5, seconds=0.27)
_HOPELESS = 1.5  # times the best at the first look


class RouteTester:
    """For one job. The first route to be loaded is the reference for the others."""

    judge: Judge

    def __init__(self, original: Part, settings: Settings) -> None:
        self._original, self._settings = original, settings
        self._child = ChildProcess(_TIME_LIMIT)
        self._numbers: dict[Route, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop()

    def set_reference(self, route: Route, probes: list[Probe], cpu: Evaluate) -> str | None:
        """Begin a job, on those inputs that the reference can run. Says why if there are none."""
        self.keep_only([])

        def run(samples: list[Sample]) -> list[Sample] | None:
            found = self._answers(route, samples)
            return None if isinstance(found, str) else found

        graph = self._original.model.entry_graphs[route.schedule.entry]
        samples = [probe.sample for probe in runnable(probes, run, graph)]
        if isinstance(expected := self._answers(route, samples), str):
            return expected
        self.judge = Judge(graph, samples, expected, cpu)
        return None

    def verdict(self, route: Route, precision: Precision) -> Verdict | str:
        """Or else why the route cannot be used."""
        if isinstance(answers := self._answers(route, list(self.judge.samples)), str):
            return answers
        shapes = [
            [[array.shape for array in each] for each in s] for s in (self.judge.expected, answers)
        ]
        if shapes[0] != shapes[1]:
            return "its outputs have other shapes"
        return self.judge.verdict(answers, precision)

    def time(self, routes: Sequence[Route]) -> dict[Route, float]:
        """Each one's median milliseconds. Empty if one of them fails after all."""
        loaded = [route for route in routes if not self._load(route)]
        if not (timings := self._interleave(loaded, _FIRST_LOOK)):
            return {}
        limit = _HOPELESS * min(each.median_ms for each in timings.values())
        close = [r for r, each in timings.items() if min(map(np.median, each.blocks)) <= limit]
        if len(close) > 1:
            if not (longer := self._interleave(close, _CLOSE_LOOK)):
                return {}
            timings |= longer
        return {route: each.median_ms for route, each in timings.items()}

    def ms_by_partition(self, route: Route) -> list[float] | None:
        """Of one call."""
        number, sample = self._numbers[route], self.judge.samples[0]
        times: list[float] | None = self._child.call(
            route_jobs.ms_by_partition, number, sample
        ).value
        return times

    def export(self, route: Route) -> None:
        """Give the route's partitions the compiled code that their engines can hand out."""
        if not self._load(route):
            artefacts = self._child.call(route_jobs.export, self._numbers[route]).value or []
            for partition, artefact in zip(route.partitions, artefacts, strict=False):
                partition.artefact = artefact

    def keep_only(self, routes: Sequence[Route]) -> None:
        kept = {self._numbers.get(route) for route in routes}
        for number in self._present() if self._numbers else ():
            if number not in kept:
                self._child.call(route_jobs.unload, number)

    def _answers(self, route: Route, samples: list[Sample]) -> list[Sample] | str:
        if failure := self._load(route):
            return failure
        reply = self._child.call(jobs.run, self._loader(route), samples)
        return reply.failure or list(reply.value)

    def _interleave(self, routes: Sequence[Route], pace: Pace) -> dict[Route, Timings]:
        timer = partial(interleave, pace=pace, threads=self._settings.threads)
        loads, samples = list(map(self._loader, routes)), [self.judge.samples[0]] * len(routes)
        reply = self._child.call(jobs.time, loads, samples, timer)
        return dict(zip(routes, reply.value or (), strict=False))

    def _loader(self, route: Route) -> jobs.Load:
        return partial(route_jobs.with_fresh_state, self._numbers[route])

    def _load(self, route: Route) -> str | None:
        number = self._numbers.setdefault(route, len(self._numbers))
        if number in self._present():  # a crash takes every route with it
            return None
        plan = link("", self._original, [route], self._settings.threads)
        return self._child.call(route_jobs.load, number, plan, self._settings).failure

    def _present(self) -> list[int]:
        return self._child.call(route_jobs.present).value or []
