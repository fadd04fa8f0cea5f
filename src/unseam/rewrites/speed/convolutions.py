"""What the rewrites that take a convolution apart have in common."""

from collections.abc import Sequence

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.lowering.movement import combined
from unseam.rewrites.fusion.layers import as_operand, same_pads, stored_weights, window
from unseam.rewrites.rewrite import need, require

LEAST_USES_OF_A_WEIGHT = 64
"""For a rewrite that enlarges weights. It leaves out deep layers, which hold most bytes."""


def float_filter(layer: Op) -> Array:
    """The stored weights of a convolution that computes in float32."""
    x, weights = layer.inputs[:2]
    floats = x.dtype is weights.dtype is layer.output.dtype is DType.FLOAT32
    require(floats and layer.output.size, "it does not compute in float32")
    require(layer.activation in ACTIVATION_RANGES, f"it has a fused {layer.activation}")
    return need(stored_weights(layer).value, "the weights cannot be read")


def stored_alike(b: Builder, layer: Op, values: Array, channel_axis: int) -> Tensor:
    """Part of a layer's weights, as compressed as they are, with output channels on this axis."""
    stored = stored_weights(layer)
    quantization = stored.quantization
    if quantization and quantization.per_axis:
        require(quantization.axis == stored.rank - 1, "its scales are not by output channel")
        quantization = quantization.along(channel_axis)
    return as_operand(b, layer, b.constant(values, stored.dtype, quantization))


def no_bias(b: Builder, layer: Op) -> Tensor:
    return b.constant(np.zeros(layer.output.shape[-1], np.float32))


def padding_of(layer: Op) -> list[tuple[int, int]]:
    """The zeros before and after each spatial axis."""
    if layer.options["padding"] == "SAME":
        return same_pads(layer, layer.inputs[0])
    return [(0, 0)] * len(window(layer))


def summed(b: Builder, terms: Sequence[Tensor], activation: str) -> Tensor:
    if len(terms) == 1:
        return b.activate(terms[0], activation)
    rest = combined(b, "ADD", terms[:-1])
    return b.op("ADD", rest, terms[-1], fused_activation_function=activation)
