"""Applying a rewrite for static shapes to an op with one open dimension, such as a Keras batch.

The rewrite is run at two sizes. If it builds the same ops both times, and the size shows only where
an op can say "whatever is there", then those ops hold at every size.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from unseam.ir import Builder, Op, Tensor
from unseam.ir.shapes import output_shapes
from unseam.rewrites.rewrite import NotApplicable, require

Built: TypeAlias = tuple[list[Op], list[Tensor]]
"""New ops, and the tensors that replace the old op's outputs."""

DYNAMIC = "its shape is dynamic; --allow static-shapes pins it"

_SMALL, _LARGE = 7, 11  # primes, so that no rewrite finds a shortcut for both


def at_any_size(op: Op, build: Callable[[Op], Built]) -> Built:
    dynamic = [tensor for tensor in op.inputs if tensor.is_dynamic]
    require(dynamic and all(tensor.is_dynamic for tensor in op.outputs), DYNAMIC)
    require(all((tensor.signature or ()).count(-1) <= 1 for tensor in op.tensors), DYNAMIC)
    small, large = _pinned(op, _SMALL), _pinned(op, _LARGE)
    (ops, results), (other_ops, other_results) = build(small), build(large)
    require(list(map(_form, ops)) == list(map(_form, other_ops)), DYNAMIC)
    require(all(map(_same_data, results, other_results)), DYNAMIC)
    first = dynamic[0]
    declared = first.shape[(first.signature or ()).index(-1)]
    b, real = Builder(), dict(zip(small.inputs, op.inputs, strict=True))
    for new, twin in zip(ops, other_ops, strict=True):
        for tensor, other in zip(new.outputs, twin.outputs, strict=True):
            real[tensor] = _opened(tensor, other, declared)
        _add_opened(
            b, new, twin, [real.get(t, t) for t in new.inputs], [real[t] for t in new.outputs]
        )
    for result, old in zip(results, op.outputs, strict=True):
        if result.producer in ops and real[result].signature == old.signature:
            real[result].shape = old.shape  # what a file declares there is only a placeholder
    return b.ops, [real.get(result, result) for result in results]


def _pinned(op: Op, size: int) -> Op:
    """A copy of the op outside its graph, so that a rewrite sees no dynamic neighbour."""
    static = {
        x: x.like(tuple(size if n < 0 else n for n in x.signature or ()))
        for x in op.inputs
        if x.is_dynamic
    }
    copy = op.copy((static.get(x, x) for x in op.inputs), op.outputs)
    try:
        shapes = output_shapes(copy)
    except ValueError:
        raise NotApplicable(DYNAMIC) from None
    copy.outputs = tuple(y.like(shape) for y, shape in zip(op.outputs, shapes, strict=True))
    copy.graph = op.graph
    return copy


def _form(op: Op) -> object:
    return op.type, op.options, [tensor.rank for tensor in op.inputs + op.outputs]


def _same_data(small: Tensor, large: Tensor) -> bool:
    """Computed tensors have none."""
    return small is large or small.data == large.data


def _opened(small: Tensor, large: Tensor, declared: int) -> Tensor:
    sizes = list(zip(small.shape, large.shape, strict=True))
    require(all(a == b or a * _LARGE == b * _SMALL for a, b in sizes), DYNAMIC)
    opened = small.like(tuple(a if a == b else a // _SMALL * declared for a, b in sizes))
    if small.shape != large.shape:
        opened.signature = tuple(a if a == b else -1 for a, b in sizes)
    return opened


def _add_opened(
    b: Builder, new: Op, twin: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    x, y = inputs[0], outputs[0]
    if new.type == "RESHAPE" and y.signature:
        require(y.signature.count(-1) == 1, DYNAMIC)
        b.op("RESHAPE", x, y.signature, out=y)
    elif new.type in ("SLICE", "STRIDED_SLICE") and x.is_dynamic:
        _add_slice(b, new, twin, x, y)
    else:
        require(all(map(_same_data, new.inputs, twin.inputs)), DYNAMIC)
        b.add(new.copy(inputs, outputs))


def _add_slice(b: Builder, new: Op, twin: Op, x: Tensor, y: Tensor) -> None:
    """A slice that takes all of the open axis. Unlike SLICE, STRIDED_SLICE is sized on loading."""
    axis = (x.signature or ()).index(-1)
    is_whole = all(
        op.output.shape[axis : axis + 1] == op.inputs[0].shape[axis : axis + 1]
        for op in (new, twin)
    )
    starts, other_starts = new.inputs[1].ints(), twin.inputs[1].ints()
    strides = new.inputs[3].ints() if new.type == "STRIDED_SLICE" else [1] * x.rank
    require(is_whole and starts == other_starts and not any(new.options.values()), DYNAMIC)
    require(starts and strides and min(starts) >= 0 and min(strides) > 0, DYNAMIC)
    assert starts and strides
    spans = zip(starts, y.shape, strides, strict=True)
    ends = [start + (count - 1) * stride + 1 for start, count, stride in spans]
    b.op("STRIDED_SLICE", x, starts, ends, strides, out=y, end_mask=1 << axis)
