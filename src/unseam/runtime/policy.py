"""Policy files, which enable or kill back ends without a new release of the app or the model."""

import time
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from unseam.execute.interface import Device
from unseam.textfile.toml import Value, read_toml

FORMAT = 1
_CONDITIONS = ("backend", "class", "device", "soc", "driver", "model")
_CLASSES = ("cpu", "gpu", "npu", "other")
_POLL_SECONDS = 1.0
_LEAST_DIGEST = 8


class ModelIdentity(NamedTuple):
    name: str
    digest: str


@dataclass(frozen=True)
class Rule:
    kills: bool
    conditions: dict[str, list[str]]  # patterns, of which one must match for each key
    reason: str

    def matches(self, backend: str, device: Device, model: ModelIdentity) -> bool:
        prefixes = [model.digest[:n] for n in range(_LEAST_DIGEST, len(model.digest) + 1)]
        facts: dict[str, list[str]] = {
            "backend": [backend, backend.partition(":")[0]],
            "class": [device.kind],
            "device": [device.name],
            "soc": [device.soc],
            "driver": [device.driver, device.version],
            "model": [model.name, Path(model.name).stem, *prefixes],
        }
        return all(
            any(_is_like(fact.lower(), pattern) for fact in facts[key] for pattern in patterns)
            for key, patterns in self.conditions.items()
        )


def _is_like(fact: str, pattern: str) -> bool:
    """Only * and ? are special: drivers have brackets in their names."""
    return fnmatchcase(fact, pattern.replace("[", "[[]"))


@dataclass(frozen=True)
class Policy:
    rules: tuple[Rule, ...] = ()

    def veto(self, backend: str, device: Device, model: ModelIdentity) -> str | None:
        """Why the back end must not be used. The last rule that matches decides."""
        for number, rule in reversed(list(enumerate(self.rules, 1))):
            if rule.matches(backend, device, model):
                reason = f" ({rule.reason})" if rule.reason else ""
                return f"rule {number} of the policy kills it{reason}" if rule.kills else None
        return None


def read_policy(path: Path) -> Policy:
    keys = read_toml(path).document(FORMAT, "rule")
    return Policy(tuple(map(_rule, keys["rule"].items())) if "rule" in keys else ())


def _rule(value: Value) -> Rule:
    keys = value.table("action", "reason", *_CONDITIONS, required=["action"])
    conditions = {key: _patterns(key, keys[key]) for key in _CONDITIONS if key in keys}
    reason = keys["reason"].text() if "reason" in keys else ""
    return Rule(keys["action"].word(("enable", "kill"), "action") == "kill", conditions, reason)


def _patterns(key: str, value: Value) -> list[str]:
    from unseam.execute.engines import backend_names

    patterns = [item.text().strip().lower() for item in value.items()]
    # A kill switch with a misspelt name would do nothing, and say nothing.
    known = {"class": _CLASSES, "backend": (*backend_names(), "delegate")}.get(key)
    return [
        item.word(known, key).lower() if known and not set("*?:") & set(pattern) else pattern
        for item, pattern in zip(value.items(), patterns, strict=True)
    ]


class PolicyFile:
    """Notices when the file changes, at the cost of one look each second."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._seen: object = None
        self._next_look = 0.0

    def read(self) -> Policy:
        self._seen = self._stamp()
        return read_policy(self.path)

    def has_changed(self) -> bool:
        """True until it is read again."""
        if (now := time.monotonic()) < self._next_look:
            return False
        if self._stamp() != self._seen:
            return True
        self._next_look = now + _POLL_SECONDS
        return False

    def _stamp(self) -> object:
        with suppress(OSError, ValueError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size, status.st_ino
        return None
