"""Loading a model or a bundle so that it can be called. This runs in a child process."""

import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from unseam.execute import Sample, gpu_log
from unseam.execute.engines import get_backend
from unseam.execute.engines.delegate import DelegateLibrary
from unseam.execute.engines.interpreter import InterpreterExecutable
from unseam.execute.interface import Part, Settings
from unseam.execute.litert import call_for
from unseam.runtime.bundle import read_bundle
from unseam.runtime.session import Session
from unseam.runtime.station import Conditions

BUNDLE = "bundle"


@dataclass(frozen=True)
class Launch:
    """All that a child needs to run one configuration."""

    source: Path | bytes
    engine: str  # `BUNDLE`, or the back end that stock LiteRT is to use
    entry: int
    signature: str | None
    samples: list[Sample]
    threads: int
    options: Mapping[str, str]
    use_xnnpack: bool = True  # for what an accelerator leaves
    named: tuple[str, ...] = ()  # a bundle loads a delegate library only if it is named


class Runner(NamedTuple):
    call: Callable[[Sample], object]  # writes the inputs, runs, and copies the outputs out
    load_seconds: float
    compile_seconds: float
    engine: object


class StockInterpreter(InterpreterExecutable):
    """Knows how long the file took to open. XNNPACK is applied later, at the allocation."""

    open_seconds = 0.0

    def _open(self) -> None:
        start = time.perf_counter()
        super()._open()
        self.open_seconds += time.perf_counter() - start

    def compute_again(self) -> None:
        """The first graph on the last call's inputs, with no copy in or out."""
        self._native.Invoke(0)


def import_runtime(launch: Launch) -> None:
    module = "compiled_model" if launch.engine == "gpu" else "interpreter"
    import_module(f"ai_edge_litert.{module}")


def open_runner(launch: Launch, part: Part) -> Runner:
    if launch.engine == BUNDLE:
        return _open_bundle(launch)
    return _open_gpu(launch, part) if launch.engine == "gpu" else _open_interpreter(launch, part)


def _open_bundle(launch: Launch) -> Runner:
    start = time.perf_counter()
    program = read_bundle(launch.source)
    loaded = time.perf_counter()
    settings = Settings(launch.threads, launch.options)
    session = Session(program, Conditions(settings, named=launch.named))
    ready, signature = time.perf_counter(), launch.signature
    return Runner(lambda x: session.run(x, signature), loaded - start, ready - loaded, session)


def _open_interpreter(launch: Launch, part: Part) -> Runner:
    backend = get_backend(launch.engine)
    if isinstance(backend, DelegateLibrary):
        load = _seconds_to_open(part)
        start = time.perf_counter()
        delegates = [backend._create(launch.options)]
        executable = StockInterpreter(part, launch.threads, launch.use_xnnpack, delegates.copy)
        prepare = time.perf_counter() - start
    else:
        start = time.perf_counter()
        executable = StockInterpreter(part, launch.threads, launch.engine == "xnnpack")
        load = executable.open_seconds
        prepare = time.perf_counter() - start - load
    invoke, entry = executable.invoke, launch.entry
    return Runner(lambda x: [y.copy() for y in invoke(x, (), entry)], load, prepare, executable)


def _open_gpu(launch: Launch, part: Part) -> Runner:
    from unseam.execute.jobs import _gpu_runner

    model = part.model
    call, load = call_for(model, model.entry_graphs[launch.entry], []), _seconds_to_open(part)
    start = time.perf_counter()
    compiled = _compile_for_gpu(launch)
    print(gpu_log.COMPILED_MARK, file=sys.stderr, flush=True)
    run = _gpu_runner(compiled, call)
    return Runner(run, load, time.perf_counter() - start, compiled)


def _compile_for_gpu(launch: Launch) -> Any:
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import CpuKernelMode, CpuOptions, GpuOptions, Options

    kernels = None if launch.use_xnnpack else CpuKernelMode.BUILTIN
    options = Options(
        HardwareAccelerator.GPU | HardwareAccelerator.CPU,
        CpuOptions(num_threads=launch.threads, kernel_mode=kernels),
        GpuOptions(enforce_f32=launch.options.get("precision") == "fp32"),
    )
    if isinstance(launch.source, bytes):
        return CompiledModel.from_buffer(launch.source, options=options)
    return CompiledModel.from_file(str(launch.source), options=options)


def _seconds_to_open(part: Part) -> float:
    """An accelerator opens and compiles in one step, so the opening is timed without it."""
    from ai_edge_litert.interpreter import Interpreter

    source, start = part.source, time.perf_counter()
    Interpreter(str(source)) if isinstance(source, Path) else Interpreter(model_content=source)
    return time.perf_counter() - start
