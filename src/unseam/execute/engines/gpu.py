"""LiteRT's GPU accelerator, alone: an op that it refuses fails the partition."""

import threading
from functools import cache
from typing import Any

from unseam.execute import gpu_log
from unseam.execute.engines import host, native_log
from unseam.execute.engines.compiled import CompiledExecutable
from unseam.execute.engines.compiled_model import LiteRtGraph, run_trial, trial_part
from unseam.execute.engines.wiring import Wiring
from unseam.execute.interface import (
    Backend,
    BackendError,
    Device,
    Executable,
    Part,
    Settings,
    Writes,
)
from unseam.ir import Tensor

_PRECISIONS = ("fp32", "fp16")
_queue = threading.RLock()


class Gpu(Backend):
    """LiteRT's GPU accelerator, alone. It uses float32, or float16 with `precision=fp16`.

    A software driver, such as lavapipe or SwiftShader, is marked `software`: its numbers are real
    and its timings are not. Work past a limit of the device, such as a buffer's size, gives zeros
    on stock LiteRT; here the first call fails, and so falls back.

    Partitions on the GPU take turns. LiteRT's Python binding has no asynchronous run and no program
    cache, so a call that does not block uses a thread, and each load compiles again.
    """

    name = target = "gpu"
    writes = Writes.COPY

    def probe(self) -> Device:
        part = trial_part()
        try:
            with _queue:
                # Only a new environment names its adapter.
                compiled = _compile(Wiring(part, part.model.graphs[0]), _new_environment(), "fp32")
            run_trial(CompiledExecutable("the GPU", part, lambda *_: compiled))
        except BackendError as error:
            raise BackendError(
                "LiteRT's GPU accelerator needs a Vulkan, Metal or Direct3D driver, and none "
                f"works here: {error}"
            ) from None
        adapter = gpu_log.adapter(compiled.log.text) or "unnamed GPU"
        name = adapter.removesuffix(gpu_log.SOFTWARE_MARK)
        driver = gpu_log.driver(compiled.log.text)
        return Device("gpu", name, host.litert_version(), host.soc(), driver, name != adapter)

    def converts(self, tensor: Tensor) -> list[str]:
        widened = ["float"] if tensor.quantization and tensor.dtype.is_integer else []
        return [*widened, "slices of 4 channels"]

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        precision = settings.options.get("precision", "fp32")
        if precision not in _PRECISIONS:
            raise BackendError(f"precision is {' or '.join(_PRECISIONS)}, not {precision!r}")

        def compile_entry(_: int, wiring: Wiring) -> LiteRtGraph:
            with _queue:
                return _compile(wiring, _shared_environment(), precision)

        return CompiledExecutable("the GPU", part, compile_entry)


def _compile(wiring: Wiring, environment: Any, precision: str) -> LiteRtGraph:
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import GpuOptions, Options

    gpu_options = GpuOptions(enforce_f32=precision == "fp32")
    options = Options(HardwareAccelerator.GPU, gpu_options=gpu_options)
    return LiteRtGraph(wiring, environment, options, _queue)


def _new_environment() -> Any:
    from ai_edge_litert.environment import Environment

    with native_log.diverted():
        return Environment.create()


_shared_environment = cache(_new_environment)
