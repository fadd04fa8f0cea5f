"""The zip of label files and the like that metadata tools append to a model."""

import io
import zipfile
from typing import Any, BinaryIO

from unseam.errors import ModelError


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
    """Append `trailer`. A zip's offsets count from the start of the file, so they are corrected."""
    archive = _zip_directory(trailer)
    if archive is None:
        file.write(trailer)
        return
    start = file.tell()
    file.write(trailer[: archive.start_dir])
    with zipfile.ZipFile(file, "w") as directory:
        directory.comment = archive.comment
        for member in archive.filelist:
            member.header_offset += start
            directory.filelist.append(member)


def _zip_directory(trailer: memoryview) -> zipfile.ZipFile | None:
    source = io.BufferedReader(ViewReader(trailer))
    try:
        if not zipfile.is_zipfile(source):
            return None
        with zipfile.ZipFile(source) as archive:
            if not all(0 <= m.header_offset < archive.start_dir for m in archive.filelist):
                raise zipfile.BadZipFile("a member lies outside it")
            return archive
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise ModelError(
            f"the zip appended to the model is damaged: {error}. Export or download it again."
        ) from None
