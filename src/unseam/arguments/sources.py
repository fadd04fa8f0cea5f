"""The arguments that every workflow shares: models and targets."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TypeAlias

from unseam.errors import UnseamError
from unseam.ir import Model
from unseam.targets import Target, get_target
from unseam.targets.catalogue import distinct_names
from unseam.tflite import read_bytes, read_model
from unseam.tflite.files import check_writable

StrPath: TypeAlias = str | os.PathLike[str]
ModelSource: TypeAlias = StrPath | bytes | bytearray | memoryview
"""A path, or the content of a `.tflite` file."""

Words: TypeAlias = str | Iterable[str]
"""Names, given one by one or separated by commas."""

Targets: TypeAlias = StrPath | Iterable[StrPath]
"""`Words`, of which any may be the path of a target file. `all` is every built-in target."""

_IN_MEMORY = "<bytes>"


def load(source: ModelSource) -> Model:
    if isinstance(source, bytes | bytearray | memoryview):
        return read_bytes(bytes(source))
    return read_model(Path(source))


def one_source(given: ModelSource) -> Path | bytes:
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if not isinstance(given, str | os.PathLike):
        raise UnseamError(f"a model is a path or bytes; this is a {type(given).__name__}.")
    return Path(given)


def model_sources(given: ModelSource | Iterable[ModelSource]) -> list[Path | bytes]:
    """A folder stands for the `.tflite` files in it."""
    if isinstance(given, str | os.PathLike | bytes | bytearray | memoryview):
        given = [given]
    sources: list[Path | bytes] = []
    for each in given:
        sources += _files(Path(each)) if isinstance(each, str | os.PathLike) else [bytes(each)]
    return sources


def _files(path: Path) -> list[Path]:
    try:
        entries = sorted(path.iterdir())
    except (OSError, ValueError):  # not a folder; reading it says what else is wrong
        return [path]
    # macOS leaves a hidden twin beside each file that it copies to another system.
    models = [e for e in entries if e.suffix.lower() == ".tflite" and not e.name.startswith("._")]
    if not models and path / "saved_model.pb" not in entries:
        raise UnseamError(f"{path} is a folder with no .tflite file in it.")
    return models or [path]


def source_label(source: Path | bytes | None) -> str:
    return str(source) if isinstance(source, Path) else _IN_MEMORY


def label(model: Model) -> str:
    return source_label(model.path)


def check_destination(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that cannot be written, or that is one of the inputs under any name."""
    check_writable(path)
    for source in inputs:
        with suppress(OSError, ValueError):  # one of them is not there
            if source and path.samefile(source):
                raise UnseamError(f"{path} is an input, which is never overwritten; name another.")


def words(given: Words) -> list[str]:
    parts = (
        part for item in ([given] if isinstance(given, str) else given) for part in item.split(",")
    )
    return list(dict.fromkeys(word for part in parts if (word := part.strip())))


def resolve_targets(given: Targets) -> list[Target]:
    targets: dict[str, Target] = {}
    for target in map(get_target, _target_names(given)):
        first = targets.setdefault(target.name, target)
        sources = [each.source or each.name for each in (first, target)]
        if len(set(map(os.path.realpath, sources))) > 1:
            both = " and ".join(sources)
            raise UnseamError(f"{both} are both named {target.name}; give one another `name`.")
    if not targets:
        raise UnseamError("no target was given; `unseam targets` lists them.")
    return list(targets.values())


def _target_names(given: Targets) -> Iterator[StrPath]:
    for item in [given] if isinstance(given, str | os.PathLike) else given:
        # A path can hold commas. A bare word is a name, whatever files lie about.
        if not isinstance(item, str) or ("," in item and os.path.isfile(item)):  # noqa: PTH113
            yield item
            continue
        for word in words(item):
            yield from distinct_names() if word.lower() == "all" else [word]


def unused_path(wanted: Path, files: Callable[[Path], Iterable[Path]] = lambda p: [p]) -> Path:
    """`wanted`, or else it with a number, such that none of the `files` that go with it exists."""
    paths = (wanted.with_stem(f"{wanted.stem}.{n}") if n > 1 else wanted for n in count(1))
    return next(path for path in paths if not any(map(os.path.lexists, files(path))))
