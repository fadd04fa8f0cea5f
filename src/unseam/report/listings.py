"""The JSON of the commands that have no one result of their own."""

from dataclasses import dataclass
from typing import Any

from unseam.api.check import CheckResult
from unseam.api.fix_result import FixResult
from unseam.api.list_backends import BackendInfo
from unseam.api.list_targets import DeviceInfo, TargetInfo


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
    commands: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class CompletionScript:
    shell: str
    script: str
