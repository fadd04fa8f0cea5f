"""A graph in LiteRT's CompiledModel, which the GPU and NPU back ends share."""

import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unseam.execute.engines import native_log
from unseam.execute.engines.wiring import Wiring
from unseam.execute.interface import BackendError, Executable, Part, cause_of
from unseam.execute.tensor_buffers import read_buffer, write_buffer
from unseam.ir import Array
from unseam.ir.text import parse

_PLACE_IN_SOURCE = re.compile(r"(?:ERROR: )?\[[\w./]+:\d+\]|└|: Exception from \S+")
_MOST_REASONS = 3
_INVALID = re.compile(r"\] Validation error: (.*?)\.?$", re.M)
_REFUSED = re.compile(r"not supported by GPU delegate:\n(.*?)\n(?:\d+|No) operations", re.S)


class LiteRtGraph:
    """An accelerator has one queue, so graphs on it share `lock` and take turns."""

    def __init__(
        self, wiring: Wiring, environment: Any, options: Any, lock: threading.RLock
    ) -> None:
        from ai_edge_litert.compiled_model import CompiledModel

        self._wiring, self._lock = wiring, lock
        self._has_run = False
        source = wiring.part.source
        load = CompiledModel.from_file if isinstance(source, Path) else CompiledModel.from_buffer
        try:
            with lock, native_log.diverted() as self.log:
                self._model = load(
                    str(source) if isinstance(source, Path) else source,
                    environment=environment,
                    options=options,
                )
                self._sources = self._model.create_input_buffers(0)
                self._sinks = self._model.create_output_buffers(0)
                # A process's first write prints a page of log, and any write can show a bad driver.
                for buffer, tensor in zip(self._sources[:1], wiring.inputs, strict=False):
                    write_buffer(buffer, np.zeros(tensor.shape, tensor.dtype.numpy))
        except RuntimeError as error:
            raise BackendError(_cause(error, self.log.text)) from None
        if not self._model.is_fully_accelerated():
            self.close()
            raise BackendError("it leaves some ops to the CPU")

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array | None]) -> Sequence[Array]:
        if self._has_run:
            return self._run(inputs, outputs)
        # WebGPU drops work that is past a limit of the device. LiteRT logs that, and gives zeros.
        with self._lock, native_log.diverted() as log:
            results = self._run(inputs, outputs)
        if invalid := _INVALID.search(log.text):
            raise BackendError(f"the driver drops its work: {invalid[1]}")
        self._has_run = True
        return results

    def _run(self, inputs: Sequence[Array], outputs: Sequence[Array | None]) -> Sequence[Array]:
        for tensor, value in zip(self._wiring.inputs, inputs, strict=True):
            if value.shape != tensor.shape:
                raise ValueError(f"it was compiled for {tensor.shape}, not {value.shape}")
        results = [
            np.empty(tensor.shape, tensor.dtype.numpy) if buffer is None else buffer
            for tensor, buffer in zip(self._wiring.outputs, outputs, strict=True)
        ]
        with self._lock:
            for source, value in zip(self._sources, inputs, strict=True):
                write_buffer(source, value)
            self._model.run_by_index(0, self._sources, self._sinks)
            for sink, result in zip(self._sinks, results, strict=True):
                read_buffer(sink, result)
        return results

    def close(self) -> None:
        with self._lock, native_log.diverted():
            self._sources, self._sinks = [], []
            self._model.close()


def _cause(error: Exception, log: str) -> str:
    if refused := _REFUSED.search(log):
        reasons = refused[1].splitlines()
        more = ["and more"] * (len(reasons) > _MOST_REASONS)
        return "it refuses " + "; ".join(reasons[:_MOST_REASONS] + more)
    if "only supports static-sized tensors" in log:
        return "some shapes are not known until it runs"
    errors = (_PLACE_IN_SOURCE.sub("", line) for line in re.findall(r"^ERROR: (.*)", log, re.M))
    causes = [next(filter(str.strip, errors), ""), _PLACE_IN_SOURCE.sub("", cause_of(error))]
    return "; ".join(" ".join(cause.split()) for cause in causes if cause.strip())


def trial_part() -> Part:
    return Part.of(parse("x = f32[1, 2, 2, 4]\nreturn ADD(x, x)"))


def run_trial(executable: Executable) -> None:
    """Runs `trial_part` and closes it. Some drivers compile, and then compute nothing."""
    values = np.arange(16, dtype=np.float32).reshape(1, 2, 2, 4)
    try:
        if not np.array_equal(executable.invoke([values], [None])[0], values + values):
            raise BackendError("it gets a simple sum wrong")
    finally:
        executable.close()
