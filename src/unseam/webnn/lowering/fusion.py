"""Folding a scale, a bias or a clamp into the op before it, where nothing else reads that op."""

import numpy as np

from unseam.ir import Array, Op, Tensor, opset
from unseam.rewrites.fusion.layers import by_output_channel
from unseam.targets.xnnpack.kernels import LAYERS, bias_position
from unseam.webnn.lowering.emitter import unreshaped
from unseam.webnn.lowering.scope import Scope

_TAKE_ACTIVATIONS = LAYERS | opset.names("ADD AVERAGE_POOL_2D MAX_POOL_2D MUL SUB")


def activated(scope: Scope, x: Tensor, activation: str) -> Tensor:
    """A float tensor after RELU, RELU6 or RELU_N1_TO_1."""
    b, host = scope.b, _host(scope, x)
    # The GPU does not take the version of TRANSPOSE_CONV that has an activation.
    if host is None or host.type not in _TAKE_ACTIVATIONS - {"TRANSPOSE_CONV"}:
        return b.op(activation, x)
    return b.reshape(b.again(host, *host.inputs, fused_activation_function=activation), x.shape)


def added(scope: Scope, x: Tensor, y: Tensor) -> Tensor:
    """The sum of two float tensors that are in the same order of axes."""
    b = scope.b
    for result, bias in ((x, y), (y, x)):
        host = _host(scope, result)
        if host and _lacks_bias(host) and _is_per_channel(bias, result, host):
            operands = host.inputs[: bias_position(host.type)]
            return b.reshape(b.again(host, *operands, b.reshape(bias, [bias.size])), result.shape)
    return b.op("ADD", x, y)


def rescaled(scope: Scope, x: Tensor, scale: Tensor, shift: Array) -> Tensor | None:
    """`x * scale + shift` by new weights for the layer that made `x`, if it can take them."""
    b, host = scope.b, _host(scope, x)
    if host is None or host.type not in LAYERS or not _is_per_channel(scale, x, host):
        return None
    position = bias_position(host.type)
    weights, bias = host.inputs[1].value, host.inputs[position].value
    factors = np.asarray(scale.value).ravel()
    if weights is None or bias is None or not np.isfinite(factors).all():
        return None
    operands = list(host.inputs)
    operands[1] = b.constant(weights * by_output_channel(host, factors))
    operands[position] = b.constant(bias * factors + shift.ravel(), host.output.dtype)
    return b.reshape(b.again(host, *operands), x.shape)


def _host(scope: Scope, x: Tensor) -> Op | None:
    source = unreshaped(x)
    op = source.producer
    return op if op and op.activation == "NONE" and source not in scope.shared else None


def _lacks_bias(op: Op) -> bool:
    if op.type not in LAYERS or not is_stored(op.inputs[1]):
        return False  # with computed weights, the GPU loses the bias
    return not np.any(np.asarray(op.inputs[bias_position(op.type)].value))


def _is_per_channel(bias: Tensor, x: Tensor, host: Op) -> bool:
    channels = (bias.size,)
    fits = bias.shape[-1:] == x.shape[-1:] == host.output.shape[-1:] == channels
    return bias.is_constant and fits


def is_stored(weights: Tensor) -> bool:
    """Whether delegates can pack these weights as the model loads."""
    maker = weights.producer
    return weights.is_constant or bool(maker and maker.type == "DEQUANTIZE")
