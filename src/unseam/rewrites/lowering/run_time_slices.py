"""Ops whose positions are computed at run time, while their sizes are not."""

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.shapes import with_dim
from unseam.lowering.conversions import as_int32
from unseam.lowering.coordinates import entries
from unseam.lowering.movement import counting, spread, take, take_rows
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.lowering.blocks import require_modest, require_one_scale
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite


def _counted_from(b: Builder, start: Tensor, offsets: range) -> Tensor:
    """`start` plus each offset, as [1, 1, 1, n]."""
    repeated = spread(b, start, (1, 1, 1, len(offsets)))
    return b.op("ADD", repeated, np.array(offsets, np.int32).reshape(repeated.shape))


def _require_static_input(op: Op) -> Tensor:
    x = op.inputs[0]
    require(not x.is_dynamic, DYNAMIC)
    require(op.output.size, "its result is empty")
    require(not all(t.is_constant for t in op.inputs[1:]), "its start is constant")
    require_one_scale(x)
    return x


@rewrite(
    "slice-as-gather",
    Exactness.EXACT,
    on="SLICE",
    clears="CONST SHAPE",
    dynamic=True,
    order=55,
    examples=[
        Example("gpu", "SLICE(f32[8, 6], i32[2], [3, 4], out=f32[3, 4])"),
        Example(
            "gpu",
            """
            start = PACK(0, i32[()], 0, values_count=3)
            SLICE(f32[1, 8, 4], start, [-1, 2, -1], out=f32[1, 2, 4])
            """,
        ),
    ],
)
def slice_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Read a window of constant size from a start that is computed at run time.

    SLICE(x, start, 3 long)  ->  GATHER(x, start + [0,1,2])
    """
    x, sizes = _require_static_input(op), constant_ints(op["size"], "size")
    for axis, (start, size) in enumerate(zip(entries(b, op["begin"]), sizes, strict=True)):
        if isinstance(start, int):
            x = b.narrow(x, axis, start, x.shape[axis] - start if size == -1 else size)
        elif size != x.shape[axis]:
            require(size > 0, "it runs to the end, so its size depends on the start")
            x = take(b, x, axis, _counted_from(b, start, range(size)))
    return x


@rewrite(
    "subscript-as-gather",
    Exactness.EXACT,
    on="STRIDED_SLICE",
    clears="CONST SHAPE",
    dynamic=True,
    order=55,
    examples=[
        Example(
            "gpu",
            """
            i = i32[1]
            start, end = CONCATENATION([0], i, axis=0), CONCATENATION([0], ADD(i, 1), axis=0)
            STRIDED_SLICE(
                f32[2, 8, 4], start, end, [1, 1],
                begin_mask=1, end_mask=1, shrink_axis_mask=2, out=f32[2, 4],
            )
            """,
        )
    ],
)
def subscript_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Read `x[:, i]`, where `i` is computed at run time and may count from the end.

    STRIDED_SLICE(x, (0, i), ..., shrinking axis 1)  ->  GATHER(x, i mod n, axis=1)
    """
    x, options = _require_static_input(op), op.options
    unusual = options["ellipsis_mask"] or options["new_axis_mask"] or options["offset"]
    require(not unusual, "it has an ellipsis, a new axis or relative ends")
    strides = constant_ints(op["strides"], "stride")
    bounds = zip(entries(b, op["begin"]), entries(b, op["end"]), strides, strict=True)
    for axis, (begin, end, stride) in enumerate(bounds):
        start = None if options["begin_mask"] >> axis & 1 else begin
        stop = None if options["end_mask"] >> axis & 1 else end
        shrinks, size = options["shrink_axis_mask"] >> axis & 1, x.shape[axis]
        if shrinks and isinstance(start, Tensor):
            # LiteRT reads the first element for any subscript that lies before it.
            x = take(b, x, axis, b.op("FLOOR_MOD", b.op("MAXIMUM", start, -size), size))
            continue
        known = not isinstance(start, Tensor) and (shrinks or not isinstance(stop, Tensor))
        require(known, "the size of its result depends on values computed at run time")
        whole = np.arange(size)
        x = take(b, x, axis, whole[start::stride][:1] if shrinks else whole[start:stop:stride])
    require(x.size == op.output.size, "the file declares another size for its result")
    return b.reshape(x, op.output.shape)


@rewrite(
    "update-as-select",
    Exactness.EXACT,
    on="DYNAMIC_UPDATE_SLICE",
    clears="OP CONST RANK VER HAZ",
    order=55,
    examples=[Example("gpu", "DYNAMIC_UPDATE_SLICE(const(f32[6, 4]), f32[2, 3], i32[2])")],
)
def update_as_select(op: Op, b: Builder, context: Context) -> Tensor:
    """Stretch the update over the whole tensor, and choose it inside its window.

    DYNAMIC_UPDATE_SLICE(x, u, start)  ->  SELECT_V2(0 <= i - start < len(u), u[i - start], x)
    """
    x, update = _require_static_input(op), op["update"]
    require(update.size and not op["begin"].is_constant, "its start is constant")
    require(op["begin"].dtype is DType.INT32, "its start is not int32")
    inside: Tensor | None = None
    for axis, start in enumerate(entries(b, op["begin"])):
        whole, part = x.shape[axis], update.shape[axis]
        if whole == part:
            continue
        first = _clamped(b, b.constant([start]) if isinstance(start, int) else start, whole - part)
        wanted = _counted_from(b, b.op("NEG", first), range(whole))
        nearest = _clamped(b, wanted, part - 1)
        update = take(b, update, axis, nearest)
        hit = b.reshape(b.op("EQUAL", wanted, nearest), with_dim((1,) * x.rank, axis, whole))
        inside = hit if inside is None else b.op("LOGICAL_AND", inside, hit)
    return update if inside is None else b.op("SELECT_V2", inside, update, x)


def _clamped(b: Builder, x: Tensor, most: int) -> Tensor:
    return b.op("MINIMUM", b.op("MAXIMUM", x, 0), most)


@rewrite(
    "reverse-sequence-as-gather",
    Exactness.EXACT,
    on="REVERSE_SEQUENCE",
    clears="OP",
    examples=[
        Example("gpu", "REVERSE_SEQUENCE(f32[2, 5, 4], [3, 5], seq_dim=1, batch_dim=0)"),
        Example("gpu", "REVERSE_SEQUENCE(f32[5, 2, 4], ADD(i32[2], 3), seq_dim=0, batch_dim=1)"),
    ],
)
def reverse_sequence_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Work out where each step comes from, and look it up.

    REVERSE_SEQUENCE(x, n)  ->  x[batch, t < n ? n - 1 - t : t]
    """
    x, lengths = op.inputs
    require_one_scale(x)
    require(x.size, "its input is empty")
    leading = [op.options["batch_dim"], op.options["seq_dim"]]
    order = [*leading, *(axis for axis in range(x.rank) if axis not in leading)]
    grid = 1, 1, x.shape[order[0]], x.shape[order[1]]
    require_modest(grid[2] * grid[3])
    steps = np.broadcast_to(counting(grid, 3), grid)
    rows = counting(grid, 2) * grid[3] + steps
    if (known := lengths.value) is not None:
        last = known.reshape(-1, 1) - 1
        sources: Tensor | Array = np.where(steps <= last, rows + last - 2 * steps, rows).ravel()
    else:
        counts = spread(b, b.reshape(as_int32(b, lengths), (*grid[:3], 1)), grid)
        mirrored = b.op("ADD", counts, rows - 1 - 2 * steps)
        sources = b.op("SELECT_V2", b.op("GREATER", counts, steps), mirrored, rows)
    moved = b.transpose(x, order)
    reversed_rows = b.reshape(take_rows(b, moved, 2, sources), moved.shape)
    return b.transpose(reversed_rows, np.argsort(order).tolist())
