"""What a back end is: something that runs a small `.tflite` in this process.

A back end never falls back, and never hides a failure. Only the runtime moves work elsewhere.
"""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from unseam.errors import UnseamError
from unseam.ir import Array, Model, Tensor
from unseam.tflite import read_bytes, read_model, to_bytes

ALIGNMENT = 64
"""Every buffer that the runtime owns starts at a multiple of this."""

OVERRUN = 128
"""And is followed by this many bytes that can be read: vector kernels read past the end."""


def has_fixed_size(tensor: Tensor) -> bool:
    return not tensor.is_dynamic and tensor.dtype.bits >= 8


def own_buffer(tensor: Tensor) -> Array | None:
    return view_as(aligned_bytes(tensor.nbytes), tensor) if has_fixed_size(tensor) else None


def aligned_bytes(count: int) -> Array:
    memory = np.zeros(count + ALIGNMENT + OVERRUN, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :]


def view_as(memory: Array, tensor: Tensor) -> Array:
    return memory[: tensor.nbytes].view(tensor.dtype.numpy).reshape(tensor.shape)


class BackendError(UnseamError):
    """A back end is not there, or cannot prepare or run a partition."""


def cause_of(error: BaseException) -> str:
    """An engine's message on one line."""
    return " ".join(str(error).split()) or type(error).__name__


class Reads(StrEnum):
    """What a back end does with an input."""

    IN_PLACE = "in place"
    COPY = "copy"  # into a buffer of its own


class Writes(StrEnum):
    """Where a back end leaves an output."""

    IN_PLACE = "in place"  # it computes straight into the runtime's buffer
    OWN = "own"  # in a buffer of its own, which it lends until its next call
    COPY = "copy"  # in the runtime's buffer, after a copy from the device


@dataclass(frozen=True)
class Device:
    """What a back end runs on. It names the device in logs, policies and cache keys."""

    kind: Literal["cpu", "gpu", "npu", "other"]
    name: str
    version: Annotated[str, "of the engine"]
    soc: str = ""
    driver: str = ""
    software: Annotated[bool, "an emulation, whose timings say nothing of the real thing"] = False

    def __str__(self) -> str:
        details = [self.version, self.soc, self.driver, "software" * self.software]
        return f"{self.name} ({', '.join(dict.fromkeys(filter(None, details)))})"


@dataclass(frozen=True)
class Settings:
    threads: int = 1
    options: Mapping[str, str] = field(default_factory=dict)  # each back end reads its own keys
    cache: Path | None = None  # a folder for engines that keep their own compiled code


class Part:
    """A partition: a whole `.tflite`, as a file or as bytes."""

    def __init__(self, source: Path | bytes) -> None:
        self.source = source

    def __reduce__(self) -> tuple[type["Part"], tuple[Path | bytes]]:
        return Part, (self.source,)

    @staticmethod
    def of(model: Model) -> "Part":
        """External weights move inside, since LiteRT's Python interpreter does not load them."""
        from unseam.execute.litert import with_external_weights_inside

        model = with_external_weights_inside(model)
        return Part(model.path if model.path and not model.edited else bytes(to_bytes(model)))

    @cached_property
    def model(self) -> Model:
        return read_model(self.source) if isinstance(self.source, Path) else read_bytes(self.source)

    @property
    def data(self) -> memoryview:
        return memoryview(
            self.source if isinstance(self.source, bytes) else self.model.source or b""
        )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        if isinstance(self.source, Path):
            yield self.source
            return
        with tempfile.TemporaryDirectory(prefix="unseam-", ignore_cleanup_errors=True) as folder:
            path = Path(folder) / "part.tflite"
            path.write_bytes(self.source)
            yield path


class Executable(ABC):
    """A prepared partition. One thread at a time calls it, though not always the same one."""

    _worker: ThreadPoolExecutor | None = None

    @abstractmethod
    def invoke(
        self, inputs: Sequence[Array], outputs: Sequence[Array | None], entry: int = 0
    ) -> Sequence[Array]:
        """Run the part's `entry_graphs[entry]`. Arrays are in the order of that graph.

        Inputs are C-contiguous, have the graph's types and are never written to. They are the
        user's own arrays, at any address, or the runtime's. `outputs` are the runtime's buffers,
        the same objects at every call, and None where the back end `Writes.OWN` or the shape is
        only known after the call. The result has, for each output, that buffer once it is filled,
        or else an array that stays valid until the next call.
        """

    def start(
        self, inputs: Sequence[Array], outputs: Sequence[Array | None], entry: int = 0
    ) -> Future[Sequence[Array]]:
        """`invoke` without blocking. An engine with a queue of its own can do better."""
        if self._worker is None:
            self._worker = ThreadPoolExecutor(1, "unseam")
        return self._worker.submit(self.invoke, inputs, outputs, entry)

    def reset(self) -> None:  # noqa: B027 - most have no state
        """Put variables back as they were after `prepare`."""

    def save_state(self) -> list[Array] | None:
        """Copies of the variables, for `restore_state` on any back end; None if out of reach."""
        return None

    def restore_state(self, state: Sequence[Array]) -> None:
        """Take over what `save_state` gave."""
        raise BackendError("it cannot take over a model's state")

    def export(self) -> bytes | None:
        """Compiled code, which `prepare` takes back on the same device and version."""
        return None

    def close(self) -> None:
        """It may be called twice."""
        if self._worker:
            self._worker.shutdown()


class Backend(ABC):
    """An engine. Creating one is cheap and loads nothing native; `probe` does that."""

    name: str
    reads: Reads = Reads.COPY
    writes: Writes = Writes.OWN
    target: str | None = None  # the rules that predict what it takes, and what it gets wrong
    trusted: bool = False  # LiteRT's own CPU path, which needs no trial in a child process
    keeps_state: bool = False  # runs variables and resource ops as LiteRT's interpreter does
    resizes: bool = False  # takes dynamic shapes

    def missing(self) -> str | None:
        """The cause and the cure, if it is plain without loading anything that it cannot work."""
        return None

    @abstractmethod
    def probe(self) -> Device:
        """Raises `BackendError`, with the cause and the cure, where it cannot work."""

    def converts(self, tensor: Tensor) -> list[str]:
        """The other layouts or types that an input or output takes inside, for plans to show."""
        return []

    def refusals(self, model: Model) -> Mapping[int, str]:
        """Why it would not take ops of the first graph, by index, beyond what `target` says."""
        return {}

    @abstractmethod
    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        """Raises `BackendError` unless it takes the whole part. `artefact` is from `export`."""
