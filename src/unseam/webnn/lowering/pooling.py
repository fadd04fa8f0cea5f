"""Pools. Padding takes no part in a window's result, and a window of padding alone gives 0."""

import math
from collections.abc import Sequence

import numpy as np

from unseam.ir import Array, Builder, DType, Tensor
from unseam.ir.ranges import value_range
from unseam.lowering.movement import combined, padded_with, taps
from unseam.lowering.orders import permuted
from unseam.lowering.terms import Term
from unseam.webnn.lowering.convolution import convolved
from unseam.webnn.lowering.held import CHANNELS_LAST, Held
from unseam.webnn.lowering.integers import ordered
from unseam.webnn.lowering.reductions import reduced
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.lowering.windows import Sweep, explicit_padding, padding_mode, sweeps
from unseam.webnn.nodes import Node


@lowers("averagePool2d", "l2Pool2d", "maxPool2d")
def pool(node: Node, scope: Scope) -> Held:
    order = CHANNELS_LAST[node.options["layout"]]
    x = Term(scope.b, scope.read(node.inputs[0], order))
    shape = permuted(node.outputs[0].shape, order)
    both = sweeps(node, x.tensor.shape, node.options["window_dimensions"], shape)
    if node.op == "averagePool2d":
        return Held(_average(x, both).tensor, order)
    if node.op == "l2Pool2d":
        return Held(_sums(x * x, both).op("SQRT").tensor, order)
    data_type = node.inputs[0].data_type
    largest = ordered(_maximum(ordered(x, data_type), both), data_type)
    if not (covered := _coverage(both) > 0).all():
        largest = largest.where(Term(scope.b, scope.b.constant(covered)), 0)
    return Held(largest.tensor, order)


def _coverage(both: Sequence[Sweep]) -> Array:
    return np.outer(both[0].coverage(), both[1].coverage())[None, :, :, None]


def _is_global(both: Sequence[Sweep]) -> bool:
    return all(sweep.steps == 1 and sweep.coverage()[0] == sweep.size for sweep in both)


def _has_kernel(both: Sequence[Sweep]) -> bool:
    """LiteRT's pools have no dilation, and XNNPACK's no window of one element."""
    return all(sweep.dilation == 1 for sweep in both) and any(sweep.window > 1 for sweep in both)


def _pooled(b: Builder, op_type: str, x: Tensor, both: Sequence[Sweep], mode: str) -> Term:
    window = {"filter_height": both[0].window, "filter_width": both[1].window}
    strides = {"stride_h": both[0].stride, "stride_w": both[1].stride}
    return Term(b, b.op(op_type, x, out=None, padding=mode, **window, **strides))


def _average(x: Term, both: Sequence[Sweep]) -> Term:
    if _is_global(both):
        return reduced(x, "MEAN", [1, 2])
    if _has_kernel(both) and (mode := padding_mode(both)):
        return _pooled(x.builder, "AVERAGE_POOL_2D", x.tensor, both, mode)
    return _sums(x, both) * (1 / np.maximum(_coverage(both), 1))


def _sums(x: Term, both: Sequence[Sweep]) -> Term:
    if _is_global(both):
        return reduced(x, "SUM", [1, 2])
    b = x.builder
    ones = b.constant(np.ones((1, both[0].window, both[1].window, x.tensor.shape[3]), np.float32))
    return Term(b, convolved(b, x.tensor, ones, both, depthwise=True))


def _maximum(x: Term, both: Sequence[Sweep]) -> Term:
    b, tensor = x.builder, x.tensor
    if _is_global(both):
        return reduced(x, "REDUCE_MAX", [1, 2])
    has_kernel = tensor.dtype is DType.FLOAT32 and _has_kernel(both)
    if has_kernel and (mode := padding_mode(both)):
        return _pooled(b, "MAX_POOL_2D", tensor, both, mode)
    least = -math.inf if tensor.dtype.is_float else tensor.dtype.limits[0]
    if value_range(tensor)[0] >= 0:
        least = 0  # XNNPACK pads with nothing else
    tensor = padded_with(b, tensor, explicit_padding(both), b.constant(least, tensor.dtype))
    if has_kernel:
        return _pooled(b, "MAX_POOL_2D", tensor, both, "VALID")
    for axis, sweep in enumerate(both, 1):
        met = taps(b, tensor, axis, sweep.window, sweep.stride, sweep.dilation, sweep.steps)
        tensor = combined(b, "MAXIMUM", met)
    return Term(b, tensor)
