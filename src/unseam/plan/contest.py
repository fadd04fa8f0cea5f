"""Trying routes for real, in a child process: first whether each is right, then how fast."""

from collections.abc import Sequence
from typing import Self

from unseam.compare.judge import Evaluate, Judge, Verdict
from unseam.compare.noise import Precision
from unseam.compare.probes import Probe, runnable
from unseam.execute import Sample
from unseam.execute.interface import Part, Settings
from unseam.execute.process import ChildProcess
from unseam.plan import contest_jobs
from unseam.plan.contest_jobs import Timing
from unseam.plan.routes import Route, link

_TIME_LIMIT = 300.0
_SECONDS_EACH = 0.3


class Contest:
    """For one job. The first route to be entered is the reference for the others."""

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

    def race(self, routes: Sequence[Route]) -> dict[Route, Timing]:
        """Empty if one of them fails after all."""
        entered = {self._numbers[route]: route for route in routes if not self._enter(route)}
        reply = self._child.call(
            contest_jobs.race, list(entered), self.judge.samples[0], _SECONDS_EACH
        )
        return {entered[number]: timing for number, timing in (reply.value or {}).items()}

    def export(self, route: Route) -> None:
        """Give the route's partitions the compiled code that their engines can hand out."""
        if not self._enter(route):
            artefacts = self._child.call(contest_jobs.export, self._numbers[route]).value or []
            for partition, artefact in zip(route.partitions, artefacts, strict=False):
                partition.artefact = artefact

    def keep_only(self, routes: Sequence[Route]) -> None:
        kept = {self._numbers.get(route) for route in routes}
        for number in self._present() if self._numbers else ():
            if number not in kept:
                self._child.call(contest_jobs.leave, number)

    def _answers(self, route: Route, samples: list[Sample]) -> list[Sample] | str:
        if failure := self._enter(route):
            return failure
        reply = self._child.call(contest_jobs.answers, self._numbers[route], samples)
        return reply.failure or list(reply.value)

    def _enter(self, route: Route) -> str | None:
        number = self._numbers.setdefault(route, len(self._numbers))
        if number in self._present():  # a crash takes every entrant with it
            return None
        program = link("", self._original, [route], self._settings.threads)
        return self._child.call(contest_jobs.enter, number, program, self._settings).failure

    def _present(self) -> list[int]:
        return self._child.call(contest_jobs.present).value or []
