"""GATHER_ND, which PyTorch's advanced indexing and attention masks export as."""

import numpy as np

from unseam.ir import Array, Builder, Op, Tensor
from unseam.lowering.coordinates import flat_index
from unseam.lowering.movement import take, take_rows, tiled
from unseam.rewrites.lowering.blocks import require_one_scale
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


@rewrite(
    "gather-nd-by-axis",
    Exactness.EXACT,
    on="GATHER_ND",
    clears="OP RANK9 TYPE9",
    order=45,
    examples=[
        Example("gpu", "GATHER_ND(f32[6, 8], [[4], [0], [3]])"),
        Example("gpu", "LOGICAL_NOT(GATHER_ND(bool[1, 3], [[[[[0, 0], [0, 1], [0, 2]]]]]))"),
        Example("xnnpack", "GATHER_ND(f32[3, 3, 8], [[[1, 0], [2, 0]], [[1, 1], [2, 1]]])"),
    ],
)
def gather_nd_by_axis(op: Op, b: Builder, context: Context) -> Tensor:
    """Index one axis at a time where constant coordinates form a grid.

        GATHER_ND(x[4,6,8], grid of rows and columns)  ->  GATHER(GATHER(x, rows), columns, axis=1)

    This is `x[:, [3, 1]]` in PyTorch. The grid need not be stored, and each GATHER often turns out
    to be a slice, or nothing at all.
    """
    x, index = op.inputs
    coordinates = need(index.value, "the indexes are computed at run time")
    require(index.rank and index.size and x.size, "it is empty")
    require_one_scale(x)
    grid, width = index.shape[:-1], index.shape[-1]
    lines = [_line(coordinates[..., axis]) for axis in range(width)]
    followed = [along for along, _ in lines if along is not None]
    require(len(set(followed)) == len(followed), "two coordinates change together")
    for axis, (_, positions) in enumerate(lines):
        require(0 <= positions.min() <= positions.max() < x.shape[axis], "an index is out of range")
        x = take(b, x, axis, positions)
    rest = x.shape[width:]
    x = b.reshape(x, [*(grid[along] for along in followed), *rest])
    x = b.transpose(x, [*np.argsort(followed).tolist(), *range(len(followed), x.rank)])
    sizes = [size if along in followed else 1 for along, size in enumerate(grid)]
    return tiled(b, b.reshape(x, [*sizes, *rest]), grid + rest)


def _line(coordinate: Array) -> tuple[int | None, Array]:
    """The one axis of the grid along which a coordinate changes, and its values there."""
    changing = [axis for axis in range(coordinate.ndim) if np.diff(coordinate, axis=axis).any()]
    require(len(changing) <= 1, "the indexes do not form a grid")
    first = tuple(slice(None if axis in changing else 1) for axis in range(coordinate.ndim))
    return (changing[0] if changing else None), np.ravel(coordinate[first])


@rewrite(
    "gather-nd-flat",
    Exactness.EXACT,
    on="GATHER_ND",
    clears="OP RANK9 TYPE9",
    examples=[
        Example("gpu", "GATHER_ND(f32[1, 5, 6, 8], i32[7, 3])"),
        Example("gpu", "GATHER_ND(i8[3, 3, 2](0.1, -9), [[0, 0], [1, 1], [2, 2]])"),
        Example(
            "gpu",
            """
            rows = RESHAPE(i32[1, 2, 3, 4], [1, 2, 3, 4, 1])
            columns = RESHAPE(i32[1, 2, 3, 4], [1, 2, 3, 4, 1])
            index = CONCATENATION(const(i32[1, 2, 3, 4, 1], 1), rows, columns, axis=4)
            GATHER_ND(f32[2, 5, 6], index)
            """,
        ),
    ],
)
def gather_nd_flat(op: Op, b: Builder, context: Context) -> Tensor:
    """Merge the indexed axes, and look up one flat index.

        GATHER_ND(x[H,W,C], (i, j))  ->  GATHER(x[H*W,C], i*W + j)

    Where the coordinates were stacked just before, the parts are read directly. The arithmetic is
    in int32, so it stays exact on a GPU that computes in float16.
    """
    x, index = op.inputs
    require(index.rank and index.size and x.size, "it is empty")
    require_one_scale(x)
    width = index.shape[-1]
    rows = flat_index(b, index, x.shape[:width])
    return b.reshape(take_rows(b, x, width, rows), op.output.shape)
