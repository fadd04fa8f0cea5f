"""Bundles: a plan in one file.

A bundle is an uncompressed zip of `manifest.json`, the `.tflite` parts and engines' artefacts.
Members are only ever read into memory, and nothing in one is code or names code to load.
"""

import io
import json
import zipfile
from pathlib import Path
from typing import BinaryIO

from unseam.errors import UnseamError
from unseam.execute.interface import Part
from unseam.runtime.execution_plan import ExecutionPlan
from unseam.runtime.manifest import FORMAT, Damaged, from_manifest, to_manifest

SUFFIX = ".unseam"
MOST_BUNDLE_BYTES = 64 * 2**30
MOST_MANIFEST_BYTES = 64 * 2**20

_MANIFEST = "manifest.json"
_ZIP_MAGIC = b"PK\x03\x04"
_TFLITE_MAGIC = b"TFL3"
_BAD_ZIP = (zipfile.BadZipFile, EOFError, OSError, ValueError, OverflowError, RuntimeError)


def is_bundle(source: Path | bytes) -> bool:
    """By its first bytes. Failing that, a damaged file is taken for what it is called."""
    if isinstance(source, bytes):
        return source.startswith(_ZIP_MAGIC)
    try:
        if not source.is_file():
            return False
        with source.open("rb") as file:
            start = file.read(8)
    except (OSError, ValueError):
        return False
    named = source.suffix.lower() == SUFFIX and not start.endswith(_TFLITE_MAGIC)
    return start.startswith(_ZIP_MAGIC) or named


def write_bundle(plan: ExecutionPlan, file: BinaryIO) -> None:
    members: dict[str, bytes | memoryview] = {}
    names: dict[str, str] = {}

    def store(part: Part, suffix: str) -> str:
        name = names.setdefault(part.digest, f"parts/{len(names)}{suffix}")
        members[name] = part.data
        return name

    manifest = json.dumps(to_manifest(plan, store), indent=1).encode()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in {_MANIFEST: manifest, **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)  # no dates: the bytes are reproducible


def bundle_bytes(plan: ExecutionPlan) -> bytes:
    file = io.BytesIO()
    write_bundle(plan, file)
    return file.getvalue()


def read_bundle(source: Path | bytes) -> ExecutionPlan:
    label = str(source) if isinstance(source, Path) else "the bundle"
    size = source.stat().st_size if isinstance(source, Path) else len(source)
    if size > MOST_BUNDLE_BYTES:
        raise UnseamError(f"{label} is too large: the limit is {MOST_BUNDLE_BYTES:,} bytes.")
    try:
        with zipfile.ZipFile(source if isinstance(source, Path) else io.BytesIO(source)) as archive:
            return _read(archive, size, label)
    except Damaged as damage:
        cause = str(damage)
    except _BAD_ZIP as error:
        cause = "a checksum is wrong" if "CRC" in str(error) else "it is cut short, or no zip"
    raise UnseamError(f"{label} is damaged: {cause}. Compile the model again.")


def _read(archive: zipfile.ZipFile, size: int, label: str) -> ExecutionPlan:
    members = {member.filename: member for member in archive.infolist()}
    if _MANIFEST not in members:
        raise UnseamError(
            f"{label} is a zip file, but no bundle. If it holds a .tflite model, unpack that."
        )
    if members[_MANIFEST].file_size > MOST_MANIFEST_BYTES:
        raise Damaged(f"its manifest is over {MOST_MANIFEST_BYTES:,} bytes")
    if members[_MANIFEST].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Damaged("it is compressed")
    manifest = _parsed(archive, members[_MANIFEST])
    if type(stated := manifest.get("format")) is not int or stated < 1:
        raise Damaged("its manifest states no format")
    if stated > FORMAT:
        raise UnseamError(
            f"{label} has format {stated}, which needs a newer Unseam; this reads {FORMAT}."
        )
    # So that reading it never takes more memory than the file has bytes.
    if sum(member.file_size for member in members.values()) > size or any(
        member.compress_type != zipfile.ZIP_STORED for member in members.values()
    ):
        raise Damaged("it is compressed")
    parts: dict[str, Part] = {}

    def fetch(name: str) -> Part:
        if name not in members:
            raise Damaged(f"it lacks {name[:100]!r}")
        if name not in parts:
            parts[name] = Part(archive.read(members[name]))
        return parts[name]

    return from_manifest(manifest, fetch)


def _parsed(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> dict[str, object]:
    import zlib

    try:
        with archive.open(member) as file:
            manifest = json.loads(file.read(MOST_MANIFEST_BYTES))
    except (ValueError, RecursionError, zlib.error):
        manifest = None
    if not isinstance(manifest, dict):
        raise Damaged("its manifest is not a JSON object")
    return manifest
