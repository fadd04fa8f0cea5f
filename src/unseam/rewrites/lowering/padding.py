"""Kinds of padding that a target lacks."""

import numpy as np

from unseam.ir import Builder, Op, Tensor
from unseam.ir.shapes import with_dim
from unseam.lowering.movement import spread, take
from unseam.rewrites.lowering.blocks import require_one_scale
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite


def _amounts(op: Op) -> list[list[int]]:
    require_one_scale(op.inputs[0])
    require(op.inputs[0].size, "its input is empty")
    pairs: list[list[int]] = np.reshape(constant_ints(op["paddings"], "padding"), (-1, 2)).tolist()
    return pairs


@rewrite(
    "mirror-pad-as-gather",
    Exactness.EXACT,
    on="MIRROR_PAD",
    clears="OP ATTR TYPE",
    order=45,
    examples=[
        Example("gpu", "MIRROR_PAD(f32[1, 4, 5], [[0, 0], [2, 1], [0, 3]], mode='SYMMETRIC')"),
        Example("xnnpack", "MIRROR_PAD(f32[1, 32, 32, 8], [[0, 0], [0, 0], [2, 1], [0, 0]])"),
    ],
)
def mirror_pad_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """List the mirrored positions, one axis at a time.

    MIRROR_PAD(x[3], [[2,1]], SYMMETRIC)  ->  GATHER(x, [1,0,0,1,2,2])
    """
    x = op.data
    for axis, (before, after) in enumerate(_amounts(op)):
        positions = np.pad(np.arange(x.shape[axis]), (before, after), op.options["mode"].lower())
        x = take(b, x, axis, positions)
    return x


@rewrite(
    "pad-as-concatenation",
    Exactness.EXACT,
    on="PAD PADV2",
    clears="OP CONST TYPE HAZ116 HAZ123 HAZ131 HAZ454",
    order=55,
    examples=[
        Example("gpu", "PADV2(f32[1, 4, 5, 3], [[0, 0], [2, 1], [0, 3], [0, 0]], f32[()])"),
        Example("gpu", "PAD(i32[1, 1, 2, 4], [[0, 0], [0, 0], [0, 2], [1, 0]])"),
        Example("xnnpack", "PADV2(f32[1, 32, 32, 8], [[0, 0], [1, 1], [1, 1], [0, 0]], -9.0)"),
    ],
)
def pad_as_concatenation(op: Op, b: Builder, context: Context) -> Tensor:
    """Join blocks of the padding value to each side.

    PADV2(x, [[1,2]], v)  ->  CONCATENATION([v], x, [v, v])
    """
    x, pads = op.data, _amounts(op)
    value = b.reshape(op.get("value") or b.constant_like(x, 0), (1,) * x.rank)
    for axis, sizes in enumerate(pads):
        before, after = ([spread(b, value, with_dim(x.shape, axis, n))] if n else [] for n in sizes)
        x = b.concat([*before, x, *after], axis)
    return x
