"""The small networks that are timed to measure a machine. Each stresses other rates."""

from collections.abc import Iterator
from functools import partial

from unseam.ir import DType, Model, Tensor
from unseam.profiles.networks import Network, build

_BLOCKS = 4


def probes() -> Iterator[Model]:
    for dtype in (DType.FLOAT32, DType.INT8):
        for size, width in ((8, 96), (24, 16), (32, 48), (80, 16)):
            shape = (1, size, size, width)
            yield from (build(layers, shape, dtype) for layers in (_plain, _inverted, _movement))
        for rows, width in ((1, 256), (16, 64), (128, 128)):
            yield build(_perceptron, (rows, width), dtype)
        for size in (4, 16, 48):
            yield build(partial(_elementwise, count=400 // size), (1, size, size, 16), dtype)
    for rows, width in ((8, 32), (48, 64), (160, 96)):
        yield build(_transformer, (rows, width))
        yield build(_beyond_xnnpack, (1, rows, 4, width))


def _plain(n: Network, x: Tensor) -> Tensor:
    for _ in range(_BLOCKS):
        x = n.conv(x, x.shape[-1], 3)
    return x


def _inverted(n: Network, x: Tensor) -> Tensor:
    for _ in range(_BLOCKS):
        wide = n.conv(n.conv(x, 4 * x.shape[-1]), None, 3)
        x = n.op("ADD", x, n.conv(wide, x.shape[-1], activation="NONE"))
    return x


def _movement(n: Network, x: Tensor) -> Tensor:
    for _ in range(_BLOCKS):
        wide = n.concat(x, n.pool("MAX", x, 3, 1))
        turned = n.op("TRANSPOSE", n.op("TRANSPOSE", wide, [0, 3, 1, 2]), [0, 3, 2, 1])
        x = n.op("SLICE", turned, [0, 0, 0, 1], x.shape)
    return x


def _perceptron(n: Network, x: Tensor) -> Tensor:
    for _ in range(2 * _BLOCKS):
        x = n.dense(x, x.shape[-1])
    return x


def _elementwise(n: Network, x: Tensor, count: int) -> Tensor:
    for _ in range(count):
        x = n.op("ADD", n.op("MUL", x, n.op("LOGISTIC", x)), n.weights(x.shape[-1]))
    return x


def _transformer(n: Network, x: Tensor, heads: int = 4) -> Tensor:
    rows, width = x.shape

    def split(order: list[int]) -> Tensor:
        parts = n.op("RESHAPE", n.dense(x, width), [1, rows, heads, width // heads])
        return n.op("TRANSPOSE", parts, order)

    for _ in range(_BLOCKS):
        scores = n.op("SOFTMAX", n.op("BATCH_MATMUL", split([0, 2, 1, 3]), split([0, 2, 3, 1])))
        mixed = n.op("TRANSPOSE", n.op("BATCH_MATMUL", scores, split([0, 2, 1, 3])), [0, 2, 1, 3])
        x = n.op("ADD", x, n.dense(n.op("RESHAPE", mixed, x.shape), width))
        x = n.op("SUB", x, n.op("MEAN", x, [1], keep_dims=True))
        x = n.op("ADD", x, n.dense(n.op("GELU", n.dense(x, 3 * width)), width))
    return x


def _beyond_xnnpack(n: Network, x: Tensor) -> Tensor:
    for _ in range(_BLOCKS):
        x = n.op("LOG_SOFTMAX", n.op("L2_NORMALIZATION", n.op("REVERSE_V2", x, [1])))
        x = n.op("GATHER", x, [3, 1, 2, 0], axis=2)
    return x
