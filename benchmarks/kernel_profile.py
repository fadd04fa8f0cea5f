"""Where a model's time goes on one CPU thread, kernel by kernel, by LiteRT's own profiler.

    python benchmarks/kernel_profile.py MODEL [--each]

The Python API does not reach the profiler, so this calls the C API of the wheel's library. XNNPACK
names its kernels after fusing and rewriting ops, so they do not match the file one to one.
"""

import argparse
import ctypes
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import ai_edge_litert
import numpy as np
from corpus import manifest_sample, with_real_shapes

from unseam.execute import LiteRT
from unseam.ir import Array
from unseam.tflite import read_model, write_model

_CPU = 1
_WRITE = 1
_OP_EVENTS = (1 << 1, 1 << 2, 1 << 3)  # LiteRT's own kernels, and two kinds for a delegate's
_CONTAINERS = ("TfLiteXNNPackDelegate", "WHILE", "IF", "STABLEHLO_COMPOSITE")
_PRODUCT_WORDS = ("conv", "fully connected", "fully_connected", "matrix multiply", "matmul")
_FREE_NOTHING = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda pointer: None)


class _Event(ctypes.Structure):
    _fields_ = (
        ("tag", ctypes.c_char_p),
        ("kind", ctypes.c_int),
        ("start", ctypes.c_uint64),
        ("microseconds", ctypes.c_uint64),
        ("memory", ctypes.c_size_t * 6),
        ("metadata", ctypes.c_uint64 * 2),
        ("source", ctypes.c_int),
    )


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(next(Path(ai_edge_litert.__file__).parent.glob("libLiteRt.*"))))


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), "LiteRt" + name)(*arguments):
        raise RuntimeError(f"LiteRt{name} failed with status {status}")


def _get(name: str, *arguments: Any) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _call(name, *arguments, ctypes.byref(handle))
    return handle


def _buffers(environment: Any, model: Any, compiled: Any, side: str, count: int) -> Any:
    signature, first = _get("GetModelSignature", model, ctypes.c_size_t(0)), ctypes.c_size_t(0)
    buffers = (ctypes.c_void_p * count)()
    for index in map(ctypes.c_size_t, range(count)):
        tensor = _get(f"GetSignature{side}TensorByIndex", signature, index)
        tensor_type = ctypes.create_string_buffer(256)
        _call("GetRankedTensorType", tensor, tensor_type)
        needs = _get(f"GetCompiledModel{side}BufferRequirements", compiled, first, index)
        buffers[index.value] = _get(
            "CreateManagedTensorBufferFromRequirements", environment, tensor_type, needs
        )
    return buffers


def _options(profiled: bool) -> ctypes.c_void_p:
    options = _get("CreateOptions")
    _call("SetOptionsHardwareAccelerators", options, _CPU)
    if profiled:
        payload = b"enable_profiling = true\n"  # a literal, so it outlives the options
        runtime = _get("CreateOpaqueOptions", b"runtime_options_string", payload, _FREE_NOTHING)
        _call("AddOpaqueOptions", options, runtime)
    return options


def _events(profiler: ctypes.c_void_p) -> list[_Event]:
    count = ctypes.c_int()
    _call("GetNumProfilerEvents", profiler, ctypes.byref(count))
    events = (_Event * count.value)()
    _call("GetProfilerEvents", profiler, count, events)
    return [e for e in events if e.kind in _OP_EVENTS and e.tag.decode() not in _CONTAINERS]


def _load(
    path: Path, sample: list[Array], profiled: bool
) -> tuple[ctypes.c_void_p, Callable[[], None]]:
    """A compiled model, and a function that runs it."""
    described = read_model(path)
    graph = described.graphs[0]
    signature = next((each for each in described.signatures if each.graph is graph), None)
    values = dict(zip(graph.inputs, sample, strict=True))
    order = [tensor for _, tensor in signature.inputs] if signature else graph.inputs

    environment = _get("CreateEnvironment", 0, None)
    model = _get("CreateModelFromFile", environment, bytes(path))
    compiled = _get("CreateCompiledModel", environment, model, _options(profiled))
    inputs = _buffers(environment, model, compiled, "Input", len(order))
    outputs = _buffers(environment, model, compiled, "Output", len(graph.outputs))
    for buffer, tensor in zip(map(ctypes.c_void_p, inputs), order, strict=True):
        memory = ctypes.c_void_p()
        _call("LockTensorBuffer", buffer, ctypes.byref(memory), _WRITE)
        ctypes.memmove(memory, values[tensor].tobytes(), values[tensor].nbytes)
        _call("UnlockTensorBuffer", buffer)
    size = ctypes.c_size_t
    arguments = compiled, size(0), size(len(inputs)), inputs, size(len(outputs)), outputs
    return compiled, partial(_call, "RunCompiledModel", *arguments)


def profile(path: Path, sample: list[Array], seconds: float = 0.5) -> list[tuple[str, float]]:
    """Each kernel of the first subgraph, in the order run, with its usual time in microseconds.

    XNNPACK rounds its times down to whole microseconds. What that loses, against a run with no
    profiler, is spread evenly over its kernels; so shares among tiny kernels are rough.
    """
    with LiteRT() as litert:
        first = litert.run(model := read_model(path), [sample], "xnnpack")
    if first.failure:
        raise RuntimeError(first.failure)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sized = Path(scratch) / path.name
        model = with_real_shapes(model, sample, first.outputs[0])
        model.signatures = [each for each in model.signatures if each.graph is model.graphs[0]]
        write_model(model, sized)
        (compiled, run), (_, run_plainly) = (_load(sized, sample, each) for each in (True, False))
    profiler = _get("CompiledModelGetProfiler", compiled)
    runs: list[list[tuple[str, float]]] = []
    totals = []
    run()  # the first one also unpacks weights
    deadline = time.perf_counter() + seconds
    while len(runs) < 8 or time.perf_counter() < deadline:
        run_plainly()
        start = time.perf_counter()
        run_plainly()
        totals.append((time.perf_counter() - start) * 1e6)
        _call("ResetProfiler", profiler)
        _call("StartProfiler", profiler)
        run()
        events = _events(profiler)
        runs.append([event.microseconds for event in events])
    # The mean of the middle half ignores interruptions, and keeps fractions of a microsecond.
    usual = np.sort(runs, axis=0)[len(runs) // 4 : -len(runs) // 4].mean(axis=0)
    rounded = np.array([event.kind != _OP_EVENTS[0] for event in events])
    usual += rounded * np.clip((np.median(totals) - usual.sum()) / max(rounded.sum(), 1), 0, 1)
    return [(event.tag.decode(), spent) for event, spent in zip(events, usual, strict=True)]


def product_share(kernels: list[tuple[str, float]]) -> float:
    """The share of the time in convolution and matrix kernels."""
    products = sum(spent for name, spent in kernels if _is_product(name))
    return products / sum(spent for _, spent in kernels)


def _is_product(name: str) -> bool:
    return any(word in name.lower().replace("convert", "") for word in _PRODUCT_WORDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--each", action="store_true", help="list each kernel, not totals by kind")
    arguments = parser.parse_args()
    path = arguments.model
    kernels = profile(path, manifest_sample(path, read_model(path)))
    total = sum(spent for _, spent in kernels)
    counts = Counter(name for name, _ in kernels)
    by_kind: dict[str, float] = defaultdict(float)
    for name, spent in kernels:
        by_kind[f"{name} x{counts[name]}"] += spent
    for name, spent in (
        kernels if arguments.each else sorted(by_kind.items(), key=lambda each: -each[1])
    ):
        print(f"{spent:10.1f} us {spent / total:6.1%}  {name}")
    print(f"{total:10.1f} us, {product_share(kernels):.0%} in convolution and matrix kernels")


if __name__ == "__main__":
    main()
