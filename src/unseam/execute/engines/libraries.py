"""Shared libraries that the user names."""

import ctypes
import hashlib
from pathlib import Path

from unseam.execute.interface import BackendError, cause_of


def load_library(path: str, mode: int = ctypes.DEFAULT_MODE) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(located(path), mode)
    except (OSError, ValueError) as error:
        raise BackendError(f"cannot load {path}: {cause_of(error)}") from None


def located(path: str) -> str:
    """A file here, or else a name for the system to search for."""
    return str(Path(path).resolve()) if _is_file(path) else path


def absence(path: str) -> str | None:
    is_bare_name = Path(path).name == path
    return None if is_bare_name or _is_file(path) else f"there is no file {path}"


def build_of(path: str) -> str:
    """Libraries state no version, so their bytes stand for one."""
    if not _is_file(path):
        return ""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def _is_file(path: str) -> bool:
    try:
        return Path(path).is_file()
    except OSError:  # a name that is too long
        return False
