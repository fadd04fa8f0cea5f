"""The JSON of the commands that have no one result of their own."""

from dataclasses import dataclass
from typing import Any

from unseam.workflows.check.result import CheckResult
from unseam.workflows.fix.result import FixResult
from unseam.workflows.list_backends import BackendInfo
from unseam.workflows.list_targets import DeviceInfo, TargetInfo


@dataclass(frozen=True)
class Listing:
    targets: list[TargetInfo]
    backends: list[BackendInfo]
    devices: list[DeviceInfo]


@dataclass(frozen=True)
class Demo:
    check: CheckResult
    fix: FixResult


@dataclass(frozen=True)
class Schemas:
    commands: dict[str, dict[str, Any]]  # the JSON Schema of each


@dataclass(frozen=True)
class CompletionScript:
    shell: str
    script: str
