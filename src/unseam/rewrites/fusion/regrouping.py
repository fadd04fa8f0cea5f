"""When arithmetic may be regrouped, although that moves its result by a rounding error.

Two things make such an error count. A pole after it magnifies it: `1 - x / 41` is exactly 0 at 41
and never negative below, and a LOG relies on that. And an operand with no error of its own makes
`x - 1000` exact, where `x * s - 1000 * s` has lost three digits.
"""

from itertools import islice

import numpy as np

from unseam.ir import Op, Tensor, opset
from unseam.ir.floats import HALF, SINGLE
from unseam.ir.ranges import value_range
from unseam.ir.steps import ARITHMETIC, is_plain, is_step
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.rewrite import Context, require

_POLES = opset.names("ATAN2 DIV LOG POW RSQRT SQRT STABLEHLO_DIVIDE STABLEHLO_LOG STABLEHLO_RSQRT")
_FUNCTIONS = opset.UNARY | opset.PRODUCTS | opset.names("L2_NORMALIZATION LOG_SOFTMAX SOFTMAX")
_CLEAR_OF_ZERO = 2**-4
# These keep rewriting linear.
_MOST_FOLLOWED = 64
_MOST_STEPS_BACK, _MOST_OPERANDS = 6, 4


def least_normal(context: Context) -> float:
    """A smaller constant loses digits on some target, or is taken for zero."""
    return (HALF if context.may_use_float16 else SINGLE).least_normal


def has_one_answer(op: Op) -> bool:
    """Whether each element of the result has the same bits wherever in a tensor it lies."""
    is_exact = op.type in ARITHMETIC | opset.SELECTIONS | {"CAST"} or is_step(op)
    return is_exact and not any(tensor.quantization for tensor in op.tensors)


def require_no_pole(x: Tensor, context: Context) -> None:
    reason = "it would round differently ahead of a logarithm, a root, a power or a quotient"
    require(not leads_to_pole(x, context), reason)


def leads_to_pole(x: Tensor, context: Context) -> bool:
    """Whether ops that keep exact zeros and bounds take `x` to one that is steep at zero."""
    reached = [x]
    for tensor in islice(reached, _MOST_FOLLOWED):
        graph = tensor.producer and tensor.producer.graph
        if graph and graph in context.callees and tensor in graph.outputs:
            return True
        for op in islice(tensor.consumers, _MOST_FOLLOWED):
            if op.subgraphs or op.is_flex or _is_steep_in(op, tensor):
                return True
            if _keeps_bounds(op):
                reached += [y for y in op.outputs if y not in reached]
    return False


def _is_steep_in(op: Op, x: Tensor) -> bool:
    if op.type not in _POLES or (op.type.endswith(("DIV", "DIVIDE")) and x is not op["right"]):
        return False
    exponent = real_value(op["right"]) if op.type == "POW" else None
    if exponent is not None and np.all((exponent >= 0) & (exponent == np.round(exponent))):
        return False
    return value_range(x)[0] < _CLEAR_OF_ZERO


def _keeps_bounds(op: Op) -> bool:
    """A square is left out: it has no sign to lose, and its root gives back the error as it was."""
    if op.type in ("SQUARE", "SQUARED_DIFFERENCE") or (op.type == "MUL" and len({*op.inputs}) == 1):
        return False
    weights = stored_source(op.weights) if op.type in opset.PRODUCTS else None
    if weights and (values := weights.value) is not None and values.ravel()[:64].min() >= 0:
        return True  # such as a blur, or a bank of mel filters
    return is_plain(op)


def is_rounded(x: Tensor, steps: int = _MOST_STEPS_BACK) -> bool:
    """Whether `x` has a rounding error of its own, to which regrouping adds one of like size."""
    op = x.producer
    if op is None or not steps or is_step(op):
        return False
    if not is_plain(op):
        return op.type in _FUNCTIONS
    factor = real_value(op["right"]) if op.type in ("DIV", "MUL") else None
    if factor is None and op.type == "MUL":
        factor = real_value(op.inputs[0])
    if factor is not None and np.all(np.abs(np.frexp(factor)[0]) > 0.5):  # no power of two
        return True
    computed = [t for t in op.inputs if t.dtype.is_float and not stored_source(t)]
    combine = all if op.type in opset.SELECTIONS else any
    is_small = 0 < len(computed) <= _MOST_OPERANDS
    return is_small and combine(is_rounded(t, steps - 1) for t in computed)
