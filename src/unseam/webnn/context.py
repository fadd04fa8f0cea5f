"""The entry point, and the contexts that run graphs."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unseam.ir import Array
from unseam.runtime.execution_plan import MOST_THREADS
from unseam.tflite import atomic_write
from unseam.webnn.arguments import choice, flag, require
from unseam.webnn.builder import MLGraphBuilder
from unseam.webnn.data import Data, Descriptor, describe, fill, integer, ir_type, to_array
from unseam.webnn.devices import BACKENDS, MLDevice, find_device, select_type
from unseam.webnn.errors import (
    FileError,
    InvalidStateError,
    OperationError,
    ValidationError,
    named,
    reported_as,
)
from unseam.webnn.graph import MLGraph
from unseam.webnn.limits import support_limits
from unseam.webnn.onnx import to_onnx
from unseam.webnn.owner import Owner
from unseam.webnn.tensor import MLDeviceTensor, MLTensor


class ML:
    """The specification's `navigator.ml`."""

    def create_context(
        self,
        power_preference: str = "default",
        accelerated: bool = True,
        device_type: str = "auto",
        *,
        threads: int | None = None,
    ) -> MLContext:
        """A context on the CPU unless `accelerated`; then the NPU for "low-power", else the GPU.

        A `device_type` of "cpu", "gpu" or "npu" overrides that. What the GPU or NPU cannot run goes
        to the CPU, which uses `threads` threads.
        """
        with named("create_context"):
            preferences = "default", "high-performance", "low-power"
            power_preference = choice("power_preference", power_preference, *preferences)
            selected = select_type(flag("accelerated", accelerated), power_preference)
            device_type = choice("device_type", device_type, "auto", *BACKENDS)
            if threads is not None:
                threads = integer(threads, "threads", 1, MOST_THREADS)
        return MLContext(
            selected if device_type == "auto" else device_type, power_preference, threads
        )

    def list_devices(self) -> list[MLDevice]:
        """The CPU, the GPU and the NPU, and whether each works on this machine."""
        return [find_device(device_type) for device_type in BACKENDS]


class MLContext(Owner):
    """Builds and runs graphs on one class of device. Every call is complete when it returns."""

    def __init__(self, device_type: str, power_preference: str, threads: int | None) -> None:
        super().__init__(BACKENDS[device_type], threads)
        self._device_type, self._power_preference = device_type, power_preference

    @property
    def device(self) -> MLDevice:
        """The one that was selected. If it is not available, graphs run on the CPU."""
        return find_device(self._device_type)

    @property
    def accelerated(self) -> bool:
        """Whether a GPU or an NPU was selected, and works."""
        return self._device_type != "cpu" and self.device.available

    @property
    def power_preference(self) -> str:
        return self._power_preference

    @property
    def lost(self) -> bool:
        """Whether it has been destroyed. A device that fails loses nothing: graphs fall back."""
        return self._lost

    def backend_info(self) -> dict[str, Any]:
        """`device`, under pywebnn's keys."""
        device = self.device
        return {
            "backend": device.backend,
            "backend_available": device.available,
            "accelerated_available": self.accelerated,
            "compiled_features": dict.fromkeys(
                ("onnx_runtime", "coreml_runtime", "trtx_runtime"), False
            ),
            **({} if device.available else {"fallback_reason": device.why_not}),
        }

    def op_support_limits(self) -> dict[str, Any]:
        """The types and ranks of each operation, under the specification's names.

        They are the same on every device, since each has the CPU behind it.
        """
        return support_limits()

    def create_graph_builder(self) -> MLGraphBuilder:
        return MLGraphBuilder(self)

    def create_tensor(
        self,
        shape: Sequence[int],
        data_type: str,
        readable: bool = False,
        writable: bool = False,
        exportable_to_gpu: bool = False,
    ) -> MLTensor:
        """Zeros. The flags permit `read_tensor` and `write_tensor`; `dispatch` needs neither."""
        with self._doing("create_tensor"):
            descriptor = describe(data_type, shape)
            return MLTensor(
                self,
                descriptor,
                _zeros(descriptor),
                readable=flag("readable", readable),
                writable=flag("writable", writable),
                exportable_to_gpu=flag("exportable_to_gpu", exportable_to_gpu),
            )

    def create_host_tensor(self, shape: Sequence[int], data_type: str) -> MLTensor:
        """A tensor that is readable and writable."""
        return self.create_tensor(shape, data_type, readable=True, writable=True)

    def create_device_tensor(
        self, graph: MLGraph, shape: Sequence[int], data_type: str, device: str | None = None
    ) -> MLDeviceTensor:
        """pywebnn's tensor with `read` and `write`. It serves any graph of this context."""
        with self._doing("create_device_tensor"):
            _graph(graph)._bind(self)
            choice("device", device, "cpu")
            descriptor = describe(data_type, shape)
            return MLDeviceTensor(
                self, descriptor, _zeros(descriptor), readable=True, writable=True
            )

    def create_constant_tensor(self, shape: Sequence[int], data_type: str, data: Data) -> MLTensor:
        """A copy of `data`, which any builder of this context can take as a `constant`."""
        with self._doing("create_constant_tensor"):
            descriptor = describe(data_type, shape)
            return MLTensor(self, descriptor, to_array(data, descriptor).copy(), constant=True)

    def write_tensor(self, tensor: MLTensor, data: Data) -> None:
        """Copy in an array, in the tensor's shape or flat, or its bytes."""
        with self._doing("write_tensor"):
            _tensor(tensor)._write(self, data)

    def read_tensor(self, tensor: MLTensor, output_data: Array | None = None) -> Array:
        """A copy of the tensor's data: a new array, or else `output_data`."""
        with self._doing("read_tensor"):
            data = _tensor(tensor)._read(self)
            return data.copy() if output_data is None else fill(output_data, data)

    def dispatch(
        self, graph: MLGraph, inputs: Mapping[str, MLTensor], outputs: Mapping[str, MLTensor]
    ) -> None:
        """Run `graph` from tensors to tensors. Each has its operand's exact type and shape."""
        with self._doing("dispatch"):
            _graph(graph)._bind(self)
            interface = graph._interface
            _require_names("input", inputs, interface.inputs, interface.unused)
            _require_names("output", outputs, interface.outputs)
            arrays = self._bound("input", inputs, interface.inputs)
            self._bound("output", outputs, interface.outputs)
            tensors = [*map(inputs.get, interface.inputs), *outputs.values()]
            require(len(set(tensors)) == len(tensors), "a tensor is given more than once")
            for name, array in graph._run(arrays).items():
                outputs[name]._replace(array)

    dispatch_with_host_tensors = dispatch_with_device_tensors = dispatch

    def compute(
        self, graph: MLGraph, inputs: Mapping[str, Data], outputs: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """Run `graph` from arrays to arrays. Inputs are converted to their operands' types.

        Results have their operands' types. Those named in `outputs` are written into its arrays.
        """
        with self._doing("compute"):
            _graph(graph)._bind(self)
            interface = graph._interface
            _require_names("input", inputs, interface.inputs, interface.unused)
            if outputs is not None:
                _require_names("output", outputs, (), interface.outputs)
            arrays = []
            for name, descriptor in interface.inputs.items():
                with named(f"input {name!r}"):
                    arrays.append(to_array(inputs[name], descriptor))
            results = graph._run(arrays)
            for name, destination in (outputs or {}).items():
                with named(f"output {name!r}"):
                    results[name] = fill(destination, results[name])
            return results

    def convert_to_onnx(self, graph: MLGraph, output_path: str | os.PathLike[str]) -> None:
        """Write the recorded graph in ONNX opset 21. `MLGraph.save` writes a .tflite."""
        with self._doing("convert_to_onnx"):
            source = _graph(graph)._alive()
            if source.recorded is None:
                raise InvalidStateError(
                    "a graph that was loaded from a .tflite cannot be converted"
                )
            with reported_as(OperationError):
                data = to_onnx(source.recorded, source.interface)
            with reported_as(FileError), atomic_write(Path(output_path)) as file:
                file.write(data)

    def destroy(self) -> None:
        """Destroy every graph and tensor of the context, and refuse any further work."""
        self._lost = True
        for owned in list(self._owned):
            owned.destroy()

    def __repr__(self) -> str:
        return f"MLContext(device={self._device_type!r}, power={self._power_preference!r})"

    def _bound(
        self, side: str, tensors: Mapping[str, MLTensor], descriptors: Mapping[str, Descriptor]
    ) -> list[Array]:
        """The contents of the tensors that stand for one side of a graph, in its order."""
        arrays = []
        for name, descriptor in descriptors.items():
            tensor = tensors[name]
            with named(f"{side} {name!r}"):
                arrays.append(_tensor(tensor)._contents(self))
                require(not tensor.constant, "a constant tensor can only be built into a graph")
                if tensor._descriptor != descriptor:
                    raise ValidationError(
                        f"the tensor is {tensor._descriptor}, but the graph has {descriptor}"
                    )
        return arrays


def _graph(given: object) -> MLGraph:
    if not isinstance(given, MLGraph):
        raise ValidationError(f"expected an MLGraph, not {type(given).__name__}")
    return given


def _tensor(given: object) -> MLTensor:
    if not isinstance(given, MLTensor):
        raise ValidationError(f"expected an MLTensor, not {type(given).__name__}")
    return given


def _zeros(descriptor: Descriptor) -> Array:
    return np.zeros(descriptor.shape, ir_type(descriptor.data_type).numpy)


def _require_names(
    side: str, given: object, needed: Collection[str], optional: Collection[str] = ()
) -> None:
    if not isinstance(given, Mapping):
        raise ValidationError(f"{side}s go in a dict by name, not a {type(given).__name__}")
    for name in needed:
        if name not in given:
            raise ValidationError(f"Missing {side}: {name!r}")
    for name in given:
        if name not in needed and name not in optional:
            raise ValidationError(f"the graph has no {side} {name!r}, only {[*needed, *optional]}")
