"""Text as editors, consoles and PowerShell save it."""

import os
from pathlib import Path

from unseam.errors import UnseamError

# Among all the code pages, a few accented letters would often be taken for another script.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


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
    import chardet  # most commands read no text

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    text = data.decode(found["encoding"] or "utf-8", errors="replace").replace("\ufeff", "")
    # adb on Windows doubles the carriage return.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
