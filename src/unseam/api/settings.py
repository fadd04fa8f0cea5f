"""A project's settings: the table `[tool.unseam]` of its `pyproject.toml`.

No setting names a program to run, so it is safe to check a model inside any checkout.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unseam.arguments.sources import model_sources, resolve_targets, words
from unseam.errors import UnseamError
from unseam.gates.request import FAULTS, parse_share
from unseam.optimise.request import opt_ins
from unseam.profiles import get_profile
from unseam.textfile.decoding import read_text
from unseam.textfile.toml import Value, parse_toml

_MOST_BYTES = 5_000_000


@dataclass(frozen=True)
class ProjectSettings:
    path: Path
    values: dict[str, Value]  # by the name of the argument that each stands for

    def get(self, name: str) -> Any:
        """A value is checked only when it is used, so a flag can stand in for a missing file."""
        return _READERS[name](self.values[name], self.path.parent)


def repository_root() -> Path | None:
    """Outside a repository, the working folder."""
    folders = _project_folders()
    roots = (folder for folder in folders if os.path.lexists(folder / ".git"))
    return next(roots, folders[0] if folders else None)


def _project_folders() -> list[Path]:
    """The working folder and those above it, as far as the root of its repository."""
    try:
        here = Path.cwd()
    except OSError:  # it has been deleted
        return []
    folders = [here, *here.parents]
    roots = [depth for depth, folder in enumerate(folders) if os.path.lexists(folder / ".git")]
    return folders[: roots[0] + 1] if roots else folders


def find_settings() -> ProjectSettings | None:
    """The nearest `pyproject.toml` that has the table."""
    for depth in range(len(_project_folders())):
        path = Path(*[".."] * depth, "pyproject.toml")
        is_readable = os.access(path, os.R_OK) and path.is_file()
        if is_readable and (settings := _settings(path)):
            return settings
    return None


def read_settings(path: Path) -> ProjectSettings:
    if settings := _settings(path):
        return settings
    raise UnseamError(f"{path} has no [tool.unseam] table.")


def _settings(path: Path) -> ProjectSettings | None:
    text = read_text(path, _MOST_BYTES)
    if "unseam" not in text.lower():  # another project's file, whose faults are not ours
        return None
    table = parse_toml(text, str(path))
    for wanted in ("tool", "unseam"):
        found = [value for key, value in table.entries().items() if key.lower() == wanted]
        if not found:
            return None
        if len(found) > 1:
            raise found[1].error(f"{wanted} is given twice, in different letter case.")
        table = found[0]
    keys = table.table(*(name.replace("_", "-") for name in _READERS), noun="setting")
    return ProjectSettings(path, {key.replace("-", "_"): value for key, value in keys.items()})


def _tried(value: Value, use: Callable[[Any], object], given: Any) -> Any:
    """`given`, once `use` has taken it. Its complaint gets the setting's file and line."""
    try:
        use(given)
    except UnseamError as error:
        raise value.error(str(error)) from None
    return given


def _path(value: Value, folder: Path) -> Path:
    if not value.text().strip() or "\0" in value.text():
        raise value.expected("a path")
    return folder / value.text().replace("\\", "/")  # one file serves every system


def _is_path(value: Value) -> bool:
    return value.text().lower().endswith(".toml") or any(c in value.text() for c in "/\\")


def _models(value: Value, folder: Path) -> tuple[str, ...]:
    models: list[str] = []
    for item in value.items():
        path = _path(item, folder)
        found = [path] if os.path.lexists(path) else []
        with suppress(ValueError, RuntimeError, OSError):  # no pattern that glob takes
            found = found or sorted(folder.glob(item.text().replace("\\", "/")))
        if not found:
            raise item.error(f"no file matches {path}.")
        models += map(str, _tried(item, model_sources, found))
    return tuple(dict.fromkeys(models))


def _targets(value: Value, folder: Path) -> tuple[str, ...]:
    if not value.items():
        raise value.error("targets is empty; name one, or leave the setting out.")
    targets = []
    for item in value.items():
        target = _tried(
            item, resolve_targets, _path(item, folder) if _is_path(item) else item.text()
        )
        targets.append(_as_argument(target))
    return tuple(targets)


def _device(value: Value, folder: Path) -> str:
    device = _path(value, folder) if _is_path(value) else value.text()
    return _as_argument(_tried(value, get_profile, device))


def _as_argument(given: Path | str) -> str:
    """A path that cannot be taken for a name."""
    is_bare = isinstance(given, Path) and len(given.parts) == 1 and given.suffix != ".toml"
    return f".{os.sep}{given}" if is_bare else str(given)


def _share(value: Value, folder: Path) -> float:
    share = parse_share(str(value.data)) if type(value.data) in (str, int, float) else None
    if share is None:
        raise value.expected('a share, as 0.9 or "90%"')
    return share


def _faults(value: Value, folder: Path) -> tuple[str, ...]:
    parts = (replace(item, data=word) for item in value.items() for word in words(item.text()))
    return tuple(part.word(FAULTS, "fault") for part in parts)


_READERS: dict[str, Callable[[Value, Path], Any]] = {
    "models": _models,
    "targets": _targets,
    "device": _device,
    "max_partitions": lambda value, _: value.integer(),
    "allow": lambda value, _: _tried(value, opt_ins, tuple(each.text() for each in value.items())),
    "require_whole": lambda value, _: value.flag(),
    "fail_above_partitions": lambda value, _: value.integer(),
    "fail_below_share": _share,
    "fail_on": _faults,
    "baseline": _path,
}
