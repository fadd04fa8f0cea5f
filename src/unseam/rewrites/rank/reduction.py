import math

from unseam.ir import Builder, Op, Tensor, opset
from unseam.lowering.axes import RANK, group_axes, is_unquantised, lifted, merged
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite


def _keeps_its_order(op: Op) -> bool:
    """LiteRT's kernels merge axes in the same way, so one pass adds up as the op did."""
    if op.type not in ("MEAN", "REDUCE_PROD", "SUM"):
        return True
    return is_unquantised(op) and op["axis"].is_constant and len(_runs(op)[0]) < RANK


@rewrite(
    "rank4-reduction",
    Exactness.ROUNDING,
    on=opset.REDUCTIONS,
    clears="RANK SIZE ATTR HAZ",
    exact_if=_keeps_its_order,
    examples=[Example("gpu", "MEAN(RESHAPE(f32[1, 6, 4, 8], [1, 2, 3, 4, 8]), [1, 2, 3])")],
)
def rank4_reduction(op: Op, b: Builder, context: Context) -> Tensor:
    """Give rank 4 to a reduction, and keep its dimensions.

        MEAN(x[1,2,3,4,8], [1,2,3])  ->  MEAN(x[1,1,24,8], [2], keep_dims)

    Neighbouring axes merge if both are reduced or both are kept. If more than three remain, the
    last reduced run goes first, and the rest is rewritten in turn.
    """
    x = op.data
    sizes, axes = _runs(op)
    require(axes, "it reduces nothing")
    while len(sizes) >= RANK:
        require(not x.quantization, "partial results would need a scale of their own")
        require(x.dtype.is_float or op.type != "MEAN", "a partial mean would be rounded down")
        axis = axes.pop()
        view = (1, math.prod(sizes[:axis]), sizes.pop(axis), math.prod(sizes[axis:]))
        x = b.again(op, b.reshape(x, view), [2], keep_dims=True)
        if axis < len(sizes):
            sizes[axis - 1 : axis + 1] = [sizes[axis - 1] * sizes[axis]]
    shifted = [axis + RANK - len(sizes) for axis in axes]
    return b.reshape(b.again(op, lifted(b, x, sizes), shifted, keep_dims=True), op.output.shape)


def _runs(op: Op) -> tuple[list[int], list[int]]:
    """The sizes of the merged axes, and the positions of those that are reduced."""
    x = op.inputs[0]
    reduced = {axis % max(x.rank, 1) for axis in constant_ints(op["axis"], "axis")}
    groups = group_axes(x.shape, [axis in reduced for axis in range(x.rank)])
    axes = [position for position, group in enumerate(groups) if group[0] in reduced]
    return list(merged(x.shape, groups)), axes
