"""Resampling over any two axes."""

import numpy as np

from unseam.ir import DType
from unseam.lowering.movement import take
from unseam.lowering.orders import permuted
from unseam.webnn.lowering.held import Held
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node


@lowers("resample2d")
def resample(node: Node, scope: Scope) -> Held:
    b, (value,), shape = scope.b, node.inputs, node.outputs[0].shape
    axes, (x, own) = sorted(node.options["axes"]), scope.as_held(value)
    if shape == value.shape:
        return Held(x, own)
    nearest = node.options["mode"] == "nearest-neighbor"
    # Halfway between two elements WebNN takes the first, and LiteRT the second.
    if nearest and any(shape[axis] % value.shape[axis] for axis in axes):
        for axis in axes:
            size, wanted = value.shape[axis], shape[axis]
            positions = ((2 * np.arange(wanted) + 1) * size - 1) // (2 * wanted)
            x = take(b, x, own.index(axis), positions)
        return Held(x, own)
    batch, channels = (axis for axis in range(4) if axis not in axes)
    order = (batch, *axes, channels)
    real = b.cast(scope.read(value, order), DType.FLOAT32)
    op_type = "RESIZE_NEAREST_NEIGHBOR" if nearest else "RESIZE_BILINEAR"
    y = b.op(op_type, real, permuted(shape, order)[1:3], half_pixel_centers=True)
    return Held(y if x.dtype.is_float else b.cast(b.op("ROUND", y), x.dtype), order)
