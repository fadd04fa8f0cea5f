"""The arguments that every workflow shares: models and targets."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TypeAlias

from unseam.display import Member, OneModel
from unseam.errors import UnseamError
from unseam.ir import Model
from unseam.targets import Target, get_target
from unseam.targets.catalogue import distinct_names
from unseam.tflite import read_bytes, read_model
from unseam.tflite.containers import SEPARATOR, SUFFIXES, Container, open_container
from unseam.tflite.files import check_writable, map_file

StrPath: TypeAlias = str | os.PathLike[str]
ModelSource: TypeAlias = StrPath | bytes | bytearray | memoryview
"""A path, or the content of a file."""

Words: TypeAlias = str | Iterable[str]
"""Names, given one by one or separated by commas."""

Targets: TypeAlias = StrPath | Iterable[StrPath]
"""`Words`, of which any may be the path of a target file. `all` is every built-in target."""

_IN_MEMORY = "<bytes>"
_ONE_FILE = (str, os.PathLike, bytes, bytearray, memoryview)


def load(source: ModelSource | Member) -> Model:
    if isinstance(source, Member):
        if container := container_at(source.file):
            return container.model(source.name)
        raise UnseamError(f"{source_label(source.file)} has changed, and is no container now.")
    container_at(source)  # if it is a damaged one, that is the thing to say
    if isinstance(source, bytes | bytearray | memoryview):
        return read_bytes(bytes(source))
    return read_model(Path(source))


def container_at(given: ModelSource) -> Container | None:
    """None if it is a file of another kind."""
    source = one_source(given)
    data = map_file(source) if isinstance(source, Path) else memoryview(source)
    return open_container(data, source_label(source))


def models_in(source: Path | bytes) -> list[OneModel]:
    """Itself, unless it is a sound container. Loading it says what is wrong."""
    with suppress(UnseamError):
        if container := container_at(source):
            return [Member(source, name) for name in container.names]
    return [source]


def one_source(given: ModelSource) -> Path | bytes:
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if not isinstance(given, str | os.PathLike):
        raise UnseamError(f"a model is a path or bytes; this is a {type(given).__name__}.")
    return Path(given)


def each_model(given: ModelSource | Iterable[ModelSource | Member]) -> list[OneModel]:
    """Those in folders and in containers too."""
    found: list[OneModel] = []
    for each in [given] if isinstance(given, _ONE_FILE) else given:
        if isinstance(each, Member):
            found.append(each)
        else:
            found += [model for file in model_sources(each) for model in models_in(file)]
    return found


def model_sources(given: ModelSource | Iterable[ModelSource]) -> list[Path | bytes]:
    """A folder stands for the models and containers in it."""
    if isinstance(given, _ONE_FILE):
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
    suffixes = (".tflite", *SUFFIXES)
    models = [e for e in entries if e.suffix.lower() in suffixes and not e.name.startswith("._")]
    if not models and path / "saved_model.pb" not in entries:
        raise UnseamError(f"{path} is a folder with no .tflite file in it.")
    return models or [path]


def source_label(source: OneModel | None) -> str:
    if isinstance(source, Member):
        return f"{source_label(source.file)}{SEPARATOR}{source.name}"
    return str(source) if isinstance(source, Path) else _IN_MEMORY


def label(model: Model) -> str:
    return model.label or source_label(model.path)


def file_of(name: str) -> str:
    """The file that a label speaks of: for a model in a container, the container."""
    pieces = name.split(SEPARATOR)
    starts = (SEPARATOR.join(pieces[:count]) for count in range(1, len(pieces) + 1))
    return next(filter(os.path.isfile, starts), pieces[0]) if len(pieces) > 1 else name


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
