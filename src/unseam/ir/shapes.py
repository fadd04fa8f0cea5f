"""Output shapes and types of ops whose inputs are static."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from unseam.ir import opset
from unseam.ir.dtypes import DType, Shape
from unseam.ir.graph import Op
from unseam.ir.open_size import broadcast_size
from unseam.ir.tensor import Tensor

_LARGEST_SIZE = 2**31 - 1  # which converters write for "to the end"


class CannotInfer(ValueError):
    """The op has no rule here, or its shape depends on run-time values."""


def _ints(tensor: Tensor) -> list[int]:
    values = tensor.ints()
    if values is None:
        raise CannotInfer(f"{tensor!r} is not constant")
    return values


def is_sized(tensor: Tensor) -> bool:
    """Whether its shape can be trusted. A computed tensor of unknown rank looks like a scalar."""
    ranked = tensor.shape or not tensor.producer or tensor.residue.get("has_rank", True)
    return bool(ranked) and not tensor.is_dynamic


def recurrent_batch(op: Op) -> int:
    """How many sequences a fused recurrent op works on."""
    x = op.inputs[0]
    return x.shape[1 if x.rank == 3 and op.options.get("time_major", True) else 0]


def with_dim(shape: Sequence[int], axis: int, *sizes: int) -> Shape:
    """`shape` with one dimension replaced by any number of others."""
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def with_new_dim(shape: Sequence[int], axis: int, size: int) -> Shape:
    axis %= len(shape) + 1
    return (*shape[:axis], size, *shape[axis:])


def padded_to_rank(shape: Sequence[int], rank: int) -> Shape:
    """`shape` as broadcasting sees it: with leading ones."""
    return (1,) * (rank - len(shape)) + tuple(shape)


def window_count(size: int, window: int, stride: int, padding: str, dilation: int = 1) -> int:
    reach = 1 if padding == "SAME" else (window - 1) * dilation + 1
    return (size - reach) // stride + 1


def same_padding(size: int, window: int, stride: int, dilation: int = 1) -> tuple[int, int]:
    """The padding before and after that SAME implies."""
    covered = (window_count(size, window, stride, "SAME") - 1) * stride + (window - 1) * dilation
    total = max(covered + 1 - size, 0)
    return total // 2, total - total // 2


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    axes = zip(*(padded_to_rank(shape, rank) for shape in shapes), strict=True)
    return tuple(reduce(broadcast_size, sizes) for sizes in axes)


def reshaped(old: Shape, new: Sequence[int]) -> Shape:
    """`new`, with its -1 worked out."""
    known = math.prod(size for size in new if size != -1)
    return tuple(math.prod(old) // known if size == -1 else size for size in new)


class Slicing(NamedTuple):
    """A STRIDED_SLICE with its masks resolved: the elements taken from each input axis."""

    ranges: list[range]
    shape: Shape


def strided_slicing(op: Op) -> Slicing:
    spans, shape = strided_spans(op)
    sizes = zip(spans, op.inputs[0].shape, strict=True)
    return Slicing([range(size) if span is None else span for span, size in sizes], shape)


def strided_spans(op: Op) -> tuple[list[range | None], Shape]:
    """As `strided_slicing`, but with None for an axis that is kept as it is at any size."""
    shape = op.inputs[0].shape
    begins, ends, strides = map(_ints, op.inputs[1:4])

    def flagged(mask: str, position: int) -> bool:
        return bool(op.options[mask + "_mask"] >> position & 1)

    spans: list[range | None] = []
    result: list[int] = []

    def keep_whole(count: int) -> None:
        for size in shape[len(spans) : len(spans) + count]:
            spans.append(None)
            result.append(size)

    for i, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        start = None if flagged("begin", i) else begin
        if flagged("ellipsis", i):
            later = sum(not flagged("new_axis", j) for j in range(i + 1, len(begins)))
            keep_whole(len(shape) - len(spans) - later)
        elif flagged("new_axis", i):
            result.append(1)
        elif flagged("shrink_axis", i):
            spans.append(range(shape[len(spans)])[start::stride][:1])
        elif not start and stride == 1 and (flagged("end", i) or end == _LARGEST_SIZE):
            result.append(shape[len(spans)])
            spans.append(None)
        else:
            rest = range(shape[len(spans)])[start::stride]
            # An offset counts from where the slice starts, once that is within the axis.
            stop = None if flagged("end", i) else end + rest.start * op.options["offset"]
            spans.append(span := range(shape[len(spans)])[start:stop:stride])
            result.append(len(span))
    keep_whole(len(shape))
    return spans, tuple(result)


def _broadcast(op: Op) -> Shape:
    return broadcast_shapes(*(tensor.shape for tensor in op.inputs))


def _reshape(op: Op) -> Shape:
    return reshaped(_shape(op), _ints(op.inputs[1]) if op.optional(1) else op.options["new_shape"])


def _squeeze(op: Op) -> Shape:
    x = op.inputs[0]
    axes = {axis % x.rank for axis in op.options["squeeze_dims"] or range(x.rank)}
    return tuple(size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes)


def _reduce(op: Op) -> Shape:
    x = op.inputs[0]
    axes = {axis % max(x.rank, 1) for axis in _ints(op.inputs[1])}
    if op.options.get("keep_dims"):
        return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return tuple(size for axis, size in enumerate(x.shape) if axis not in axes)


def _pad(op: Op) -> Shape:
    pads = _ints(op.inputs[1])
    return tuple(n + pads[2 * i] + pads[2 * i + 1] for i, n in enumerate(op.inputs[0].shape))


def _slice(op: Op) -> Shape:
    spans = zip(op.inputs[0].shape, _ints(op.inputs[1]), _ints(op.inputs[2]), strict=True)
    return tuple(whole - begin if size == -1 else size for whole, begin, size in spans)


def _windows(op: Op, window: Sequence[int], channels: int) -> Shape:
    options, shape = op.options, op.inputs[0].shape
    counts = [
        window_count(
            size,
            extent,
            options[f"stride_{axis}"],
            options["padding"],
            options.get(f"dilation_{axis}_factor", 1),
        )
        for axis, size, extent in zip("dhw"[-len(window) :], shape[1:-1], window, strict=True)
    ]
    return (shape[0], *counts, channels)


def _pool(op: Op) -> Shape:
    window = op.options["filter_height"], op.options["filter_width"]
    return _windows(op, window, op.inputs[0].shape[3])


def _fully_connected(op: Op) -> Shape:
    x, (units, depth) = op.inputs[0], op.inputs[1].shape
    return (*x.shape[:-1], units) if op.options["keep_num_dims"] else (x.size // depth, units)


def _batch_matmul(op: Op) -> Shape:
    a, b = (tensor.shape for tensor in op.inputs)
    rows, columns = a[-1 if op.options["adj_x"] else -2], b[-2 if op.options["adj_y"] else -1]
    return (*broadcast_shapes(a[:-2], b[:-2]), rows, columns)


def _gather(op: Op) -> Shape:
    x, indices = op.inputs
    return with_dim(x.shape, op.options["axis"], *indices.shape[op.options["batch_dims"] :])


def _concatenation(op: Op) -> Shape:
    axis = op.options["axis"]
    return with_dim(op.inputs[0].shape, axis, sum(tensor.shape[axis] for tensor in op.inputs))


def _blocks(op: Op) -> Shape:
    (n, h, w, c), block = op.inputs[0].shape, op.options["block_size"]
    if op.type == "DEPTH_TO_SPACE":
        return n, h * block, w * block, c // block**2
    return n, h // block, w // block, c * block**2


def _batch_blocks(op: Op) -> Shape:
    (batch, *rest), blocks, edges = op.inputs[0].shape, _ints(op.inputs[1]), _ints(op.inputs[2])
    to_batch = op.type == "SPACE_TO_BATCH_ND"
    for i, block in enumerate(blocks):
        edge = edges[2 * i] + edges[2 * i + 1]
        rest[i] = (rest[i] + edge) // block if to_batch else rest[i] * block - edge
    return (batch * math.prod(blocks) if to_batch else batch // math.prod(blocks), *rest)


def _split(op: Op) -> list[Shape]:
    if op.type == "SPLIT":
        (axis,), shape, count = _ints(op.inputs[0]), op.inputs[1].shape, op.options["num_splits"]
        return [with_dim(shape, axis, shape[axis] // count)] * count
    shape, sizes, (axis,) = op.inputs[0].shape, _ints(op.inputs[1]), _ints(op.inputs[2])
    rest = shape[axis] - sum(size for size in sizes if size != -1)
    return [with_dim(shape, axis, rest if size == -1 else size) for size in sizes]


def _range(op: Op) -> Shape:
    (start,), (limit,), (delta,) = map(_ints, op.inputs)
    real = np.float32 if op.inputs[0].dtype is DType.FLOAT32 else float  # as the kernel rounds
    return (math.ceil((real(limit) - real(start)) / real(delta)),)


def _shape(op: Op, position: int = 0) -> Shape:
    return op.inputs[position].shape


_SHAPE_KEEPERS = opset.names(
    """ADD_N CUMSUM DENSIFY DYNAMIC_UPDATE_SLICE FAKE_QUANT L2_NORMALIZATION LOG_SOFTMAX
    LOCAL_RESPONSE_NORMALIZATION MATRIX_SET_DIAG REVERSE_SEQUENCE REVERSE_V2 SOFTMAX ZEROS_LIKE"""
)
_FAMILIES: dict[frozenset[str], Callable[[Op], Shape | list[Shape]]] = {
    opset.ELEMENTWISE: _broadcast,
    _SHAPE_KEEPERS: _shape,
    opset.REDUCTIONS | opset.names("ARG_MAX ARG_MIN"): _reduce,
    opset.POOLS: _pool,
    opset.names("PAD PADV2 MIRROR_PAD"): _pad,
    opset.names("DEPTH_TO_SPACE SPACE_TO_DEPTH"): _blocks,
    opset.names("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND"): _batch_blocks,
    opset.names("SPLIT SPLIT_V"): _split,
    opset.names("FILL TRANSPOSE_CONV CONV_3D_TRANSPOSE"): lambda op: tuple(_ints(op.inputs[0])),
    opset.names("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"): lambda op: (
        _shape(op)[0],
        *_ints(op.inputs[1]),
        _shape(op)[3],
    ),
}
_SHAPES = {op_type: rule for types, rule in _FAMILIES.items() for op_type in types}
_SHAPES |= {
    "BATCH_MATMUL": _batch_matmul,
    "BROADCAST_TO": lambda op: tuple(_ints(op.inputs[1])),
    "CONCATENATION": _concatenation,
    "CONV_2D": lambda op: _windows(op, _shape(op, 1)[1:3], _shape(op, 1)[0]),
    "CONV_3D": lambda op: _windows(op, _shape(op, 1)[:3], _shape(op, 1)[4]),
    "DEPTHWISE_CONV_2D": lambda op: _windows(op, _shape(op, 1)[1:3], _shape(op, 1)[3]),
    "EMBEDDING_LOOKUP": lambda op: _shape(op) + _shape(op, 1)[1:],
    "EXPAND_DIMS": lambda op: with_new_dim(_shape(op), _ints(op.inputs[1])[0], 1),
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": _gather,
    "GATHER_ND": lambda op: _shape(op, 1)[:-1] + _shape(op)[_shape(op, 1)[-1] :],
    "ONE_HOT": lambda op: with_new_dim(_shape(op), op.options["axis"], _ints(op.inputs[1])[0]),
    "PACK": lambda op: with_new_dim(_shape(op), op.options["axis"], len(op.inputs)),
    "RANGE": _range,
    "RANK": lambda op: (),
    "RESHAPE": _reshape,
    "SCATTER_ND": lambda op: tuple(_ints(op.inputs[2])),
    "SELECT": lambda op: _shape(op, 1),
    "SHAPE": lambda op: (op.inputs[0].rank,),
    "SLICE": _slice,
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": lambda op: strided_spans(op)[1],
    "TILE": lambda op: tuple(n * k for n, k in zip(_shape(op), _ints(op.inputs[1]), strict=True)),
    "TOPK_V2": lambda op: [with_dim(_shape(op), -1, _ints(op.inputs[1])[0])] * 2,
    "TRANSPOSE": lambda op: tuple(_shape(op)[axis] for axis in _ints(op.inputs[1])),
    "UNPACK": lambda op: [with_dim(_shape(op), op.options["axis"])] * op.options["num"],
}

_DATA_OPERAND = dict.fromkeys(opset.names("EMBEDDING_LOOKUP FILL SCATTER_ND SELECT SELECT_V2"), 1)
_DATA_OPERAND |= {"SPLIT": 1, "ONE_HOT": 2, "TRANSPOSE_CONV": 2, "CONV_3D_TRANSPOSE": 2}
_TYPE_OPTION = {"ARG_MAX": "output_type", "ARG_MIN": "output_type", "SHAPE": "out_type"}
_TYPE_OPTION |= {"CAST": "out_data_type"}
_FIXED_TYPE = dict.fromkeys(opset.COMPARISONS, DType.BOOL)
_FIXED_TYPE |= {"DEQUANTIZE": DType.FLOAT32, "RANK": DType.INT32}


def data_operand(op: Op) -> Tensor:
    """The input whose elements the op works on, as opposed to axes, sizes or conditions."""
    return op.inputs[_DATA_OPERAND.get(op.type, 0)]


def output_shapes(op: Op) -> list[Shape]:
    if op.type not in _SHAPES:
        raise CannotInfer(f"the output of {op.label} must be declared")
    shapes = _SHAPES[op.type](op)
    return shapes if isinstance(shapes, list) else [shapes]


def infer_outputs(op: Op) -> list[Tensor]:
    """Fresh output tensors. They inherit the data operand's type and quantisation by default."""
    shapes = output_shapes(op)
    if op.type in _FIXED_TYPE:
        return [Tensor("", _FIXED_TYPE[op.type], shapes[0])]
    if op.type in _TYPE_OPTION:
        return [Tensor("", op.options[_TYPE_OPTION[op.type]], shapes[0])]
    if op.type == "TOPK_V2":
        return [op.inputs[0].like(shapes[0]), Tensor("", DType.INT32, shapes[1])]
    return [data_operand(op).like(shape) for shape in shapes]
