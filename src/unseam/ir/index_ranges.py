"""Proofs about a tensor's values from its use: a look-up fails on an index outside its table."""

from unseam.ir import opset
from unseam.ir.graph import Op
from unseam.ir.ranges import Interval, value_range
from unseam.ir.tensor import Tensor

# Every element of the first input appears in the output.
_KEEP_ALL = opset.RESHAPES | opset.names("BROADCAST_TO REVERSE_V2 TILE TRANSPOSE")
_LOOK_AHEAD = 8  # ops


def index_range(tensor: Tensor, budget: int = _LOOK_AHEAD) -> Interval | None:
    """Bounds that hold whenever the model runs, if every element is used as an index."""
    for op in tensor.consumers if budget else ():
        if not all(y.size for y in op.outputs):  # nothing is looked up
            continue
        if op.type in ("EMBEDDING_LOOKUP", "GATHER", "GATHER_ND"):
            if op["indices"] is tensor and not op.data.is_dynamic:
                return 0, op.data.size - 1
        elif op.type in opset.JOINS or (op.type in _KEEP_ALL and op.inputs[0] is tensor):
            if found := index_range(op.output, budget - 1):
                return found
        elif (shift := _wrapping_shift(op, tensor)) is not None and (
            found := index_range(op.output, budget - 1)
        ):
            return found[0] - shift, found[1]
    return None


def _wrapping_shift(op: Op, index: Tensor) -> float | None:
    """The most that `op` adds, if it is how exporters wrap a negative index: i < 0 ? i + n : i."""
    if op.type not in opset.SELECTS or op["if_false"] is not index:
        return None
    add = op["if_true"].producer
    if add is None or add.type != "ADD" or add.inputs[0] is not index or add.activation != "NONE":
        return None
    least, most = value_range(add["right"])
    return most if 0 <= least <= most < 2**31 else None
