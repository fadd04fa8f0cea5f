"""The arguments that a bundle needs too. Loading one imports nothing of the planner."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from unseam.arguments.sources import StrPath, Words, words
from unseam.errors import UnseamError
from unseam.execute.cache import Cache, default_folder
from unseam.execute.engines import get_backend
from unseam.execute.interface import Settings
from unseam.runtime.execution_plan import MOST_THREADS

CacheChoice: TypeAlias = bool | StrPath
"""True for the user's cache folder, False for none, or a folder."""


def open_cache(choice: CacheChoice) -> Cache:
    if isinstance(choice, bool):
        return Cache(default_folder() if choice else None)
    return Cache(Path(choice))


def checked_threads(threads: int) -> int:
    if not isinstance(threads, int) or not 1 <= threads <= MOST_THREADS:
        raise UnseamError(f"threads is {threads!r}; give a whole number from 1 to {MOST_THREADS}.")
    return threads


def checked_settings(threads: int, options: Mapping[str, str] | None, cache: Cache) -> Settings:
    return Settings(checked_threads(threads), dict(options or {}), cache.folder)


def canonical(name: str) -> str:
    return get_backend(name if ":" in name else name.strip().lower()).name


def named_backends(given: Words) -> list[str]:
    return list(dict.fromkeys(map(canonical, words(given))))
