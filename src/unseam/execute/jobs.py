"""The calls into LiteRT. Only the child process imports this module."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from unseam.compare.inputs import Sample
from unseam.execute.gpu_log import COMPILED_MARK
from unseam.execute.nodes import running_nodes
from unseam.execute.protocol import Call
from unseam.execute.tensor_buffers import read_buffer, write_buffer

_VISITS = 8


def _interpreter(path: str, xnnpack: bool) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(path, num_threads=1, experimental_op_resolver_type=resolver)


def _feed(session: Any, sample: Sample) -> None:
    details = session.get_input_details()
    for detail, value in zip(details, sample, strict=True):
        if value.shape != tuple(detail["shape"]):
            session.resize_tensor_input(detail["index"], value.shape)
    session.allocate_tensors()
    for detail, value in zip(details, sample, strict=True):
        session.set_tensor(detail["index"], value)


def run_cpu(path: str, xnnpack: bool, call: Call) -> list[Sample]:
    session = _interpreter(path, xnnpack)

    def run(sample: Sample) -> Sample:
        if call.entry is None or call.is_first_graph:
            _feed(session, sample)
            session.invoke()
            return [session.get_tensor(d["index"]) for d in session.get_output_details()]
        runner = session.get_signature_runner(call.entry.key)
        named = runner(**dict(zip(call.entry.inputs, sample, strict=True)))
        return [named[name] for name in call.entry.outputs]

    return call.in_turn(run)


def run_with_tensorflow(path: str, graph_number: int, samples: list[Sample]) -> list[Sample]:
    from unseam.execute import tensorflow_jobs

    return tensorflow_jobs.run(path, graph_number, samples)


def time_cpu(paths: list[str], xnnpack: bool, samples: list[Sample], seconds: float) -> list[float]:
    sessions = [_interpreter(path, xnnpack) for path in paths]
    for session, sample in zip(sessions, samples, strict=True):
        _feed(session, sample)
    return _median_seconds([session.invoke for session in sessions], seconds)


def least_cpu_seconds(paths: list[str], samples: list[Sample], seconds: float) -> list[float]:
    """The thread's own time, which other programs disturb the least. Windows has it too coarse."""
    clock = time.perf_counter if sys.platform == "win32" else time.thread_time
    sessions = [_interpreter(path, xnnpack=True) for path in paths]
    for session, sample in zip(sessions, samples, strict=True):
        _feed(session, sample)
    least = [math.inf] * len(sessions)
    for _ in range(_VISITS):  # so that one slow spell cannot cover all of a model's calls
        for number, session in enumerate(sessions):
            deadline, times = clock() + seconds / _VISITS, list[float]()
            while (start := clock()) < deadline or len(times) < 3:
                session.invoke()
                # In a virtual machine the thread's clock can stall, so no one call is trusted.
                if elapsed := clock() - start:
                    times.append(elapsed)
            least[number] = min(least[number], float(np.median(times)))
    return least


def time_gpu(paths: list[str], calls: list[Call], seconds: float) -> list[float]:
    """Each call writes the inputs and reads the outputs, which waits for the GPU to finish."""
    runners = [
        partial(_gpu_runner(_compile_for_gpu(path), call), call.samples[0])
        for path, call in zip(paths, calls, strict=True)
    ]
    return _median_seconds(runners, seconds)


def _median_seconds(runners: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """They take turns, so that drift slows all alike."""
    for run in runners:
        run()
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < 7 or time.perf_counter() < deadline:
        rounds.append([])
        for run in runners:
            start = time.perf_counter()
            run()
            rounds[-1].append(time.perf_counter() - start)
    return [float(median) for median in np.median(rounds, axis=0)]


def observe_xnnpack(path: str) -> tuple[int, list[int]]:
    session = _interpreter(path, xnnpack=True)
    session.allocate_tensors()
    return running_nodes(session)


@cache
def _environment() -> Any:
    from ai_edge_litert.environment import Environment

    return Environment.create()


def run_gpu(path: str, call: Call, float32: bool) -> list[Sample]:
    model = _compile_for_gpu(path, float32)
    print(COMPILED_MARK, file=sys.stderr, flush=True)
    return call.in_turn(_gpu_runner(model, call)) if call.samples else []


def _compile_for_gpu(path: str, float32: bool = True) -> Any:
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import GpuOptions, Options

    accelerators = HardwareAccelerator.GPU | HardwareAccelerator.CPU
    options = Options(accelerators, gpu_options=GpuOptions(enforce_f32=float32))
    return CompiledModel.from_file(path, environment=_environment(), options=options)


def _gpu_runner(model: Any, call: Call) -> Callable[[Sample], Sample]:
    index = model.get_signature_index(call.entry.key) if call.entry else 0
    sources, sinks = model.create_input_buffers(index), model.create_output_buffers(index)
    inputs, outputs = sources, sinks
    if call.entry:
        names = model.get_signature_by_index(index)
        inputs = [sources[names["inputs"].index(name)] for name in call.entry.inputs]
        outputs = [sinks[names["outputs"].index(name)] for name in call.entry.outputs]

    def run(sample: Sample) -> Sample:
        for buffer, value in zip(inputs, sample, strict=True):
            write_buffer(buffer, value)
        model.run_by_index(index, sources, sinks)
        return [
            read_buffer(buffer, np.empty(shape, dtype))
            for buffer, (shape, dtype) in zip(outputs, call.outputs, strict=True)
        ]

    return run
