"""The zip of label files and the like that metadata tools append to a model."""

import io
import shutil
import zipfile
import zlib
from copy import copy
from typing import Any, BinaryIO

from unseam.errors import ModelError

_MAX_UNPACKED_BYTES = 2**31


class ViewReader(io.RawIOBase):
    """A seekable file over a view, without the copy that `BytesIO` makes."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        chunk = self._data[self._position : self._position + len(buffer)]
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)


def find_trailer(data: memoryview, model_end: int) -> memoryview | None:
    """Whatever follows the model, other than its padding."""
    rest = data[model_end:]
    return rest if len(rest) > 256 or any(rest) else None


def write_trailer(trailer: memoryview, file: BinaryIO) -> None:
    """Append `trailer`. A zip's offsets count from the start of the file, so it is laid anew."""
    source = io.BufferedReader(ViewReader(trailer))
    if not zipfile.is_zipfile(source):
        file.write(trailer)
        return
    try:
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(file, "w") as new:
            if sum(member.file_size for member in old.infolist()) > _MAX_UNPACKED_BYTES:
                raise ModelError("the zip appended to the model unpacks to over the limit of 2 GB")
            new.comment = old.comment
            for member in old.infolist():
                with old.open(member) as reader, new.open(copy(member), "w") as writer:
                    shutil.copyfileobj(reader, writer)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise ModelError(f"the zip appended to the model is damaged: {error}") from None
