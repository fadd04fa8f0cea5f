"""TFLite Micro's `OfflineMemoryAllocation` metadata: an offset for each tensor of each subgraph."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from unseam.ir import Buffer, Metadata, Model
from unseam.memory.arena.demands import numbered_tensors
from unseam.memory.micro import ONLINE

NAME = "OfflineMemoryAllocation"
_HEADER = (1, 0)  # the format's version, and a subgraph that Micro ignores; then the count
_INT32 = np.dtype("<i4")


def read_plan(model: Model) -> list[int] | None:
    """The offsets by slot; None if there is no plan, or if it is for other tensors."""
    entries = [entry.buffer.data or b"" for entry in model.metadata if entry.name == NAME]
    if not entries or len(entries[-1]) % _INT32.itemsize:
        return None
    numbers: list[int] = np.frombuffer(entries[-1], _INT32).tolist()[len(_HEADER) :]
    slots = _slot_count(model)
    fits = numbers[:1] == [slots] and len(numbers) == 1 + slots and min(numbers) >= ONLINE
    return numbers[1:] if fits else None


def with_plan(model: Model, offsets: Mapping[int, int]) -> Model:
    """The same graphs with this plan, by slot, in place of any other. `model` stays as it is."""
    slots = _slot_count(model)
    numbers = [*_HEADER, slots, *(offsets.get(slot, ONLINE) for slot in range(slots))]
    plan = Buffer(memoryview(np.array(numbers, _INT32).tobytes()))
    kept = [entry for entry in model.metadata if entry.name != NAME]
    return replace(
        model,
        metadata=[*kept, Metadata(NAME, plan)],
        residue=model.residue | {"buffers": _buffers_with(model, plan)},
        source=None,
    )


def _buffers_with(model: Model, plan: Buffer) -> list[Buffer]:
    """Other metadata may refer to buffers by number, so a new plan takes the old one's place."""
    buffers = list(model.residue.get("buffers") or [Buffer()])
    for name, old in model.metadata:
        if name == NAME and old in buffers[1:]:
            buffers[buffers.index(old)] = plan
            break
    return buffers


def _slot_count(model: Model) -> int:
    return sum(1 for _ in numbered_tensors(model))
