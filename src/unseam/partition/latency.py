"""How long one call of a model takes on a device, estimated."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from unseam.cost import Kernel
from unseam.ir import Graph, Model, Op, Tensor
from unseam.ir.graph import called_graphs
from unseam.ir.loops import BRANCHES, LOOPS, trip_count
from unseam.ir.undelegated import is_undelegated
from unseam.ir.values import is_weight_unpacking
from unseam.partition.measures import converted_bytes
from unseam.partition.mirror import mirror
from unseam.partition.on_chip import is_activation, memory_use, on_chip_memory
from unseam.partition.plan import GraphPlan, Plan
from unseam.profiles import Profile, Work
from unseam.profiles.work import accelerator_work, cpu_work, total
from unseam.targets import Target
from unseam.targets.catalogue import xnnpack_beside

_MOST_RUNS = 1e12  # so that nested loops cannot overflow


class Latency(NamedTuple):
    """In milliseconds, but for `accelerator_work`."""

    least: float
    typical: float
    most: float
    on_accelerator: float = 0  # the part of `typical` in which the accelerator computes
    accelerator_work: Work = Work()

    @staticmethod
    def of(milliseconds: float) -> "Latency":
        """The CPU's time has no range: it is what the others are compared with."""
        return Latency(milliseconds, milliseconds, milliseconds)


class Workload:
    """What one call of each of `entries` runs, whatever the device. By default, of the first."""

    def __init__(
        self, model: Model, entries: Sequence[Graph] = (), targets: Sequence[Target] = ()
    ) -> None:
        self.model, self._xnnpack = model, xnnpack_beside(targets)
        self.loops_of_unknown_length: list[Op] = []
        self.runs = self._count_runs(entries or model.graphs[:1])
        self._cpu_work, self._accelerator_work = cache(cpu_work), cache(accelerator_work)

    @cached_property
    def on_cpu(self) -> Work:
        """As stock LiteRT runs it: XNNPACK, and its own kernels for the rest."""
        return self._sum(lambda op: self._cpu_work(op, self.kernels[op]))

    @cached_property
    def on_builtin_kernels(self) -> Work:
        return self._sum(lambda op: self._cpu_work(op, Kernel.BUILTIN))

    @cached_property
    def kernels(self) -> dict[Op, Kernel]:
        taken = self.delegated(mirror(self.model, self._xnnpack))
        return {op: _kernel(op in taken) for graph in self.runs for op in graph.ops}

    def delegated(self, plan: Plan) -> set[Op]:
        """A subgraph without a plan is the body of an op that the delegate takes whole."""
        placed, offered = plan.graphs, [g for g in self.runs if not is_undelegated(g)]
        taken = {op for g in offered if g not in placed for op in g.ops}
        return taken.union(*(each.delegated for g, each in placed.items() if g in self.runs))

    def latency(self, plan: Plan, profile: Profile) -> Latency:
        """Unless the target runs on the CPU, the profile must have an accelerator for it."""
        taken, nothing = self.delegated(plan), Work()
        if plan.target.on_cpu:
            work = self._sum(lambda op: self._cpu_work(op, _kernel(op in taken)))
            return Latency.of(profile.cpu.milliseconds(work))
        chip = profile.accelerator(plan.target.name)
        assert chip
        left = self._sum(
            lambda op: nothing if op in taken else self._cpu_work(op, self.kernels[op])
        )
        work = self._sum(lambda op: self._accelerator_work(op) if op in taken else nothing)
        fixed, compute, hand_overs = profile.cpu.milliseconds(left), chip.milliseconds(work), 0.0
        for graph, count in self.runs.items():
            if placed := plan.graphs.get(graph):
                computing = [p for p in placed.partitions if not all(map(is_weight_unpacking, p))]
                hand_overs += count * 2 * len(computing)
                crossing = _crossing(placed)
                moved = sum(tensor.nbytes for tensor in crossing)
                fixed += count * chip.copy_ms(moved, converted_bytes(crossing, plan.target))
        if memory := on_chip_memory(plan.target, chip):
            fixed += chip.off_chip_ms(memory_use(plan, memory).traffic)
        return Latency(
            fixed + compute / chip.spread + hand_overs * chip.least_sync_ms,
            fixed + compute + hand_overs * chip.sync_ms,
            fixed + compute * chip.spread + hand_overs * chip.most_sync_ms,
            compute,
            work,
        )

    def _sum(self, work: Callable[[Op], Work]) -> Work:
        return total(total(map(work, g.ops)).times(count) for g, count in self.runs.items())

    def _count_runs(self, entries: Sequence[Graph]) -> dict[Graph, float]:
        """How often each subgraph runs. Branches are equally likely, and recursion is left out."""
        calls = {g: [op for op in g.ops if op.subgraphs] for g in called_graphs(entries)}
        callers = Counter(g for ops in calls.values() for op in ops for g in op.subgraphs)
        runs: dict[Graph, float] = defaultdict(float, dict.fromkeys(entries, 1.0))
        ready, first = list(entries), set(entries)
        for graph in ready:
            for op in calls[graph]:
                each = runs[graph] * self._repeats(op)
                for callee in (g for g in op.subgraphs if g not in first):
                    runs[callee] = min(runs[callee] + each, _MOST_RUNS)
                    callers[callee] -= 1
                    if not callers[callee]:
                        ready.append(callee)
        return dict(runs)

    def _repeats(self, op: Op) -> float:
        if op.type in LOOPS:
            if (trips := trip_count(op)) is not None:
                return trips
            self.loops_of_unknown_length.append(op)
        if op.type in BRANCHES:
            return 1 / len(op.subgraphs)
        return 0 if op.type == "CALL_ONCE" else 1


def _kernel(delegated: bool) -> Kernel:
    return Kernel.XNNPACK if delegated else Kernel.BUILTIN


def _crossing(plan: GraphPlan) -> list[Tensor]:
    """What is copied between the CPU and the accelerator, inputs and outputs included."""
    inside = plan.delegated
    read = [
        tensor
        for op in plan.graph.ops
        for tensor in op.inputs
        if (tensor.producer in inside) != (op in inside) and is_activation(tensor)
    ]
    return list(dict.fromkeys(read + [t for t in plan.graph.outputs if t.producer in inside]))
