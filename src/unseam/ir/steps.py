"""Where the last bit counts: plain arithmetic that ends in a step, such as FLOOR(x / 41).

Whole numbers sit exactly on a step's edge, and plain arithmetic keeps them there on any engine. So
another way of rounding is another answer. Behind a logarithm or a trained layer, engines already
differ in the last bit, and no model can depend on it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from unseam.ir import opset
from unseam.ir.graph import Model, Op
from unseam.ir.tensor import Tensor

_STEPS = opset.COMPARISONS | opset.names(
    """BITCAST BUCKETIZE CEIL FLOOR FLOOR_DIV FLOOR_MOD ROUND SIGN STABLEHLO_COMPARE STABLEHLO_FLOOR
    STABLEHLO_REMAINDER UNIQUE WHERE"""
)
ARITHMETIC = opset.names(
    """ADD ADD_N DIV LEAKY_RELU MUL PRELU SQRT SQUARE SQUARED_DIFFERENCE STABLEHLO_ADD
    STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_SUBTRACT SUB"""
)
"""Ops that IEEE 754 rounds in one way only."""

# These are exact on whole numbers, in any order of summing.
_SUMS = opset.names(
    """AVERAGE_POOL_2D CUMSUM L2_POOL_2D MEAN POW REDUCE_PROD RESIZE_BILINEAR SCATTER_ND SEGMENT_SUM
    SUM"""
)
_PLAIN = ARITHMETIC | _SUMS | opset.SELECTIONS | opset.CONVERSIONS


def is_step(op: Op) -> bool:
    if op.type in ("CAST", "STABLEHLO_CONVERT"):
        return not op.output.dtype.is_float
    return op.type in _STEPS


def is_plain(op: Op) -> bool:
    """Whether whole numbers come through it exactly."""
    if op.type in opset.PRODUCTS:
        weights = op.weights.value if op.weights.dtype.is_float else None
        first = None if weights is None else weights.ravel()[:64]
        return first is not None and bool(np.all(first * 256 == np.round(first * 256)))
    return op.type in _PLAIN


def before_steps(model: Model) -> set[Tensor]:
    """The real-valued tensors from which plain arithmetic leads to a step, through calls too."""
    found: set[Tensor] = set()
    ops = [op for graph in model.live_graphs() for op in graph.ops]
    while True:
        count = len(found)
        mark_before_steps(ops, found)
        if len(found) == count or len(model.graphs) == 1:
            return found


def mark_before_steps(ops: Sequence[Op], found: set[Tensor]) -> None:
    """Add what `ops`, which are in execution order, pass on to a step or to `found`."""
    for op in reversed(ops):
        if op.subgraphs:
            found.update(source for source, sink in _handed_over(op) if sink in found)
        elif is_step(op) or (not found.isdisjoint(op.outputs) and (is_plain(op) or op.is_flex)):
            found.update(x for x in op.inputs if x.dtype.is_float or x.quantization)


def _handed_over(call: Op) -> Iterator[tuple[Tensor, Tensor]]:
    """Each tensor with one that takes its value across the call. An IF's condition comes first."""
    for graph in call.subgraphs:
        routes = [(call.inputs, graph.inputs), (graph.outputs, call.outputs)]
        if call.type == "WHILE":
            routes += [(graph.outputs, other.inputs) for other in call.subgraphs]
        for sources, sinks in routes:
            yield from zip(reversed(sources), reversed(sinks), strict=False)
