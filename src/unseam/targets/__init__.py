"""What each delegate accepts. Nothing here loads one."""

import difflib

from unseam.errors import UnseamError
from unseam.targets import gpu, xnnpack
from unseam.targets.rule import RULES, Effect, Finding, Rule
from unseam.targets.target import Target

TARGETS = {target.name: target for target in (gpu.TARGET, xnnpack.TARGET)}


def get_target(name: str) -> Target:
    if target := TARGETS.get(name.strip().lower()):
        return target
    nearest = difflib.get_close_matches(name.lower(), TARGETS, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise UnseamError(f"there is no target {name!r}.{hint} The targets are {', '.join(TARGETS)}.")


__all__ = ["RULES", "TARGETS", "Effect", "Finding", "Rule", "Target", "get_target"]
