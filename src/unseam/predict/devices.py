"""Choosing the device profile for each target of one model, and adding its costs to the report."""

from dataclasses import replace
from functools import cached_property

from unseam.ir import Model
from unseam.optimise.fixable import Reach
from unseam.partition import Plan
from unseam.partition.latency import Workload
from unseam.predict.estimate import estimate, on_chip
from unseam.predict.result import TargetReport
from unseam.profiles import Accelerator, Profile, default_profile
from unseam.profiles.fleet import Fleet
from unseam.targets import Target

# An estimate partitions the model several more times, so a larger one gets it only on request.
MOST_OPS_UNASKED = 2000


class Costs:
    def __init__(self, model: Model, device: Profile | None, max_partitions: int | None) -> None:
        self._model, self._device, self._max_partitions = model, device, max_partitions
        self._is_wanted = bool(device) or sum(g.op_count for g in model.graphs) <= MOST_OPS_UNASKED
        self.notes = [] if self._is_wanted else ["For an estimate of speed, give --device."]

    def chip(self, target: Target) -> Accelerator | None:
        """The one that prices its seams, which may be only a stand-in."""
        profile = Fleet(self._device).profile(target.name)
        return None if target.on_cpu else profile.accelerator(target.name)

    def added_to(self, report: TargetReport, plan: Plan, reach: Reach | None) -> TargetReport:
        target, found = plan.target, None
        profile = self._profile(target)
        chip = profile.accelerator(target.name) if profile and not target.on_cpu else None
        if profile and (chip or target.on_cpu):
            if self._is_wanted:
                found = estimate(self._workload, plan, profile, self._max_partitions, reach)
        elif profile:
            has = ", ".join(profile.targets) or "the CPU alone"
            self.notes.append(f"No estimate for {target.name}: {profile.name} describes {has}.")
        return replace(report, estimate=found, on_chip=on_chip(plan, chip))

    def _profile(self, target: Target) -> Profile | None:
        return self._device or default_profile(target.name)

    @cached_property
    def _workload(self) -> Workload:
        return Workload(self._model)
