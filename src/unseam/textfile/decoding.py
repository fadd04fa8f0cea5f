"""Text as editors, consoles and PowerShell save it."""

import codecs
import os
from pathlib import Path

from unseam.errors import UnseamError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's mark, with which it starts
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path, most_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        is_folder = os.path.isdir(path)  # noqa: PTH112 - Path's own raises for a name too long
        cause = "it is a folder" if is_folder else getattr(error, "strerror", error)
        raise UnseamError(f"cannot read {path}: {cause}.") from None
    if len(data) > most_bytes:
        raise UnseamError(f"{path} is too large: the limit for this file is {most_bytes:,} bytes.")
    return decode(data)


def decode(data: bytes) -> str:
    """Every line of the result ends in a bare newline."""
    text = data.decode(_encoding(data), errors="replace").replace("\ufeff", "")
    # adb on Windows doubles the carriage return.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    head = data[:4096]
    for encoding, halves in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if 2 * halves.count(0) > len(halves):
            return encoding
    try:
        data.decode()
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
