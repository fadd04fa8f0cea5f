"""Moving a broadcast below the ops that would do the same work for every copy."""

import heapq
import math
from collections.abc import Mapping

from unseam.ir import Builder, DType, Op, Shape, Tensor, opset
from unseam.ir.shapes import padded_to_rank
from unseam.lowering.movement import tiled
from unseam.rewrites.fusion.regrouping import has_one_answer
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_PER_ELEMENT = (opset.ELEMENTWISE - {"PRELU"}) | {"SELECT"}
_BROADCASTS_WELL = opset.names("ADD DIV MAXIMUM MINIMUM MUL SUB")
_TYPES = _PER_ELEMENT | opset.names("RESHAPE SLICE")
_MOST_OPS = 512  # moved in one attempt, which keeps rewriting linear


def _original(x: Tensor) -> Tensor | None:
    """The tensor of which `x` only repeats axes of size 1."""
    op = x.producer
    if op is None or op.type not in ("BROADCAST_TO", "TILE"):
        return None
    source = op.inputs[0]
    sizes = zip(padded_to_rank(source.shape, x.rank), x.shape, strict=True)
    is_static = not (source.is_dynamic or x.is_dynamic)
    grows = 0 < source.size < x.size and all(own in (1, size) for own, size in sizes)
    return source if is_static and grows else None


def _repeated_operands(op: Op) -> dict[Tensor, Shape]:
    sources = {x: _original(x) for x in op.inputs}
    return {x: padded_to_rank(source.shape, x.rank) for x, source in sources.items() if source}


def _shape_without_copies(op: Op, unique: Mapping[Tensor, Shape]) -> Shape | None:
    """The part of the output that differs, given that of some operands. None if it cannot tell."""
    x, y = op.inputs[0], op.output
    if op.type not in _TYPES or not y.size or any(tensor.is_dynamic for tensor in op.tensors):
        return None
    if any(tensor.quantization and not tensor.quantization.per_tensor for tensor in op.tensors):
        return None
    if op.type == "SLICE":
        is_known = x in unique and op["begin"].is_constant
        return tuple(map(min, unique[x], y.shape)) if is_known else None
    if op.type == "RESHAPE":
        return _reshaped(unique[x], x.shape, y.shape) if x in unique else None
    shapes = [padded_to_rank(unique.get(tensor, tensor.shape), y.rank) for tensor in op.inputs]
    shape = tuple(map(max, zip(*shapes, strict=True)))
    if op.type in _BROADCASTS_WELL and y.dtype is DType.FLOAT32:
        return shape
    # LiteRT's other kernels broadcast slowly, or not at all, but for a scalar.
    others = zip(shapes, op.inputs, strict=True)
    is_scalar_allowed = op.type != "SELECT"
    alike = all(own == shape or (t.size == 1 and is_scalar_allowed) for own, t in others)
    return shape if alike else None


def _reshaped(unique: Shape, before: Shape, after: Shape) -> Shape | None:
    """`unique` after a reshape, if that leaves each repeated axis as an axis of its own."""

    def places(shape: Shape) -> list[tuple[int, int]]:
        return [(math.prod(shape[:axis]), size) for axis, size in enumerate(shape)]

    repeated = {place for place, own in zip(places(before), unique, strict=True) if own < place[1]}
    if not repeated <= set(places(after)):
        return None
    return tuple(1 if place in repeated else place[1] for place in places(after))


def _followers(op: Op) -> list[Op]:
    """The later ops that the same copies reach, in order."""
    unique = _repeated_operands(op)
    require(unique, "no operand is a broadcast")
    steps = {op.type, *(reader.type for reader in op.output.consumers)}
    merges = op.output.consumers and steps == {"RESHAPE"} and op.output.rank > op.inputs[0].rank
    require(not merges, "it merges with the RESHAPE after it")
    seen = {reader for tensor in unique for reader in tensor.consumers}
    pending, found = sorted((reader.position, reader) for reader in seen), list[Op]()
    while pending and len(found) < _MOST_OPS:
        _, reader = heapq.heappop(pending)
        if reader.type not in _TYPES:
            continue
        unique |= _repeated_operands(reader)
        if (shape := _shape_without_copies(reader, unique)) is None:
            continue
        require(found or reader is op, "an earlier op stands for it")
        found.append(reader)
        if shape != reader.output.shape:
            unique[reader.output] = shape
            for later in reader.output.consumers.keys() - seen:
                seen.add(later)
                heapq.heappush(pending, (later.position, later))
    return found[1:]


@rewrite(
    "repeat-last",
    Exactness.ROUNDING,
    on=_TYPES,
    order=18,
    together=_followers,
    exact_if=has_one_answer,
    examples=[
        Example(
            "xnnpack",
            """
            grid = BROADCAST_TO(f32[1, 1, 8, 8, 2], [1, 16, 8, 8, 2])
            x = RESHAPE(SLICE(grid, [0, 0, 0, 0, 0], [1, 16, 8, 8, 1]), [1, 16, 8, 8])
            y = RESHAPE(SLICE(grid, [0, 0, 0, 0, 1], [1, 16, 8, 8, 1]), [1, 16, 8, 8])
            MUL(f32[1, 16, 8, 8], MUL(TANH(x), ADD(y, 1.0)))
            """,
        ),
    ],
)
def repeat_last(op: Op, b: Builder, context: Context) -> Tensor:
    """Compute on a tensor before it is broadcast, not on every copy.

        f(g(BROADCAST_TO(x)))  ->  TILE(f(g(x))),  or no copy where arithmetic can broadcast

    PyTorch's grid_sample, for one, repeats its grid for every channel before it computes indexes
    and weights from it.
    """
    unique = _repeated_operands(op)
    require(unique, "no operand is a broadcast")
    shape = need(_shape_without_copies(op, unique), "its operands do not repeat alike")
    operands = [b.reshape(source, unique[x]) if (source := _original(x)) else x for x in op.inputs]
    if op.type == "RESHAPE":
        result = b.reshape(operands[0], shape)
    elif op.type == "SLICE":
        starts = zip(op["begin"].ints() or (), operands[0].shape, strict=True)
        result = b.slice(operands[0], [start * (size > 1) for start, size in starts], shape)
    else:
        result = b.op(op.type, *operands, out=op.output.like(shape), **op.options)
    return tiled(b, result, op.output.shape)
