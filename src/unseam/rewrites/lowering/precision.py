"""What float16 can hold. A refused op ran in float32, and what replaces it may run in float16."""

import numpy as np

from unseam.ir import Builder, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.ranges import value_range, within
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import Context, require

_POLES = opset.names("DIV EXP FLOOR_DIV LOG LOG_SOFTMAX POW RSQRT")
_MOST_SEARCHED = 200  # tensors; keeps the cost independent of the graph's size


def require_constants_fit(b: Builder, context: Context) -> None:
    """Of the ops built so far, wherever they may run in float16."""
    floats = (x for op in b.ops for x in op.inputs if x.dtype.is_float)
    for value in map(real_value, floats) if context.may_use_float16 else ():
        if value is not None and value.any():
            sizes = np.abs(value[value != 0])
            fits = sizes.min() >= HALF.least_normal and sizes.max() <= HALF.largest
            require(fits, "it would need a constant that float16 cannot hold")


def may_be_infinite(x: Tensor) -> bool:
    """Whether a pole, or a constant past float16, leads to `x` with no layer or bound between."""
    found = [x]
    for tensor in found:
        op = tensor.producer
        if not tensor.dtype.is_float or within(value_range(tensor), (-HALF.largest, HALF.largest)):
            continue
        if real_value(tensor) is not None or len(found) > _MOST_SEARCHED:
            return True
        if op and op.type in _POLES and not (op.type == "DIV" and _is_nonzero(op["right"])):
            return True
        if op and op.type not in opset.PRODUCTS:
            found += [source for source in dict.fromkeys(op.inputs) if source not in found]
    return False


def _is_nonzero(x: Tensor) -> bool:
    low, high = value_range(x)
    return low >= HALF.least_normal or high <= -HALF.least_normal
