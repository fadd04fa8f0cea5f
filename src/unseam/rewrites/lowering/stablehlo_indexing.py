"""StableHLO's gather and scatter, where they move whole slices."""

import math

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.lowering.coordinates import flat_index
from unseam.lowering.movement import take, take_rows
from unseam.rewrites.lowering.scatter import EXTREMES, combine_rows, last_writer
from unseam.rewrites.lowering.stablehlo import combiner
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    require,
    rewrite,
)

_REDUCTIONS = {"ADD": "SUM", "MAXIMUM": "REDUCE_MAX", "MINIMUM": "REDUCE_MIN", "MUL": "REDUCE_PROD"}


def _coordinates(op: Op, axes: list[int]) -> Tensor:
    """The index operand, which must hold one coordinate for each of `axes` along its last axis."""
    index, along = op["indices"], op.options["index_vector_dim"]
    width = index.shape[along] if along < index.rank else 1
    last = math.prod(index.shape[along:]) == width or width == 1
    require(last and width == len(axes) > 0 and index.size, "its coordinates do not come last")
    require(not op.inputs[0].quantization and op.inputs[0].size, "it is empty or quantised")
    return index


def _leading(x: Tensor, axes: list[int]) -> list[int]:
    return [*axes, *(axis for axis in range(x.rank) if axis not in axes)]


@rewrite(
    "stablehlo-gather-as-gather",
    Exactness.EXACT,
    on="STABLEHLO_GATHER",
    clears="OP",
    examples=[
        Example(
            "gpu",
            """
            STABLEHLO_GATHER(
                f32[3, 5, 4], i32[6, 1], out=f32[3, 6, 4], offset_dims=[0, 2],
                slice_sizes=[3, 1, 4], collapsed_slice_dims=[1], start_index_map=[1],
                index_vector_dim=1,
            )
            """,
        )
    ],
)
def stablehlo_gather_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Look up whole slices with a flat index, clamped as StableHLO demands.

    STABLEHLO_GATHER(x, i)  ->  GATHER(x, clamp(i, 0, n - 1))
    """
    x, y, options = op.data, op.output, op.options
    axes = list(options["start_index_map"] or ())
    index = _coordinates(op, axes)
    whole = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    require(tuple(options["slice_sizes"]) == whole, "it takes windows, not whole slices")
    moved = b.transpose(x, _leading(x, axes))
    bounds = moved.shape[: len(axes)]
    rows = _clamped(b, b.reshape(index, (1, 1, -1, len(axes))), bounds)
    found = take_rows(b, moved, len(axes), flat_index(b, rows, bounds))
    offsets = list(options["offset_dims"] or ())
    order = [*(axis for axis in range(y.rank) if axis not in offsets), *offsets]
    return b.transpose(b.reshape(found, [y.shape[i] for i in order]), np.argsort(order).tolist())


def _clamped(b: Builder, rows: Tensor, bounds: tuple[int, ...]) -> Tensor:
    last = np.reshape(bounds, (1, 1, 1, -1)) - 1
    if (known := rows.value) is not None:
        return b.constant(np.clip(known, 0, last), DType.INT32)
    least = b.op("MAXIMUM", rows, b.constant(0, rows.dtype))
    return b.op("MINIMUM", least, b.constant(last, rows.dtype))


@rewrite(
    "stablehlo-scatter-as-gather",
    Exactness.ROUNDING,
    on="STABLEHLO_SCATTER",
    clears="OP",
    examples=[
        Example(
            "gpu",
            f"""
            def body(old=f32[()], new=f32[()]):
                return {body}
            STABLEHLO_SCATTER(
                f32[5, 4], {index}, f32[3, 4], out=f32[5, 4], update_window_dims=[1],
                inserted_window_dims=[0], scatter_dims_to_operand_dims=[0], index_vector_dim=1,
                update_computation_subgraph_index=body,
            )
            """,
        )
        for body, index in (
            ("STABLEHLO_ADD(old, new, out=f32[()])", "[[4], [1], [4]]"),
            ("new", "i32[3, 1]"),
        )
    ],
)
def stablehlo_scatter_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Let each slice of the result fetch its updates. This is `x[i] = u` or `x[i] += u`.

        STABLEHLO_SCATTER(x, [2,0], u)  ->  GATHER(CONCATENATION(x, u), [4, 1, 3])

    Indexes that are computed at run time are compared with every slice, which is done only when
    updates times slices is small.
    """
    x, updates, options = op.data, op["update"], op.options
    axes = list(options["scatter_dims_to_operand_dims"] or ())
    index, order = _coordinates(op, axes), _leading(x, axes)
    moved = b.transpose(x, order)
    bounds, rest = moved.shape[: len(axes)], moved.shape[len(axes) :]
    windows = list(options["update_window_dims"] or ())
    sizes = [updates.shape[axis] for axis in windows]
    whole = [n for n in sizes if n != 1] == [n for n in rest if n != 1]
    inserted = set(options["inserted_window_dims"] or ())
    require(whole and inserted >= set(axes), "it writes windows, not whole slices")
    places, count = _places(b, index, bounds), math.prod(bounds)
    updates = b.transpose(
        updates, [*(a for a in range(updates.rank) if a not in windows), *windows]
    )
    rows = b.reshape(moved, (1, 1, count, -1))
    body = options["update_computation_subgraph_index"]
    if body.op_count == 0 and body.outputs == body.inputs[1:]:
        choices = b.concat([rows, b.reshape(updates, (1, 1, places.size, -1))], 2)
        result = take(b, choices, 2, _own_or_written(b, last_writer(b, places, count), count))
    else:
        builtin = combiner(body, x)
        reduction = need(_REDUCTIONS.get(builtin), f"it combines with {builtin}")
        spare = rows if reduction in EXTREMES else None  # float16 holds no neutral value for these
        result = b.op(builtin, rows, combine_rows(b, updates, places, count, reduction, spare))
    return b.transpose(b.reshape(result, moved.shape), np.argsort(order).tolist())


def _places(b: Builder, index: Tensor, bounds: tuple[int, ...]) -> Tensor | Array:
    """Flat positions, and -1 for coordinates outside the data, whose updates StableHLO skips."""
    rows = b.reshape(index, (1, 1, -1, len(bounds)))
    inside = _clamped(b, rows, bounds)
    places = flat_index(b, inside, bounds)
    if not isinstance(places, Tensor):
        unmoved = np.equal(constant_ints(rows, "index"), constant_ints(inside, "index"))
        return np.where(unmoved.reshape(-1, len(bounds)).all(axis=1), places, -1)
    valid = b.op("REDUCE_ALL", b.op("EQUAL", rows, inside), [3], keep_dims=True)
    return b.op("SELECT_V2", b.reshape(valid, places.shape), places, -1)


def _own_or_written(b: Builder, writers: Tensor | Array, count: int) -> Tensor | Array:
    """Rows of the data followed by the updates: the last update to each place, or else its own."""
    own = np.arange(count, dtype=np.int32)
    if not isinstance(writers, Tensor):
        return np.where(writers > 0, writers + count - 1, own)
    written = b.op("ADD", writers, count - 1)
    return b.op("SELECT_V2", b.op("GREATER", writers, 0), written, own.reshape(writers.shape))
