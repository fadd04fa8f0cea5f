"""Applying a rewrite for static shapes to an op with one open dimension, such as a Keras batch.

The rewrite sees that dimension as a symbol; see `ir.open_size`. It declines if it needs the number,
or would store it anywhere but where an op can say "whatever is there".
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from unseam.ir import Builder, Op, Shape, Tensor
from unseam.ir.builder import Operand
from unseam.ir.open_size import SizeIsOpen, declared_tensor, is_open, open_shape, signature_of
from unseam.ir.shapes import output_shapes
from unseam.ir.validate import OPERAND_ERRORS
from unseam.rewrites.rewrite import NotApplicable, require

Built: TypeAlias = tuple[list[Op], list[Tensor]]
"""New ops, and the tensors that replace the old op's outputs."""

DYNAMIC = "its shape is dynamic; --allow static-shapes pins it"

_MOST_TRACED = 128  # ops searched for the common source of two open dimensions


def at_any_size(op: Op, build: Callable[[Op, Builder], Built]) -> Built:
    dynamic = [tensor for tensor in op.inputs if tensor.is_dynamic]
    require(dynamic and all(tensor.is_dynamic for tensor in op.outputs), DYNAMIC)
    require(all((tensor.signature or ()).count(-1) <= 1 for tensor in op.tensors), DYNAMIC)
    symbolic = _with_open_sizes(op, _traced(dynamic))
    if symbolic is None:
        raise NotApplicable(DYNAMIC)
    try:
        ops, results = build(symbolic, _OpenBuilder())
        require([y.shape for y in results] == [y.shape for y in symbolic.outputs], DYNAMIC)
    except (SizeIsOpen, AttributeError, TypeError):  # the last two, for what only an int can do
        raise NotApplicable(DYNAMIC) from None
    b, real = Builder(), dict(zip(symbolic.inputs, op.inputs, strict=True))
    _add_as_declared(b, ops, real)
    for result, old in zip(results, op.outputs, strict=True):
        if result.producer in ops:
            real[result].shape = old.shape  # what a file declares there is only a placeholder
    return b.ops, [real.get(result, result) for result in results]


def with_open_size(
    b: Builder, alike: Sequence[Tensor], build: Callable[[Builder, Sequence[Tensor]], list[Tensor]]
) -> list[Tensor]:
    """What `build` makes of tensors that are all of one shape, which may have an open dimension."""
    if not alike[0].is_dynamic:
        return build(b, alike)
    require((alike[0].signature or ()).count(-1) == 1, DYNAMIC)
    shape, draft = open_shape(alike[0]), _OpenBuilder()
    real = {tensor.like(shape): tensor for tensor in alike}
    try:
        results = build(draft, list(real))
    except SizeIsOpen:
        raise NotApplicable(DYNAMIC) from None
    _add_as_declared(b, draft.ops, real)
    return [real[result] for result in results]


def _add_as_declared(b: Builder, ops: Sequence[Op], real: dict[Tensor, Tensor]) -> None:
    """`real` gains the tensor, as a file would hold it, for each one that the ops write."""
    for new in ops:
        require(not _holds_open_size(list(new.options.values())), DYNAMIC)
        real |= {tensor: declared_tensor(tensor.like(tensor.shape)) for tensor in new.outputs}
        b.add(new.copy((real.get(t, t) for t in new.inputs), map(real.__getitem__, new.outputs)))


def _traced(tensors: Sequence[Tensor]) -> dict[Tensor, Shape]:
    """Shapes in which the open dimensions that come from one source share a symbol."""
    ops: list[Op] = []
    sources = set(tensors)
    while len(sources) > 1 and len(ops) < _MOST_TRACED:
        makers = [tensor.producer for tensor in sources if tensor.producer]
        if not makers:
            break
        ops.append(max(makers, key=lambda maker: maker.position))
        sources = sources - set(ops[-1].outputs) | {t for t in ops[-1].inputs if t.is_dynamic}
    shapes = {tensor: open_shape(tensor) for tensor in sources}
    for op in reversed(ops):
        inferred = _with_open_sizes(op, shapes)
        known = [y.shape for y in inferred.outputs] if inferred else map(open_shape, op.outputs)
        shapes.update(zip(op.outputs, known, strict=True))
    return shapes


def _with_open_sizes(op: Op, shapes: dict[Tensor, Shape]) -> Op | None:
    """A copy of the op outside its graph, so that a rewrite sees no dynamic neighbour.

    None if the shapes of its results do not follow, or are not those that the file declares.
    """
    operands = {x: x.like(shapes[x]) for x in op.inputs if x.is_dynamic}
    copy = op.copy((operands.get(x, x) for x in op.inputs), op.outputs)
    with suppress(SizeIsOpen, *OPERAND_ERRORS):
        found = output_shapes(copy)
        if list(map(signature_of, found)) == [y.signature or y.shape for y in op.outputs]:
            copy.outputs = tuple(map(Tensor.like, op.outputs, found))
            copy.graph = op.graph
            return copy
    return None


def _holds_open_size(value: object) -> bool:
    return any(map(_holds_open_size, value)) if isinstance(value, list | tuple) else is_open(value)


class _OpenBuilder(Builder):
    """Writes reshapes and slices so that they leave the open dimension to LiteRT."""

    def multi(
        self, op_type: str, *inputs: Operand, out: Sequence[Tensor] | None = None, **options: Any
    ) -> list[Tensor]:
        match op_type, inputs:
            case "RESHAPE", (Tensor() as x, [*shape]) if _holds_open_size(x.shape):
                # LiteRT divides by the other sizes to find the open one.
                require(sum(map(is_open, shape)) == 1 and 0 not in shape, DYNAMIC)
                require(x.like(tuple(shape)).size == x.size, DYNAMIC)
                inputs = x, signature_of(tuple(shape))
            case "SLICE", (Tensor() as x, [*begin], [*sizes]) if _holds_open_size(sizes):
                # Unlike SLICE, STRIDED_SLICE is sized on loading.
                end = [start + size for start, size in zip(begin, sizes, strict=True)]
                return self.multi("STRIDED_SLICE", x, begin, end, [1] * x.rank, out=out)
            case "STRIDED_SLICE", (Tensor() as x, begin, [*end], strides) if _holds_open_size(end):
                axes = [axis for axis, stop in enumerate(end) if is_open(stop)]
                require(not options and all(end[axis] == x.shape[axis] for axis in axes), DYNAMIC)
                inputs = x, begin, [1 if is_open(stop) else stop for stop in end], strides
                options = {"end_mask": sum(1 << axis for axis in axes)}
        return super().multi(op_type, *inputs, out=out, **options)
