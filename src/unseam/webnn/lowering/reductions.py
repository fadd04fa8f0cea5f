"""Reductions, running sums and the positions of extremes."""

from collections.abc import Sequence

from unseam.ir import DType
from unseam.ir.floats import SINGLE
from unseam.lowering.terms import Term
from unseam.webnn.lowering.activations import clamped
from unseam.webnn.lowering.arithmetic import logarithm
from unseam.webnn.lowering.held import Held
from unseam.webnn.lowering.integers import magnitude, ordered, wrapped
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node

_PLAIN = {"reduceMean": "MEAN", "reduceProduct": "REDUCE_PROD", "reduceSum": "SUM"}
_EXTREMES = {"reduceMax": "REDUCE_MAX", "reduceMin": "REDUCE_MIN"}
_COMPOSED = ("reduceL1", "reduceL2", "reduceLogSum", "reduceLogSumExp", "reduceSumSquare")


def reduced(x: Term, op_type: str, axes: Sequence[int]) -> Term:
    """The reduced axes are kept, with size one."""
    axes = sorted(axis for axis in axes if x.tensor.shape[axis] > 1)
    return x.reduced(op_type, axes) if axes else x


@lowers(*_PLAIN, *_EXTREMES, *_COMPOSED)
def reduce(node: Node, scope: Scope) -> Held:
    tensor, order = scope.as_held(node.inputs[0])
    data_type, axes = node.inputs[0].data_type, node.options["axes"]
    result = _reduction(node.op, Term(scope.b, tensor), list(map(order.index, axes)), data_type)
    return _shaped(node, scope, Held(result.tensor, order), axes)


def _reduction(operation: str, x: Term, axes: list[int], data_type: str) -> Term:
    if operation in _EXTREMES:
        return ordered(reduced(ordered(x, data_type), _EXTREMES[operation], axes), data_type)
    match operation:
        case "reduceL1":
            return wrapped(reduced(magnitude(x, data_type), "SUM", axes), data_type)
        case "reduceSumSquare":
            return wrapped(reduced(x * x, "SUM", axes), data_type)
        case "reduceL2":
            return reduced(x * x, "SUM", axes).op("SQRT")
        case "reduceLogSum":
            return logarithm(reduced(x, "SUM", axes))
        case "reduceLogSumExp":
            return _log_sum_exp(x, axes)
    return wrapped(reduced(x, _PLAIN[operation], axes), data_type)


def _log_sum_exp(x: Term, axes: list[int]) -> Term:
    """With the largest element taken out first, so that nothing overflows."""
    largest = reduced(x, "REDUCE_MAX", axes)
    if largest is x:
        return x
    shift = clamped(largest, -SINGLE.largest, SINGLE.largest)  # infinity less itself would be NaN
    shifted = x - shift
    powers = shifted.op("EXP").op("MAXIMUM", shifted)  # as for `exp`, this keeps a NaN
    return logarithm(reduced(powers, "SUM", axes)) + shift


def _shaped(node: Node, scope: Scope, held: Held, axes: Sequence[int]) -> Held:
    """A result that has kept its reduced axes, without them unless the node asks."""
    if node.options["keep_dimensions"]:
        return held
    remaining = [axis for axis in held.order if axis not in axes]
    x = scope.b.reshape(held.tensor, [held.shape[axis] for axis in remaining])
    return Held(x, tuple(map(sorted(remaining).index, remaining)))


@lowers("argMax", "argMin")
def position_of_extreme(node: Node, scope: Scope) -> Held:
    b, (tensor, order) = scope.b, scope.as_held(node.inputs[0])
    axis = order.index(node.options["axis"])
    x, op_type = Term(b, tensor), "ARG_MAX" if node.op == "argMax" else "ARG_MIN"
    if tensor.dtype is DType.INT64:  # which the kernel lacks
        x = ordered(x, node.inputs[0].data_type)
        extreme = reduced(x, op_type.replace("ARG", "REDUCE"), [axis])
        x, op_type = x.op("EQUAL", extreme).cast(DType.INT32), "ARG_MAX"
    found = b.op(op_type, x.tensor, axis, output_type=DType.INT32)
    if node.outputs[0].data_type == "int64":
        found = b.cast(found, DType.INT64)
    kept = b.reshape(found, [1 if i == axis else size for i, size in enumerate(tensor.shape)])
    return _shaped(node, scope, Held(kept, order), [node.options["axis"]])


@lowers("cumulativeSum")
def cumulative_sum(node: Node, scope: Scope) -> Held:
    options, (x, order) = node.options, scope.as_held(node.inputs[0])
    axis = order.index(options["axis"])
    sums = scope.b.op(
        "CUMSUM", x, axis, exclusive=options["exclusive"], reverse=options["reversed"]
    )
    return Held(wrapped(Term(scope.b, sums), node.inputs[0].data_type).tensor, order)
