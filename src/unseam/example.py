"""A small windowed vision transformer with random weights, laid out as PyTorch exporters do it.

It has the faults that real ones have: windows and heads of rank 5 and 6, a broadcast class token,
a position bias looked up by GATHER_ND, and a layer scale that the GPU applies to the wrong axis.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from unseam.errors import UnseamError
from unseam.ir import Builder, DType, Model, Signature, Tensor
from unseam.tflite import write_model

_PICTURE, _PATCH, _WINDOW = 128, 8, 4
_WIDTH, _HEADS, _BLOCKS, _CLASSES = 96, 3, 3, 10
_GRID = _PICTURE // _PATCH
_WINDOWS, _TOKENS = _GRID // _WINDOW, _WINDOW**2  # along one side; in one window


def write_example(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UnseamError(f"cannot make the folder {folder}: {error.strerror}.") from None
    path = folder / "window_vit.tflite"
    write_model(build_example(), path)
    return path


def build_example() -> Model:
    picture = Tensor("picture", DType.FLOAT32, (1, 3, _PICTURE, _PICTURE))
    network = _Network()
    logits = network.classify(picture)
    model = network.model([picture], [logits])
    inputs, outputs = [("picture", picture)], [("logits", logits)]
    model.signatures = [Signature("serving_default", model.graphs[0], inputs, outputs)]
    return model


class _Network(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.rng = np.random.default_rng(0)

    def classify(self, picture: Tensor) -> Tensor:
        with self.layer("patch_embed"):
            kernel = self.weights(_WIDTH, _PATCH, _PATCH, 3, fan_in=3 * _PATCH**2)
            strides = {"stride_h": _PATCH, "stride_w": _PATCH}
            x = self.transpose(picture, [0, 2, 3, 1])
            x = self.op("CONV_2D", x, kernel, self.weights(_WIDTH), out=None, **strides)
            x = self.op("ADD", self.reshape(x, [1, -1, _WIDTH]), self.weights(1, _GRID**2, _WIDTH))
        for number in range(_BLOCKS):
            with self.layer(f"blocks/{number}/attention"):
                x = self.op("ADD", x, self.window_attention(self.norm(x)))
            with self.layer(f"blocks/{number}/mlp"):
                rows = self.reshape(self.norm(x), [-1, _WIDTH])
                rows = self.linear(self.op("GELU", self.linear(rows, 4 * _WIDTH)), _WIDTH)
                x = self.op("ADD", x, self.op("MUL", rows, self.weights(1, 1, _WIDTH, fan_in=1)))
        with self.layer("head"):
            token = self.op("BROADCAST_TO", self.weights(_WIDTH), [1, 1, _WIDTH])
            x = self.norm(self.concat([token, x], axis=1))
            return self.linear(self.op("MEAN", x, [1]), _CLASSES)

    def window_attention(self, x: Tensor) -> Tensor:
        swap, depth = [0, 1, 3, 2, 4, 5], _WIDTH // _HEADS
        x = self.transpose(self.reshape(x, [1, _WINDOWS, _WINDOW, _WINDOWS, _WINDOW, -1]), swap)
        x = self.linear(self.reshape(x, [-1, _TOKENS, _WIDTH]), 3 * _WIDTH)
        x = self.transpose(self.reshape(x, [-1, _TOKENS, 3, _HEADS, depth]), [2, 0, 3, 1, 4])
        query, key, value = (self.reshape(self.narrow(x, 0, i, 1), x.shape[1:]) for i in range(3))
        scores = self.op("BATCH_MATMUL", self.op("MUL", query, depth**-0.5), key, adj_y=True)
        attention = self.op("SOFTMAX", self.op("ADD", scores, self.position_bias()))
        x = self.transpose(self.op("BATCH_MATMUL", attention, value), [0, 2, 1, 3])
        x = self.linear(self.reshape(x, [-1, _TOKENS, _WIDTH]), _WIDTH)
        x = self.transpose(self.reshape(x, [1, _WINDOWS, _WINDOWS, _WINDOW, _WINDOW, -1]), swap)
        return self.reshape(x, [1, -1, _WIDTH])

    def position_bias(self) -> Tensor:
        span, places = 2 * _WINDOW - 1, np.indices((_WINDOW, _WINDOW)).reshape(2, -1).T
        offsets = (places[:, None] - places[None] + _WINDOW - 1).astype(np.int32)
        bias = self.op("GATHER_ND", self.weights(span, span, _HEADS), offsets)
        return self.transpose(bias, [2, 0, 1])

    def norm(self, x: Tensor) -> Tensor:
        centred = self.op("SUB", x, self.op("MEAN", x, [-1], keep_dims=True))
        variance = self.op("MEAN", self.op("MUL", centred, centred), [-1], keep_dims=True)
        x = self.op("MUL", centred, self.op("RSQRT", self.op("ADD", variance, 1e-6)))
        gain = self.rng.uniform(0.5, 1.5, _WIDTH).astype(np.float32)
        return self.op("ADD", self.op("MUL", x, gain), self.weights(_WIDTH))

    def linear(self, x: Tensor, units: int) -> Tensor:
        weights = self.weights(units, x.shape[-1], fan_in=x.shape[-1])
        return self.op("FULLY_CONNECTED", x, weights, self.weights(units), keep_num_dims=True)

    def weights(self, *shape: int, fan_in: int = 16) -> Tensor:
        return self.constant(self.rng.normal(0, 1 / math.sqrt(fan_in), shape).astype(np.float32))

    @contextmanager
    def layer(self, name: str) -> Iterator[None]:
        start = len(self.ops)
        yield
        for number, op in enumerate(self.ops[start:]):
            op.output.name = f"WindowViT/{name};{number}"
