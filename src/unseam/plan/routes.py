"""From a split to partitions and a schedule, and from several of those to a plan."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from unseam.execute.engines import get_backend, probe
from unseam.execute.interface import BackendError, Device, Part
from unseam.ir import Graph, Model, Shape, Tensor
from unseam.ir.copying import ancestors, extract
from unseam.plan.solver import Cut, Piece, cut
from unseam.runtime.buffers import plan_arenas
from unseam.runtime.execution_plan import ExecutionPlan, Partition, Schedule, Step, whole_schedule


@dataclass(frozen=True)
class Job:
    """An entry point at given input shapes; None is any that the model takes."""

    entry: int
    shapes: tuple[Shape, ...] | None


@dataclass(eq=False)
class Variant:
    """The model as it was given, or pinned, or rewritten. Its graphs keep the model's interface."""

    model: Model
    graphs: Mapping[Job, Graph]
    fixed_for: str | None = None  # the target
    _wholes: dict[str, Partition] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"fixed for {self.fixed_for}" if self.fixed_for else "as given"

    def whole(self, backend: str) -> Partition:
        """One for all of its graphs, so that they share their weights and their state."""
        if backend not in self._wholes:
            self._wholes[backend] = Partition(Part.of(self.model), backend, device_of(backend))
        return self._wholes[backend]


@dataclass(eq=False)
class Route:
    """One way to do a job. The schedule numbers the partitions as they are listed here."""

    variant: Variant
    partitions: list[Partition]
    schedule: Schedule

    @property
    def backends(self) -> list[str]:
        return list(dict.fromkeys(partition.backend for partition in self.partitions))

    @property
    def label(self) -> str:
        if len(self.partitions) == 1:
            return f"{self.variant.label}, whole on {self.backends[0]}"
        together = ", some at the same time" * (len(self.schedule.stages) < len(self.partitions))
        where = " and ".join(self.backends)
        return f"{self.variant.label}, {len(self.partitions)} partitions on {where}{together}"


def device_of(backend: str) -> Device | None:
    with suppress(BackendError):
        return probe(get_backend(backend))
    return None


def whole_route(variant: Variant, job: Job, backend: str) -> Route:
    graph = variant.graphs[job]
    own_entry = variant.model.entry_graphs.index(graph)
    schedule = whole_schedule(0, graph, own_entry, job.entry, job.shapes)
    return Route(variant, [variant.whole(backend)], schedule)


def split_route(
    variant: Variant,
    job: Job,
    stages: Sequence[Sequence[Piece]],
    why: Callable[[Piece], str] = lambda piece: "",
) -> Route:
    graph, pieces = variant.graphs[job], [piece for stage in stages for piece in stage]
    if len(pieces) == 1 and get_backend(pieces[0].processor).keeps_state:
        route = whole_route(variant, job, pieces[0].processor)
        route.partitions[0].why = why(pieces[0])
        return route
    cuts = cut(variant.model, graph, pieces)
    partitions = [
        Partition(Part.of(part.model), piece.processor, device_of(piece.processor), why(piece))
        for piece, part in zip(pieces, cuts, strict=True)
    ]
    sizes = [len(stage) for stage in stages]
    written = [*graph.inputs, *(tensor for part in cuts for tensor in part.outputs)]
    if constants := [tensor for tensor in dict.fromkeys(graph.outputs) if tensor not in written]:
        cuts.append(_constants(graph, constants))
        reason = "these outputs are constants"
        partitions.append(Partition(Part.of(cuts[-1].model), "builtin", None, reason))
        written += constants
        sizes.append(1)
    slots = {tensor: number for number, tensor in enumerate(written)}
    steps = (Step(i, 0, tuple(slots[t] for t in part.inputs)) for i, part in enumerate(cuts))
    staged = [[next(steps) for _ in range(size)] for size in sizes]
    outputs = tuple(slots[tensor] for tensor in graph.outputs)
    return Route(variant, partitions, Schedule(job.entry, job.shapes, staged, outputs))


def in_turn(pieces: Sequence[Piece]) -> list[list[Piece]]:
    return [[piece] for piece in pieces]


def _constants(graph: Graph, outputs: list[Tensor]) -> Cut:
    ops = ancestors(graph, outputs)
    return Cut(extract(ops, outputs, []), [], outputs, ops)


def link(
    name: str, original: Part, routes: Sequence[Route], threads: int, pad: bool = False
) -> ExecutionPlan:
    partitions = list(dict.fromkeys(each for route in routes for each in route.partitions))
    plan = ExecutionPlan(name, original, partitions, [], threads, pad)
    for route in routes:
        numbers = [partitions.index(each) for each in route.partitions]
        stages = [
            [step._replace(partition=numbers[step.partition]) for step in stage]
            for stage in route.schedule.stages
        ]
        schedule = replace(route.schedule, stages=stages)
        schedule.arenas = plan_arenas(
            plan, schedule, lambda number: get_backend(partitions[number].backend)
        )
        plan.schedules.append(schedule)
    return plan
