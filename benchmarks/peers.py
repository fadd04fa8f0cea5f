"""Stock LiteRT and OpenVINO as their own users call them, and timing calls side by side."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from unseam.execute import Sample
from unseam.execute.timer import Pace, interleave

Call = Callable[[], object]

_LEAST_CALLS = 15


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


def paired_seconds(calls: Sequence[Call], seconds: float, threads: int = 1) -> list[list[float]]:
    """For each call, its median in each round."""
    timings = interleave(calls, Pace.at_least(_LEAST_CALLS, seconds / len(calls)), threads)
    return [[float(np.median(block)) / 1e3 for block in each.blocks] for each in timings]
