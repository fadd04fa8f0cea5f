"""The child processes in which everything is timed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from unseam.benchmark.runners import Launch, Seen
from unseam.benchmark.trace import Timeline
from unseam.errors import UnseamError
from unseam.execute import bench_jobs
from unseam.execute.host import Host
from unseam.execute.process import ChildProcess, Reply
from unseam.execute.remote import RunnerCommand
from unseam.execute.timer import Pace, Timings

_TIME_LIMIT = 600.0  # for each configuration, beyond the time that it was asked to run for


@dataclass
class Harness:
    pace: Pace
    cores: list[int] | None
    runner: RunnerCommand | None = None
    timeline: Timeline = field(default_factory=Timeline)

    def host(self) -> Host:
        with ChildProcess(_TIME_LIMIT, runner=self.runner) as child:
            return child.host

    def call(self, job: Callable[..., Any], *arguments: Any, seconds: float = _TIME_LIMIT) -> Reply:
        """In a process of its own, which has ended by the time that this returns."""
        with ChildProcess(seconds, runner=self.runner) as child:
            return child.call(job, *arguments)

    def interleave(
        self, track: str, labels: list[str], launches: list[Launch]
    ) -> tuple[list[Timings], list[Seen]]:
        seconds = (_TIME_LIMIT + 2 * self.pace.max_seconds) * len(launches)
        subjects = [launch.subject for launch in launches]
        reply = self.call(bench_jobs.steady_state, subjects, self.pace, self.cores, seconds=seconds)
        if reply.failure:
            raise UnseamError(f"the timing failed: {reply.failure.rstrip('.')}.")
        timings = [Timings(**each) for each, _ in reply.value]
        self.timeline.add_calls(track, labels, timings)
        return timings, [Seen(**seen) for _, seen in reply.value]
