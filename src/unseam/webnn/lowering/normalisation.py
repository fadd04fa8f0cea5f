"""Batch, instance and layer normalisation."""

from collections.abc import Sequence

import numpy as np

from unseam.ir import Array
from unseam.lowering.norms import centred, normalised
from unseam.lowering.orders import Order
from unseam.lowering.terms import Term
from unseam.webnn.lowering.held import CHANNELS_LAST, Held
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node, Value


@lowers("batchNormalization")
def batch_normalisation(node: Node, scope: Scope) -> Held:
    tensor, order = scope.as_held(node.inputs[0])
    axes = [node.options["axis"]]
    mean, variance = (_along(scope, value, axes, order) for value in node.inputs[1:])
    given = node.options["scale"]
    scale = _along(scope, given, axes, order) if given else Term(scope.b, scope.b.constant(1.0))
    gain = _gain(scale, variance, node.options["epsilon"])
    return _shifted(node, scope, (Term(scope.b, tensor) - mean) * gain, axes, order)


def _gain(scale: Term, variance: Term, epsilon: float) -> Term:
    """A constant where it can be: the GPU refuses an op that reads only constants."""
    if not (scale.tensor.is_constant and variance.tensor.is_constant):
        return scale / (variance + epsilon).op("SQRT")
    with np.errstate(all="ignore"):
        gain = _value(scale) / np.sqrt(_value(variance).astype(np.float64) + epsilon)
        return Term(scale.builder, scale.builder.constant(gain.astype(np.float32)))


def _value(constant: Term) -> Array:
    return np.asarray(constant.tensor.value)


@lowers("instanceNormalization")
def instance_normalisation(node: Node, scope: Scope) -> Held:
    _, height, width, channels = CHANNELS_LAST[node.options["layout"]]
    return _standardised(node, scope, [height, width], [channels])


@lowers("layerNormalization")
def layer_normalisation(node: Node, scope: Scope) -> Held:
    return _standardised(node, scope, node.options["axes"], node.options["axes"])


def _standardised(node: Node, scope: Scope, axes: Sequence[int], scaled: Sequence[int]) -> Held:
    tensor, order = scope.as_held(node.inputs[0])
    x, places = Term(scope.b, tensor), sorted(map(order.index, axes))
    if not places:  # each element is a row, and MEAN takes no empty list of axes
        x, places = x.reshaped(-1, 1), [1]
    x = centred(x, places)
    normal = normalised(x, x * x, places, node.options["epsilon"]).reshaped(*tensor.shape)
    if scale := node.options["scale"]:
        normal *= _along(scope, scale, scaled, order)
    return _shifted(node, scope, normal, scaled, order)


def _shifted(node: Node, scope: Scope, x: Term, axes: Sequence[int], order: Order) -> Held:
    if bias := node.options["bias"]:
        x += _along(scope, bias, axes, order)
    return Held(x.tensor, order)


def _along(scope: Scope, value: Value, axes: Sequence[int], order: Order) -> Term:
    """A parameter whose axes are these of the input, shaped to broadcast against it in `order`."""
    x = scope.read(value, tuple(axes.index(axis) for axis in order if axis in axes))
    shape = [value.shape[axes.index(axis)] if axis in axes else 1 for axis in order]
    return Term(scope.b, scope.b.reshape(x, shape))
