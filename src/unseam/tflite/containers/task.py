"""A `.task`: a zip, whose members MediaPipe maps in place. So they must be stored, and aligned."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import BinaryIO

from unseam.errors import PastLimit
from unseam.tflite.containers.part import HEAD_BYTES, MOST_PARTS, Damaged, Part, chunks, spooled
from unseam.tflite.trailer import ViewReader

MAGIC = b"PK\x03\x04"

_ALIGNMENT = 64
_LOCAL_HEADER = struct.Struct("<26x2H")  # it ends with the lengths of the name and the extra field
_PADDING = struct.Struct("<3H")  # the extra field with which Android's zipalign pads
_PADDING_ID = 0xD935
_ZIP64_FIELD = 20  # bytes, in a local header
_SUMMED_ON_READING = 256 * 2**20  # a larger member is only mapped, until the file is written again
_BLOCK = 2**20
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, ValueError)


def parts(data: memoryview) -> list[Part]:
    found = []
    with _opened(data) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                head = file.read(HEAD_BYTES)
            name, packed = member.filename, member.file_size * (not _is_stored(member))
            is_model = name.lower().endswith(".tflite")
            if not name.startswith("__MACOSX/"):  # the attributes of the file of that name
                found.append(
                    Part(name, head, partial(_read, data, archive, member), is_model, packed)
                )
    return found


def write(data: memoryview, replaced: Mapping[str, memoryview], file: BinaryIO) -> None:
    with _opened(data) as archive:
        members = archive.infolist()
        # MediaPipe knows a language model's file by the padding in front of it.
        file.write(data[: min(member.header_offset for member in members)])
        with zipfile.ZipFile(file, "w") as copy:
            copy.comment = archive.comment
            for member in members:
                if (content := replaced.get(member.filename)) is None:
                    content = _read(data, archive, member, summed=False)
                _check_sum(data, member)
                _add(copy, member, content, file.tell())


def _add(archive: zipfile.ZipFile, like: zipfile.ZipInfo, content: memoryview, at: int) -> None:
    member = zipfile.ZipInfo(like.filename, like.date_time)
    for name in ("comment", "compress_type", "create_system", "external_attr", "internal_attr"):
        setattr(member, name, getattr(like, name))
    is_large = len(content) > zipfile.ZIP64_LIMIT // 2
    header = _LOCAL_HEADER.size + len(member.filename.encode()) + _ZIP64_FIELD * is_large
    zeros = -(at + header + _PADDING.size) % _ALIGNMENT
    member.extra = _PADDING.pack(_PADDING_ID, 2 + zeros, _ALIGNMENT) + bytes(zeros)
    with archive.open(member, "w", force_zip64=is_large) as file:
        file.writelines(chunks(content))


@contextmanager
def _opened(data: memoryview) -> Iterator[zipfile.ZipFile]:
    with _as_damage():
        archive = zipfile.ZipFile(io.BufferedReader(ViewReader(data)))
        members = archive.infolist()
        if len(members) > MOST_PARTS:
            raise PastLimit(f"it has more than {MOST_PARTS:,} members")
        if len({member.filename for member in members}) < len(members):
            raise Damaged("two of its members have one name")
        if any(m.flag_bits & 1 or not (_is_stored(m) or _is_deflated(m)) for m in members):
            raise Damaged("a member is encrypted, or packed in an unusual way")
        # Once its own directory is cut off, that of a zip inside it is found in its place.
        first = min((member.header_offset for member in members), default=-1)
        if first != bytes(data[:HEAD_BYTES]).find(MAGIC):
            raise Damaged("it is cut short")
        spans = sorted((m.header_offset, _start(data, m) + m.compress_size) for m in members)
        edges = [*(edge for span in spans for edge in span), len(data)]
        if any(first > second for first, second in pairwise(edges)):
            raise Damaged("its members overlap")
        yield archive


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (*_BAD_ZIP, NotImplementedError) as error:
        cause = "a checksum is wrong" if "CRC" in str(error) else "it is cut short, or no sound zip"
        raise Damaged(cause) from None


def _read(
    data: memoryview, archive: zipfile.ZipFile, member: zipfile.ZipInfo, summed: bool = True
) -> memoryview:
    if _is_deflated(member):
        with _as_damage(), archive.open(member) as packed:
            return spooled(lambda file: file.writelines(iter(partial(packed.read, _BLOCK), b"")))
    if summed and member.file_size <= _SUMMED_ON_READING:
        _check_sum(data, member)
    return _stored(data, member)


def _check_sum(data: memoryview, member: zipfile.ZipInfo) -> None:
    """Of a stored member. Unpacking checks that of any other."""
    if _is_stored(member):
        found = 0
        for chunk in chunks(_stored(data, member)):
            found = zlib.crc32(chunk, found)
        if found != member.CRC:
            raise Damaged("a checksum is wrong")


def _stored(data: memoryview, member: zipfile.ZipInfo) -> memoryview:
    return data[_start(data, member) :][: member.compress_size]


def _start(data: memoryview, member: zipfile.ZipInfo) -> int:
    lengths: tuple[int, int] = _LOCAL_HEADER.unpack_from(data, member.header_offset)
    return member.header_offset + _LOCAL_HEADER.size + sum(lengths)


def _is_stored(member: zipfile.ZipInfo) -> bool:
    return member.compress_type == zipfile.ZIP_STORED


def _is_deflated(member: zipfile.ZipInfo) -> bool:
    return member.compress_type == zipfile.ZIP_DEFLATED
