"""What an input is for, as far as its readers show: an index, or a mask."""

import numpy as np

from unseam.ir import Op, Tensor, opset
from unseam.ir.values import real_value

_MOVERS = opset.RESHAPES | opset.names(
    """BROADCAST_TO CAST CONCATENATION GATHER GATHER_ND PACK PAD REVERSE_V2 SLICE SPLIT SPLIT_V
    STRIDED_SLICE TILE TRANSPOSE UNPACK"""
)
# Exporters wrap negative indices with these before a look-up.
_WRAPPERS = opset.names("ADD MAXIMUM MINIMUM SELECT SELECT_V2")
_READERS = _MOVERS | opset.REDUCTIONS | opset.names("ARG_MAX ARG_MIN BUCKETIZE CUMSUM TOPK_V2")
_FOLLOW_LIMIT = 64
_MASKING_FACTOR = 1e4


def is_mask(tensor: Tensor) -> bool:
    """Whether it, or one minus it, is multiplied by a huge negative number."""
    reached = [tensor]
    for value in reached:
        for op in value.consumers:
            constants = [x for x in op.inputs if x is not value and x.size == 1]
            numbers = [each for each in map(real_value, constants) if each is not None]
            if op.type == "MUL" and numbers:
                # Audio is scaled by 32,768, and (mask - 1) by 10,000 or more.
                shifted = value.producer is not None and value.producer.type in ("ADD", "SUB")
                factor = np.abs(numbers[0]) if shifted else -numbers[0]
                if factor >= _MASKING_FACTOR:
                    return True
            follows = op.type in _MOVERS or (op.type in ("ADD", "SUB") and numbers)
            if follows and len(reached) < _FOLLOW_LIMIT:
                reached += [y for y in op.outputs if y not in reached]
    return False


def steers(tensor: Tensor) -> bool:
    """Whether an integer may end up as a position, a size or a count, which has limits."""
    reached = [tensor]
    for value in reached:
        for op in value.consumers:
            computes = op.type in opset.ELEMENTWISE or op.type in opset.JOINS
            if not (computes or (op.type in _READERS and value is op.data)):
                return True
            reached += [y for y in op.outputs if y.dtype.is_integer and y not in reached]
        if len(reached) > _FOLLOW_LIMIT:
            return True
    return False


def index_count(tensor: Tensor) -> int | None:
    """If the tensor ends up as an index, how many positions there are to choose from."""
    counts, reached, offsets = [], [tensor], {tensor: 0}
    for value in reached:
        for op in value.consumers:
            if count := _positions(op, value):
                counts.append(count - offsets[value] if count > offsets[value] else count)
            elif len(reached) < _FOLLOW_LIMIT and (
                op.type in _WRAPPERS
                or op.type in opset.JOINS
                or (op.type in _MOVERS and value is op.data)
            ):
                added = [max(x.ints() or [0]) for x in op.inputs] if op.type == "ADD" else [0]
                for y in op.outputs:
                    if y.dtype.is_integer and y not in offsets:
                        offsets[y] = offsets[value] + max(*added, 0)
                        reached.append(y)
    return min(counts, default=None)


def _positions(op: Op, index: Tensor) -> int | None:
    if op.type == "EMBEDDING_LOOKUP" and index is op["indices"]:
        return min(op.data.shape[:1], default=None)
    if op.type == "GATHER" and index is op["indices"] and op.data.rank:
        return op.data.shape[int(op.options["axis"]) % op.data.rank]
    if op.type == "GATHER_ND" and index is op["indices"] and index.rank:
        return min(op.data.shape[: index.shape[-1]], default=None)
    if op.type == "SLICE" and index is op["begin"] and (sizes := op["size"].ints()):
        spans = zip(op.data.shape, sizes, strict=False)
        room = [whole - max(size, 1) + 1 for whole, size in spans]
        # Where the start is stacked from parts, a constant 0 stands for an axis with no room.
        return min((n for n in room if n > 1 or not index.producer), default=1)
    if op.type in ("SCATTER_ND", "SPARSE_TO_DENSE") and index is op["indices"] and index.rank:
        return min(op.output.shape[: index.shape[-1]], default=None)
    if op.type == "DYNAMIC_UPDATE_SLICE" and index is op["begin"]:
        spans = zip(op.data.shape, op["update"].shape, strict=False)
        return min((whole - size + 1 for whole, size in spans if whole > size), default=1)
    if op.type == "REVERSE_SEQUENCE" and index is op["lengths"]:
        return op.data.shape[int(op.options["seq_dim"])] + 1
    if op.type == "ONE_HOT" and index is op["indices"]:
        return min(op["depth"].ints() or (), default=None)
    return None
