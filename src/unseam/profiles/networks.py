"""Building networks that are only timed or costed, so that their weights can all be zero."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from unseam.ir import Builder, DType, Model, Quantization, Tensor

_SCALE = 0.05
_PROBABILITIES = ("LOGISTIC", "SOFTMAX")


class Network:
    """Layers in float32, int8 or uint8."""

    def __init__(self, dtype: DType) -> None:
        self.builder, self.dtype = Builder(), dtype

    def tensor(self, shape: Sequence[int]) -> Tensor:
        return Tensor("", self.dtype, tuple(shape), self._quantization(_SCALE))

    def weights(self, *shape: int) -> Tensor:
        zeros = np.zeros(shape, self.dtype.numpy)
        return self.builder.constant(zeros, self.dtype, self._quantization(_SCALE))

    def op(self, op_type: str, *inputs: Tensor | Sequence[object], **options: object) -> Tensor:
        y = self.builder.op(op_type, *inputs, out=None, **options)
        y.dtype, y.quantization = self.dtype, self._quantization(_SCALE)
        if y.quantization and op_type in _PROBABILITIES:
            y.quantization = Quantization.affine(1 / 256, self.dtype.limits[0])
        return y

    def conv(
        self,
        x: Tensor,
        channels: int | None,
        window: int | tuple[int, int] = 1,
        stride: int = 1,
        padding: str = "SAME",
        activation: str = "RELU",
    ) -> Tensor:
        """Without `channels`, it is depthwise."""
        size, depth = (window, window) if isinstance(window, int) else window, x.shape[-1]
        return self.op(
            "CONV_2D" if channels else "DEPTHWISE_CONV_2D",
            x,
            self.weights(channels or 1, *size, depth),
            self._bias(channels or depth),
            stride_h=stride,
            stride_w=stride,
            padding=padding,
            fused_activation_function=activation,
        )

    def dense(self, x: Tensor, channels: int) -> Tensor:
        weights = self.weights(channels, x.shape[-1])
        return self.op("FULLY_CONNECTED", x, weights, self._bias(channels))

    def pool(self, kind: str, x: Tensor, window: int, stride: int, padding: str = "SAME") -> Tensor:
        sizes = {"filter_height": window, "filter_width": window}
        return self.op(
            f"{kind}_POOL_2D", x, stride_h=stride, stride_w=stride, padding=padding, **sizes
        )

    def concat(self, *parts: Tensor) -> Tensor:
        return self.op("CONCATENATION", *parts, axis=parts[0].rank - 1)

    def classify(self, x: Tensor, classes: int) -> Tensor:
        x = self.pool("AVERAGE", x, x.shape[1], 1, "VALID")
        x = self.op("RESHAPE", x, [1, math.prod(x.shape)])
        return self.op("SOFTMAX", self.dense(x, classes))

    def _bias(self, channels: int) -> Tensor:
        dtype = DType.FLOAT32 if self.dtype.is_float else DType.INT32
        zeros = np.zeros(channels, dtype.numpy)
        return self.builder.constant(zeros, dtype, self._quantization(_SCALE**2))

    def _quantization(self, scale: float) -> Quantization | None:
        return None if self.dtype.is_float else Quantization.affine(scale)


Layers = Callable[[Network, Tensor], Tensor]


def build(layers: Layers, shape: Sequence[int], dtype: DType = DType.FLOAT32) -> Model:
    network = Network(dtype)
    x = network.tensor(shape)
    return network.builder.model([x], [layers(network, x)])
