"""Targets that installed packages offer. Each entry point gives a target file's path or text."""

import os
from importlib.metadata import EntryPoint, entry_points
from importlib.resources.abc import Traversable
from pathlib import Path

from unseam.errors import UnseamError
from unseam.textfile.decoding import decode

GROUP = "unseam.targets"


def installed() -> dict[str, list[EntryPoint]]:
    """By name, in lower case. None is loaded."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in sorted(set(entry_points(group=GROUP))):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


def content(name: str) -> Path | str:
    """The file's path, or its text."""
    entry, *rivals = installed()[name]
    subject = f"the entry point {name} ({entry.value})"
    if rivals:
        raise UnseamError(f"{subject} has the same name as {rivals[0].value}; uninstall one.")
    try:
        given = entry.load()
        given = given() if callable(given) else given
        if isinstance(given, Traversable) and not isinstance(given, os.PathLike):
            return decode(given.read_bytes())  # in a zipped package
    except (Exception, SystemExit) as error:
        raise UnseamError(f"{subject} does not load: {type(error).__name__}: {error}") from error
    if isinstance(given, str) and "\n" in given:
        return given
    if isinstance(given, str | os.PathLike):
        return Path(given)
    kind = type(given).__name__
    raise UnseamError(f"{subject} must give the path or text of a target file; it gives {kind}.")
