"""What `arena` returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class PlacedBuffer:
    """`size` bytes at `offset`, alive at each step from `start` up to but not including `end`."""

    name: str
    kind: str  # "tensor", "scratch" (a kernel's own) or "row" (of a table)
    start: int
    end: int
    size: int
    offset: int
    subgraph: int | None = None
    index: int | None = None  # of the tensor, or of the op that asks for the scratch buffer


@dataclass(frozen=True)
class ArenaResult:
    """An arena of `size` bytes. With the same lifetimes, none can be below `lower_bound`."""

    source: str
    size: int
    lower_bound: int
    gap: float  # size / lower_bound - 1
    alignment: int
    buffers: list[PlacedBuffer]
    micro_size: int | None = None  # what TFLite Micro's own planner would need; None for a table
    state_size: int = 0  # variable tensors, which Micro keeps apart from the planned arena
    output: str | None = None
    notes: list[str] = field(default_factory=list)
