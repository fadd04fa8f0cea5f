"""Ops that combine the elements along some axes."""

from unseam.ir.dtypes import DType, Shape
from unseam.ir.graph import Op
from unseam.ir.ops import declare
from unseam.ir.shapes import data_shape, known_ints, with_dim


def _reduce(op: Op) -> Shape:
    x = op.data
    axes = {axis % max(x.rank, 1) for axis in known_ints(op["axis"])}
    if op.options.get("keep_dims"):
        return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return tuple(size for axis, size in enumerate(x.shape) if axis not in axes)


def _top_k(op: Op) -> list[Shape]:
    return [with_dim(op.data.shape, -1, known_ints(op["count"])[0])] * 2


_TABLE = "ReducerOptions"

declare(
    "MEAN REDUCE_ALL REDUCE_ANY REDUCE_PROD SUM", "data axis", "REDUCTIONS", _reduce, options=_TABLE
)
declare("REDUCE_MAX REDUCE_MIN", "data axis", "REDUCTIONS SELECTIONS", _reduce, options=_TABLE)
declare("ARG_MAX ARG_MIN", "data axis", "ARG_EXTREMES", _reduce, gives="output_type")
declare("TOPK_V2", "data count", "SELECTIONS", _top_k, gives=DType.INT32)
declare("CUMSUM", "data axis", shape=data_shape)
declare("LOCAL_RESPONSE_NORMALIZATION LOG_SOFTMAX SOFTMAX", shape=data_shape)
declare("L2_NORMALIZATION", shape=data_shape, options="L2NormOptions")
declare("SEGMENT_SUM", "data indices")
declare(
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM",
    "data indices count",
)
