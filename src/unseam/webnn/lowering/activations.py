"""Activations, clamps and softmax."""

import math

from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.lowering import functions
from unseam.lowering.terms import Term
from unseam.webnn.lowering.data_types import is_float, limits
from unseam.webnn.lowering.held import Held
from unseam.webnn.lowering.integers import ordered, wrapped
from unseam.webnn.lowering.scope import Scope, formula, lowers
from unseam.webnn.nodes import Node

_BUILTINS = {
    "gelu": "GELU",
    "hardSwish": "HARD_SWISH",
    "sigmoid": "LOGISTIC",
    "tanh": "TANH",
}
_FUSABLE = {ACTIVATION_RANGES[name]: name for name in ("RELU", "RELU6", "RELU_N1_TO_1")}


@formula(*_BUILTINS)
def builtin(node: Node, x: Term) -> Term:
    return x.op(_BUILTINS[node.op])


@lowers("clamp", "relu")
def clamp(node: Node, scope: Scope) -> Held:
    data_type, (tensor, order) = node.inputs[0].data_type, scope.as_held(node.inputs[0])
    low, high = node.options.get("min_value", 0), node.options.get("max_value", math.inf)
    if not is_float(data_type):
        return Held(_clamp_integers(Term(scope.b, tensor), low, high, data_type).tensor, order)
    if (low, high) in _FUSABLE:
        return Held(scope.b.op(_FUSABLE[low, high], tensor), order)
    return Held(clamped(Term(scope.b, tensor), low, high).tensor, order)


def clamped(x: Term, low: float, high: float) -> Term:
    """A float between two limits, either of which may be infinite."""
    x = x if low == -math.inf else x.op("MAXIMUM", low)
    return x if high == math.inf else x.op("MINIMUM", high)


def _clamp_integers(x: Term, low: float, high: float, data_type: str) -> Term:
    least, greatest = limits(data_type)
    shift = 2**63 if data_type == "uint64" else 0
    x = ordered(x, data_type)
    if low > least:
        x = x.op("MAXIMUM", low - shift)
    if high < greatest:
        x = x.op("MINIMUM", high - shift)
    return ordered(x, data_type)


@formula("elu")
def elu(node: Node, x: Term) -> Term:
    alpha: float = node.options["alpha"]
    return x.op("ELU") if alpha == 1 else x.op("RELU") + x.op("MINIMUM", 0).op("ELU") * alpha


@formula("leakyRelu")
def leaky_relu(node: Node, x: Term) -> Term:
    alpha: float = node.options["alpha"]
    if 0 < alpha <= 1:  # the GPU's formula holds for no others
        return x.op("LEAKY_RELU", alpha=alpha)
    return x.op("RELU") + x.op("MINIMUM", 0) * alpha


@formula("prelu")
def prelu(node: Node, x: Term, slope: Term) -> Term:
    data_type, slopes = node.inputs[0].data_type, slope.tensor
    if not is_float(data_type):
        return wrapped(x.op("MAXIMUM", 0) + x.op("MINIMUM", 0) * slope, data_type)
    per_channel = slopes.shape[-1:] == x.tensor.shape[-1:] == (slopes.size,)
    if slopes.is_constant and per_channel and x.tensor.rank == 4:
        return x.op("PRELU", slope.reshaped(1, 1, slopes.size))
    return x.op("RELU") + x.op("MINIMUM", 0) * slope


@formula("linear")
def linear(node: Node, x: Term) -> Term:
    alpha, beta = node.options["alpha"], node.options["beta"]
    scaled = x if alpha == 1 else x * alpha
    return scaled + beta if beta else scaled


@formula("hardSigmoid")
def hard_sigmoid(node: Node, x: Term) -> Term:
    return clamped(linear(node, x), 0, 1)


@formula("softplus")
def softplus(node: Node, x: Term) -> Term:
    def decay(size: Term) -> Term:
        """LOGISTIC keeps more digits than EXP, but with AVX2 only down to -77, so it gets half."""
        chance = (size * -0.5).op("LOGISTIC")
        root = chance / (1 - chance)
        return root * root

    return functions.softplus(x, decay)


@lowers("softmax")
def softmax(node: Node, scope: Scope) -> Held:
    (value,), axis = node.inputs, node.options["axis"]
    order = (*(other for other in scope.held(value).order if other != axis), axis)
    return Held(scope.b.op("SOFTMAX", scope.read(value, order)), order)
