"""Select TF ops on TensorFlow's kernels, and the ops around them on LiteRT's."""

import ctypes
import importlib
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, partial
from importlib.metadata import distributions
from pathlib import Path

from unseam.execute import jobs, tensorflow, tensorflow_engine
from unseam.execute.engines import host, libraries
from unseam.execute.engines.advice import INSTALL_FLEX, flex_advice
from unseam.execute.engines.interpreter import InterpreterExecutable, NoFlexDelegate
from unseam.execute.interface import Backend, BackendError, Device, Executable, Part, Settings
from unseam.execute.litert import DEFAULT_TIME_LIMIT
from unseam.execute.process import ChildProcess
from unseam.ir import Array
from unseam.ir.text import parse

_PACKAGES = ("tensorflow", "tensorflow-cpu", "tensorflow-intel", "tensorflow-macos", "tf-nightly")
_FIRST_WITHOUT_DELEGATE = (2, 20)
_TRIAL = "CUSTOM(f32[2], code='FlexErf', out=f32[2], options={'T': f32})"


class Flex(Backend):
    """TensorFlow for Select TF ops, and `xnnpack` for the rest.

    `flex:PATH`, or the option `library`, names a library that exports `TF_AcquireFlexDelegate`.
    That does not work on Windows, where LiteRT does not search for it. Otherwise the installed
    TensorFlow is used. One before 2.20 has a delegate; a later one runs the ops one at a time in a
    child process, more slowly and without state. With neither, an error names the ops.
    """

    keeps_state = resizes = True

    def __init__(self, library: str | None = None) -> None:
        self.name = f"flex:{library}" if library else "flex"
        self._library = library

    def missing(self) -> str | None:
        if self._library:
            return libraries.absence(self._library)
        return None if tensorflow.is_installed() else f"there is no Flex delegate; {INSTALL_FLEX}"

    def probe(self) -> Device:
        self.prepare(Part.of(parse(_TRIAL)), Settings()).close()
        if self._library:
            source = f"{Path(self._library).name} {libraries.build_of(self._library)}".strip()
        else:
            source = f"TensorFlow {_tensorflow_version()}".strip()
        return host.cpu_device(f"{host.litert_version()}, {source}")

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        if library := settings.options.get("library", self._library):
            _load_delegate_library(library)
        elif _may_have_delegate():
            os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
            importlib.import_module("tensorflow")
        if not tensorflow.is_needed(*part.model.entry_graphs) or _has_delegate():
            return InterpreterExecutable(part, settings.threads, xnnpack=True)
        if library or not tensorflow.is_installed():
            raise BackendError(flex_advice(part.model))
        return _Stepped(part)


@cache
def _load_delegate_library(path: str) -> ctypes.CDLL:
    """LiteRT looks for this function among the process's own, whenever a model has Flex ops."""
    library = libraries.load_library(path, ctypes.RTLD_GLOBAL)
    if not hasattr(library, "TF_AcquireFlexDelegate"):
        raise BackendError(f"{path} is not the Flex delegate: it lacks TF_AcquireFlexDelegate")
    return library


def _has_delegate() -> bool:
    """A model's own Flex op can go unnoticed until it is reached, so a tiny one is asked."""
    try:
        InterpreterExecutable(Part.of(parse(_TRIAL)), 1, xnnpack=False).close()
    except NoFlexDelegate:
        return False
    return True


def _tensorflow_version() -> str:
    return next((each.version for name in _PACKAGES for each in distributions(name=name)), "")


def _may_have_delegate() -> bool:
    release = tuple(map(int, re.findall(r"\d+", _tensorflow_version())[:2]))
    return tensorflow.is_installed() and release < _FIRST_WITHOUT_DELEGATE


class _Stepped(Executable):
    """In a child process, since it changes TensorFlow's settings for the whole of one."""

    def __init__(self, part: Part) -> None:
        with ExitStack() as stack:
            path = stack.enter_context(part.as_file()).resolve()
            self._child = stack.enter_context(ChildProcess(DEFAULT_TIME_LIMIT))
            numbers = map(part.model.graphs.index, part.model.entry_graphs)
            self._loads = [partial(_kept, path, number) for number in numbers]
            for load in self._loads:
                if failure := self._child.call(jobs.run, load, []).failure:
                    raise BackendError(f"TensorFlow cannot prepare it: {failure}")
            self._resources = stack.pop_all()

    def invoke(
        self, inputs: Sequence[Array], outputs: Sequence[Array | None], entry: int = 0
    ) -> Sequence[Array]:
        if not self._loads:
            raise BackendError("the partition is closed")
        reply = self._child.call(jobs.run, self._loads[entry], [list(inputs)])
        if reply.failure:
            raise BackendError(reply.failure)
        return list(reply.value[0])

    def close(self) -> None:
        super().close()
        self._loads = []
        self._resources.close()


@cache
def _kept(path: Path, graph_number: int) -> jobs.Loaded:
    """In the child, which serves one partition."""
    return tensorflow_engine.load(path, graph_number)
