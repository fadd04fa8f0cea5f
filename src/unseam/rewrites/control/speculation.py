"""Running ops that a condition would have skipped, and then choosing among the results."""

from collections.abc import Iterable

from unseam.ir import Builder, DType, Op, Tensor, opset, same_quantization
from unseam.ir.ranges import value_range, within
from unseam.ir.shapes import is_sized
from unseam.rewrites.editor import is_pure
from unseam.rewrites.rewrite import require

_TAKE_INDEXES = opset.names(
    """EMBEDDING_LOOKUP EMBEDDING_LOOKUP_SPARSE GATHER_ND REVERSE_SEQUENCE SCATTER_ND SEGMENT_SUM
    SPARSE_TO_DENSE UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD
    UNSORTED_SEGMENT_SUM"""
)


def require_harmless(ops: Iterable[Op]) -> None:
    for op in ops:
        require(_cannot_fail(op), f"{op.label} is not safe to run when it is not chosen")


def _cannot_fail(op: Op) -> bool:
    if op.subgraphs or not is_pure(op) or not all(map(is_sized, op.outputs)):
        return False
    match op.type:
        case "DIV" | "FLOOR_MOD" | "LOG" | "POW" | "RSQRT" | "SQRT" if op.output.dtype.is_float:
            return True
        case "DIV" | "FLOOR_DIV" | "FLOOR_MOD":
            return value_range(op["right"])[0] > 0
        case "LOG" | "POW" | "RSQRT" | "SQRT":
            return value_range(op.inputs[-1])[0] >= 0
        case "GATHER":
            count = op.inputs[0].shape[op.options["axis"]]
            return within(value_range(op["indices"]), (0, count - 1))
    if op.type in _TAKE_INDEXES:
        return False
    if op.type in opset.ELEMENTWISE or op.type in opset.JOINS:
        return True
    integers = [t for t in op.inputs if t.dtype.is_integer and not t.is_constant]
    return all(tensor.quantization or tensor is op.data for tensor in integers)


def selected(b: Builder, chosen: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """One of two results, by a condition of one element."""
    if if_true is if_false:
        return if_true
    alike = if_true.shape == if_false.shape and not (if_true.is_dynamic or if_false.is_dynamic)
    require(alike, "its condition chooses between different shapes")
    require(same_quantization(if_true.quantization, if_false.quantization), "their scales differ")
    require(if_true.dtype.bits and if_true.dtype is not DType.FLOAT64, "no op selects its type")
    return b.op("SELECT_V2", b.reshape(chosen, [1] * if_true.rank), if_true, if_false)
