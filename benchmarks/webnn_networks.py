"""Networks with seeded weights, written with only the calls that pywebnn also has.

As a script it times one implementation, in any interpreter that has NumPy:

    python -P benchmarks/webnn_networks.py MODULE NETWORK RUNS ANSWER.npy
"""

import importlib
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Expansion, channels, blocks and first stride of each stage (Sandler et al., 2018, table 2).
STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class Weights:
    """Random numbers at a scale that keeps a layer's output about as large as its input."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def draw(self, *shape: int, fan_in: int = 100) -> Floats:
        return self._random.standard_normal(shape, np.float32) / np.float32(math.sqrt(fan_in))


class Layers(Protocol):
    """What MobileNetV2 is made of. A filter is OIHW, and is padded alike on every side."""

    def conv(
        self, x: Any, filter: Floats, bias: Floats, stride: int, groups: int, relu6: bool
    ) -> Any: ...

    def add(self, a: Any, b: Any) -> Any: ...

    def classify(self, x: Any, weights: Floats, bias: Floats) -> Any: ...


def mobilenet_v2(layers: Layers, x: Any) -> Any:
    weights, channels = Weights(), 3

    def conv(
        x: Any, out: int, size: int = 1, stride: int = 1, groups: int = 1, relu6: bool = True
    ) -> Any:
        nonlocal channels
        depth, channels = channels // groups, out
        filter = weights.draw(out, depth, size, size, fan_in=depth * size * size)
        gain = np.float32(math.sqrt(2) if relu6 else 1)
        return layers.conv(x, filter * gain, weights.draw(out), stride, groups, relu6)

    x = conv(x, 32, size=3, stride=2)
    for expansion, out, blocks, first_stride in STAGES:
        for block in range(blocks):
            y = conv(x, channels * expansion) if expansion > 1 else x
            y = conv(y, channels, size=3, stride=1 if block else first_stride, groups=channels)
            y = conv(y, out, relu6=False)
            x = layers.add(x, y) if block else y
    x = conv(x, 1280)
    return layers.classify(x, weights.draw(1000, 1280, fan_in=1280), weights.draw(1000))


class NchwLayers:
    def __init__(self, builder: Any) -> None:
        self._b = builder

    def conv(
        self, x: Any, filter: Floats, bias: Floats, stride: int, groups: int, relu6: bool
    ) -> Any:
        b, pads = self._b, [filter.shape[-1] // 2] * 4
        y = b.conv2d(
            x, b.constant(filter), [stride] * 2, pads=pads, groups=groups, bias=b.constant(bias)
        )
        return b.clamp(y, 0.0, 6.0) if relu6 else y

    def add(self, a: Any, b: Any) -> Any:
        return self._b.add(a, b)

    def classify(self, x: Any, weights: Floats, bias: Floats) -> Any:
        b = self._b
        features = b.reshape(b.global_average_pool(x), x.shape[:2])
        return b.gemm(features, b.constant(weights), b.constant(bias), b_transpose=True)


def nchw_mobilenet(b: Any, x: Any) -> Any:
    return mobilenet_v2(NchwLayers(b), x)


def transformer_block(b: Any, x: Any, heads: int = 4) -> Any:
    """Layer norm, multi-head attention, layer norm and a GELU MLP, with both residuals."""
    weights = Weights()
    batch, tokens, width = x.shape
    depth = width // heads

    def dense(x: Any, out: int) -> Any:
        matrix = weights.draw(x.shape[-1], out, fan_in=x.shape[-1])
        return b.add(b.matmul(x, b.constant(matrix)), b.constant(weights.draw(out)))

    def normalized(x: Any) -> Any:
        scale, bias = b.constant(1 + weights.draw(width)), b.constant(weights.draw(width))
        return b.layer_normalization(x, scale, bias, axes=[2])

    def by_head(x: Any, order: list[int]) -> Any:
        return b.transpose(b.reshape(dense(x, width), [batch, tokens, heads, depth]), order)

    y = normalized(x)
    scores = b.matmul(by_head(y, [0, 2, 1, 3]), by_head(y, [0, 2, 3, 1]))
    attention = b.softmax(b.mul(scores, b.constant(np.float32(depth**-0.5))), 3)
    mixed = b.transpose(b.matmul(attention, by_head(y, [0, 2, 1, 3])), [0, 2, 1, 3])
    x = b.add(x, dense(b.reshape(mixed, x.shape), width))
    return b.add(x, dense(b.gelu(dense(normalized(x), 4 * width)), width))


def tiny(b: Any, x: Any) -> Any:
    """So little work that a dispatch is all overhead."""
    return b.relu(b.add(x, x))


NETWORKS: dict[str, tuple[Callable[[Any, Any], Any], list[int]]] = {
    "mobilenet": (nchw_mobilenet, [1, 3, 224, 224]),
    "transformer": (transformer_block, [1, 128, 256]),
    "tiny": (tiny, [2, 3]),
}


def build(context: Any, network: Callable[[Any, Any], Any], shape: list[int]) -> Any:
    """A graph from the float32 input "x" to the output "y"."""
    builder = context.create_graph_builder()
    return builder.build({"y": network(builder, builder.input("x", shape, "float32"))})


def sample(shape: list[int]) -> Floats:
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def time_one(module: str, name: str, runs: int) -> tuple[dict[str, float], Floats]:
    """Seconds to build, to first write, dispatch and read, and the median to do that again."""
    network, shape = NETWORKS[name]
    context = importlib.import_module(module).ML().create_context(accelerated=False)
    start = time.perf_counter()
    builder = context.create_graph_builder()
    output = network(builder, builder.input("x", shape, "float32"))
    graph = builder.build({"y": output})
    built = time.perf_counter() - start
    x, y = (context.create_host_tensor(each, "float32") for each in (shape, output.shape))
    data, times = sample(shape), []
    for _ in range(1 + runs):
        start = time.perf_counter()
        context.write_tensor(x, data)
        context.dispatch(graph, {"x": x}, {"y": y})
        answer = context.read_tensor(y)
        times.append(time.perf_counter() - start)
    return {"build": built, "first": times[0], "dispatch": statistics.median(times[1:])}, answer


if __name__ == "__main__":
    module, name, runs, answer_path = sys.argv[1:]
    seconds, answer = time_one(module, name, int(runs))
    np.save(answer_path, answer)
    print(json.dumps(seconds))
