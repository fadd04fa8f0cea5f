"""Results that took long to get, kept on disk. Any entry may be lost, and none is ever wrong."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from unseam._version import __version__
from unseam.errors import UnseamError
from unseam.tflite import atomic_write

MOST_BYTES = 2 * 2**30
_SUFFIX = ".entry"
_DIGEST_BYTES = 32


def default_folder() -> Path:
    return Path(os.environ.get("UNSEAM_CACHE") or platformdirs.user_cache_dir("unseam", False))


class Cache:
    """Each entry is a file that starts with its checksum and is renamed into place.

    So writers need no lock, and a damaged entry is a miss. With no folder, nothing is kept.
    """

    def __init__(self, folder: Path | None, most_bytes: int = MOST_BYTES) -> None:
        self.folder = folder
        self._most_bytes = most_bytes

    def get(self, key: object) -> bytes | None:
        if self.folder is None:
            return None
        path = self.folder / _name(key)
        try:
            with path.open("rb") as file:
                checksum, value = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        if checksum != _checksum(path.name, value):
            return None
        with suppress(OSError):
            os.utime(path)
        return value

    def put(self, key: object, value: bytes) -> None:
        if self.folder is None or len(value) > self._most_bytes:
            return
        name = _name(key)
        with suppress(OSError, UnseamError):  # a full or read-only disk only costs time
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with atomic_write(self.folder / name) as file:
                file.write(_checksum(name, value))
                file.write(value)
            self._drop_least_used(self.folder)

    def _drop_least_used(self, folder: Path) -> None:
        entries = [(path.stat(), path) for path in folder.glob(f"*{_SUFFIX}")]
        kept = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            kept += status.st_size
            if kept > self._most_bytes:
                path.unlink(missing_ok=True)


def _name(key: object) -> str:
    text = json.dumps([__version__, key], sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest() + _SUFFIX


def _checksum(name: str, value: bytes) -> bytes:
    digest = hashlib.sha256(name.encode())
    digest.update(value)
    return digest.digest()
