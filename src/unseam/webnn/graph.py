"""A compiled graph."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from unseam.errors import UnseamError
from unseam.ir import Array
from unseam.plan.direct import rewritten_for, session_on
from unseam.runtime.events import Event, PartitionInfo
from unseam.runtime.session import Session
from unseam.tflite import write_model
from unseam.webnn.errors import (
    FileError,
    InvalidStateError,
    OperationError,
    ValidationError,
    reported_as,
)
from unseam.webnn.owner import Owner
from unseam.webnn.source import Source


class MLGraph:
    """What `MLGraphBuilder.build` returns. Any thread may run it, and runs take turns.

    A graph that was loaded, or whose builder had no context, is compiled by the first context that
    runs it.
    """

    def __init__(self, source: Source) -> None:
        self._interface = source.interface
        self._counts = source.operand_count, source.operation_count
        self._source: Source | None = source
        self._context: Owner | None = None
        self._session: Session | None = None
        self._lock = threading.Lock()

    @staticmethod
    def load(path: str | os.PathLike[str]) -> MLGraph:
        """Read a `.tflite` file, such as `save` writes."""
        with reported_as(FileError):
            return MLGraph(Source.read(Path(path)))

    def save(self, path: str | os.PathLike[str], quantized: bool = False) -> None:
        """Write a plain `.tflite`, rewritten for the class of device that the context selects."""
        if quantized:
            raise ValidationError(
                "save: quantized=True marks pywebnn's JSON format, and means nothing in a .tflite. "
                "Operations that quantise are saved without it."
            )
        model = self._alive().model
        with reported_as(OperationError):
            model = rewritten_for(model, self._context._backend) if self._context else model
        with reported_as(FileError):
            write_model(model, Path(path))

    @property
    def partitions(self) -> list[PartitionInfo]:
        """Where each part runs now: its `backend`, `device` and LiteRT `ops`, and `why`."""
        return self._compiled().partitions

    @property
    def events(self) -> list[Event]:
        """Each fallback to the CPU so far, with its cause."""
        return self._compiled().events

    @property
    def operand_count(self) -> int:
        """The inputs, constants and results that the outputs depend on."""
        return self._counts[0]

    @property
    def operation_count(self) -> int:
        return self._counts[1]

    def get_input_names(self) -> list[str]:
        """Those that an output depends on, in the order of their declaration."""
        return list(self._interface.inputs)

    def get_output_names(self) -> list[str]:
        return list(self._interface.outputs)

    def destroy(self) -> None:
        """Release the compiled code and the weights."""
        with self._lock:
            session, self._session, self._source = self._session, None, None
        if session:
            session.close()

    def __repr__(self) -> str:
        return f"MLGraph(operands={self.operand_count}, operations={self.operation_count})"

    def _bind(self, context: Owner) -> None:
        """Compile for `context`, unless that is done."""
        with self._lock:
            model = self._alive().model
            if self._context is None:
                with reported_as(OperationError):
                    self._session = session_on(model, context._backend, context._threads)
                self._context = context
                context._owned.add(self)
            elif self._context is not context:
                raise ValidationError("the graph belongs to another context")

    def _run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Arrays of the interface's types and shapes, in its order, to fresh ones."""
        source, session = self._alive(), self._compiled()
        try:
            return source.from_model(session.run(source.to_model(inputs)).values())
        except UnseamError as error:
            raise OperationError(str(error)) from error

    def _alive(self) -> Source:
        source = self._source
        if source is None:
            raise InvalidStateError("the graph has been destroyed")
        return source

    def _compiled(self) -> Session:
        session = self._session
        if session is None:
            self._alive()
            raise InvalidStateError("the graph is not compiled until a context runs it")
        return session
