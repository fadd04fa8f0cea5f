"""What a device's log says of one model. All of it was observed, and none predicted."""

from dataclasses import dataclass

from unseam.partition.summary import OpRef


@dataclass(frozen=True)
class LoggedRefusal:
    type: str
    reason: str  # in the delegate's words
    ops: list[OpRef]  # a log names only the type: those predicted to be refused, or else all of it


@dataclass(frozen=True)
class LoggedDelegation:
    """One delegate on one subgraph. None stands for what the log does not say."""

    line: int
    repeats: int  # how often the log says the same
    delegate: str
    after: str | None  # an earlier delegate, whose leavings it was offered
    subgraph: int
    outcome: str | None
    partitions: int | None
    delegated_ops: int | None
    total_ops: int | None
    failure: str | None
    refusals: list[LoggedRefusal]
    target: str | None  # the prediction that it is compared with
    disagreements: list[str]


@dataclass(frozen=True)
class LoggedTime:
    kind: str  # op (on LiteRT's own kernel), partition, or kernel (of XNNPACK)
    name: str
    ops: list[OpRef]
    measured_ms: float  # in one inference, over all its calls
    calls: int


@dataclass(frozen=True)
class LoggedTiming:
    line: int
    inference_ms: float | None
    profile: list[LoggedTime]
    target: str | None
    disagreements: list[str]


@dataclass(frozen=True)
class LogReport:
    delegations: list[LoggedDelegation]
    timings: list[LoggedTiming]
    notes: list[str]
