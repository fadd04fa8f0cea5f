"""Reading a target file, and the files that it extends."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from unseam.errors import UnseamError
from unseam.targets.declared import plugins
from unseam.targets.declared.build import BLANK, build
from unseam.targets.declared.description import FORMAT, KEYS, TAKEN, Description
from unseam.targets.target import Target
from unseam.textfile.toml import Value, nearest_hint, parse_toml, read_toml

_MOST_FILES = 16


def is_path(word: str) -> bool:
    return word.lower().endswith(".toml") or "/" in word or os.sep in word


def from_file(path: Path, built_in: Mapping[str, Target]) -> Target:
    given = str(path) if is_path(str(path)) else f".{os.sep}{path}"
    # A report must never pass off a file as the built-in target of the same name.
    name = path.name if path.stem.lower() in built_in else path.stem
    return build(_describe(path, "", built_in, ()), name, given)


def from_plugin(name: str, built_in: Mapping[str, Target]) -> Target:
    if name in built_in or name == "all":
        raise UnseamError(f"the entry point {name} has a built-in target's name, and is not used.")
    described = _describe(plugins.content(name), name, built_in, ())
    return replace(build(described, name, name), name=name)


def _describe(
    content: Path | str, plugin: str, built_in: Mapping[str, Target], chain: tuple[str, ...]
) -> Description:
    """`chain` has the files that extend this one."""
    if isinstance(content, Path):
        document, folder = read_toml(content), content.parent
    else:
        document, folder = parse_toml(content, f"the entry point {plugin}"), None
    keys = document.document(FORMAT, *KEYS)
    if "name" in keys and keys["name"].text().lower() in built_in:
        raise keys["name"].error(f"{keys['name'].data} is a built-in target; choose another name.")
    if "extends" in keys:
        described = _base(keys["extends"], folder, built_in, (*chain, _identity(content, plugin)))
    else:
        described = Description(BLANK)
    described.overlay(keys)
    if not chain and described.base is BLANK and TAKEN not in described.ops.values():
        raise document.error("the target takes no op; give ops.add, or extends.")
    return described


def _base(
    extends: Value, folder: Path | None, built_in: Mapping[str, Target], chain: tuple[str, ...]
) -> Description:
    content: Path | str
    if is_path(extends.text()):
        if folder is None and not Path(extends.text()).is_absolute():
            raise extends.error("this text is in no folder, so it can extend only a target's name.")
        content, plugin = (folder or Path()) / extends.text().replace("\\", "/"), ""
        if not os.path.isfile(content):  # noqa: PTH113 - it never raises
            beside = sorted(path.name for path in (folder or Path()).glob("*.toml"))
            raise extends.error(f"there is no file {content}. {nearest_hint(content.name, beside)}")
    else:
        plugin = extends.word([*built_in, *plugins.installed()], "target")
        if plugin in built_in:
            return Description(built_in[plugin])
        content = plugins.content(plugin)
    if (identity := _identity(content, plugin)) in chain:
        names = [Path(each).name for each in (*chain[chain.index(identity) :], identity)]
        raise extends.error(f"the files extend each other in a circle: {' -> '.join(names)}.")
    if len(chain) >= _MOST_FILES:
        raise extends.error(f"more than {_MOST_FILES} files extend one another.")
    return _describe(content, plugin, built_in, chain)


def _identity(content: Path | str, plugin: str) -> str:
    return os.path.realpath(content) if isinstance(content, Path) else plugin
