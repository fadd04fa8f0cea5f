"""Stock LiteRT, called as an app calls it.

It is a witness against our own engines, so it loads and runs a model with none of their code. It
needs only NumPy and LiteRT, so that the child process starts quickly.
"""

import sys
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from unseam.execute.jobs import Loaded
from unseam.execute.nodes import running_nodes
from unseam.execute.protocol import COMPILED_MARK, Declared, Entry, Sample
from unseam.execute.tensor_buffers import read_buffer, write_buffer

_USUAL_FLAGS, _FORCE_FLOAT16 = 3, 4  # XNNPACK's


class Cpu(Loaded):
    """The Interpreter, on one thread. Without `entry`, it runs the first graph."""

    def __init__(self, source: str | bytes, xnnpack: bool, entry: Entry | None = None) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._entry = entry
        self.interpreter = Interpreter(
            **{"model_content" if isinstance(source, bytes) else "model_path": source},
            num_threads=1,
            experimental_op_resolver_type=OpResolverType.AUTO if xnnpack else plain,
        )

    def run(self, sample: Sample) -> Sample:
        interpreter, entry = self.interpreter, self._entry
        if entry is None:
            self.timed_call(sample)()
            return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]
        runner = interpreter.get_signature_runner(entry.key)
        named = runner(**dict(zip(entry.inputs, sample, strict=True)))
        return [named[name] for name in entry.outputs]

    def timed_call(self, sample: Sample) -> Callable[[], object]:
        if self._entry:
            return super().timed_call(sample)
        feeds = list(zip(self.interpreter.get_input_details(), sample, strict=True))
        for detail, value in feeds:
            if value.shape != tuple(detail["shape"]):
                self.interpreter.resize_tensor_input(detail["index"], value.shape)
        self.interpreter.allocate_tensors()
        for detail, value in feeds:
            self.interpreter.set_tensor(detail["index"], value)
        invoke: Callable[[], object] = self.interpreter.invoke
        return invoke


def xnnpack_nodes(path: str) -> tuple[int, list[int]]:
    interpreter = Cpu(path, xnnpack=True).interpreter
    interpreter.allocate_tensors()
    return running_nodes(interpreter)


class _Compiled(Loaded):
    def __init__(
        self, source: str | bytes, options: Any, entry: Entry | None, outputs: Declared
    ) -> None:
        from ai_edge_litert.compiled_model import CompiledModel

        load = CompiledModel.from_buffer if isinstance(source, bytes) else CompiledModel.from_file
        self._model = load(source, environment=_environment(), options=options)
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
        for buffer, value in zip(inputs, sample, strict=True):
            write_buffer(buffer, value)
        self._model.run_by_index(self._index, sources, sinks)
        return [
            read_buffer(buffer, np.empty(shape, dtype))
            for buffer, (shape, dtype) in zip(outputs, self._outputs, strict=True)
        ]

    def close(self) -> None:
        vars(self).pop("buffers", None)  # before the model that made them


class Gpu(_Compiled):
    """With the CPU for what the GPU leaves, for which `threads` and `xnnpack` are meant.

    A call waits for the GPU to finish.
    """

    def __init__(
        self,
        source: str | bytes,
        float32: bool,
        entry: Entry | None,
        outputs: Declared,
        threads: int | None = None,
        xnnpack: bool = True,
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

    def __init__(self, source: str, entry: Entry | None, outputs: Declared) -> None:
        from ai_edge_litert.options import CpuOptions, Options

        forced = CpuOptions(num_threads=1, xnnpack_flags=_USUAL_FLAGS | _FORCE_FLOAT16)
        super().__init__(source, Options(cpu_options=forced), entry, outputs)


@cache
def _environment() -> Any:
    from ai_edge_litert.environment import Environment

    return Environment.create()
