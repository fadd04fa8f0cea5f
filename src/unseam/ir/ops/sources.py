"""Ops that make a tensor from sizes or state, and those that call a graph."""

import math

import numpy as np

from unseam.ir.dtypes import DType, Shape
from unseam.ir.graph import Op
from unseam.ir.ops import declare
from unseam.ir.shapes import (
    data_shape,
    known_ints,
    stated_shape,
)


def _range(op: Op) -> Shape:
    (start,), (limit,), (delta,) = map(known_ints, op.inputs)
    real = np.float32 if op.data.dtype is DType.FLOAT32 else float  # as the kernel rounds
    return (math.ceil((real(limit) - real(start)) / real(delta)),)


declare("FILL", "shape data", "SELECTIONS", stated_shape)
declare("ZEROS_LIKE", "data", "SELECTIONS", data_shape)
declare("RANGE", "start limit delta", shape=_range)
declare("SHAPE", shape=lambda op: (op.data.rank,), gives="out_type")
declare("RANK", shape=lambda op: (), gives=DType.INT32)
declare("BROADCAST_ARGS", "left right")
declare("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", "shape", "RANDOM", options="RandomOptions")
declare("MULTINOMIAL", "data | count", "RANDOM", options="RandomOptions")

declare("ASSIGN_VARIABLE", "handle value", least_outputs=0)
declare("HASHTABLE_IMPORT", "handle | keys values", least_outputs=0)
declare("HASHTABLE STABLEHLO_IOTA VAR_HANDLE WHILE", "")
declare("IF", "condition", least_outputs=0)
declare("CALL_ONCE CUSTOM STABLEHLO_COMPOSITE", "", least_outputs=0)
