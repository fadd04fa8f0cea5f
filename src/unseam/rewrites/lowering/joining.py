"""Ops that join, cut or repeat tensors, written with SLICE and CONCATENATION."""

from itertools import accumulate

from unseam.ir import Builder, Op, Tensor, opset
from unseam.ir.shapes import with_dim, with_new_dim
from unseam.lowering.axes import RANK, around, position_in_view
from unseam.lowering.movement import spread
from unseam.rewrites.lowering.blocks import require_one_scale
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

_MOST_COPIES = 16


@rewrite(
    "pack-as-concatenation",
    Exactness.EXACT,
    on="PACK",
    clears="OP RANK TYPE VER CONST HAZ",
    examples=[
        Example(
            "gpu",
            "x = f32[1, 2, 3, 4]; RESHAPE(PACK(x, NEG(x), axis=3, values_count=2), [1, 2, 6, 4])",
        ),
    ],
)
def pack_as_concatenation(op: Op, b: Builder, context: Context) -> Tensor:
    """Give each part a unit axis, and join along it.

    PACK(a[3,4], b[3,4], axis=1)  ->  CONCATENATION(a[3,1,4], b[3,1,4], axis=1)
    """
    require_one_scale(*op.inputs)
    axis = op.options["axis"] % op.output.rank
    shape = with_new_dim(op.inputs[0].shape, axis, 1)
    if len(shape) > RANK:
        shape, axis = around(shape, axis), position_in_view(len(shape), axis)
    return b.reshape(b.concat([b.reshape(x, shape) for x in op.inputs], axis), op.output.shape)


@rewrite(
    "split-as-slices",
    Exactness.EXACT,
    on=opset.SPLITS,
    clears="OP RANK TYPE VER SIZE HAZ",
    always=True,  # the readers of slices may merge
    order=55,
    examples=[
        Example("gpu", "SPLIT(3, i32[1, 2, 3, 4], num_splits=2)"),
        Example("gpu", "UNPACK(RESHAPE(f32[1, 6, 4, 8], [3, 1, 2, 4, 8]), num=3)"),
        Example("xnnpack", "SPLIT_V(f32[64, 64], [16, -1], 1, num_splits=2)"),
    ],
)
def split_as_slices(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Take each part with a SLICE of its own.

    SPLIT_V(x, [2,3])  ->  SLICE(x, from 0, 2 long), SLICE(x, from 2, 3 long)
    """
    x = op.data
    require_one_scale(x)
    require(all(part.size for part in op.outputs), "a part is empty")
    if op.type == "UNPACK":
        axis, sizes = op.options["axis"], [1] * len(op.outputs)
    else:
        (axis,) = constant_ints(op["axis"], "axis")
        require(op.type == "SPLIT" or op["sizes"].is_constant, "the sizes are computed")
        sizes = [part.shape[axis] for part in op.outputs]
    if x.rank > RANK:
        x, axis = b.reshape(x, around(x.shape, axis)), position_in_view(x.rank, axis)
    return [
        b.reshape(b.narrow(x, axis, end - size, size), part.shape)
        for part, size, end in zip(op.outputs, sizes, accumulate(sizes), strict=True)
    ]


@rewrite(
    "drop-empty-parts",
    Exactness.EXACT,
    on="CONCATENATION",
    clears="SIZE",
    always=True,
    order=10,
    examples=[
        Example("gpu", "TANH(CONCATENATION(const(f32[1, 0, 3, 4]), f32[1, 2, 3, 4], axis=1))")
    ],
)
def drop_empty_parts(op: Op, b: Builder, context: Context) -> Tensor:
    """Leave out the parts of a concatenation that have no elements, such as an empty cache.

    CONCATENATION(a[0,4], b[2,4], c[3,4])  ->  CONCATENATION(b, c)
    """
    parts = [part for part in op.inputs if part.size]
    require(0 < len(parts) < len(op.inputs), "no part is empty, or all are")
    return b.again(op, *parts)


@rewrite(
    "tile-as-concatenation",
    Exactness.EXACT,
    on="TILE",
    clears="OP",
    order=60,
    examples=[Example("xnnpack", "TILE(f32[1, 64, 64, 1], [1, 1, 1, 3])")],
)
def tile_as_concatenation(op: Op, b: Builder, context: Context) -> Tensor:
    """Repeat a tensor a few times by joining it to itself.

    TILE(x, [1,3])  ->  CONCATENATION(x, x, x, axis=1)
    """
    x, counts = op.data, constant_ints(op["multiples"], "number of copies")
    require_one_scale(x)
    require(op.output.size and max(counts, default=1) <= _MOST_COPIES, "it makes too many copies")
    for axis, count in reversed(list(enumerate(counts))):
        x = b.concat([x] * count, axis)
    return x


@rewrite(
    "fill-as-tile",
    Exactness.EXACT,
    on="FILL",
    clears="OP",
    examples=[Example("gpu", "FILL([1, 2, 3, 4], f32[()])")],
)
def fill_as_tile(op: Op, b: Builder, context: Context) -> Tensor:
    """Repeat a value that is computed at run time. A constant one is folded instead.

    FILL([2,3], v)  ->  TILE(v[1,1], [2,3])
    """
    constant_ints(op["shape"], "shape")
    require(op.output.size, "its result is empty")
    return spread(b, op.data, op.output.shape)


def _overwritten(b: Builder, x: Tensor, update: Tensor, starts: list[int], axis: int = 0) -> Tensor:
    """`x` with `update` in the place that begins at `starts`."""
    if x.shape == update.shape:
        return update
    start, size = starts[axis], update.shape[axis]
    covered = with_dim(x.shape, axis, size) == update.shape
    middle = (
        update
        if covered
        else _overwritten(b, b.narrow(x, axis, start, size), update, starts, axis + 1)
    )
    rest = x.shape[axis] - start - size
    before = [b.narrow(x, axis, 0, start)] if start else []
    after = [b.narrow(x, axis, start + size, rest)] if rest else []
    return b.concat([*before, middle, *after], axis)


@rewrite(
    "update-as-concatenation",
    Exactness.EXACT,
    on="DYNAMIC_UPDATE_SLICE",
    clears="OP CONST RANK TYPE VER HAZ",
    examples=[
        Example("gpu", "DYNAMIC_UPDATE_SLICE(f32[1, 6, 5, 4], f32[1, 2, 3, 4], [0, 1, 9, 0])")
    ],
)
def update_as_concatenation(op: Op, b: Builder, context: Context) -> Tensor:
    """Join the update to what lies around it, when its place is constant.

    DYNAMIC_UPDATE_SLICE(x, u, [2])  ->  CONCATENATION(x[:2], u, x[2 + len(u):])
    """
    x, update, start = op.inputs
    require_one_scale(x, update)
    if not update.size:
        return x
    spans = zip(constant_ints(start, "start"), x.shape, update.shape, strict=True)
    return _overwritten(b, x, update, [min(max(at, 0), whole - part) for at, whole, part in spans])
