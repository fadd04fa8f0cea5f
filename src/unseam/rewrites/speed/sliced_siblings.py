"""Doing once, on a whole tensor, what the graph does to several slices of it."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from unseam.ir import ABSENT, Builder, DType, Op, Shape, Tensor, opset
from unseam.rewrites.fusion.regrouping import has_one_answer
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_BINARY = opset.names("ADD DIV MAXIMUM MINIMUM MUL SUB")
_KEEPING_AXES = {"FULLY_CONNECTED": {"keep_num_dims": True}}
_MOST_SLICES = 256  # searched for siblings, which keeps rewriting linear


class _Part(NamedTuple):
    """A slice of `whole`. The other fields leave out the whole's axes of size 1."""

    whole: Tensor
    shape: Shape
    begin: Shape
    size: Shape


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _part(x: Tensor) -> _Part | None:
    op = x.producer
    if op and op.type in opset.RESHAPES:
        keeps_axes = _without_ones(op.inputs[0].shape) == _without_ones(x.shape)
        op = op.inputs[0].producer if keeps_axes else None
    if op is None or op.type != "SLICE" or (begin := op["begin"].ints()) is None:
        return None
    whole = op.inputs[0]
    if whole.is_dynamic or op.output.is_dynamic or whole.dtype is not DType.FLOAT32:
        return None
    axes = [axis for axis, size in enumerate(whole.shape) if size != 1]
    fields = (tuple(each[axis] for axis in axes) for each in (whole.shape, begin, op.output.shape))
    return _Part(whole, *fields)


def _parts(op: Op) -> list[_Part] | None:
    """The slices that the op works on, if it works on the same one of each operand."""
    data = op.inputs[:1] if op.type == "FULLY_CONNECTED" else op.inputs
    parts = [part for tensor in data if (part := _part(tensor))]
    if len(parts) < len(data) or len({part[1:] for part in parts}) != 1:
        return None
    if op.type != "FULLY_CONNECTED":
        return parts if all(tensor.size == op.output.size for tensor in data) else None
    # Integer weights are left alone: their kernel picks a scale from the rows that it sees.
    has_whole_rows = parts[0].whole.shape[-1:] == parts[0].size[-1:] == op.weights.shape[1:]
    is_stored = all(tensor.is_constant or tensor is ABSENT for tensor in op.inputs[1:])
    return parts if has_whole_rows and is_stored and op.weights.dtype.is_float else None


def _does_the_same(a: Op, b: Op) -> bool:
    weights = a.inputs[1:] == b.inputs[1:] or a.type != "FULLY_CONNECTED"
    return a.type == b.type and a.options == b.options and weights


def _readers(x: Tensor) -> Iterator[Op]:
    """The ops that read `x`, or a reshape of it."""
    for op in x.consumers:
        yield from op.output.consumers if op.type in opset.RESHAPES else [op]


def _later_siblings(op: Op) -> list[Op]:
    parts = need(_parts(op), "it does not work on a slice")
    wholes, siblings = [part.whole for part in parts], []
    for cut in islice(wholes[0].consumers, _MOST_SLICES):
        for other in _readers(cut.output) if cut.type == "SLICE" else ():
            is_alike = other is not op and _does_the_same(op, other)
            if is_alike and [part.whole for part in _parts(other) or ()] == wholes:
                require(other.position > op.position, "an earlier op stands for it")
                siblings.append(other)
    require(siblings, "no other slice is treated alike")
    return sorted(set(siblings), key=lambda other: other.position)


@rewrite(
    "merge-sliced-ops",
    Exactness.ROUNDING,
    on=(opset.UNARY - {"LOGICAL_NOT"}) | _BINARY | {"FULLY_CONNECTED"},
    order=15,
    together=_later_siblings,
    exact_if=has_one_answer,
    examples=[
        Example(
            "xnnpack",
            """
            x = f32[3, 16]; w = const(f32[64, 16])
            FULLY_CONNECTED(SLICE(x, [0, 0], [1, 16]), w)
            FULLY_CONNECTED(SLICE(x, [1, 0], [1, 16]), w)
            FULLY_CONNECTED(SLICE(x, [2, 0], [1, 16]), w)
            """,
        ),
        Example(
            "xnnpack",
            """
            i, f, g, o = SPLIT(1, f32[1, 32], num_splits=4)
            MUL(LOGISTIC(o), ADD(MUL(LOGISTIC(i), TANH(g)), MUL(LOGISTIC(f), f32[1, 8])))
            """,
        ),
    ],
)
def merge_sliced_ops(op: Op, b: Builder, context: Context) -> Tensor:
    """Do an op once on a whole tensor, where the graph does it to several slices.

        f(x[0]), f(x[1]), ...  ->  f(x)[0], f(x)[1], ...

    In an unrolled recurrent network this merges the gates' activations, and turns the input
    projection of every step into one matrix product.
    """
    parts = need(_parts(op), "it does not work on a slice")
    whole, _, begin, size = parts[0]
    if op.type == "FULLY_CONNECTED":
        size = (*size[:-1], op.output.shape[-1])
    data = [b.reshape(part.whole, whole.shape) for part in parts]
    # Each sibling builds this op, and share-duplicates keeps one.
    done = b.again(op, *data, *op.inputs[len(data) :], **_KEEPING_AXES.get(op.type, {}))
    axes = [axis for axis, length in enumerate(whole.shape) if length != 1]
    starts, lengths = [0] * done.rank, list(done.shape)
    for axis, start, length in zip(axes, begin, size, strict=True):
        starts[axis], lengths[axis] = start, length
    return b.reshape(b.slice(done, starts, lengths), op.output.shape)
