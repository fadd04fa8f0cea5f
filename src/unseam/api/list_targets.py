"""`targets`: what can be checked, and which real delegates work on this machine."""

from dataclasses import dataclass
from typing import Annotated

from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.profiles import DEVICES, get_profile
from unseam.targets import TARGETS, Target


@dataclass(frozen=True)
class TargetInfo:
    name: str
    title: str
    upstream: Annotated[str, "the version that the rules reflect"]
    evidence: Annotated[str, "how we know that they do"]
    max_partitions: int | None
    runs_here: Annotated[bool | None, "None if it was not asked"]
    device: str | None = None
    problem: Annotated[str | None, "why an installed package's target cannot be used"] = None
    keeps: Annotated[str, "the partition policy, in words"] = ""


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    title: str
    targets: Annotated[list[str], "that it has an accelerator for"]
    default_for: list[str]


def list_devices() -> list[DeviceInfo]:
    return [
        DeviceInfo(profile.name, profile.title, profile.targets, list(DEVICES[profile.name]))
        for profile in map(get_profile, DEVICES)
    ]


def _kept(cap: int | None) -> str:
    if cap is None:
        return "every partition"
    return f"the {cap} largest" if cap > 1 else "the largest partition"


def list_targets(*, probe: bool = True) -> list[TargetInfo]:
    """Every target. With `probe`, each real delegate is tried in a child process."""
    from unseam.targets.declared import loading, plugins  # no other command needs them at start

    def describe(target: Target) -> TargetInfo:
        return TargetInfo(
            target.name,
            target.title,
            target.upstream,
            target.evidence,
            target.max_partitions,
            bool(target.engine and litert.available(target.engine)) if probe else None,
            litert.gpu if probe and target.engine == "gpu" else None,
            keeps=target.keeps or _kept(target.max_partitions),
        )

    with LiteRT() as litert:
        found = list(map(describe, TARGETS.values()))
        for name in plugins.installed():
            try:
                found.append(describe(loading.from_plugin(name, TARGETS)))
            except UnseamError as error:
                found.append(TargetInfo(name, "", "", "", None, None, problem=str(error)))
    return found
