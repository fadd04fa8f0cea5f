"""A log's statements as plain data. None stands for what the log does not say."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Refusal(NamedTuple):
    op_type: str  # the builtin name, or a custom op's own
    reason: str


@dataclass
class Delegation:
    """What one delegate did with one subgraph. Where it is said does not make two differ."""

    delegate: str  # a target's name, or else the log's own word for it
    line: int = field(compare=False)
    subgraph: int | None = None
    delegated: int | None = None
    total: int | None = None  # the nodes that the delegate was offered
    partitions: int | None = None
    turns: int | None = None  # "yielding K partitions" counts the CPU's too
    outcome: str | None = None  # whole, partial or none
    refusals: list[Refusal] = field(default_factory=list)
    lists_all_refusals: bool = False
    taken: dict[str, int] | None = None  # ops by type, from the Edge TPU compiler's table
    failure: str | None = None
    after: "Delegation | None" = None  # an earlier delegate, whose leavings it was offered


class ProfileRow(NamedTuple):
    line: int
    subgraph: int | None
    node_type: str
    name: str  # the node's outputs; it may be cut short
    index: int | None
    ms: float  # of each call
    calls: int  # in one inference


@dataclass
class Run:
    """From one start of a program, or one load of a model, to the next."""

    line: int
    model: str | None = None  # the file's name on the device
    threads: int | None = None
    inference_ms: float | None = None
    created: list[str] = field(default_factory=list)  # delegates, whatever became of them
    delegations: list[Delegation] = field(default_factory=list)
    profile: list[ProfileRow] = field(default_factory=list)

    @property
    def has_results(self) -> bool:
        return bool(self.delegations or self.profile) or self.inference_ms is not None
