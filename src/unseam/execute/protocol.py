"""What passes between us and the child process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from numpy.typing import NDArray

Sample = list[NDArray[Any]]

Declared = list[tuple[tuple[int, ...], str]]
"""The shape and the NumPy type of each of a graph's outputs."""

Engine = Literal["builtin", "xnnpack", "xnnpack16", "gpu", "gpu16", "gpu16-buffers"]
"""LiteRT's own CPU kernels alone; with XNNPACK, its default; or with the GPU accelerator.

Those with 16 compute in float16: XNNPACK when it is forced to, and the GPU by default wherever the
device has it. An overflow saturates in the GPU's usual textures, and is infinite elsewhere."""

ON_GPU = ("gpu", "gpu16", "gpu16-buffers")
IN_FLOAT16 = ("xnnpack16", "gpu16", "gpu16-buffers")

COMPILED_MARK = "unseam: the model compiled"
"""In the log, it tells a model that the GPU cannot load from one that it cannot run."""


class Entry(NamedTuple):
    """A signature's key, and its names for the graph's inputs and outputs in the graph's order."""

    key: str
    inputs: list[str]
    outputs: list[str]


class GpuSplit(NamedTuple):
    """One message from the GPU delegate about a subgraph that it did not take whole."""

    reasons: list[str]
    on_gpu: int
    on_cpu: int

    @property
    def refused(self) -> list[str]:
        """The op types that the reasons name."""
        return sorted({line.split(":")[0] for line in self.reasons if line[:1].isupper()})


@dataclass
class Observation:
    """What a real delegate did with a model. Each tells us different things."""

    outcome: Literal["whole", "partial", "none", "fails"]
    failure: str | None = None
    splits: list[GpuSplit] = field(default_factory=list)  # GPU
    partitions: int | None = None  # XNNPACK, first subgraph
    left: list[int] | None = None  # XNNPACK: ops of the first subgraph that the outputs still need


@dataclass
class Placed:
    """How much really ran on the back end, by its own account."""

    outcome: Literal["whole", "partial", "none", "fails"]
    delegated_ops: Annotated[int | None, "None where it does not say"]
    total_ops: int


@dataclass
class Run:
    """The outputs for each sample, or why there are none."""

    outputs: list[Sample] = field(default_factory=list)
    failure: str | None = None
    observation: Observation | None = None  # for the GPU, where placement shows only in the log

    @staticmethod
    def joined(runs: Sequence["Run"]) -> "Run":
        whole = Run([each for run in runs for each in run.outputs], None, runs[0].observation)
        return next((run for run in runs if run.failure), whole)

    @property
    def timed_out(self) -> bool:
        """By our limit, or by the GPU accelerator's own wait, which a software GPU can outlast."""
        return any(mark in (self.failure or "") for mark in ("gave no answer", "Failed to lock"))
