"""The models in a container, at any depth, and a copy of it with some of them replaced."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from unseam.errors import ModelError, PastLimit
from unseam.ir import Model
from unseam.tflite.containers import litertlm, task
from unseam.tflite.containers.part import HEAD_BYTES, Damaged, Part, chunks, spooled
from unseam.tflite.identify import IDENTIFIER, other_zip
from unseam.tflite.reader import read_bytes
from unseam.tflite.writer import stream

SUFFIXES = (".litertlm", ".task")
SEPARATOR = "::"
"""Between a file's path and the name of a model in it."""

MOST_DEPTH = 4
MOST_MODELS = 256
MOST_UNPACKED = 16  # times the file's size, where that is more than the next
ALWAYS_UNPACKED = 64 * 2**20

_MOST_CONTAINERS = 64


def open_container(data: memoryview, label: str) -> "Container | None":
    """None if `data` is something else."""
    if not _is_container(bytes(data[:HEAD_BYTES])) or other_zip(data):
        return None
    container = Container(data, label, _Budget(max(MOST_UNPACKED * len(data), ALWAYS_UNPACKED)))
    if not container.names:
        raise ModelError(f"{label} is a {container.suffix} container with no .tflite model in it.")
    return container


@dataclass
class _Budget:
    """Shared by a container and those in it."""

    unpacked: int
    models: int = MOST_MODELS
    containers: int = _MOST_CONTAINERS


class Container:
    """Nothing is unpacked to a named file. A model inside a further container is `outer/inner`."""

    def __init__(self, data: memoryview, label: str, budget: _Budget, depth: int = 1) -> None:
        self.data, self.label = data, label
        self._format = litertlm if data[: len(litertlm.MAGIC)] == litertlm.MAGIC else task
        self._inner: dict[str, Container] = {}
        self._models: dict[str, tuple[Container, Part]] = {}
        with self._explained():
            parts = self._format.parts(data)
            _spend(budget, parts, depth)
            for part in parts:
                for name, found in self._models_in(part, budget, depth).items():
                    if self._models.setdefault(name, found) is not found:
                        raise Damaged("two of its models have one name")

    @property
    def suffix(self) -> str:
        return ".litertlm" if self._format is litertlm else ".task"

    @property
    def names(self) -> list[str]:
        return list(self._models)

    def model(self, name: str) -> Model:
        if name not in self._models:
            raise ModelError(f"{self.label} has no model {name!r}.")
        (holder, part), label = self._models[name], f"{self.label}{SEPARATOR}{name}"
        with holder._explained():
            model = read_bytes(part.read(), label, weights=part.weights)
        model.label, model.in_litertlm = label, holder._format is litertlm
        return model

    def write(self, models: Mapping[str, Model], file: BinaryIO) -> dict[str, int]:
        """To a new, seekable file, with `models` in place of its own. Gives their sizes."""
        replaced = {}
        for name, model in models.items():
            if self._models[name][0] is self:
                replaced[name] = spooled(partial(stream, model))
        sizes = {name: len(data) for name, data in replaced.items()}
        for outer, inner in self._inner.items():
            own = {n: m for n in inner.names if (m := models.get(f"{outer}/{n}"))}
            if own:
                replaced[outer], inside = inner._rewritten(own)
                sizes |= {f"{outer}/{name}": size for name, size in inside.items()}
        if replaced:
            with self._explained():
                self._format.write(self.data, replaced, file)
        else:
            file.writelines(chunks(self.data))
        return sizes

    def _rewritten(self, models: Mapping[str, Model]) -> tuple[memoryview, dict[str, int]]:
        sizes: dict[str, int] = {}
        return spooled(lambda file: sizes.update(self.write(models, file))), sizes

    def _models_in(
        self, part: Part, budget: _Budget, depth: int
    ) -> dict[str, tuple["Container", Part]]:
        if _is_model(part):
            return {part.name: (self, part)}
        if not _is_container(part.head):
            return {}
        label = f"{self.label}{SEPARATOR if depth == 1 else '/'}{part.name}"
        inner = self._inner[part.name] = Container(part.read(), label, budget, depth + 1)
        return {f"{part.name}/{name}": found for name, found in inner._models.items()}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except PastLimit as error:
            raise ModelError(f"{self.label} is too large: {error}, which is the limit.") from None
        except Damaged as error:
            raise ModelError(
                f"{self.label} is a damaged {self.suffix} container: {error}. Export or download it"
                " again."
            ) from None


def _spend(budget: _Budget, parts: list[Part], depth: int) -> None:
    """By the declared sizes, which unpacking never passes, so before any work is done."""
    budget.unpacked -= sum(part.packed for part in parts)
    budget.models -= sum(map(_is_model, parts))
    budget.containers -= 1
    if depth > MOST_DEPTH:
        raise PastLimit(f"containers nest more than {MOST_DEPTH} deep")
    if budget.unpacked < 0:
        raise PastLimit(f"it unpacks to more than {MOST_UNPACKED} times the file's size")
    if budget.models < 0:
        raise PastLimit(f"the file holds more than {MOST_MODELS} models")
    if budget.containers < 0:
        raise PastLimit(f"the file holds more than {_MOST_CONTAINERS} containers")


def _is_model(part: Part) -> bool:
    return part.is_declared_model or part.head[4:8] == IDENTIFIER


def _is_container(head: bytes) -> bool:
    is_zip = head.lstrip(b"\0").startswith(task.MAGIC)  # MediaPipe pads the front
    return head[4:8] != IDENTIFIER and (is_zip or head.startswith(litertlm.MAGIC))
