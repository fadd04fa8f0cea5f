"""Stock LiteRT and OpenVINO as their own users call them, and timing calls side by side."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from unseam.execute import Sample

Call = Callable[[], object]

_BLOCK_SECONDS = 0.01
_LEAST_ROUNDS = 15


def stock_call(model: Path | bytes, sample: Sample, threads: int) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    source = {"model_path": str(model)} if isinstance(model, Path) else {"model_content": model}
    interpreter = Interpreter(num_threads=threads, **source)
    feeds = []
    for detail, value in zip(interpreter.get_input_details(), sample, strict=True):
        if tuple(detail["shape"]) != value.shape:
            interpreter.resize_tensor_input(detail["index"], value.shape)
        feeds.append((detail["index"], value))
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def call() -> object:
        for index, value in feeds:
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


def openvino_call(path: Path, sample: Sample, threads: int) -> Call:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # it reports on import otherwise
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": 1}
    compiled = openvino.Core().compile_model(
        path, "CPU", settings | {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    )
    request = compiled.create_infer_request()
    request.infer(sample)
    return lambda: request.infer(sample, share_inputs=True)


def paired_seconds(calls: Sequence[Call], seconds: float) -> list[list[float]]:
    """For each call, its median in each round. In blocks, since idle threads spin for a while."""
    rounds: list[list[float]] = [[] for _ in calls]
    deadline = time.perf_counter() + seconds
    while len(rounds[0]) < _LEAST_ROUNDS or time.perf_counter() < deadline:
        for call, medians in zip(calls, rounds, strict=True):
            times, end = list[float](), time.perf_counter() + _BLOCK_SECONDS
            while (start := time.perf_counter()) < end or len(times) < 2:
                call()
                times.append(time.perf_counter() - start)
            medians.append(statistics.median(times[1:]))
    return rounds
