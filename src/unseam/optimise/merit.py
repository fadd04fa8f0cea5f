"""How good a whole model is for the targets: its faults, its placement and its estimated time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from unseam.ir import Model, Op
from unseam.partition import Outcome, Plan
from unseam.partition.latency import Latency, Workload
from unseam.partition.measures import is_whole_but_for_suppression
from unseam.profiles.fleet import CPU_SHARE, Fleet
from unseam.rewrites.score import is_at_risk
from unseam.targets import Target


class Merit(NamedTuple):
    """Lower is better, and each field outranks the next."""

    too_large: bool
    failures: int  # ops that keep the model from loading
    hazards: int
    dynamic_inputs: int  # counted only where the user asked to pin them
    too_slow: int  # targets on which it is whole, and surely slower than if it were split
    split_targets: int
    risks: int
    milliseconds: float  # estimated, for one call of each signature on each target


@dataclass
class Prices:
    """Estimates for one model, however it is placed."""

    model: Model
    fleet: Fleet
    targets: Sequence[Target] = ()

    def of(self, plan: Plan) -> Latency:
        """With seams, and with the share of the fleet that falls back to the CPU."""
        if plan.target.on_cpu:
            return Latency.of(self.on_cpu)
        found = self.workload.latency(plan, self.fleet.profile(plan.target.name))
        more = CPU_SHARE * self.on_cpu
        return Latency(found.least + more, found.typical + more, found.most + more)

    def most_if_delegating(self, plan: Plan) -> float:
        """The user has chosen the accelerator, so avoiding it altogether saves no hand-over."""
        chip = self.fleet.profile(plan.target.name).accelerator(plan.target.name)
        unused = chip and plan.outcome is Outcome.NONE
        return self.of(plan).most + (2 * chip.most_sync_ms if chip and unused else 0)

    @cached_property
    def workload(self) -> Workload:
        return Workload(self.model, self.model.entry_graphs, self.targets)

    @cached_property
    def on_cpu(self) -> float:
        return sum(self.cpu_milliseconds.values())

    @cached_property
    def cpu_milliseconds(self) -> dict[Op, float]:
        runs, kernels = self.workload.runs, self.workload.kernels
        return {
            op: count * self.fleet.cpu_time(op, kernels[op]) / 1e6
            for graph, count in runs.items()
            for op in graph.ops
        }

    def chip_milliseconds(self, op: Op, plan: Plan) -> float:
        count = self.workload.runs.get(op.graph, 0) if op.graph else 0
        return count * self.fleet.accelerator_time(op, plan.target.name) / 1e6


def is_split(plan: Plan) -> bool:
    """A tail of suppression is no split: the CPU does it best, and the results go there."""
    is_done = plan.outcome is Outcome.WHOLE or is_whole_but_for_suppression(plan)
    return not (plan.target.on_cpu or is_done)


def risks(plan: Plan) -> int:
    """Wherever the ops are placed: a cure then counts, and stranding an op does not."""
    found = (findings for graph in plan.graphs.values() for findings in graph.findings.values())
    return sum(map(is_at_risk, found))
