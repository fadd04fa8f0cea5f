"""Forms for the few shaders that the classic GPU delegate has on OpenGL."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.values import real_value
from unseam.lowering.axes import group_axes, is_unquantised
from unseam.lowering.movement import spread
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    require,
    rewrite,
)
from unseam.targets.gpu import view

_GL = "gpu-classic-gl"
_LONGEST_WINDOW = 1024


@rewrite(
    "reduction-as-pool",
    Exactness.ROUNDING,
    on="MEAN REDUCE_MAX SUM",
    clears="OP451 ATTR451 HAZ453",
    order=45,
    exact_if=lambda op: op.type == "REDUCE_MAX",
    examples=[
        Example(_GL, "MEAN(f32[1, 16, 16, 8], [1, 2])"),
        Example(_GL, "MEAN(ADD(f32[1, 300, 256, 3], 2.0), [1, 2])"),
        Example(_GL, "REDUCE_MAX(f32[1, 5, 12], [2], keep_dims=True)"),
        Example(_GL, "SUM(f32[1, 3, 4, 5], [1, 3])"),
    ],
)
def reduction_as_pool(op: Op, b: Builder, context: Context) -> Tensor:
    """Reduce neighbouring axes with a pool whose window spans them.

    MEAN(x[1,n,c], [2])  ->  AVERAGE_POOL_2D(x[1,n,c,1], window 1 by c)
    SUM(x[1,n,c], [2])   ->  the same, times c
    """
    x = op.data
    require(x.dtype is DType.FLOAT32 and x.size, "it is not float32, or is empty")
    reduced = {axis % max(x.rank, 1) for axis in constant_ints(op["axis"], "axis")}
    runs = group_axes(x.shape, [axis in reduced for axis in range(x.rank)])
    runs = [run for run in runs if run[0] in reduced]
    require(runs, "it reduces nothing")
    shape, pool = list(x.shape), "MAX_POOL_2D" if op.type == "REDUCE_MAX" else "AVERAGE_POOL_2D"
    for first, last in ((run[0], run[-1] + 1) for run in runs):
        count = math.prod(shape[first:last])
        rows = b.reshape(x, (1, math.prod(shape[:first]), count, math.prod(shape[last:])))
        for width in _windows(count):
            stride = width if width < rows.shape[2] else 1
            x = rows = b.op(
                pool, rows, filter_height=1, filter_width=width, stride_w=stride, padding="VALID"
            )
        shape[first:last] = [1] * (last - first)
    if op.type == "SUM":
        x = b.op("MUL", x, float(op.data.size // x.size))
    return b.reshape(x, op.output.shape)


def _windows(count: int) -> list[int]:
    """Factors of `count`. One thread works through a whole window, in the result's precision."""
    factors = (each for each in range(math.isqrt(count), 1, -1) if count % each == 0)
    factor = next(factors, None) if count > _LONGEST_WINDOW else None
    return [*_windows(count // factor), *_windows(factor)] if factor else [count]


@rewrite(
    "operands-at-full-size",
    Exactness.ROUNDING,
    on=opset.BINARY,
    clears="SIZE452 HAZ452 HAZ456",
    exact_if=is_unquantised,
    examples=[
        Example(_GL, "DIV(f32[1, 4, 4, 8], f32[1, 4, 4, 1])"),
        Example(_GL, "SUB(TANH(f32[1, 3, 5, 8]), RELU(f32[1, 1, 1, 8]))"),
        Example(_GL, "MUL(f32[1, 4, 4, 1], f32[1, 4, 4, 8])"),
        Example(_GL, "MUL(f32[1, 4, 4, 8], const(f32[1, 4, 8]))"),
        Example(_GL, "SUB(const(f32[1, 4, 4, 8]), f32[1, 1, 1, 8])"),
    ],
)
def operands_at_full_size(op: Op, b: Builder, context: Context) -> Tensor:
    """Repeat what an op would broadcast.

        DIV(x[1,h,w,c], y[1,h,w,1])  ->  DIV(x, TILE(y, [1,1,1,c]))

    A MUL only needs its larger operand first, and a SUB with a large constant becomes an ADD.
    """
    shape, (left, right) = op.output.shape, op.inputs
    is_plain = is_unquantised(op)
    commutes = op.type == "MUL" and is_plain and all(map(view.is_computed, op.inputs))
    if commutes and right.shape == shape != left.shape:
        return b.again(op, right, left)

    def repeated(x: Tensor) -> Tensor:
        if view.is_computed(x):
            return spread(b, x, shape)
        value = need(real_value(x), "its constant cannot be read") if is_plain else None
        return (
            x
            if view.is_row(x.shape)
            else spread(b, x if value is None else b.constant(value), shape)
        )

    left, right = repeated(left), repeated(right)
    is_large = [x.is_constant and not view.is_row(x.shape) for x in (left, right)]
    if op.type == "SUB" and is_plain and any(is_large) and op.output.dtype is DType.FLOAT32:
        value = real_value(right)
        negated = b.op("NEG", right) if value is None else b.constant(-value)
        return b.op("ADD", left, negated, fused_activation_function=op.activation)
    before = [x.shape for x in op.inputs]
    require([left.shape, right.shape] != before, "its operands have their full size already")
    return b.again(op, left, right)


@rewrite(
    "join-by-adding",
    Exactness.ROUNDING,
    on="CONCATENATION",
    clears="CONST451",
    examples=[Example(_GL, "CONCATENATION(const(f32[1, 1, 8]), f32[1, 4, 8], axis=1)")],
)
def join_by_adding(op: Op, b: Builder, context: Context) -> Tensor:
    """Make room for constants at the ends of a join, and add them in.

    CONCATENATION(c, x)  ->  PAD(x) + [c, zeros]
    """
    y, axis = op.output, op.options["axis"] % op.output.rank
    require(y.dtype is DType.FLOAT32 and op.activation == "NONE", "it is no plain join of floats")
    places = [at for at, part in enumerate(op.inputs) if view.is_computed(part)]
    require(places and len(places) == places[-1] + 1 - places[0], "a constant lies in the middle")
    stored = [
        np.zeros(part.shape, np.float32) if at in places else need(real_value(part), "no value")
        for at, part in enumerate(op.inputs)
    ]
    sides = op.inputs[: places[0]], op.inputs[places[-1] + 1 :]
    room = [sum(part.shape[axis] for part in side) for side in sides]
    inner = b.concat([op.inputs[at] for at in places], axis)
    padded = b.pad(inner, [room if each == axis else (0, 0) for each in range(y.rank)])
    return b.op("ADD", padded, b.constant(np.concatenate(stored, axis)))
