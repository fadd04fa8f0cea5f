"""Who owns the buffer at each seam, what is copied, and where the runtime's own buffers lie."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from unseam.execute.interface import (
    ALIGNMENT,
    Backend,
    Reads,
    Writes,
    aligned_bytes,
    has_fixed_size,
    view_as,
)
from unseam.ir import Array
from unseam.memory import Block, pack, validate
from unseam.runtime.execution_plan import Arena, ExecutionPlan, Schedule

BackendOf = Callable[[int], Backend]
"""The back end of a partition, by its number."""

CALLER = "caller"


@dataclass(frozen=True)
class Seam:
    """One tensor's way from a partition, or the caller, to the next."""

    tensor: str
    bytes: Annotated[int | None, "None where the shape is dynamic"]
    source: Annotated[int | None, "a partition; None for the caller"]
    sink: int | None
    owner: Literal["caller", "runtime", "back end"]
    copies: Annotated[list[str], "none where the buffer is shared"]
    conversions: list[str]


def seams(plan: ExecutionPlan, schedule: Schedule, backend_of: BackendOf) -> Iterator[Seam]:
    slots = list(plan.slots(schedule))
    reads = [(slot, step.partition) for step in schedule.steps for slot in step.inputs]
    downloaded: set[int] = set()
    for number, sink in [*reads, *((slot, None) for slot in schedule.outputs)]:
        tensor, step, _ = slots[number]
        writer = backend_of(step.partition) if step else None
        reader = None if sink is None else backend_of(sink)
        copies, conversions = [], []
        if writer and writer.writes is Writes.COPY and number not in downloaded:
            downloaded.add(number)
            copies.append(f"out of {writer.name}")
            conversions += [f"from {form}" for form in writer.converts(tensor)]
        if reader is None or reader.reads is Reads.COPY:
            copies.append(f"into {reader.name}" if reader else f"to the {CALLER}")
        if reader:
            conversions += [f"to {form}" for form in reader.converts(tensor)]
        lent = writer and (writer.writes is Writes.OWN or not has_fixed_size(tensor))
        yield Seam(
            tensor.name,
            tensor.nbytes if has_fixed_size(tensor) else None,
            step.partition if step else None,
            sink,
            "caller" if writer is None else "back end" if lent else "runtime",
            copies,
            conversions,
        )


def lifetimes(plan: ExecutionPlan, schedule: Schedule) -> dict[int, Block]:
    """In stages, so that a buffer is safe from all that runs beside its writer or its readers."""
    last = {
        slot: number
        for number, stage in enumerate(schedule.stages)
        for step in stage
        for slot in step.inputs
    } | dict.fromkeys(schedule.outputs, len(schedule.stages))
    return {
        number: Block(stage, last.get(number, stage) + 1, tensor.nbytes)
        for number, (tensor, writer, stage) in enumerate(plan.slots(schedule))
        if writer and has_fixed_size(tensor)
    }


def plan_arenas(
    plan: ExecutionPlan, schedule: Schedule, backend_of: BackendOf, seconds: float = 0
) -> list[Arena]:
    slots, blocks = list(plan.slots(schedule)), lifetimes(plan, schedule)
    by_device: dict[str, list[int]] = {}
    for number in blocks:
        writer = slots[number].writer
        if writer and backend_of(writer.partition).writes is not Writes.OWN:
            partition = plan.partitions[writer.partition]
            device = partition.device.kind if partition.device else partition.backend
            by_device.setdefault(device, []).append(number)
    arenas = []
    for device, numbers in by_device.items():
        packing = pack([blocks[number] for number in numbers], ALIGNMENT, seconds)
        arenas.append(Arena(device, packing.size, dict(zip(numbers, packing.offsets, strict=True))))
    return arenas


def lower_bound(plan: ExecutionPlan, schedule: Schedule, arena: Arena) -> int:
    blocks = lifetimes(plan, schedule)
    return pack([blocks[number] for number in arena.offsets], ALIGNMENT).lower_bound


def arena_faults(plan: ExecutionPlan, schedule: Schedule) -> Iterator[str]:
    blocks = lifetimes(plan, schedule)
    for arena in schedule.arenas:
        if not arena.offsets.keys() <= blocks.keys():
            yield "an arena holds a buffer that no partition writes"
            continue
        own = [blocks[number] for number in arena.offsets]
        if arena.size > sum(block.size + ALIGNMENT for block in own):
            yield "an arena is larger than all of its buffers together"
        yield from validate(own, list(arena.offsets.values()), arena.size, ALIGNMENT)


def allocate(plan: ExecutionPlan, schedule: Schedule) -> dict[int, Array]:
    """The planned buffers, by slot."""
    slots, views = list(plan.slots(schedule)), {}
    for arena in schedule.arenas:
        memory = aligned_bytes(arena.size)
        for number, offset in arena.offsets.items():
            views[number] = view_as(memory[offset:], slots[number].tensor)
    return views
