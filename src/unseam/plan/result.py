"""What `compile` and `run` tell of a plan."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from unseam.execute.engines import get_backend
from unseam.execute.interface import Backend
from unseam.runtime.buffers import Seam, lower_bound, seams
from unseam.runtime.execution_plan import ExecutionPlan, Schedule


@dataclass
class Candidate:
    """One way to run a signature. `ms` is None where it was not priced."""

    description: str
    backends: list[str]
    partitions: int
    rewritten: bool
    ms: float | None = None
    measured: bool = False
    energy: Annotated[float | None, "milliseconds at the CPU's power; always an estimate"] = None
    gap: Annotated[float | None, "of the solver's split to its lower bound, by its prices"] = None
    rejected: str | None = None
    chosen: bool = False


@dataclass
class PlannedPartition:
    index: int
    stage: Annotated[int, "those of one stage run at the same time"]
    backend: str
    device: str | None
    ops: Annotated[dict[str, int], "counts by type"]
    precompiled: bool
    why: str


@dataclass
class PlannedArena:
    device: str
    buffers: int
    bytes: int
    lower_bound: int


@dataclass
class SignaturePlan:
    signature: str | None
    shapes: Annotated[list[list[int]] | None, "of the inputs; None for any other shape"]
    partitions: list[PlannedPartition]
    seams: list[Seam]
    arenas: list[PlannedArena]
    candidates: list[Candidate]
    explanation: list[str]


@dataclass
class CompileResult:
    model: str
    path: str
    bytes: int
    threads: int
    objective: str
    plans: list[SignaturePlan]
    notes: list[str]


def describe(plan: ExecutionPlan, schedule: Schedule, candidates: list[Candidate]) -> SignaturePlan:
    model = plan.original.model
    graph = model.entry_graphs[schedule.entry]
    partitions = []
    for stage, steps in enumerate(schedule.stages):
        for step in steps:
            own = plan.partitions[step.partition]
            ops = Counter(op.label for op in plan.graph_of(step).ops)
            device = str(own.device) if own.device else None
            partitions.append(
                PlannedPartition(
                    step.partition, stage, own.backend, device, dict(ops.most_common()),
                    bool(own.artefact), own.why,
                )
            )  # fmt: skip
    arenas = [
        PlannedArena(each.device, len(each.offsets), each.size, lower_bound(plan, schedule, each))
        for each in schedule.arenas
    ]
    return SignaturePlan(
        next((each.key for each in model.signatures if each.graph is graph), None),
        None if schedule.shapes is None else list(map(list, schedule.shapes)),
        partitions,
        list(seams(plan, schedule, partial(_backend, plan))),
        arenas,
        candidates,
        schedule.explanation,
    )


def _backend(plan: ExecutionPlan, partition: int) -> Backend:
    return get_backend(plan.partitions[partition].backend)
