"""A profile as it is being fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from unseam.partition import Plan
from unseam.partition.latency import Workload
from unseam.profiles import Accelerator, Profile
from unseam.profiles.fit import Timing, bounded, fit


@dataclass
class Fitted:
    profile: Profile
    errors: list[float] = field(default_factory=list)  # on each timing, as a share of it
    notes: list[str] = field(default_factory=list)

    def fit_cpu(self, timings: Sequence[Timing], source: str) -> None:
        cpu = fit(self.profile.cpu, timings, source)
        self.profile = replace(self.profile, cpu=cpu)
        self.errors += [timing.error(cpu) for timing in timings]

    def fit_accelerator(
        self, target: str, calls: Sequence[tuple[Workload, Plan, float]], source: str
    ) -> None:
        """From the milliseconds of whole calls, less what the profile gives the CPU and seams."""
        start, timings = self.profile.accelerator(target), []
        assert start
        for workload, plan, measured in calls:
            latency = workload.latency(plan, self.profile)
            if (rest := latency.typical - latency.on_accelerator) >= measured:
                start = _with_quicker_seams(start, 2 * rest / measured, source)
                self.put(start)
        for workload, plan, measured in calls:
            latency = workload.latency(plan, self.profile)
            rest = latency.typical - latency.on_accelerator
            timings.append(Timing(latency.accelerator_work, measured, rest))
        self.put(fitted := fit(start, timings, source))
        self.errors += [timing.error(fitted) for timing in timings]

    def put(self, accelerator: Accelerator) -> None:
        old = self.profile.accelerators
        new = tuple(accelerator if each.targets == accelerator.targets else each for each in old)
        self.profile = replace(self.profile, accelerators=new)


def _with_quicker_seams(start: Accelerator, factor: float, source: str) -> Accelerator:
    """A call can be quicker than the seams that the profile assumed. They then get half of it."""
    figures = {
        "least_sync_ms": start.least_sync_ms / factor,
        "most_sync_ms": start.most_sync_ms / factor,
        "transfer_gbps": start.transfer_gbps * factor,
        "conversion_gbps": start.conversion_gbps * factor,
    }
    rounded: dict[str, Any] = {name: bounded(value) for name, value in figures.items()}
    return replace(start, sources={**start.sources, **dict.fromkeys(figures, source)}, **rounded)
