"""A graph in OpenVINO's CPU plugin."""

import io
import os
import sys
from collections.abc import Sequence
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from unseam.execute.engines.wiring import Wiring
from unseam.execute.interface import BackendError
from unseam.ir import Array, Tensor

DEVICE = "CPU"
_TELEMETRY = "openvino_telemetry"


@cache
def library() -> Any:
    """The import alone reports to Intel, and older telemetry packages ignore the variable."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    modules: dict[str, Any] = sys.modules
    telemetry, modules[_TELEMETRY] = modules.get(_TELEMETRY), None  # OpenVINO then does without
    try:
        import openvino
    finally:
        del modules[_TELEMETRY]
        if telemetry:
            modules[_TELEMETRY] = telemetry
    return openvino


@cache
def core() -> Any:
    return library().Core()


@cache
def _front_ends() -> Any:
    return library().frontend.FrontEndManager()


class OpenVinoGraph:
    """Compiled for the declared shapes, which is quicker. Others get a second, general form."""

    def __init__(
        self, wiring: Wiring, threads: int, blob: bytes | None, integer_kernels: bool
    ) -> None:
        self._wiring, self._properties = wiring, _properties(threads)
        if not integer_kernels:  # results are still rounded to their steps
            self._properties["LP_TRANSFORMS_MODE"] = "NO"
        self._shapes = [tensor.shape for tensor in wiring.inputs]
        is_dynamic = any(tensor.is_dynamic for tensor in wiring.inputs)
        if blob:
            self._compiled = core().import_model(io.BytesIO(blob), DEVICE, self._properties)
        elif is_dynamic:
            self._compiled = self._compile_as_declared()
        else:
            self._compiled = self._compile()
        self._declared = _Request(self._compiled, wiring)
        is_pinned = is_dynamic and all(p.partial_shape.is_static for p in self._compiled.inputs)
        self.run = self._run_any_shape if is_pinned else self._declared.run

    def export(self) -> bytes:
        stream = io.BytesIO()
        self._compiled.export_model(stream)
        return stream.getvalue()

    def close(self) -> None:
        vars(self).clear()

    def _run_any_shape(
        self, inputs: Sequence[Array], outputs: Sequence[Array | None]
    ) -> Sequence[Array]:
        as_declared = [value.shape for value in inputs] == self._shapes
        return (self._declared if as_declared else self._general).run(inputs, outputs)

    @cached_property
    def _general(self) -> "_Request":
        return _Request(self._compile(), self._wiring)

    def _compile_as_declared(self) -> Any:
        try:
            return self._compile(pinned=True)
        except RuntimeError:  # the declared shapes are only placeholders
            return self._compile()

    def _compile(self, pinned: bool = False) -> Any:
        front_end = _front_ends().load_by_framework("tflite")
        # Written anew, since OpenVINO cannot read the empty options that some quantisers leave.
        with self._wiring.written_anew(_rounded_addends(self._wiring)).as_file() as path:
            model = front_end.convert(front_end.load(str(path)))
            if pinned:
                model.reshape({number: list(shape) for number, shape in enumerate(self._shapes)})
            return core().compile_model(model, DEVICE, self._properties)


class _Request:
    """OpenVINO reads and writes the caller's arrays. Each is bound when it is first seen."""

    def __init__(self, compiled: Any, wiring: Wiring) -> None:
        _check_ports(compiled.inputs, wiring.inputs)
        _check_ports(compiled.outputs, wiring.outputs + _rounded_addends(wiring))
        # The public subclass inspects every argument and wraps every result, at each call.
        self._request = library()._pyopenvino.CompiledModel.create_infer_request(compiled)
        self._tensor = library().Tensor
        self._inputs: list[Array | None] = [None] * len(wiring.inputs)
        self._own = [
            np.empty(tuple(port.get_shape()), tensor.dtype.numpy)
            if port.get_partial_shape().is_static
            else None
            for port, tensor in zip(compiled.outputs, wiring.outputs, strict=False)
        ]
        self._has_open_outputs = any(array is None for array in self._own)
        self._outputs: list[Any] = [object()] * len(wiring.outputs)
        self._results: list[Any] = list(self._own)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array | None]) -> Sequence[Array]:
        request = self._request
        for position, bound in enumerate(self._inputs):
            if inputs[position] is not bound:
                self._bind_input(position, inputs[position])
        for position, bound in enumerate(self._outputs):
            if outputs[position] is not bound:
                self._bind_output(position, outputs[position])
        request.infer({}, True, False)
        if self._has_open_outputs:
            return list(map(self._result, range(len(outputs))))
        return self._results[:]

    def _bind_input(self, position: int, value: Array) -> None:
        shared = value if value.flags.writeable else _unlocked(value)
        self._request.set_input_tensor(position, self._tensor(shared, True))
        self._inputs[position] = value

    def _bind_output(self, position: int, buffer: Array | None) -> None:
        if (own := self._own[position]) is not None:
            result = own if buffer is None else buffer
            self._request.set_output_tensor(position, self._tensor(result, True))
            self._results[position] = result
        self._outputs[position] = buffer

    def _result(self, position: int) -> Any:
        if self._own[position] is not None:
            return self._results[position]
        value, buffer = self._request.get_output_tensor(position).data, self._outputs[position]
        if buffer is None:
            return value
        np.copyto(buffer, value)
        return buffer


def _rounded_addends(wiring: Wiring) -> list[Tensor]:
    """OpenVINO merges a quantised sum with its neighbours, and skips the roundings between them.

    In a residual network that drifts far from LiteRT. It cannot skip those of an output.
    """
    sums = [op for op in wiring.ops if op.type in ("ADD", "SUB") and op.output.quantization]
    addends = dict.fromkeys(t for op in sums for t in op.inputs if t.producer)
    return [tensor for tensor in addends if tensor not in wiring.outputs]


def _unlocked(array: Array) -> Array:
    """The same memory, marked writable: OpenVINO shares no other, though it only reads."""
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def _check_ports(ports: Sequence[Any], tensors: Sequence[Tensor]) -> None:
    if len(ports) != len(tensors):
        raise BackendError(f"it sees {len(ports)} inputs or outputs where there are {len(tensors)}")
    for port, tensor in zip(ports, tensors, strict=True):
        dtype = port.get_element_type().to_dtype()
        if dtype != tensor.dtype.numpy:
            raise BackendError(f"it gives {tensor!r} the type {dtype}")


def _properties(threads: int) -> dict[str, str]:
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": "1",
        "INFERENCE_NUM_THREADS": str(threads),
        "ENABLE_HYPER_THREADING": "YES",  # or it may use fewer threads than it was given
        "ENABLE_CPU_PINNING": "NO",
        # Each default below trades digits for speed.
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    }
