"""The arithmetic of shapes, and the outputs of ops whose inputs are static."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from unseam.ir.declaration import DECLARED
from unseam.ir.dtypes import Shape
from unseam.ir.graph import Op
from unseam.ir.open_size import broadcast_size
from unseam.ir.tensor import Tensor

_LARGEST_SIZE = 2**31 - 1  # which converters write for "to the end"


class CannotInfer(ValueError):
    """The op has no rule here, or its shape depends on run-time values."""


def known_ints(tensor: Tensor) -> list[int]:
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


def with_bare_size(
    dynamic: list[Tensor], usual: Mapping[str, Shape], size: int
) -> dict[str, Shape]:
    """A bare size is for every dynamic dimension but the batch, unless there is no other."""
    first_axis = int(any(-1 in (tensor.signature or ())[1:] for tensor in dynamic))
    return {
        tensor.name: tuple(
            size if declared < 0 and axis >= first_axis else usual[tensor.name][axis]
            for axis, declared in enumerate(tensor.signature or ())
        )
        for tensor in dynamic
    }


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
    begins, ends, strides = map(known_ints, (op["begin"], op["end"], op["strides"]))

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


def taken_ranges(op: Op) -> list[range] | None:
    """For each axis, what a slice takes, if that is a known run. None for any other op."""
    x = op.inputs[0]
    if not is_sized(x) or any(tensor.value is None for tensor in op.inputs[1:]):
        return None
    match op.type:
        case "SLICE":
            spans = zip(op["begin"].ints() or (), output_shapes(op)[0], strict=True)
            ranges = [range(begin, begin + size) for begin, size in spans]
        case "STRIDED_SLICE":
            ranges = strided_slicing(op).ranges
        case "GATHER" if op["indices"].size == 1 and not op.options["batch_dims"]:
            index = (op["indices"].ints() or [])[0]
            ranges = [range(size) for size in x.shape]
            ranges[op.options["axis"]] = range(index, index + 1)
        case _:
            return None
    pairs = zip(ranges, x.shape, strict=True)
    return ranges if all(r.step == 1 and 0 <= r.start <= r.stop <= n for r, n in pairs) else None


def data_shape(op: Op) -> Shape:
    return op.data.shape


def stated_shape(op: Op) -> Shape:
    return tuple(known_ints(op["shape"]))


def output_shapes(op: Op) -> list[Shape]:
    if (rule := DECLARED[op.type].shape) is None:
        raise CannotInfer(f"the output of {op.label} must be declared")
    shapes = rule(op)
    return shapes if isinstance(shapes, list) else [shapes]


def infer_outputs(op: Op) -> list[Tensor]:
    """Fresh output tensors. They inherit the data operand's type and quantisation by default."""
    shapes, gives = output_shapes(op), DECLARED[op.type].gives
    outputs = list(map(op.data.like, shapes))
    if gives is not None:
        outputs[-1] = Tensor("", op.options[gives] if isinstance(gives, str) else gives, shapes[-1])
    return outputs
