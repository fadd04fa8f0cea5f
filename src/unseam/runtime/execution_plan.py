"""A plan that is ready to run: partitions, the order of their calls, and their buffers.

Values between partitions live in numbered slots: first the entry point's inputs, then each step's
outputs, in running order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from unseam.execute.interface import Device, Part
from unseam.ir import Graph, Shape, Tensor

MOST_THREADS = 1024


@dataclass(eq=False)
class Partition:
    part: Part
    backend: str
    device: Device | None  # as it was when the plan was made; None if it was not there
    why: str = ""
    artefact: bytes | None = None


class Step(NamedTuple):
    partition: int
    entry: int  # of the partition's own model
    inputs: tuple[int, ...]  # slots


@dataclass
class Arena:
    """The buffers that the runtime owns for one device to write into."""

    device: str
    size: int
    offsets: dict[int, int]  # by slot


@dataclass
class Schedule:
    """How one entry point runs. The steps of a stage run at the same time."""

    entry: int
    shapes: tuple[Shape, ...] | None  # of the inputs; None for any that the model takes
    stages: list[list[Step]]
    outputs: tuple[int, ...]  # slots
    arenas: list[Arena] = field(default_factory=list)
    explanation: list[str] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        return [step for stage in self.stages for step in stage]


class Slot(NamedTuple):
    tensor: Tensor
    writer: Step | None  # None for an input
    stage: int  # in which it is written


@dataclass
class ExecutionPlan:
    name: str
    original: Part  # gives the interface, and runs on the CPU any shapes that were not planned for
    partitions: list[Partition]
    schedules: list[Schedule]
    threads: int = 1
    pad: bool = False

    def graph_of(self, step: Step) -> Graph:
        return self.partitions[step.partition].part.model.entry_graphs[step.entry]

    def slots(self, schedule: Schedule) -> Iterator[Slot]:
        inputs = self.original.model.entry_graphs[schedule.entry].inputs
        for number, tensor in enumerate(inputs):
            sized = tensor.like(schedule.shapes[number], tensor.name) if schedule.shapes else tensor
            yield Slot(sized, None, -1)
        for number, stage in enumerate(schedule.stages):
            for step in stage:
                yield from (Slot(tensor, step, number) for tensor in self.graph_of(step).outputs)


def whole_schedule(
    partition: int, graph: Graph, own_entry: int, entry: int, shapes: tuple[Shape, ...] | None
) -> Schedule:
    """One call, to a partition's graph that has the entry point's own inputs and outputs."""
    count = len(graph.inputs)
    step = Step(partition, own_entry, tuple(range(count)))
    return Schedule(entry, shapes, [[step]], tuple(range(count, count + len(graph.outputs))))
