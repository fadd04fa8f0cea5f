"""`targets`: what can be checked, and which real delegates work on this machine."""

from dataclasses import dataclass

from unseam.backends import LiteRT
from unseam.targets import TARGETS


@dataclass(frozen=True)
class TargetInfo:
    name: str
    title: str
    upstream: str  # the version that the rules reflect
    evidence: str  # how we know that they do
    max_partitions: int | None
    runs_here: bool | None  # None if it was not asked
    device: str | None = None


def list_targets(*, probe: bool = True) -> list[TargetInfo]:
    """Every target. With `probe`, each real delegate is tried in a child process."""
    with LiteRT() as litert:
        return [
            TargetInfo(
                target.name,
                target.title,
                target.upstream,
                target.evidence,
                target.max_partitions,
                bool(target.engine and litert.available(target.engine)) if probe else None,
                litert.gpu if probe and target.engine == "gpu" else None,
            )
            for target in TARGETS.values()
        ]
