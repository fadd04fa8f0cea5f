"""How much arithmetic and memory traffic an op needs, from its shapes alone."""

import math
from typing import TypeVar

from unseam.ir import ABSENT, Op, opset
from unseam.ir.values import is_weight_unpacking

T = TypeVar("T")

NS_PER_BYTE = 0.0125
"""What a CPU takes to read or write a byte that is in its cache."""

RECURRENT = opset.names(
    """BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN LSTM RNN SVDF
    UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN"""
)
_FREE = opset.RESHAPES | opset.names("RANK SHAPE")
_LOOKUPS = opset.names("EMBEDDING_LOOKUP GATHER GATHER_ND SLICE STRIDED_SLICE")


def by_op(table: dict[str, T]) -> dict[str, T]:
    """A table whose keys each list several op types, with an entry for each type."""
    return {op_type: value for words, value in table.items() for op_type in opset.names(words)}


def whole_tiles(count: int, tile: int) -> int:
    return -(-count // tile) * tile


def _per_output_channel(op: Op, channel_axis: int) -> int:
    weights = op.inputs[1].shape
    return math.prod(weights) // max(weights[channel_axis], 1) if weights else 0


def multiply_adds(op: Op) -> int:
    """For convolutions and matrix products; 0 for any other op."""
    match op.type:
        case "CONV_2D" | "FULLY_CONNECTED":
            return op.output.size * _per_output_channel(op, 0)
        case "DEPTHWISE_CONV_2D" | "CONV_3D":
            return op.output.size * _per_output_channel(op, -1)
        case "TRANSPOSE_CONV" | "CONV_3D_TRANSPOSE":
            return op.inputs[2].size * _per_output_channel(op, -1)
        case "BATCH_MATMUL" if op.inputs[0].rank >= 2:
            return op.output.size * op.inputs[0].shape[-2 if op.options["adj_x"] else -1]
        case recurrent if recurrent in RECURRENT:
            weights = sum(t.size for t in op.inputs[1:] if t.rank == 2 and not t.is_variable)
            return math.prod(op.inputs[0].shape[:-1]) * weights
    return 0


def elements(op: Op) -> int:
    """How many elements the op steps through."""
    produced = sum(tensor.size for tensor in op.outputs)
    if op.type in opset.POOLS:
        return produced * max(int(op.options["filter_height"] * op.options["filter_width"]), 1)
    if op.type in _LOOKUPS or not op.inputs:
        return produced
    return max(produced, op.inputs[0].size)


def operations(op: Op) -> int:
    """The measure behind "share of the compute": two per multiply-add, else one per element.

    Unpacking weights is done once and counts for nothing. A loop body counts for one iteration.
    """
    if op.type in _FREE or op.subgraphs or is_weight_unpacking(op):
        return 0
    return 2 * multiply_adds(op) or elements(op)


def traffic(op: Op) -> int:
    """Bytes read and written."""
    written = sum(tensor.nbytes for tensor in op.outputs)
    if op.type in _LOOKUPS:
        return 2 * written
    return written + sum(tensor.nbytes for tensor in op.inputs if tensor is not ABSENT)
