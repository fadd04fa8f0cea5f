"""What the formats have in common: named parts, and copying them in bounded memory."""

import mmap
import tempfile
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from unseam.errors import UnseamError

MOST_PARTS = 4096
HEAD_BYTES = 64

_CHUNK = 16 * 2**20


class Damaged(Exception):
    """Says what is wrong with a container. The caller knows its name."""


class Part(NamedTuple):
    """A section of a `.litertlm`, or a member of a zip. Its name is never used as a path."""

    name: str
    head: bytes  # enough to tell what it is
    read: Callable[[], memoryview]
    is_declared_model: bool
    packed: int = 0  # the bytes that reading it must unpack
    weights: memoryview | None = None  # that a model keeps in another section


def chunks(data: memoryview) -> Iterator[memoryview]:
    """Pages of a mapped file are handed back on the way, so that they do not count as memory."""
    for start in range(0, len(data), _CHUNK):
        yield data[start : start + _CHUNK]
        if (
            len(data) > _CHUNK
            and isinstance(data.obj, mmap.mmap)
            and hasattr(mmap, "MADV_DONTNEED")
        ):
            data.obj.madvise(mmap.MADV_DONTNEED)


def spooled(write: Callable[[BinaryIO], object]) -> memoryview:
    """What `write` writes, in a nameless file that lasts as long as the view."""
    try:
        with tempfile.TemporaryFile(prefix="unseam-") as file:
            write(file)
            if not file.seek(0, 2):
                return memoryview(b"")
            file.flush()
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise UnseamError(f"cannot write to {tempfile.gettempdir()}: {error.strerror}.") from None
