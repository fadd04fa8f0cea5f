"""A log's statements as plain data. None stands for what the log does not say."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

NodeKind: TypeAlias = Literal["op", "partition", "kernel"]
"""An op on LiteRT's own kernel, a delegate's whole node, or one of a delegate's kernels."""

_PARTITION = re.compile(r"\w*Delegate|LITERT_|DELEGATE")


class Refusal(NamedTuple):
    op_type: str  # the builtin name, or a custom op's own
    reason: str


@dataclass
class Delegation:
    """What one delegate did with one subgraph."""

    delegate: str  # a target's name, or else the log's own word for it
    line: int
    subgraph: int | None = None
    delegated: int | None = None
    total: int | None = None  # the nodes that the delegate was offered
    left: int | None = None  # on the CPU, where the other counts are of a compiler's own nodes
    partitions: int | None = None
    turns: int | None = None  # "yielding K partitions" counts the CPU's too
    outcome: str | None = None  # whole, partial or none
    refusals: list[Refusal] = field(default_factory=list)
    lists_all_refusals: bool = False
    taken: dict[str, int] | None = None  # ops by type, from the Edge TPU compiler's table
    failure: str | None = None
    fallback: str | None = None  # why it gave up OpenCL for OpenGL
    after: "Delegation | None" = None  # an earlier delegate, whose leavings it was offered

    @property
    def content(self) -> str:
        """Equal for two that say the same, wherever they say it."""
        return repr(replace(self, line=0, after=None)) + (self.after.content if self.after else "")

    @property
    def own_partitions(self) -> int | None:
        """The delegate and the CPU take turns, so an odd count leaves it open who had more."""
        if self.partitions is not None or self.turns is None:
            return self.partitions
        return (self.turns + 1) // 2 if self.turns % 2 == 0 or self.turns == 1 else None


class ProfileRow(NamedTuple):
    line: int
    subgraph: int | None
    node_type: str
    name: str  # the node's outputs; it may be cut short
    node: int | None  # its index
    ms: float  # of each call
    calls: int  # in one inference
    delegate: str = ""  # whose kernel it is

    @property
    def kind(self) -> NodeKind:
        if self.node_type.startswith("Delegate/") or self.name.startswith("Delegate/"):
            return "kernel"
        return "partition" if _PARTITION.match(self.node_type) else "op"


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
    def failed(self) -> bool:
        return any(each.failure for each in self.delegations)

    @property
    def has_results(self) -> bool:
        return bool(self.delegations or self.profile) or self.inference_ms is not None
