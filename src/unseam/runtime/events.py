"""What a session tells of itself."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple, TypeAlias

from unseam.execute.interface import Device, cause_of

Stage: TypeAlias = Literal["create", "trial", "prepare", "self-test", "invoke", "policy", "shape"]

_KEPT = 1000
_log = logging.getLogger("unseam")


@dataclass(frozen=True)
class Event:
    """Something did not run where it was planned to, or a policy was turned down."""

    stage: Stage
    cause: str
    partition: int | None = None
    backend: str | None = None
    device: Device | None = None
    moved_to: str | None = None
    time: float = field(default_factory=time.time)

    def __str__(self) -> str:
        if self.backend is None:
            return self.cause
        who = self.backend + (f" on {self.device}" if self.device else "")
        what = "the model" if self.partition is None else f"partition {self.partition}"
        moved = f"; it now runs on {self.moved_to}" if self.moved_to else ""
        return f"{what} cannot run on {who} ({self.stage}: {self.cause}){moved}"


class EventLog:
    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=_KEPT)

    def add(self, event: Event) -> None:
        self.events.append(event)
        # Causes quote a model's names, which must not steer a terminal or forge a log line.
        _log.warning("unseam: %s", repr(str(event))[1:-1].replace("\\'", "'"))


@dataclass(frozen=True)
class PartitionInfo:
    """Where a part of the model runs now. Partitions of one stage run at the same time."""

    index: int
    stage: int
    backend: str
    device: Device
    planned: Annotated[str, "the back end; it differs after a fallback"]
    ops: Annotated[list[str], "their types"]
    why: str


class Span(NamedTuple):
    """One partition's call, by `time.perf_counter_ns`."""

    partition: int
    backend: str
    start_ns: int
    end_ns: int


def brief(error: BaseException) -> str:
    return cause_of(error)[:1000].rstrip(".")
