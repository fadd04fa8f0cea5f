"""Mapping files to read them, and writing them so that a failure leaves nothing behind."""

import mmap
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from unseam.errors import UnseamError


def map_file(path: Path) -> memoryview:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            saved = (path / "saved_model.pb").exists()
            kind = "a SavedModel; convert it to .tflite first" if saved else "a folder; name a file"
            raise UnseamError(f"{path} is {kind}.")
        if not stat.S_ISREG(status.st_mode):
            raise UnseamError(f"{path} is not a regular file; save the model to one first.")
        if status.st_size == 0:
            return memoryview(b"")
        with path.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except FileNotFoundError:
        raise UnseamError(f"{path} does not exist; check the path.") from None
    except (OSError, ValueError) as error:
        raise UnseamError(f"cannot read {path}: {_cause(error)}.") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it has been written whole."""
    real = Path(os.path.realpath(path))
    temporary = real.with_name(f".unseam-{secrets.token_hex(6)}.tmp")
    try:
        check_writable(path)
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, temporary)
        temporary.replace(real)
    except OSError as error:
        raise UnseamError(f"cannot write {path}: {_cause(error)}.") from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def check_writable(path: Path) -> None:
    """Refuse a destination that cannot work, before any long work is done for it."""
    try:
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise UnseamError(f"cannot write {path}: it is {kind}. Name a file.")
        if not path.parent.is_dir():
            raise UnseamError(f"cannot write {path}: the folder {path.parent} does not exist.")
    except OSError as error:
        raise UnseamError(f"cannot write {path}: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).lower()
