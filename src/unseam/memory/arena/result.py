"""What `arena` returns."""

from dataclasses import dataclass, field
from typing import Annotated


@dataclass(frozen=True)
class PlacedBuffer:
    """`size` bytes at `offset`, alive at each step from `start` up to but not including `end`."""

    name: str
    kind: Annotated[str, "tensor, scratch (a kernel's own) or row (of a table)"]
    start: int
    end: int
    size: int
    offset: int
    subgraph: int | None = None
    index: Annotated[int | None, "of the tensor, or of the op that asks for the scratch"] = None


@dataclass(frozen=True)
class ArenaResult:
    """An arena of `size` bytes. With the same lifetimes, none can be below `lower_bound`."""

    source: str
    size: int
    lower_bound: int
    gap: Annotated[float, "size / lower_bound - 1"]
    alignment: int
    buffers: list[PlacedBuffer]
    micro_size: Annotated[int | None, "by TFLite Micro's own planner; None for a table"] = None
    state_size: Annotated[int, "variable tensors, which Micro keeps apart from the arena"] = 0
    output: str | None = None
    notes: list[str] = field(default_factory=list)
