"""`python -m benchmarks.backend_calls`: a call through a back end, beside the engine's own API."""

from collections.abc import Callable
from functools import partial

import numpy as np

from unseam.execute.engines import get_backend
from unseam.execute.engines.openvino_graph import core
from unseam.execute.interface import Part, Settings, Writes
from unseam.execute.timer import Pace, interleave
from unseam.ir import Array
from unseam.ir.text import parse

_MODEL = "TANH(FULLY_CONNECTED(f32[1, 256], const(f32[256, 256]), None))"
_ROUNDS, _CALLS = 21, 500

Call = Callable[[Array], object]


def _ours(name: str, part: Part) -> Call:
    backend = get_backend(name)
    executable = backend.prepare(part, Settings())
    outputs = [None if backend.writes is Writes.OWN else np.empty((1, 256), np.float32)]
    return lambda x: executable.invoke([x], outputs)


def _stock_litert(part: Part) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    session = Interpreter(model_content=part.source, num_threads=1)
    session.allocate_tensors()
    source, sink = session.get_input_details()[0]["index"], session.get_output_details()[0]["index"]

    def call(x: Array) -> object:
        session.set_tensor(source, x)
        session.invoke()
        return session.get_tensor(sink)

    return call


def _stock_openvino(part: Part) -> Call:
    properties = {"INFERENCE_NUM_THREADS": "1", "INFERENCE_PRECISION_HINT": "f32"}
    with part.as_file() as path:
        request = core().compile_model(path, "CPU", properties).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True, share_outputs=True)


def _microseconds(calls: list[Call], inputs: list[Array]) -> list[float]:
    """Medians over rounds in which the calls take turns."""

    def feed(call: Call) -> None:
        for x in inputs:
            call(x)

    timings = interleave([partial(feed, call) for call in calls], Pace.at_least(_ROUNDS, 0))
    return [each.median_ms * 1e3 / len(inputs) for each in timings]


def main() -> None:
    part, x = Part.of(parse(_MODEL)), np.ones((1, 256), np.float32)
    feeds = {"one array": [x] * _CALLS, "a new array": [x.copy() for _ in range(_CALLS)]}
    for name, stock in (("xnnpack", _stock_litert), ("openvino", _stock_openvino)):
        for feed, inputs in feeds.items():
            ours, theirs = _microseconds([_ours(name, part), stock(part)], inputs)
            print(f"{name}, {feed}: {ours:.1f} µs, stock {theirs:.1f} µs, {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
