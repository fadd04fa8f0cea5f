"""How many contiguous runs an op works through. CPU kernels pay a call for each."""

import math
from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import NamedTuple

from unseam.cost.work import elements, traffic
from unseam.ir import Op, Shape, opset
from unseam.ir.shapes import padded_to_rank

_CUTS = opset.names("CONCATENATION PACK SLICE SPLIT SPLIT_V STRIDED_SLICE UNPACK")
_PADS = opset.names("PAD PADV2")
_ALONG_LAST_AXIS = opset.POOLS | opset.names(
    """BATCH_TO_SPACE_ND L2_NORMALIZATION LOG_SOFTMAX RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    SOFTMAX SPACE_TO_BATCH_ND"""
)
_ALONG_AXES = opset.REDUCTIONS | opset.names("ARG_MAX ARG_MIN CUMSUM")
_ROWS_SUMMED_AT_ONCE = 3


class Loops(NamedTuple):
    """How often each of a kernel's nested loops goes round, from the outermost in."""

    calls: int
    passes: int
    rows: int  # along the last axis, for kernels that do not merge axes
    runs: int
    elements: int
    bytes: int


def loops(op: Op) -> tuple[str, Loops]:
    """With the name of the path that kernels take, for ops that have several."""
    path, passes, rows = "", 0, 0
    if op.inputs and op.outputs and op.output.size:
        path, passes = _passes(op)
        rows = math.prod((op.inputs[0] if op.type in _ALONG_AXES else op.output).shape[:-1])
    return path, Loops(1, passes, rows, runs(op), elements(op), traffic(op))


def _passes(op: Op) -> tuple[str, int]:
    x, y = op.data, op.output
    if op.type in opset.BINARY:
        if all(tensor.size == y.size for tensor in op.inputs):
            return "", 0
        is_scalar = y.shape[-1] > 1 and any(tensor.size == 1 for tensor in op.inputs)
        return "scalar" if is_scalar else "broadcast", 0
    if op.type in _ALONG_AXES:
        last = max((axis % max(x.rank, 1) for axis in op.inputs[1].ints() or ()), default=-1)
        together = math.prod(x.shape[last + 1 :]) if op.type in opset.REDUCTIONS else 1
        return "" if last == x.rank - 1 else "across", y.size // together
    if op.type == "TRANSPOSE":
        plane = _transposed_plane(x.shape, op.inputs[1].ints() or ())
        return ("tiles", x.size // math.prod(plane)) if plane else ("", 0)
    if op.type in _CUTS or op.type == "ADD_N":
        return "", max(len(op.inputs), len(op.outputs))
    if op.type == "TILE":
        return "", _copies(op)
    if op.type == "SELECT_V2":  # a row is filled or copied whole, or chosen element by element
        varies = [tensor.shape[-1:] == y.shape[-1:] for tensor in op.inputs]
        return "rows" if not varies[0] else "" if any(varies[1:]) else "scalars", 0
    if op.type in opset.POOLS:
        return "", runs(op) * elements(op) // y.size
    return "", 0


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
            return _copies(op) // 4 + 2 * math.prod(x.shape[:-1])  # the input costs the most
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


def _copies(tile: Op) -> int:
    x, y = tile.data, tile.output
    repeated = [axis for axis in range(x.rank) if x.shape[axis] != y.shape[axis]]
    return y.size // math.prod(x.shape[max(repeated, default=0) :])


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
    size = math.prod(shape)
    if plane := _transposed_plane(shape, permutation):
        return size // min(min(plane[0], 8) * min(plane[1], 8) // 2, 24)
    kept, order = _long_axes(shape, permutation)
    return size // _innermost(shape, order, kept) if order else 1


def _transposed_plane(shape: Shape, permutation: Sequence[int]) -> tuple[int, int] | None:
    """If the innermost axis moves, the lengths of the rows that are read and written."""
    kept, order = _long_axes(shape, permutation)
    if not order or order[-1] == kept[-1]:
        return None
    return _innermost(shape, kept, order), _innermost(shape, order, kept)


def _long_axes(shape: Shape, permutation: Sequence[int]) -> tuple[list[int], list[int]]:
    """Those not of size 1, in their order before and after."""
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    return kept, [axis % len(shape) for axis in permutation if shape[axis] != 1]


def _innermost(shape: Shape, order: list[int], other: list[int]) -> int:
    """The size of the last axes of `order` that are neighbours in `other` too."""
    behind = other[: other.index(order[-1]) + 1]
    together = takewhile(lambda p: p[0] == p[1], zip(order[::-1], behind[::-1], strict=False))
    return math.prod(shape[axis] for axis, _ in together)
