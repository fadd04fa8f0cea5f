"""Finding a target by its name."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

from unseam.errors import UnseamError
from unseam.targets.releases import NEWEST, release_named
from unseam.targets.rule import RULES, Rule
from unseam.targets.target import Target

# Where each built-in target is defined, as `module:attribute` under `unseam.targets`.
_HOMES = {
    "gpu": "gpu:TARGET",
    "gpu-classic": "gpu_classic:TARGET",
    "gpu-classic-gl": "gpu_classic_gl:TARGET",
    "xnnpack": "xnnpack:TARGET",
    "nnapi": "nnapi:NEWEST",
    **{f"nnapi-{level}": f"nnapi:API_{level}" for level in range(27, 32)},
    "coreml": "coreml:TARGET",
    "hexagon": "hexagon:TARGET",
    "edgetpu": "edgetpu:TARGET",
    "ethos-u55": "ethos:U55",
    "ethos-u85": "ethos:U85",
    "qualcomm": "qualcomm:TARGET",
    "intel-npu": "intel_npu:TARGET",
}


_imported = cache(import_module)


class _BuiltIn(Mapping[str, Target]):
    """A target's rules are imported when it is first asked for, so that others cost nothing.

    A name can add a release of the runtime, as in `gpu@2.1`. Those are not listed.
    """

    def __getitem__(self, name: str) -> Target:
        if "@" in name:
            return _with_release(name)
        module, _, attribute = _HOMES[name].partition(":")
        target: Target = getattr(_imported(f"unseam.targets.{module}"), attribute)
        return target

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


TARGETS: Mapping[str, Target] = _BuiltIn()


@cache
def _with_release(name: str) -> Target:
    stem, _, number = name.partition("@")
    target = TARGETS[stem]
    if target.least_runtime is None:
        raise UnseamError(f"{stem} does not depend on a release of LiteRT; leave out @{number}.")
    release = release_named(number)
    if release.ops < target.least_runtime:
        raise UnseamError(f"{release.title} does not have {stem}, which came with LiteRT 2.1.")
    return replace(target.in_release(release), name=name)


def xnnpack_beside(targets: Iterable[Target]) -> Target:
    """What runs on the CPU in an app with these targets: XNNPACK, of the oldest release named."""
    oldest = min((target.release for target in targets), default=NEWEST)
    return TARGETS["xnnpack"] if oldest == NEWEST else TARGETS["xnnpack"].in_release(oldest)


def about(name: str) -> str:
    """A built-in target's page: the docstring of its module."""
    module = _HOMES[name.partition("@")[0]].partition(":")[0]
    return (import_module(f"unseam.targets.{module}").__doc__ or "").strip()


def distinct_names() -> list[str]:
    """Every built-in target, with NNAPI at its newest level only."""
    return [name for name in TARGETS if not name.startswith("nnapi-")]


def get_target(given: str | os.PathLike[str]) -> Target:
    """A built-in target, an installed package's, or the one that a file declares."""
    name = os.fspath(given)
    word = name.strip().lower() if isinstance(given, str) else None
    if word and word.partition("@")[0] in _HOMES and not word.endswith(".toml"):
        return TARGETS[word]
    from unseam.targets.declared import loading, plugins  # most runs need neither

    if word is None or loading.is_path(name):
        return loading.from_file(Path(name), TARGETS)
    if word in (installed := plugins.installed()):
        return loading.from_plugin(word, TARGETS)
    files = [path.name for path in Path().glob("*.toml") if path.stem == name]
    known_as = ["xnnpack"] if word == "cpu" else []  # in spelling, it is nearest to gpu
    nearest = (
        files or known_as or difflib.get_close_matches(word[:100], [*TARGETS, *installed], n=1)
    )
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    names = ", ".join([*TARGETS, *installed])
    raise UnseamError(
        f"there is no target {name!r}.{hint} The targets are {names}, or a .toml file's path."
    )


def all_rules() -> dict[str, Rule]:
    """Every rule that a target can use, in the order of their codes."""
    import_module("unseam.targets.declared.rules")
    list(TARGETS.values())
    return dict(sorted(RULES.items()))
