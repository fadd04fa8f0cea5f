"""Finding a target by its name."""

import difflib
from collections.abc import Iterator, Mapping
from importlib import import_module

from unseam.errors import UnseamError
from unseam.targets.rule import RULES, Rule
from unseam.targets.target import Target

# Where each built-in target is defined, as `module:attribute` under `unseam.targets`.
_HOMES = {
    "gpu": "gpu:TARGET",
    "gpu-classic": "gpu_classic:TARGET",
    "xnnpack": "xnnpack:TARGET",
    "nnapi": "nnapi:NEWEST",
    **{f"nnapi-{level}": f"nnapi:API_{level}" for level in range(27, 32)},
    "coreml": "coreml:TARGET",
    "hexagon": "hexagon:TARGET",
    "edgetpu": "edgetpu:TARGET",
    "ethos-u55": "ethos:U55",
    "ethos-u85": "ethos:U85",
}


class _BuiltIn(Mapping[str, Target]):
    """A target's rules are imported when it is first asked for, so that others cost nothing."""

    def __getitem__(self, name: str) -> Target:
        module, _, attribute = _HOMES[name].partition(":")
        target: Target = getattr(import_module(f"unseam.targets.{module}"), attribute)
        return target

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


TARGETS: Mapping[str, Target] = _BuiltIn()


def get_target(name: str) -> Target:
    if target := TARGETS.get(name.strip().lower()):
        return target
    nearest = difflib.get_close_matches(name.lower(), TARGETS, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise UnseamError(f"there is no target {name!r}.{hint} The targets are {', '.join(TARGETS)}.")


def all_rules() -> dict[str, Rule]:
    """Every rule of every built-in target, in the order of their codes."""
    list(TARGETS.values())
    return dict(sorted(RULES.items()))
