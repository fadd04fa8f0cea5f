"""Casts and linear quantisation."""

import math

import numpy as np

from unseam.ir import DType, Quantization, Shape, Tensor
from unseam.ir.shapes import padded_to_rank, with_dim
from unseam.lowering.movement import spread
from unseam.lowering.terms import Term
from unseam.webnn.lowering import integers
from unseam.webnn.lowering.data_types import STORED, WIDENED, is_float, limits
from unseam.webnn.lowering.held import Held, plain
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node, Value

_BYTES = (DType.INT8, DType.UINT8)
_BEYOND_32_BITS = 2.0**40


@lowers("cast")
def cast(node: Node, scope: Scope) -> Held:
    (value,), wanted = node.inputs, node.outputs[0].data_type
    source, stored = value.data_type, STORED[wanted]
    tensor, order = scope.held(value)
    if source == wanted:
        return Held(tensor, order)
    if tensor.dtype in (*_BYTES, DType.BOOL) and is_float(wanted):
        return Held(scope.b.cast(tensor, DType.FLOAT32), order)
    x = Term(scope.b, scope.rounded(value).tensor)
    if is_float(wanted):
        x = integers.to_float(x, source).cast(stored)
    elif not is_float(source):
        x = integers.wrapped(x.cast(WIDENED[stored]), wanted)
    elif wanted == "uint64":
        x = integers.float_to_uint64(x)
    else:
        x = x.cast(stored)
    return Held(x.tensor, order)


@lowers("quantizeLinear")
def quantize(node: Node, scope: Scope) -> Held:
    data_type = node.outputs[0].data_type
    (x, scale, zero), order = scope.aligned(
        [scope.as_held(node.inputs[0]), *_parameters(node, scope)]
    )
    steps = (x / scale).op("ROUND")
    if zero.tensor.dtype is DType.INT64:
        steps = steps.clipped(-_BEYOND_32_BITS, _BEYOND_32_BITS).cast(DType.INT64)
    levels = (steps + zero).clipped(*limits(data_type))
    return Held(scope.b.cast(levels.tensor, STORED[data_type]), order)


@lowers("dequantizeLinear")
def dequantize(node: Node, scope: Scope) -> Held:
    tensor, own = scope.held(node.inputs[0])
    scales, zeros = _parameters(node, scope)
    levels = Held(scope.b.cast(tensor, zeros.tensor.dtype), own)
    (x, scale, zero), order = scope.aligned([levels, scales, zeros])
    real = ((x - zero).cast(DType.FLOAT32) * scale).tensor
    if tensor.is_constant and own == order and (quantization := _as_litert_has_it(node, own)):
        compact = tensor.copy()
        compact.quantization = quantization
        scope.quantised[real] = compact
    return Held(real, order)


def _parameters(node: Node, scope: Scope) -> tuple[Held, Held]:
    """The scale and the zero point, ready to broadcast. Float32 counts bytes exactly."""
    x, scale, zero = node.inputs
    exact = DType.FLOAT32 if STORED[zero.data_type] in _BYTES else DType.INT64
    zeros = scope.read(zero)
    known = zeros.value
    zeros = scope.b.cast(zeros, exact) if known is None else scope.b.constant(known, exact)
    return _by_blocks(scope, scope.read(scale), x.shape), _by_blocks(scope, zeros, x.shape)


def _by_blocks(scope: Scope, x: Tensor, shape: Shape) -> Held:
    """Each element repeated over its block of `shape`. An axis of one is left to broadcast."""
    b = scope.b
    x = b.reshape(x, padded_to_rank(x.shape, len(shape)))
    for axis, (blocks, size) in enumerate(zip(x.shape, shape, strict=True)):
        if blocks not in (1, size):
            view = math.prod(x.shape[: axis + 1]), 1, math.prod(x.shape[axis + 1 :])
            repeated = spread(b, b.reshape(x, view), with_dim(view, 1, size // blocks))
            x = b.reshape(repeated, with_dim(x.shape, axis, size))
    return plain(x)


def _as_litert_has_it(node: Node, order: tuple[int, ...]) -> Quantization | None:
    """The parameters of 8-bit levels, if they are known and vary along one axis at most."""
    x, scale, zero = node.inputs
    if STORED[x.data_type] not in _BYTES or scale.constant is None or zero.constant is None:
        return None
    varying = _varying_axes(scale, len(x.shape))
    if len(varying) > 1 or any(scale.constant.size != x.shape[axis] for axis in varying):
        return None
    if not (np.isfinite(scale.constant) & (scale.constant > 0)).all():
        return None
    axis = order.index(varying[0]) if varying else 0
    return Quantization.affine(scale.constant, zero.constant.ravel(), axis)


def _varying_axes(value: Value, rank: int) -> list[int]:
    return [axis for axis, size in enumerate(padded_to_rank(value.shape, rank)) if size != 1]
