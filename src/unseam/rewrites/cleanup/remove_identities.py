import math

import numpy as np

from unseam.ir import Builder, Op, Tensor, opset, same_quantization
from unseam.ir.ranges import ACTIVATION_RANGES, value_range, within
from unseam.ir.shapes import is_sized, strided_slicing, strided_spans
from unseam.ir.values import real_value
from unseam.rewrites.fusion.regrouping import leads_to_pole
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.rewrites.shapes.fixed_size import has_fixed_size

_NEUTRAL = {
    "ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1, "POW": 1, "LOGICAL_AND": 1, "LOGICAL_OR": 0,
    "MAXIMUM": -math.inf, "MINIMUM": math.inf,
}  # fmt: skip
# These change nothing if the result is as large as the input.
_BY_OPERANDS = opset.names("CAST CONCATENATION MIRROR_PAD PACK PAD PADV2 QUANTIZE SPLIT TILE")
_BY_SIZE = opset.names(
    """BROADCAST_TO MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD
    RESIZE_NEAREST_NEIGHBOR SLICE SPLIT_V STRIDED_SLICE SUM UNPACK"""
)
_AXIAL = opset.names("CUMSUM REVERSE_V2")
_POOLS = opset.names("AVERAGE_POOL_2D MAX_POOL_2D")


@rewrite(
    "remove-identities",
    Exactness.EXACT,
    on={*_NEUTRAL, "RELU", "RELU6"} | opset.SELECTS | _BY_OPERANDS | _BY_SIZE | _AXIAL | _POOLS,
    order=2,
    examples=[
        Example("gpu", "TANH(ADD(f32[1, 2, 3, 4], const(f32[4], 0)))"),
        Example("gpu", "TANH(BROADCAST_TO(f32[3, 4], [1, 1, 3, 4]))"),
        Example("xnnpack", "TANH(SELECT_V2([True], f32[3, 4], 0.0))"),
    ],
)
def remove_identities(op: Op, b: Builder, context: Context) -> Tensor:
    """Remove an op that changes no element, or leave a reshape in its place.

        x + 0,  x * 1,  MAXIMUM(x, -inf),  a sum of one term,  a slice of everything  ->  x

    An op that does nothing only at the declared size stays if an app could resize its input. Where
    a target refuses it, a RESHAPE takes its place, so that another size is refused.
    """
    x = need(_unchanged_operand(op), "it changes its input")
    alike = x.dtype is op.output.dtype and same_quantization(x.quantization, op.output.quantization)
    require(alike and x.size == op.output.size and len(op.outputs) == 1, "it changes its input")
    require(op.activation in ACTIVATION_RANGES, f"it has a fused {op.activation}")
    require(all(map(is_sized, op.tensors)), "its rank is not known")
    # Adding zero makes -0 into 0, and a quotient or an angle tells them apart.
    clears_sign = op.type == "ADD" and x.dtype.is_float
    require(not (clears_sign and leads_to_pole(op.output, context)), "it clears the sign of zero")
    y = b.activate(x, op.activation)
    if x.shape != op.output.shape or not _depends_on_size(op, x) or has_fixed_size(x):
        return b.reshape(y, op.output.shape)
    require(context.findings(op), "it would change or refuse an input of another size")
    return b.op("RESHAPE", y, y.shape)


def _depends_on_size(op: Op, x: Tensor) -> bool:
    """A vector of channels does not count, as weights fix their number."""
    if op.type in _NEUTRAL or op.type in opset.SELECTS:
        return any(math.prod(t.shape[:-1]) > 1 for t in op.inputs if t is not x)
    if op.type == "STRIDED_SLICE":
        return any(span is not None for span in strided_spans(op)[0])
    if op.type == "SLICE":
        return set(op["size"].ints() or ()) != {-1}
    if op.type in _POOLS:
        return bool(op.options["stride_h"] * op.options["stride_w"] > 1)
    return op.type in _BY_SIZE | _AXIAL


def _unchanged_operand(op: Op) -> Tensor | None:
    """The operand that comes out as it went in, if the output is of its size and type."""
    if op.type in _NEUTRAL:
        left, right = op.inputs
        if _is_all(right, _NEUTRAL[op.type]):
            return left
        commutes = op.type not in ("DIV", "POW", "SUB")
        return right if commutes and _is_all(left, _NEUTRAL[op.type]) else None
    if op.type in opset.SELECTS:
        condition, if_true, if_false = op.inputs
        return if_true if _is_all(condition, 1) else if_false if _is_all(condition, 0) else None
    x = op.data
    if op.type in ACTIVATION_RANGES:
        return x if within(value_range(x), ACTIVATION_RANGES[op.type]) else None
    if any(tensor.value is None for tensor in op.inputs if tensor is not x):
        return None  # the declared shape says nothing of axes or sizes that come at run time
    if op.type in _AXIAL:
        is_unit = x.rank and all(x.shape[axis] == 1 for axis in op["axis"].ints() or ())
        return x if is_unit and not op.options.get("exclusive") else None
    if op.type in _POOLS:
        return x if op.options["filter_height"] == op.options["filter_width"] == 1 else None
    if op.type == "STRIDED_SLICE":
        return x if all(span.step > 0 for span in strided_slicing(op).ranges) else None
    return None if op.type == "RESIZE_NEAREST_NEIGHBOR" and x.shape != op.output.shape else x


def _is_all(tensor: Tensor, number: float) -> bool:
    value = real_value(tensor)
    return value is not None and bool(np.all(value == number))
