"""Ops that combine rows by destination. No accelerator writes by index, so these read instead."""

import math

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.lowering.coordinates import flat_index
from unseam.lowering.movement import counting, spread, take
from unseam.rewrites.lowering.blocks import require_modest
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

EXTREMES = ("REDUCE_MAX", "REDUCE_MIN")
_SEGMENT_REDUCTIONS = {
    "SEGMENT_SUM": "SUM",
    "UNSORTED_SEGMENT_MAX": "REDUCE_MAX",
    "UNSORTED_SEGMENT_MIN": "REDUCE_MIN",
    "UNSORTED_SEGMENT_PROD": "REDUCE_PROD",
    "UNSORTED_SEGMENT_SUM": "SUM",
}


def combine_rows(
    b: Builder,
    x: Tensor,
    destinations: Tensor | Array,
    count: int,
    reduction: str,
    spare: Tensor | None = None,
) -> Tensor:
    """Reduce the rows of `x` that share a destination, in order. The result is [1, 1, count, row].

    Gaps are filled with a neutral value, or from `spare`, which has the shape of the result.
    """
    require(x.size and count and not x.quantization, "it is empty or quantised")
    rows = b.reshape(x, (1, 1, destinations.size, -1))
    reduction = "REDUCE_ANY" if x.dtype is DType.BOOL else reduction
    neutral = _neutral(reduction, x.dtype)
    if isinstance(destinations, Tensor):
        grid = 1, destinations.size, count, rows.shape[3]
        require_modest(math.prod(grid))
        own = spread(b, b.reshape(destinations, (1, grid[1], 1, 1)), (*grid[:3], 1))
        candidates = spread(b, b.reshape(rows, (1, grid[1], 1, grid[3])), grid)
        matches = b.op("EQUAL", own, b.constant(counting(grid, 2), own.dtype))
        layers = b.op("SELECT_V2", matches, candidates, spare or b.constant(neutral, x.dtype))
    else:
        sources = _sources(destinations.ravel(), count)
        require_modest((len(sources) - 1) * count * rows.shape[3])
        if reduction in EXTREMES:  # a row that comes twice changes nothing
            sources = np.where(sources == destinations.size, sources[0], sources)
        if (gaps := sources == destinations.size).any():
            sources = sources + gaps * np.arange(count) if spare else sources
            neutrals = b.constant(np.full((1, 1, 1, rows.shape[3]), neutral), x.dtype)
            rows = b.concat([rows, spare or neutrals], 2)
        layers = b.reshape(take(b, rows, 2, sources.ravel()), (1, *sources.shape, -1))
    if layers.shape[1] == 1:
        return layers
    require(x.dtype.bits > 16 or not x.dtype.is_integer, f"LiteRT does not reduce plain {x.dtype}")
    return b.op(reduction, layers, [1], keep_dims=True)


def _neutral(reduction: str, dtype: DType) -> float:
    if reduction not in EXTREMES:
        return int(reduction == "REDUCE_PROD")
    largest = float(np.finfo(dtype.numpy).max) if dtype.is_float else 0
    limits = (-largest, largest) if dtype.is_float else dtype.limits
    return limits[reduction == "REDUCE_MIN"]


def _sources(destinations: Array, count: int) -> Array:
    """The rows that go to each place, in layers. One past the last row stands for none."""
    kept = np.flatnonzero((destinations >= 0) & (destinations < count))
    kept = kept[np.argsort(destinations[kept], kind="stable")]
    places = destinations[kept]
    layer = np.arange(len(kept)) - np.searchsorted(places, places)
    require_modest(int(layer.max(initial=0)) * count)
    sources = np.full((layer.max(initial=0) + 1, count), destinations.size)
    sources[layer, places] = kept
    return sources


@rewrite(
    "scatter-as-gather",
    Exactness.EXACT,
    on="SCATTER_ND",
    clears="OP",
    examples=[
        Example("gpu", "SCATTER_ND([[0, 1], [2, 0], [0, 1]], f32[3, 4], [3, 2, 4])"),
        Example("gpu", "SCATTER_ND(i32[3, 1], f32[3, 4], [5, 4])"),
    ],
)
def scatter_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Let each place of the result fetch its updates.

        SCATTER_ND([[2],[0]], u, [3])  ->  GATHER(u with a row of zeros, [1, 2, 0])

    Indexes that are computed at run time are compared with every place, which is done only when
    updates times places is small.
    """
    index, updates, shape = op.inputs
    require(index.rank and index.size, "it has no indexes")
    bounds = constant_ints(shape, "shape")[: index.shape[-1]]
    places = combine_rows(b, updates, flat_index(b, index, bounds), math.prod(bounds), "SUM")
    return b.reshape(places, op.output.shape)


@rewrite(
    "segments-as-reduction",
    Exactness.EXACT,
    on=_SEGMENT_REDUCTIONS,
    clears="OP",
    examples=[
        Example("gpu", "SEGMENT_SUM(f32[5, 4], [0, 0, 1, 3, 3], out=f32[4, 4])"),
        Example("gpu", "UNSORTED_SEGMENT_MAX(f32[4, 3], [1, -1, 0, 1], 2, out=f32[2, 3])"),
        Example("gpu", "UNSORTED_SEGMENT_SUM(f32[6, 3], i32[6], 2, out=f32[2, 3])"),
    ],
)
def segments_as_reduction(op: Op, b: Builder, context: Context) -> Tensor:
    """Line up the rows of each segment, fill the short ones, and reduce.

        SEGMENT_SUM(x, [0,0,1])  ->  SUM(GATHER(x with a row of zeros, [[0,2],[1,3]]), axis 0)

    Ids that are computed at run time are compared with every segment, which is done only when rows
    times segments is small. The maximum or minimum of an empty segment is the end of float32's
    range, so an op that may have one stays off an accelerator.
    """
    x, ids = op.inputs[:2]
    constant_ints(op.inputs[-1], "number of segments")
    destinations = ids if ids.value is None else ids.value
    count, reduction = op.output.shape[0], _SEGMENT_REDUCTIONS[op.type]
    if reduction in EXTREMES and x.dtype.is_float and context.may_use_float16:
        full = set(ids.ints() or ()).issuperset(range(count))
        require(full, "float16 cannot hold the result for an empty segment")
    return b.reshape(combine_rows(b, x, destinations, count, reduction), op.output.shape)


@rewrite(
    "sparse-to-dense-as-gather",
    Exactness.EXACT,
    on="SPARSE_TO_DENSE",
    clears="OP",
    examples=[
        Example("gpu", "SPARSE_TO_DENSE([[0, 1], [2, 0]], [3, 2], f32[2], 7.0, out=f32[3, 2])"),
        Example("gpu", "SPARSE_TO_DENSE(i32[3], [5], f32[()], 0.0, out=f32[5])"),
    ],
)
def sparse_to_dense_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Let each place of the result fetch the last value written to it, or the default.

    SPARSE_TO_DENSE([2,0], [3], v, d)  ->  GATHER([d, v0, v1], [2, 0, 1])
    """
    index, shape, values, default = op.inputs
    bounds = constant_ints(shape, "shape")
    require(index.size and op.output.size, "it is empty")
    places = flat_index(b, index, bounds)
    choices = b.concat([b.reshape(default, [1]), spread(b, values, (places.size,))], 0)
    chosen = last_writer(b, places, op.output.size)
    return b.reshape(take(b, choices, 0, chosen), op.output.shape)


def last_writer(b: Builder, places: Tensor | Array, count: int) -> Tensor | Array:
    """For each of `count` places, the number from 1 of the last write to it, or 0 if none."""
    if not isinstance(places, Tensor):
        kept = np.flatnonzero((places >= 0) & (places < count))
        writers = np.zeros(count, np.int32)
        np.maximum.at(writers, places[kept], kept + 1)
        return writers
    grid = 1, 1, places.size, count
    require_modest(math.prod(grid))
    own = spread(b, b.reshape(places, (*grid[:3], 1)), grid)
    matches = b.cast(b.op("EQUAL", own, counting(grid, 3)), DType.INT32)
    return b.op("REDUCE_MAX", b.op("MUL", matches, counting(grid, 2) + 1), [2], keep_dims=True)
