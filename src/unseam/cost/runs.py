"""How many contiguous runs an op works through. CPU kernels pay a call for each."""

import math
from collections.abc import Hashable, Sequence
from itertools import takewhile

from unseam.ir import Op, Shape, opset
from unseam.ir.shapes import padded_to_rank

_CUTS = opset.names("CONCATENATION PACK SLICE SPLIT SPLIT_V STRIDED_SLICE UNPACK")
_PADS = opset.names("PAD PADV2")
_ALONG_LAST_AXIS = opset.POOLS | opset.names(
    """BATCH_TO_SPACE_ND L2_NORMALIZATION LOG_SOFTMAX RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    SOFTMAX SPACE_TO_BATCH_ND"""
)
_ROWS_SUMMED_AT_ONCE = 3


def runs(op: Op) -> int:
    if not op.inputs or not op.outputs or not op.output.size:
        return 0
    x, y = op.data, op.output
    if op.type in opset.BINARY:
        shapes = [padded_to_rank(tensor.shape, y.rank) for tensor in op.inputs]
        return _outer(y.shape, list(zip(*([n == 1 for n in s] for s in shapes), strict=True)))
    if op.type in opset.REDUCTIONS:
        axes = {axis % max(x.rank, 1) for axis in op.inputs[1].ints() or ()}
        count = _outer(x.shape, [axis in axes for axis in range(x.rank)])
        return count if x.rank - 1 in axes else count // _ROWS_SUMMED_AT_ONCE
    if op.type in _CUTS:
        return _cut_runs(op)
    if op.type in _PADS:
        return y.size // max(_common_tail(x.shape, y.shape) or 1, y.shape[-1] if y.rank else 1)
    if op.type in _ALONG_LAST_AXIS:
        return math.prod(y.shape[:-1])
    match op.type:
        case "DEPTH_TO_SPACE" | "SPACE_TO_DEPTH":
            return y.size // (min(x.shape[-1], y.shape[-1]) * int(op.options["block_size"]))
        case "TILE":
            repeated = [axis for axis in range(x.rank) if x.shape[axis] != y.shape[axis]]
            copies = y.size // math.prod(x.shape[max(repeated, default=0) :])
            return copies // 4 + 2 * math.prod(x.shape[:-1])  # walking the input costs the most
        case "TRANSPOSE":
            return _transposed_runs(x.shape, op.inputs[1].ints() or ())
        case "GATHER":
            return y.size // math.prod(x.shape[op.options["axis"] % x.rank + 1 :])
        case "GATHER_ND":
            return math.prod(op.inputs[1].shape[:-1])
        case "EMBEDDING_LOOKUP":
            return op.inputs[0].size
        case "REVERSE_V2":
            last = max((axis % x.rank for axis in op.inputs[1].ints() or ()), default=-1)
            return math.prod(x.shape[: min(last + 1, x.rank - 1)])
    return 1


def _outer(shape: Shape, roles: Sequence[Hashable]) -> int:
    """The size of what is left after the innermost axes that have the same role."""
    axes = [(size, role) for size, role in zip(shape, roles, strict=True) if size != 1]
    inner = takewhile(lambda axis: axis[1] == axes[-1][1], reversed(axes))
    return math.prod(shape) // max(math.prod(size for size, _ in inner), 1)


def _common_tail(a: Shape, b: Shape) -> int:
    """The size of the innermost axes in which two shapes agree."""
    agreeing = takewhile(lambda pair: pair[0] == pair[1], zip(a[::-1], b[::-1], strict=False))
    return math.prod(size for size, _ in agreeing)


def _cut_runs(op: Op) -> int:
    """Parts of a whole are contiguous from the innermost axis in which they differ from it."""
    joins = op.type in ("CONCATENATION", "PACK")
    whole = op.output if joins else op.data
    parts = op.inputs if joins else op.outputs
    if op.type in ("PACK", "UNPACK"):
        return len(parts) * math.prod(whole.shape[: op.options["axis"] % whole.rank])
    if op.type == "STRIDED_SLICE" and set(strides := op.inputs[3].ints() or [1]) != {1}:
        skipping = max(axis for axis, stride in enumerate(strides) if stride != 1)
        return op.output.size // max(math.prod(whole.shape[skipping + 1 :]), 1)
    shape = padded_to_rank(parts[0].shape, whole.rank)
    differing = [axis for axis in range(whole.rank) if shape[axis] != whole.shape[axis]]
    return len(parts) * math.prod(shape[: max(differing, default=0)])


def _transposed_runs(shape: Shape, permutation: Sequence[int]) -> int:
    """Blocks that stay whole; or, if the innermost axis moves, rows of tiles of up to 8 by 8."""
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    order = [axis % len(shape) for axis in permutation if shape[axis] != 1]
    if len(order) < 2:
        return 1
    size = math.prod(shape)
    if order[-1] == kept[-1]:
        staying = takewhile(lambda p: p[0] == p[1], zip(order[::-1], kept[::-1], strict=True))
        return size // math.prod(shape[axis] for axis, _ in staying)
    read, written = _innermost(shape, kept, order), _innermost(shape, order, kept)
    return size // min(min(read, 8) * min(written, 8) // 2, 24)


def _innermost(shape: Shape, order: list[int], other: list[int]) -> int:
    """The size of the last axes of `order` that are neighbours in `other` too."""
    behind = other[: other.index(order[-1]) + 1]
    together = takewhile(lambda p: p[0] == p[1], zip(order[::-1], behind[::-1], strict=False))
    return math.prod(shape[axis] for axis, _ in together)
