"""What a device's log says of one model. All of it was observed, and none predicted."""

from dataclasses import dataclass
from typing import Annotated

from unseam.partition.summary import OpRef


@dataclass(frozen=True)
class LoggedRefusal:
    type: str
    reason: Annotated[str, "in the delegate's words"]
    ops: Annotated[list[OpRef], "those of the logged type that the rules refuse, or else all"]


@dataclass(frozen=True)
class LoggedDelegation:
    """One delegate on one subgraph. None stands for what the log does not say."""

    line: int
    repeats: Annotated[int, "how often the log says the same"]
    delegate: str
    after: Annotated[str | None, "an earlier delegate, whose leavings it was offered"]
    subgraph: int
    outcome: str | None
    partitions: int | None
    delegated_ops: int | None
    total_ops: int | None
    failure: str | None
    refusals: list[LoggedRefusal]
    target: Annotated[str | None, "the prediction that it is compared with"]
    disagreements: list[str]
    run_failed: Annotated[bool, "here, or at another statement of the same run"] = False
    fallback: Annotated[str | None, "why the delegate gave up OpenCL for OpenGL"] = None


@dataclass(frozen=True)
class LoggedTime:
    kind: Annotated[str, "op (on LiteRT's own kernel), partition, or kernel (of a delegate)"]
    name: str
    ops: list[OpRef]
    measured_ms: Annotated[float, "in one inference, over all its calls"]
    calls: int
    delegate: Annotated[str | None, "whose kernel it is"] = None


@dataclass(frozen=True)
class LoggedTiming:
    line: int
    inference_ms: float | None
    profile: list[LoggedTime]
    target: str | None
    disagreements: list[str]
    run_failed: bool = False


@dataclass(frozen=True)
class LogReport:
    delegations: list[LoggedDelegation]
    timings: list[LoggedTiming]
    notes: list[str]
