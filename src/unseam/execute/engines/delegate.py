"""Any delegate library that LiteRT's `load_delegate` takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from unseam.execute.engines import host, libraries
from unseam.execute.engines.interpreter import InterpreterExecutable
from unseam.execute.interface import (
    Backend,
    BackendError,
    Device,
    Executable,
    Part,
    Settings,
    cause_of,
)
from unseam.execute.process import ChildProcess
from unseam.ir import Model

_TIME_LIMIT = 120.0
_ENTRY_POINTS = ("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate")


class DelegateLibrary(Backend):
    """Any library that LiteRT's `load_delegate` takes, as `delegate:PATH?key=value&key=value`.

    Those options are used when probing too, and the settings' options are added to them. The
    planner learns which ops it takes by giving it the model in a child process. A partition with
    several signatures is refused, since LiteRT does not show what a delegate takes of the others.
    """

    def __init__(self, address: str) -> None:
        self.name = f"delegate:{address}"
        self._path, _, query = address.partition("?")
        self._options = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))

    def missing(self) -> str | None:
        return libraries.absence(self._path)

    def probe(self) -> Device:
        self._create({})
        name, build = Path(self._path).name, libraries.build_of(self._path)
        return Device("other", name, host.litert_version(), host.soc(), build)

    def refusals(self, model: Model) -> Mapping[int, str]:
        """Only the delegate knows, so it is given the model, in a child process."""
        with ChildProcess(_TIME_LIMIT) as child:
            reply = child.call(self._ops_left, Part.of(model))
        if reply.failure:
            return dict.fromkeys(range(model.graphs[0].op_count), reply.failure)
        return dict.fromkeys(reply.value, "the delegate does not take it")

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        if len(part.model.entry_graphs) > 1:
            raise BackendError("LiteRT does not say what a delegate takes of a second signature")
        executable = self._load(part, settings)
        if left := executable.nodes()[1]:
            executable.close()
            ops = part.model.graphs[0].ops
            labels = ", ".join(dict.fromkeys(ops[index].label for index in left))
            raise BackendError(f"{self._path} leaves {labels} to the CPU")
        return executable

    def _ops_left(self, part: Part) -> list[int]:
        return self._load(part, Settings()).nodes()[1]

    def _load(self, part: Part, settings: Settings) -> InterpreterExecutable:
        return InterpreterExecutable(
            part, settings.threads, False, lambda: [self._create(settings.options)]
        )

    def _create(self, options: Mapping[str, str]) -> Any:
        from ai_edge_litert.interpreter import load_delegate

        library = libraries.load_library(self._path)
        if absent := [name for name in _ENTRY_POINTS if not hasattr(library, name)]:
            raise BackendError(f"{self._path} is not a delegate: it lacks {' and '.join(absent)}")
        try:
            return load_delegate(libraries.located(self._path), {**self._options, **options})
        except ValueError as error:
            raise BackendError(cause_of(error)) from None
