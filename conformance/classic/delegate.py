"""The real delegate, on Mesa's software OpenGL.

No wheel of LiteRT has it, but MediaPipe's does. That lists its entry point without exporting it, so
it is called by address, which is good for tests and not for the product.
"""

import ctypes
import os
import re
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from unseam.execute import Engine, LiteRT, Observation, Run, Sample, jobs, stock
from unseam.execute.litert import entry_and_outputs, with_state
from unseam.execute.nodes import running_nodes
from unseam.execute.process import ChildProcess
from unseam.execute.protocol import Entry
from unseam.ir import Graph, Model, opset
from unseam.targets.common import widens_float16
from unseam.targets.gpu import view
from unseam.targets.gpu_classic.hazards import depthwise_multiplier

UNJUDGED = opset.names("RELU_0_TO_1 SPLIT SPLIT_V")

_LIBRARY = "lib/python*/site-packages/mediapipe/python/_framework_bindings*.so"
_EXPORTED = "PyInit__framework_bindings"
_CAUSE = re.compile(r"TfLiteGpuDelegate (?:Prepare|Invoke): (.*?)(?:Node number|$)", re.S)
_IN_THE_PARSER = re.compile(r"[A-Z_0-9]+: |CUSTOM |Tensor \"|Graph transformations")


class ClassicGpu(LiteRT):
    """Stock LiteRT, whose engine `gpu` is the classic delegate in float32.

    `python` is that of an environment with MediaPipe, which is not run.
    """

    def __init__(self, python: Path, time_limit: float = 600) -> None:
        super().__init__(time_limit)
        (self._library,) = python.parents[1].glob(_LIBRARY)
        self._classic = ChildProcess(time_limit, "the delegate")

    def __exit__(self, *error: object) -> None:
        self._classic.stop()
        super().__exit__(*error)

    def run(
        self, model: Model, samples: list[Sample], engine: Engine, graph: Graph | None = None
    ) -> Run:
        if engine != "gpu":
            return super().run(model, samples, engine, graph)
        graph = graph or model.graphs[0]
        entry = None if graph is model.graphs[0] else entry_and_outputs(model, graph)[0]
        with self.as_file(model) as path:
            load = partial(_Delegated, self._library, Path(path), entry)
            reply = self._classic.call(jobs.run, load, *with_state(graph, samples))
        return Run(reply.value or [], _cause(reply.failure))

    def observe(self, model: Model, engine: Engine) -> Observation:
        if engine != "gpu":
            return super().observe(model, engine)
        with self.as_file(model) as path:
            reply = self._classic.call(_nodes, self._library, Path(path))
        if reply.failure:
            return Observation("fails", _cause(reply.failure))
        partitions, left = reply.value
        if partitions and left:  # these still run, though the delegate does not read them
            left += [at for at, op in enumerate(model.graphs[0].ops) if widens_float16(op)]
        outcome = "none" if not partitions else "partial" if left else "whole"
        return Observation(outcome, partitions=partitions, left=left)  # type: ignore[arg-type]


def can_judge(model: Model) -> bool:
    """Unlike that of apps, this entry point takes no quantised op, and does not refuse SPLIT.

    It is also older than the delegate's RELU_0_TO_1, and its multiplier for several channels.
    """
    return not any(
        op.type in UNJUDGED
        or (op.type == "DEPTHWISE_CONV_2D" and any(depthwise_multiplier.function(op)))
        or (op.type in opset.CONVERSIONS - {"CAST"} and not widens_float16(op))
        or any(t.dtype.bits == 8 and t.dtype.is_integer and view.is_computed(t) for t in op.tensors)
        for op in model.ops()
    )


def fails_in_the_parser(seen: Observation) -> bool:
    return bool(_IN_THE_PARSER.match(seen.failure or ""))


def _cause(failure: str | None) -> str | None:
    found = _CAUSE.search(failure or "")
    return " ".join(found[1].split())[:300] if found else failure


class _Delegate:
    def __init__(self, library: Path) -> None:
        os.environ.setdefault("EGL_PLATFORM", "surfaceless")
        # A pointer in two words, then: lose precision, kind of object, open batch, inline numbers.
        options = (ctypes.c_int32 * 6)(0, 0, 0, 0, 0, 1)
        self._pointer: int = _function(library, "TfLiteGpuDelegateCreate")(options)

    def _get_native_delegate_pointer(self) -> int:
        return self._pointer


class _Delegated(stock.Cpu):
    """Its delegate is never destroyed, since that would end the process's OpenGL display."""

    def __init__(self, library: Path, model: Path, entry: Entry | None = None) -> None:
        super().__init__(model, False, entry, delegates=[_Delegate(library)])


def _nodes(library: Path, model: Path) -> tuple[int, list[int]]:
    interpreter = _Delegated(library, model).interpreter
    interpreter.allocate_tensors()
    return running_nodes(interpreter)


@cache
def _function(library: Path, name: str) -> Callable[[Any], Any]:
    listed = subprocess.run(["nm", library], capture_output=True, text=True, check=True).stdout
    found = re.findall(rf"^(\w+) [tT] ({name}|{_EXPORTED})$", listed, re.M)
    offsets = {symbol: int(offset, 16) for offset, symbol in found}
    known = ctypes.cast(getattr(ctypes.CDLL(str(library)), _EXPORTED), ctypes.c_void_p).value or 0
    address = known - offsets[_EXPORTED] + offsets[name]
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address)
