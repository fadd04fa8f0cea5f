"""Ops that an NPU takes only along one axis, or only up to some factor."""

import math

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

_MOST_FACTOR = 8


def _moved(b: Builder, x: Tensor, axis: int, place: int) -> Tensor:
    order = [each for each in range(x.rank) if each != axis]
    order.insert(place, axis)
    return b.transpose(x, order)


@rewrite(
    "gather-rows",
    Exactness.EXACT,
    on="GATHER",
    clears="ATTR808",
    examples=[Example("ethos-u85", "GATHER(i8[2, 5, 4](0.1), i32[3], axis=1)")],
)
def gather_rows(op: Op, b: Builder, context: Context) -> Tensor:
    """Bring the indexed axis to the front, and look up whole rows.

    GATHER(x[A,N,B], i, axis=1)  ->  TRANSPOSE(GATHER(TRANSPOSE(x)[N,A*B], i))
    """
    x, index = op.inputs
    require(not op.options["batch_dims"], "it has batch dimensions")
    require(x.size and index.size, "it is empty")
    require(not x.quantization or x.quantization.per_tensor, "it has a scale for each channel")
    axis = op.options["axis"] % x.rank
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    rows = b.reshape(_moved(b, b.reshape(x, [before, -1, after]), 1, 0), [-1, before * after])
    found = b.again(op, rows, b.reshape(index, [index.size]), axis=0)
    return b.reshape(_moved(b, b.reshape(found, [-1, before, after]), 0, 1), op.output.shape)


@rewrite(
    "arg-max-along-channels",
    Exactness.EXACT,
    on="ARG_MAX",
    clears="SIZE804",
    examples=[Example("ethos-u55", "ARG_MAX(i8[1, 21, 8, 8](0.1), 1, output_type=i32)")],
)
def arg_max_along_channels(op: Op, b: Builder, context: Context) -> Tensor:
    """Make the searched axis the last.

    ARG_MAX(x[N,C,H,W], 1)  ->  ARG_MAX(TRANSPOSE(x)[N,H,W,C], 3)
    """
    x = op.data
    axis, last = constant_ints(op["axis"], "axis")[0] % x.rank, x.rank - 1
    require(axis != last, "the axis is the last already")
    return b.again(op, _moved(b, x, axis, last), last)


@rewrite(
    "mean-as-pool",
    Exactness.ROUNDING,
    on="MEAN",
    clears="HAZ501",
    order=20,
    examples=[Example("coreml", "MEAN(f32[1, 4, 6, 8], [1], keep_dims=True)")],
)
def mean_as_pool(op: Op, b: Builder, context: Context) -> Tensor:
    """Average over the height or the width of an image with a window that spans it.

    MEAN(x[N,H,W,C], [1])  ->  AVERAGE_POOL_2D(x, H x 1)
    """
    x, y = op.data, op.output
    require(x.dtype is DType.FLOAT32 and x.size, "it is quantised or empty")
    require(x.rank == y.rank == 4, "it is not of an image, or drops an axis")
    axes = {axis % 4 for axis in constant_ints(op["axis"], "list of axes")}
    require(axes <= {1, 2}, "it averages the batch or the channels")
    height, width = (x.shape[axis] if axis in axes else 1 for axis in (1, 2))
    return b.op("AVERAGE_POOL_2D", x, filter_height=height, filter_width=width, padding="VALID")


@rewrite(
    "mean-along-width",
    Exactness.ROUNDING,
    on="MEAN",
    clears="SIZE803",
    order=45,
    examples=[Example("ethos-u55", "MEAN(i8[2, 4, 4, 8](0.1), [3], keep_dims=True)")],
)
def mean_along_width(op: Op, b: Builder, context: Context) -> Tensor:
    """Reshape so that the averaged axes, which must be neighbours, are the width of one image.

    MEAN(x[N,H,W,C], [3])  ->  MEAN(x[1,N*H*W,C,1], [2])
    """
    x = op.data
    require(x.rank and x.size, "it is empty")
    axes = sorted({axis % x.rank for axis in constant_ints(op["axis"], "list of axes")})
    require(axes and axes[-1] - axes[0] + 1 == len(axes), "the averaged axes are not neighbours")
    shape = (1, math.prod(x.shape[: axes[0]]), -1, math.prod(x.shape[axes[-1] + 1 :]))
    image = b.reshape(x, shape)
    require(image is not x, "it has that shape already")
    return b.reshape(b.again(op, image, [2], keep_dims=True), op.output.shape)


@rewrite(
    "resize-in-steps",
    Exactness.ROUNDING,
    on=opset.RESIZES,
    clears="ATTR810",
    exact_if=lambda op: op.type == "RESIZE_NEAREST_NEIGHBOR",
    examples=[
        Example("ethos-u55", "RESIZE_BILINEAR(i8[1, 3, 3, 2](0.1), [33, 33], align_corners=True)"),
        Example("ethos-u55", "RESIZE_NEAREST_NEIGHBOR(i8[1, 2, 2, 2](0.1), [32, 32])"),
    ],
)
def resize_in_steps(op: Op, b: Builder, context: Context) -> Tensor:
    """Enlarge by 16, 32 or 64 in two steps.

        RESIZE(x) by 16  ->  RESIZE(RESIZE(x) by 2) by 8

    The finer grid holds the coarser one, so the two steps interpolate as the one does.
    """
    x, aligned = op.data, int(op.options["align_corners"])
    shifted = aligned if op.type == "RESIZE_NEAREST_NEIGHBOR" else op.options["half_pixel_centers"]
    require(not shifted, "the finer grid would not hold the coarser one")
    old, new = ([size - aligned for size in each.shape[1:3]] for each in (x, op.output))
    firsts = [f for f in (2, 4, 8) if [size * f * _MOST_FACTOR for size in old] == new]
    require(firsts and all(old), "it does not enlarge by 16, 32 or 64")
    between = b.again(op, x, [size * firsts[0] + aligned for size in old])
    return b.again(op, between, list(op.output.shape[1:3]))
