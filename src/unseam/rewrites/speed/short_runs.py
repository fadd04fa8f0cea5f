"""A CPU kernel pays a call for each contiguous run, which dominates when runs are a few long."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.shapes import padded_to_rank
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

_SHORT = 16  # elements
_LEAST_REPEATS = 16


@rewrite(
    "reduce-outer-axes-first",
    Exactness.ROUNDING,
    on="MEAN REDUCE_MAX REDUCE_MIN SUM",
    order=60,
    exact_if=lambda op: op.type in opset.SELECTIONS,
    examples=[Example("xnnpack", "MEAN(f32[1, 16, 16, 8, 4], [1, 2, 4], keep_dims=True)")],
)
def reduce_outer_axes_first(op: Op, b: Builder, context: Context) -> Tensor:
    """Leave a short last axis until the others have been reduced, as in a group norm.

        MEAN(x[n,h,w,groups,4], [1,2,4])  ->  MEAN(MEAN(x, [1,2]), [4])

    The first step then adds up whole pixels, not four numbers at a time.
    """
    x = op.data
    require(x.dtype is DType.FLOAT32 and x.rank > 1, "its data is not a float32 array")
    axes = {axis % x.rank for axis in constant_ints(op["axis"], "axis")}
    last = x.rank - 1
    require(last in axes and 1 < x.shape[last] <= _SHORT, "it does not reduce a short last axis")
    outer = sorted(axis for axis in axes if axis < last and x.shape[axis] > 1)
    require(outer and last - 1 not in outer, "the axes that it reduces are adjacent")
    pixels = b.again(op, x, outer, keep_dims=True)
    return b.reshape(b.again(op, pixels, [last], keep_dims=True), op.output.shape)


@rewrite(
    "widen-broadcast",
    Exactness.EXACT,
    on="ADD DIV MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE SUB",
    order=60,
    examples=[Example("xnnpack", "SUB(f32[1, 16, 16, 8, 4], f32[1, 1, 1, 8, 1])")],
)
def widen_broadcast(op: Op, b: Builder, context: Context) -> Tensor:
    """Repeat a small operand along a short last axis, so that the op works in longer runs.

    x[n,h,w,groups,4] - mean[n,1,1,groups,1]  ->  x - (mean * ones[4])
    """
    y = op.output
    require(y.dtype is DType.FLOAT32 and y.rank > 1, "its data is not a float32 array")
    large, small = sorted(op.inputs, key=lambda tensor: -tensor.size)
    own = padded_to_rank(small.shape, y.rank)
    require(own[-1] == 1 < y.shape[-1] <= _SHORT, "it does not broadcast along a short last axis")
    is_worth_it = large.size == y.size >= _LEAST_REPEATS * small.size and own[-2] == y.shape[-2] > 1
    require(is_worth_it, "its runs would not grow")
    widened = b.op("MUL", small, np.ones(y.shape[-1], np.float32))
    return b.again(op, *(widened if tensor is small else tensor for tensor in op.inputs))


@rewrite(
    "pad-whole-rows",
    Exactness.EXACT,
    on="PAD",
    order=60,
    examples=[Example("xnnpack", "PAD(f32[1, 16, 16, 3], [[0, 0], [1, 1], [2, 0], [0, 0]])")],
)
def pad_whole_rows(op: Op, b: Builder, context: Context) -> Tensor:
    """Merge the last padded axis with those after it, so that rows are copied and not pixels.

    PAD(x[n,h,w,3], w by 1)  ->  PAD(x[n,h,w*3], w*3 by 3)
    """
    x, amounts = op.data, constant_ints(op["paddings"], "padding")
    require(x.quantization is None or x.quantization.per_tensor, "it is quantised per axis")
    pads = list(zip(amounts[::2], amounts[1::2], strict=True))
    last = max((axis for axis, pair in enumerate(pads) if any(pair)), default=x.rank)
    block = math.prod(x.shape[last + 1 :])
    require(block > 1 and x.size, "it pads the last axis")
    rows = b.reshape(x, [*x.shape[:last], 1, x.shape[last] * block])
    pads[last:] = [(0, 0), (pads[last][0] * block, pads[last][1] * block)]
    return b.reshape(b.again(op, rows, pads), op.output.shape)
