"""Forms of GATHER and EMBEDDING_LOOKUP that a target lacks."""

import math

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.shapes import with_dim
from unseam.lowering.conversions import as_float32, as_int32
from unseam.lowering.movement import take, take_rows, tiled
from unseam.lowering.tables import looked_up
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.lowering.blocks import require_one_scale
from unseam.rewrites.rewrite import Context, Exactness, Example, need, produced_by, require, rewrite

_MOST_SLICES = 16


def _constant_positions(op: Op) -> tuple[Tensor, int, Array]:
    """The data, the axis and the flattened indexes."""
    x, index = op.inputs
    positions = need(index.value, "the indexes are computed at run time").ravel().astype(np.int64)
    require(not op.options["batch_dims"], "it gathers by batch")
    require(op.output.size, "its result is empty")
    require_one_scale(x)
    axis = op.options["axis"] % x.rank
    require(0 <= positions.min() <= positions.max() < x.shape[axis], "an index is out of range")
    return x, axis, positions


@rewrite(
    "gather-as-one-move",
    Exactness.EXACT,
    on="GATHER",
    clears="OP RANK TYPE VER HAZ",
    always=True,
    order=45,
    examples=[
        Example("gpu", "GATHER(f32[1, 5, 4, 8], 2, axis=1)"),
        Example("xnnpack", "GATHER(f32[1, 16, 16, 6], [0, 3, 1, 4, 2, 5], axis=3)"),
    ],
)
def gather_as_one_move(op: Op, b: Builder, context: Context) -> Tensor:
    """Write constant indexes as the slice, repeat or transpose that they amount to.

    GATHER(x, [2,3,4], axis=1)  ->  SLICE(x, from 2, 3 long)
    """
    return b.reshape(_one_move(b, *_constant_positions(op)), op.output.shape)


def _one_move(b: Builder, x: Tensor, axis: int, positions: Array) -> Tensor:
    first, count, steps = int(positions[0]), len(positions), np.diff(positions)
    if not steps.any():
        return tiled(b, b.narrow(x, axis, first, 1), with_dim(x.shape, axis, count))
    step = int(steps[0])
    if step > 0 and np.all(steps == step):
        ranges = [range(size) for size in x.shape]
        ranges[axis] = range(first, int(positions[-1]) + 1, step)
        return b.strided(x, ranges)
    divides = count == x.shape[axis] and step > 0 and count % step == 0
    shuffles = divides and np.array_equal(positions, np.arange(count).reshape(-1, step).T.ravel())
    require(shuffles, "the indexes follow no simple pattern")
    view = math.prod(x.shape[:axis]), count // step, step, math.prod(x.shape[axis + 1 :])
    return b.transpose(b.reshape(x, view), [0, 2, 1, 3])


@rewrite(
    "gather-as-slices",
    Exactness.EXACT,
    on="GATHER",
    clears="OP",
    order=58,
    examples=[Example("xnnpack", "GATHER(f32[1, 64, 64, 16], [1, 2, 3, 4, 7, 8, 9, 10], axis=3)")],
)
def gather_as_slices(op: Op, b: Builder, context: Context) -> Tensor:
    """Take each run of constant indexes with a SLICE, and join them.

    GATHER(x, [1,2,3,7,8])  ->  CONCATENATION(x[1:4], x[7:9])
    """
    x, axis, positions = _constant_positions(op)
    starts = np.flatnonzero(np.diff(positions) != 1) + 1
    require(len(starts) < _MOST_SLICES, "it would take too many slices")
    runs = [b.narrow(x, axis, int(run[0]), len(run)) for run in np.split(positions, starts)]
    return b.reshape(b.concat(runs, axis), op.output.shape)


@rewrite(
    "gather-flat",
    Exactness.EXACT,
    on="GATHER",
    clears="RANK TYPE VER ATTR HAZ",
    order=55,
    examples=[
        Example("gpu", "GATHER(f32[2, 5, 4], i32[2, 3], axis=1, batch_dims=1)"),
        Example("gpu", "GATHER(f32[2, 3, 5], i32[2, 4], axis=2, batch_dims=1)"),
        Example("gpu", "GATHER(f32[2, 5, 4], i32[2], axis=1, batch_dims=1)"),
    ],
)
def gather_flat(op: Op, b: Builder, context: Context) -> Tensor:
    """Look up a plain vector of int32 indexes.

        GATHER(x[B,N,C], i[B,K], axis=1, batch_dims=1)  ->  GATHER(x[B*N,C], i + N*batch)

    An int64 index always fits int32, since LiteRT rejects one that lies outside the data.
    """
    x, index = op.inputs
    require(op.output.size, "its result is empty")
    require_one_scale(x)
    axis, batch_dims = op.options["axis"] % x.rank, op.options["batch_dims"]
    batches = math.prod(x.shape[: batch_dims + index.rank * (batch_dims < 0)])
    if batches == 1:
        plain = index.rank == 1 and index.dtype is DType.INT32 and not batch_dims
        require(not plain, "its indexes are an int32 vector already")
        return b.reshape(take(b, x, axis, as_int32(b, index)), op.output.shape)
    starts = np.arange(math.prod(x.shape[:axis]), dtype=np.int32) * x.shape[axis]
    starts = starts.reshape(1, batches, -1, 1)
    within = b.reshape(as_int32(b, index), (1, batches, 1, index.size // batches))
    within = tiled(b, within, (*starts.shape[:3], within.shape[3]))
    return b.reshape(take_rows(b, x, axis + 1, b.op("ADD", within, starts)), op.output.shape)


@rewrite(
    "lookup-as-gather",
    Exactness.EXACT,
    on="EMBEDDING_LOOKUP",
    clears="OP TYPE CONST QUANT RANK VER HAZ",
    order=55,
    dynamic=True,
    examples=[
        Example("gpu", "EMBEDDING_LOOKUP(i32[3], const(f32[5, 2, 4]))"),
        Example("gpu", "EMBEDDING_LOOKUP(i32[3], f32[5, 4])"),
        Example("gpu", "EMBEDDING_LOOKUP(i32[3], const(u8[5, 4](0.1, 120)))"),
    ],
)
@any_size
def lookup_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Read a table with GATHER, which takes more kinds of table.

    EMBEDDING_LOOKUP(ids, table)  ->  GATHER(table, ids)
    """
    ids, table = op.inputs
    require(table.dtype is op.output.dtype, "it also dequantises the table")
    require_one_scale(table)
    rows = take(b, table, 0, ids)
    lacks_both = not ids.is_constant and _is_lacked(b.ops[-1], context)
    require(not lacks_both, "the target has no GATHER either")
    return b.reshape(rows, op.output.shape)


def _is_lacked(op: Op, context: Context) -> bool:
    return all(
        any(finding.code == "OP001" for finding in target.findings(op))
        for target in context.targets
    )


def _has_no_zero_point(op: Op) -> bool:
    """With one, DEQUANTIZE rounds an element differently according to its place."""
    widening = produced_by(op.data, "DEQUANTIZE")
    scales = widening.inputs[0].quantization
    return not (scales and scales.zero_point.any())


@rewrite(
    "look-up-before-widening",
    Exactness.ROUNDING,
    on="EMBEDDING_LOOKUP GATHER",
    clears="TYPE HAZ",
    always=True,
    early=True,
    order=40,
    dynamic=True,
    exact_if=_has_no_zero_point,
    examples=[
        Example("gpu", "EMBEDDING_LOOKUP(i32[3], DEQUANTIZE(const(f16[5, 4])))"),
        Example("gpu", "GATHER(DEQUANTIZE(const(i8[5, 4](0.1, 3))), i32[1, 3])"),
        Example("gpu", "GATHER(DEQUANTIZE(const(i8[3, 4]([0.1, 0.2, 0.3], axis=0))), i32[1, 5])"),
        Example("gpu", "GATHER(DEQUANTIZE(const(i4[2, 8]([0.1, 0.2], [3, -2]))), i32[1, 5])"),
    ],
)
@any_size
def look_up_before_widening(op: Op, b: Builder, context: Context) -> Tensor:
    """Look up in the stored table, and widen only the rows that were chosen.

        GATHER(DEQUANTIZE(table), ids)  ->  DEQUANTIZE(GATHER(table, ids))

    The table, often most of a language model, stays compressed both in the file and in memory.
    """
    widened, ids = op.data, op["indices"]
    widening = produced_by(widened, "DEQUANTIZE")
    lacked = any(finding.code != "OP001" for finding in context.findings(op))
    require(lacked or context.findings(widening), "the table is widened once, as the model loads")
    table, options = widening.inputs[0], op.options if op.type == "GATHER" else {}
    require(table.is_constant and table.rank, "the table is computed at run time")
    scales = table.quantization
    if table.dtype.bits >= 8 and (scales is None or scales.per_tensor):
        return as_float32(b, b.op("GATHER", table, ids, **options))
    scales = need(scales, "the table has no scale")
    require(table.dtype in (DType.INT8, DType.INT4), "the table is not int8 or int4")
    require(not (scales.scheme or any(options.values())), "it does not look up scaled rows")
    flat = b.reshape(as_int32(b, ids), [ids.size])
    if scales.axis or scales.zero_point.any():
        require(table.rank == 2 and not table.external, "the table is not a matrix in the file")
        return b.reshape(looked_up(b, table, flat), op.output.shape)
    rows = Tensor("", DType.FLOAT32, (ids.size, *table.shape[1:]))
    return b.reshape(b.op("EMBEDDING_LOOKUP", flat, table, out=rows), op.output.shape)


@rewrite(
    "plain-lookup-table",
    Exactness.EXACT,
    on="EMBEDDING_LOOKUP",
    clears="TYPE QUANT RANK",
    examples=[
        Example("gpu", "EMBEDDING_LOOKUP(i32[3], const(u8[5, 4](0.1)), out=f32[3, 4])"),
        Example(
            "gpu",
            "EMBEDDING_LOOKUP(i32[3], const(i8[2, 2, 4]([0.1, 0.2], axis=0)), out=f32[3, 2, 4])",
        ),
    ],
)
def plain_lookup_table(op: Op, b: Builder, context: Context) -> Tensor:
    """Present a quantised table as a signed matrix.

        EMBEDDING_LOOKUP(ids, uint8[N,2,4])  ->  EMBEDDING_LOOKUP(ids, int8[N,8])

    Its bytes do not change: old converters labelled signed tables uint8, and LiteRT's kernel reads
    them as int8.
    """
    ids, table = op.inputs
    scales = need(table.quantization, "the table is not quantised")
    require(table.value is not None and not table.external, "the table is not stored in the file")
    require(op.output.dtype.is_float, "its result stays quantised")
    require(scales.per_tensor or (scales.per_axis and scales.axis == 0), "rows share their scales")
    dtype = DType.INT8 if table.dtype is DType.UINT8 else table.dtype
    require(dtype is not table.dtype or table.rank != 2, "the table is a signed matrix already")
    rows = table.shape[0]
    matrix = Tensor("", dtype, (rows, table.size // rows), scales, buffer=table.buffer)
    return b.reshape(b.again(op, ids, matrix), op.output.shape)
