import numpy as np

from unseam.ir import Builder, Op, Tensor, same_quantization
from unseam.ir.ranges import ACTIVATION_RANGES, value_range, within
from unseam.ir.shapes import data_operand, strided_slicing
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_NEUTRAL = {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1, "LOGICAL_AND": 1, "LOGICAL_OR": 0}
_SAME_SIZE_MOVES_NOTHING = """BROADCAST_TO CAST CONCATENATION MEAN MIRROR_PAD PACK PAD PADV2
    QUANTIZE REDUCE_MAX REDUCE_MIN SLICE SPLIT SPLIT_V SUM TILE UNPACK RESIZE_NEAREST_NEIGHBOR"""


@rewrite(
    "remove-identities",
    Exactness.EXACT,
    on=f"{' '.join(_NEUTRAL)} {_SAME_SIZE_MOVES_NOTHING} STRIDED_SLICE SELECT SELECT_V2 RELU RELU6",
    order=2,
    examples=[
        Example("gpu", "TANH(ADD(f32[1, 2, 3, 4], const(f32[3, 4], 0)))"),
        Example("gpu", "TANH(BROADCAST_TO(f32[3, 4], [1, 1, 3, 4]))"),
        Example("xnnpack", "TANH(SELECT_V2([True], f32[3, 4], 0.0))"),
    ],
)
def remove_identities(op: Op, b: Builder, context: Context) -> Tensor:
    """Remove an op that changes no element, or leave a reshape in its place.

    x + 0,  x * 1,  a slice of everything,  a mask that hides nothing  ->  x
    """
    x = need(_unchanged_operand(op), "it changes its input")
    alike = x.dtype is op.output.dtype and same_quantization(x.quantization, op.output.quantization)
    require(alike and x.size == op.output.size and len(op.outputs) == 1, "it changes its input")
    return b.reshape(b.activate(x, op.activation), op.output.shape)


def _unchanged_operand(op: Op) -> Tensor | None:
    """The operand that comes out as it went in, if the output is of its size and type."""
    if op.type in _NEUTRAL:
        left, right = op.inputs
        if _is_all(right, _NEUTRAL[op.type]):
            return left
        return right if op.type not in ("SUB", "DIV") and _is_all(left, _NEUTRAL[op.type]) else None
    if op.type in ("SELECT", "SELECT_V2"):
        condition, if_true, if_false = op.inputs
        return if_true if _is_all(condition, 1) else if_false if _is_all(condition, 0) else None
    x = data_operand(op)
    if op.type in ACTIVATION_RANGES:
        return x if within(value_range(x), ACTIVATION_RANGES[op.type]) else None
    if any(tensor.value is None for tensor in op.inputs if tensor is not x):
        return None  # the declared shape says nothing of axes or sizes that come at run time
    if op.type == "STRIDED_SLICE":
        return x if all(span.step > 0 for span in strided_slicing(op).ranges) else None
    return None if op.type == "RESIZE_NEAREST_NEIGHBOR" and x.shape != op.output.shape else x


def _is_all(tensor: Tensor, number: int) -> bool:
    value = real_value(tensor)
    return value is not None and bool(np.all(value == number))
