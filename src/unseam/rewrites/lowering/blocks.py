"""Small pieces that many lowerings are built from."""

import math
from collections.abc import Sequence

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Quantization, Shape, Tensor
from unseam.ir.shapes import padded_to_rank, with_dim
from unseam.ir.values import real_value
from unseam.rewrites.lowering.broadcast_to import tiled
from unseam.rewrites.rewrite import Context, need, require
from unseam.targets.common import element_type

MOST_SCRATCH_ELEMENTS = 2**22
"""How large a tensor a lowering may add that the original op did not need."""

_MOST_STORED = 2**14  # elements of a constant that is repeated without asking whether that pays


def require_one_scale(*tensors: Tensor) -> None:
    simple = all(t.quantization is None or t.quantization.per_tensor for t in tensors)
    require(simple, "it is quantised per axis")


def require_modest(elements: int) -> None:
    require(elements <= MOST_SCRATCH_ELEMENTS, f"it would need a tensor of {elements:,} elements")


def require_usable_type(op: Op, context: Context) -> None:
    """Another form of a layer is no use to targets that refuse its element type."""
    verdicts = [{finding.code for finding in target.findings(op)} for target in context.targets]
    objections = [codes for codes in verdicts if codes]
    hopeless = objections and all(element_type.code in codes for codes in objections)
    require(not hopeless, "its element type is refused in any form")


def is_float32(op: Op) -> bool:
    return all(x.dtype is DType.FLOAT32 for x in (op.inputs[0], op.output))


def as_float32(b: Builder, x: Tensor) -> Tensor:
    """The real values of a quantised or float tensor."""
    if x.is_constant and x.dtype is not DType.FLOAT32 and (value := real_value(x)) is not None:
        return b.constant(value, DType.FLOAT32)
    return b.dequantize(x) if x.quantization and x.dtype.is_integer else b.cast(x, DType.FLOAT32)


def stored_like(b: Builder, x: Tensor, like: Tensor) -> Tensor:
    """Real values in the type and quantisation of `like`."""
    quantised = like.quantization and like.dtype.is_integer
    return b.quantize(x, like) if quantised else b.cast(x, like.dtype)


def as_int32(b: Builder, x: Tensor) -> Tensor:
    if x.dtype is not DType.INT32 and (value := x.value) is not None:
        return b.constant(value.astype(np.int32))
    return b.cast(x, DType.INT32)


def flipped(b: Builder, x: Tensor) -> Tensor:
    """Each matrix transposed."""
    return b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def zero_bias(b: Builder, x: Tensor, weights: Tensor, units: int) -> Tensor:
    """The bias that changes nothing, as a layer with these operands stores it."""
    if x.dtype is DType.FLOAT32:
        return b.constant(np.zeros(units, np.float32))
    require(x.dtype in (DType.INT8, DType.UINT8), f"it computes in {x.dtype}")
    first, second = (need(t.quantization, "it has no scale") for t in (x, weights))
    require(first.per_tensor and not second.scheme, "it is quantised in blocks or per axis")
    return b.constant([0] * units, DType.INT32, Quantization.affine(first.scale * second.scale))


def spread(b: Builder, x: Tensor, shape: Shape) -> Tensor:
    """`x` broadcast to `shape`."""
    if (value := x.value) is not None and x.shape != shape and math.prod(shape) <= _MOST_STORED:
        return b.constant(np.broadcast_to(value, shape), x.dtype, x.quantization)
    return tiled(b, b.reshape(x, padded_to_rank(x.shape, len(shape))), shape)


def counting(shape: Shape, axis: int) -> Array:
    """0, 1, 2 and so on along one axis of `shape`, with size 1 on the others."""
    count = shape[axis]
    return np.arange(count, dtype=np.int32).reshape(with_dim((1,) * len(shape), axis, count))


def take(b: Builder, x: Tensor, axis: int, positions: Tensor | Array) -> Tensor:
    """The elements at a vector of positions along one axis."""
    if not isinstance(positions, Tensor):
        if np.array_equal(positions, np.arange(x.shape[axis])):
            return x
        positions = b.constant(positions, DType.INT32)
    return b.op("GATHER", x, b.reshape(positions, [positions.size]), axis=axis)


def take_rows(b: Builder, x: Tensor, axes: int, rows: Tensor | Array) -> Tensor:
    """Look up `rows` in `x` with its leading `axes` merged. The result is [1, 1, rows, rest]."""
    view = 1, 1, math.prod(x.shape[:axes]), math.prod(x.shape[axes:])
    return take(b, b.reshape(x, view), 2, rows)


def padded_with(b: Builder, x: Tensor, pads: Sequence[Sequence[int]], value: Tensor) -> Tensor:
    """`x` with a scalar before and after each axis. Negative amounts cut instead."""
    added = np.maximum(pads, 0).tolist()
    if (known := real_value(value)) is not None and not known.any():
        x = b.pad(x, added)
    elif np.any(added):
        x = b.op("PADV2", x, added, value)
    cuts = np.maximum(np.negative(pads), 0)
    return b.slice(x, cuts[:, 0].tolist(), (x.shape - cuts.sum(axis=1)).tolist())


def interleaved(b: Builder, x: Tensor, axis: int, gap: int, value: Tensor) -> Tensor:
    """`x` with `gap` copies of a scalar between neighbours along one axis."""
    size = x.shape[axis]
    if not gap or size == 1:
        return x
    view = math.prod(x.shape[:axis]), size, 1, math.prod(x.shape[axis + 1 :])
    spaced = padded_with(b, b.reshape(x, view), [(0, 0), (0, 0), (0, gap), (0, 0)], value)
    whole = b.reshape(spaced, with_dim(x.shape, axis, size * (gap + 1)))
    return b.narrow(whole, axis, 0, whole.shape[axis] - gap)
