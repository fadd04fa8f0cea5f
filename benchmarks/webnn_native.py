"""MobileNetV2's layers as a converter writes them for LiteRT: NHWC, with fused activations."""

from typing import Any

from unseam.ir import Array, Builder, DType, Model, Tensor


class NhwcLayers:
    def __init__(self, size: int) -> None:
        self._b = Builder()
        self.input = Tensor("x", DType.FLOAT32, (1, size, size, 3))

    def conv(
        self, x: Tensor, filter: Array, bias: Array, stride: int, groups: int, relu6: bool
    ) -> Tensor:
        if stride > 1:  # SAME would pad only the bottom and right
            margin = [filter.shape[-1] // 2] * 2
            x = self._b.pad(x, [[0, 0], margin, margin, [0, 0]])
        options: dict[str, Any] = {
            "stride_h": stride,
            "stride_w": stride,
            "padding": "VALID" if stride > 1 else "SAME",
            "fused_activation_function": "RELU6" if relu6 else "NONE",
        }
        if groups > 1:
            return self._b.op("DEPTHWISE_CONV_2D", x, filter.transpose(1, 2, 3, 0), bias, **options)
        return self._b.op("CONV_2D", x, filter.transpose(0, 2, 3, 1), bias, **options)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return self._b.op("ADD", a, b)

    def classify(self, x: Tensor, weights: Array, bias: Array) -> Tensor:
        return self._b.op("FULLY_CONNECTED", self._b.op("MEAN", x, [1, 2]), weights, bias)

    def model(self, output: Tensor) -> Model:
        return self._b.model([self.input], [output])
