"""Stock LiteRT, called as an app calls it.

It is a witness against our own engines, so it loads and runs a model with none of their code. It
needs only NumPy and the runtime, so that it starts quickly, and works on a runner.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unseam.execute import gpu_in_c, host
from unseam.execute.jobs import Loaded, paired
from unseam.execute.nodes import running_nodes
from unseam.execute.protocol import COMPILED_MARK, Declared, Entry, Sample
from unseam.execute.tensor_buffers import read_buffer, write_buffer

_USUAL_FLAGS, _FORCE_FLOAT16 = 3, 4  # XNNPACK's


class Cpu(Loaded):
    """The Interpreter. Without `entry`, it runs the first graph."""

    def __init__(
        self,
        source: Path | bytes,
        xnnpack: bool,
        entry: Entry | None = None,
        threads: int = 1,
        delegates: Sequence[object] = (),
    ) -> None:
        runtime = host.interpreter_module()
        resolver = "AUTO" if xnnpack else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
        self._entry = entry
        self._shapes: list[tuple[int, ...]] | None = None
        self.interpreter = runtime.Interpreter(
            model_content=source if isinstance(source, bytes) else None,
            model_path=None if isinstance(source, bytes) else str(source),
            experimental_delegates=list(delegates),
            num_threads=threads,
            experimental_op_resolver_type=runtime.OpResolverType[resolver],
        )

    def run(self, sample: Sample) -> Sample:
        if (entry := self._entry) is None:
            self.timed_call(sample)()
            return list(map(self.read, self._outputs))
        named = self._signature(**dict(paired(entry.inputs, sample)))
        return [named[name] for name in entry.outputs]

    def timed_call(self, sample: Sample) -> Callable[[], object]:
        if self._entry:
            return super().timed_call(sample)
        if self._shapes != [value.shape for value in sample]:
            self.allocate(sample)
        for index, value in zip(self._inputs, sample):
            self.interpreter.set_tensor(index, value)
        invoke: Callable[[], object] = self.interpreter.invoke
        return invoke

    def allocate(self, sample: Sample) -> None:
        """The first graph, for inputs of these shapes."""
        details = self.interpreter.get_input_details()
        for detail, value in paired(details, sample):
            if value.shape != tuple(detail["shape"]):
                self.interpreter.resize_tensor_input(detail["index"], value.shape)
        self.interpreter.allocate_tensors()
        self._shapes = [value.shape for value in sample]
        self._inputs = [detail["index"] for detail in details]

    def read(self, index: int) -> NDArray[Any]:
        value: NDArray[Any] = self.interpreter.get_tensor(index)
        return value

    @cached_property
    def _outputs(self) -> list[int]:
        return [detail["index"] for detail in self.interpreter.get_output_details()]

    @cached_property
    def _signature(self) -> Any:
        return self.interpreter.get_signature_runner(self._entry and self._entry.key)


def xnnpack_nodes(source: Path | bytes) -> tuple[int, list[int]]:
    interpreter = Cpu(source, xnnpack=True).interpreter
    interpreter.allocate_tensors()
    return running_nodes(interpreter)


class _Compiled(Loaded):
    def __init__(
        self, source: Path | bytes, options: Any, entry: Entry | None, outputs: Declared
    ) -> None:
        from ai_edge_litert.compiled_model import CompiledModel

        load = CompiledModel.from_buffer if isinstance(source, bytes) else CompiledModel.from_file
        given = source if isinstance(source, bytes) else str(source)
        self._model = load(given, environment=_environment(), options=options)
        print(COMPILED_MARK, file=sys.stderr, flush=True)
        self._entry, self._outputs = entry, outputs
        self._index = self._model.get_signature_index(entry.key) if entry else 0

    @cached_property
    def buffers(self) -> tuple[list[Any], list[Any], list[Any], list[Any]]:
        """For the inputs and the outputs, in the signature's order and then in the graph's."""
        sources = self._model.create_input_buffers(self._index)
        sinks = self._model.create_output_buffers(self._index)
        if not self._entry:
            return sources, sinks, sources, sinks
        names = self._model.get_signature_by_index(self._index)
        inputs = [sources[names["inputs"].index(name)] for name in self._entry.inputs]
        outputs = [sinks[names["outputs"].index(name)] for name in self._entry.outputs]
        return sources, sinks, inputs, outputs

    def run(self, sample: Sample) -> Sample:
        sources, sinks, inputs, outputs = self.buffers
        for buffer, value in paired(inputs, sample):
            write_buffer(buffer, value)
        self._model.run_by_index(self._index, sources, sinks)
        return [
            read_buffer(buffer, np.empty(shape, dtype))
            for buffer, (shape, dtype) in zip(outputs, self._outputs)
        ]

    def close(self) -> None:
        vars(self).pop("buffers", None)  # before the model that made them


def gpu(
    source: Path | bytes,
    float32: bool,
    entry: Entry | None,
    outputs: Declared,
    threads: int | None = None,
    xnnpack: bool = True,
) -> Loaded:
    """With the CPU for what the GPU leaves, for which `threads` and `xnnpack` are meant.

    A call waits for the GPU to finish.
    """
    if find_spec("ai_edge_litert") and find_spec("ai_edge_litert.gpu_options"):
        return _Gpu(source, float32, entry, outputs, threads, xnnpack)
    if (threads or 1) > 1 or not xnnpack:
        raise ValueError("this runtime has no settings for the CPU beside the GPU")
    # An older binding takes no options, so it would always compute in float16.
    return gpu_in_c.Gpu(source, gpu_in_c.FLOAT32 if float32 else "", entry, outputs)


class _Gpu(_Compiled):
    def __init__(
        self,
        source: Path | bytes,
        float32: bool,
        entry: Entry | None,
        outputs: Declared,
        threads: int | None,
        xnnpack: bool,
    ) -> None:
        from ai_edge_litert.hardware_accelerator import HardwareAccelerator
        from ai_edge_litert.options import CpuKernelMode, CpuOptions, GpuOptions, Options

        kernels = None if xnnpack else CpuKernelMode.BUILTIN
        options = Options(
            HardwareAccelerator.GPU | HardwareAccelerator.CPU,
            CpuOptions(num_threads=threads, kernel_mode=kernels) if threads else None,
            GpuOptions(enforce_f32=float32),
        )
        super().__init__(source, options, entry, outputs)


class CpuInFloat16(_Compiled):
    """XNNPACK, forced to float16. What it leaves to LiteRT's own kernels stays in float32."""

    def __init__(self, source: Path | bytes, entry: Entry | None, outputs: Declared) -> None:
        from ai_edge_litert.options import CpuOptions, Options

        forced = CpuOptions(num_threads=1, xnnpack_flags=_USUAL_FLAGS | _FORCE_FLOAT16)
        super().__init__(source, Options(cpu_options=forced), entry, outputs)


@cache
def _environment() -> Any:
    from ai_edge_litert.environment import Environment

    return Environment.create()
