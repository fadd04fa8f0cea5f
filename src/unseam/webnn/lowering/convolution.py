"""Convolutions, always in NHWC."""

from collections.abc import Sequence

import numpy as np

from unseam.ir import Builder, Shape, Tensor
from unseam.lowering.movement import interleaved, padded_with
from unseam.lowering.orders import Order, permuted
from unseam.webnn.lowering.held import CHANNELS_LAST, Held
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.lowering.windows import Sweep, explicit_padding, padding_mode, sweeps
from unseam.webnn.nodes import Node


def _filter_order(node: Node, wanted: str) -> Order:
    return tuple(map(node.options["filter_layout"].index, wanted))


def _is_depthwise(x: Tensor, groups: int) -> bool:
    return 1 < groups == x.shape[3]


def _biased(node: Node, scope: Scope, y: Tensor) -> Tensor:
    bias = node.options["bias"]
    return scope.b.op("ADD", y, scope.read(bias)) if bias else y


def convolved(
    b: Builder, x: Tensor, weights: Tensor, both: Sequence[Sweep], depthwise: bool
) -> Tensor:
    """With no bias. The weights are OHWI, or IHWO if `depthwise`."""
    mode = padding_mode(both)
    if mode is None:
        x = b.pad(x, explicit_padding(both))
    channels = weights.shape[3 if depthwise else 0]
    return b.op(
        "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
        x,
        weights,
        np.zeros(channels, np.float32),
        out=None,
        padding=mode or "VALID",
        stride_h=both[0].stride,
        stride_w=both[1].stride,
        dilation_h_factor=both[0].dilation,
        dilation_w_factor=both[1].dilation,
        **({"depth_multiplier": channels // x.shape[3]} if depthwise else {}),
    )


@lowers("conv2d")
def convolution(node: Node, scope: Scope) -> Held:
    order = CHANNELS_LAST[node.options["input_layout"]]
    x = scope.read(node.inputs[0], order)
    depthwise = _is_depthwise(x, node.options["groups"])
    weights = scope.weights(node.inputs[1], _filter_order(node, "ihwo" if depthwise else "ohwi"))
    both = sweeps(node, x.shape, weights.shape[1:3], permuted(node.outputs[0].shape, order))
    return Held(_biased(node, scope, convolved(scope.b, x, weights, both, depthwise)), order)


@lowers("convTranspose2d")
def transposed_convolution(node: Node, scope: Scope) -> Held:
    options = node.options
    order = CHANNELS_LAST[options["input_layout"]]
    x, shape = scope.read(node.inputs[0], order), permuted(node.outputs[0].shape, order)
    has_kernel = options["groups"] == 1 and set(options["dilations"]) == {1}
    y = (_by_kernel if has_kernel else _by_convolution)(node, scope, x, shape)
    return Held(_biased(node, scope, y), order)


def _by_kernel(node: Node, scope: Scope, x: Tensor, shape: Shape) -> Tensor:
    """TRANSPOSE_CONV, cut or extended to the wanted size where SAME padding does not give it."""
    b, weights = scope.b, scope.weights(node.inputs[1], _filter_order(node, "ohwi"))
    strides, before = np.array(node.options["strides"]), np.array(node.options["padding"][::2])
    sizes, window, wanted = (np.array(each[1:3]) for each in (x.shape, weights.shape, shape))
    strides = np.where(sizes > 1, strides, np.minimum(strides, window))
    same = (wanted == sizes * strides) & (window >= strides) & (before == (window - strides) // 2)
    made = wanted if same.all() else (sizes - 1) * strides + window
    y = b.op(
        "TRANSPOSE_CONV",
        [shape[0], *made.tolist(), shape[3]],
        weights,
        x,
        np.zeros(shape[3], np.float32),
        padding="SAME" if same.all() else "VALID",
        stride_h=int(strides[0]),
        stride_w=int(strides[1]),
    )
    if same.all():
        return y
    edges = zip((-before).tolist(), (before + wanted - made).tolist(), strict=True)
    return padded_with(b, y, [(0, 0), *edges, (0, 0)], b.constant(0.0))


def _by_convolution(node: Node, scope: Scope, x: Tensor, shape: Shape) -> Tensor:
    """A plain convolution with the filter turned round, over the input spaced out by zeros."""
    b, options, zero = scope.b, node.options, scope.b.constant(0.0)
    groups, depthwise = options["groups"], _is_depthwise(x, options["groups"])
    weights = scope.read(node.inputs[1], _filter_order(node, "ihwo"))
    _, height, width, per_group = weights.shape
    weights = b.op("REVERSE_V2", b.reshape(weights, (groups, -1, height * width, per_group)), [2])
    if depthwise:
        weights = b.reshape(b.transpose(weights, (1, 2, 0, 3)), (1, height, width, shape[3]))
    else:
        weights = b.reshape(b.transpose(weights, (0, 3, 2, 1)), (shape[3], height, width, -1))
    both, edges = [], []
    for i, window in enumerate((height, width)):
        x = interleaved(b, x, i + 1, options["strides"][i] - 1, zero)
        dilation, steps = options["dilations"][i] if window > 1 else 1, shape[i + 1]
        reach = (window - 1) * dilation
        before = reach - options["padding"][2 * i]
        edges.append((before, steps + reach - before - x.shape[i + 1]))
        both.append(Sweep(steps + reach, window, 1, dilation, 0, steps))
    x = padded_with(b, x, [(0, 0), *edges, (0, 0)], zero)
    return convolved(b, x, weights, both, depthwise)
