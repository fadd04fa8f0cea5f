import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from unseam.ir import Builder, Op, Tensor
from unseam.ir.shapes import strided_spans
from unseam.lowering.axes import RANK, lifted
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite

Step: TypeAlias = tuple[int, ...] | None
"""What an op does to one axis, in the op's own terms; None if it leaves the axis alone."""


@rewrite(
    "rank4-per-axis",
    Exactness.EXACT,
    on="MIRROR_PAD PAD PADV2 REVERSE_V2 SLICE STRIDED_SLICE TILE",
    clears="OP RANK VER SIZE ATTR TYPE HAZ",
    examples=[
        Example("gpu", "PAD(f32[2, 3, 4], [[1, 1], [0, 2], [1, 0]])"),
        Example(
            "gpu",
            """
            x = RESHAPE(f32[1, 6, 4, 10], [2, 3, 4, 2, 5])
            RESHAPE(SLICE(x, [1, 1, 0, 1, 2], [1, 2, 3, 1, 2]), [1, 2, 3, 2])
            """,
        ),
        Example(
            "gpu",
            "STRIDED_SLICE(f32[1, 4, 6, 8], [0, 2], [1, 3], [1, 1], shrink_axis_mask=2)",
        ),
    ],
)
def rank4_per_axis(op: Op, b: Builder, context: Context) -> Tensor:
    """Give rank 4 and plain operands to an op that slices, pads, reverses or repeats each axis.

        PAD(x[2,3,4], ...)  ->  PAD(x[1,2,3,4], ...)

    Axes that the op leaves alone merge. If more than three remain, the op is done in several
    passes, so that the leading axis, a GPU's batch, is never touched. The masks of a STRIDED_SLICE
    are resolved: dropped and new axes become a reshape, and a negative stride a REVERSE_V2.
    """
    x = op.data
    require(not (x.quantization and not x.quantization.per_tensor), "it is quantised per axis")
    require(op.output.size, "its result is empty")
    shape = list(x.shape)
    for steps, emit in _passes(op, b):
        pending = [axis for axis, step in enumerate(steps) if step]
        while pending:
            axes = next(
                pending[:count]
                for count in range(len(pending), 0, -1)
                if len(_groups(shape, pending[:count])) < RANK
            )
            groups = _groups(shape, axes)
            groups = [[]] * (RANK - len(groups)) + groups
            view = lifted(b, x, [math.prod(shape[axis] for axis in group) for group in groups])
            x = emit(view, [steps[g[0]] if g and g[0] in axes else None for g in groups])
            for group, size in zip(groups, x.shape, strict=True):
                if group and group[0] in axes:
                    shape[group[0]] = size
            pending = pending[len(axes) :]
    result = b.reshape(x, op.output.shape)
    require(list(map(_form, b.ops)) != [_form(op)], "it has that form already")
    return result


def _form(op: Op) -> object:
    return op.type, op.options, op.version, [(t.dtype, t.ints()) for t in op.inputs[1:]]


def _groups(shape: Sequence[int], changed: Sequence[int]) -> list[list[int]]:
    """Each changed axis alone, and the others merged as far as is needed."""
    kept = [axis for axis, size in enumerate(shape) if size != 1 or axis in changed]
    for axes in (
        range(len(shape)),
        range(1, len(shape)) if shape[0] == 1 and 0 not in changed else kept,
        kept,
    ):
        if len(axes) < RANK:
            return [[axis] for axis in axes]
    groups: list[list[int]] = []
    for axis in kept:
        if groups and axis not in changed and groups[-1][-1] not in changed:
            groups[-1].append(axis)
        else:
            groups.append([axis])
    return groups


Pass: TypeAlias = tuple[list[Step], Callable[[Tensor, list[Step]], Tensor]]


def _passes(op: Op, b: Builder) -> list[Pass]:
    shape = op.inputs[0].shape

    def pad(x: Tensor, steps: list[Step]) -> Tensor:
        return b.again(op, x, [step or (0, 0) for step in steps], *op.inputs[2:])

    def tile(x: Tensor, steps: list[Step]) -> Tensor:
        return b.op("TILE", x, [step[0] if step else 1 for step in steps])

    def take(x: Tensor, steps: list[Step]) -> Tensor:
        return b.strided(x, [range(*step) if step else None for step in steps])

    def reverse(x: Tensor, steps: list[Step]) -> Tensor:
        for axis in (axis for axis, step in enumerate(steps) if step):
            x = b.op("REVERSE_V2", x, [axis])
        return x

    _, second, *_ = op.inputs
    given = constant_ints(second, "second operand")
    if op.type == "TILE":
        return [([(count,) if count != 1 else None for count in given], tile)]
    if op.type == "REVERSE_V2":
        axes = {axis % len(shape) for axis in given}
        return [([(1,) if a in axes and n > 1 else None for a, n in enumerate(shape)], reverse)]
    if "PAD" in op.type:
        pairs = zip(given[::2], given[1::2], strict=True)
        return [([pair if any(pair) else None for pair in pairs], pad)]
    spans = _spans(op)
    rising = [span[::-1] if span and span.step < 0 else span for span in spans]
    return [
        (
            [
                (s[0], s[-1] + 1, s.step) if s and len(s) != n else None
                for s, n in zip(rising, shape, strict=True)
            ],
            take,
        ),
        ([(1,) if s and s.step < 0 and len(s) > 1 else None for s in spans], reverse),
    ]


def _spans(op: Op) -> list[range | None]:
    """None for an axis that is taken whole, and so may be of open size."""
    begin, *_ = (constant_ints(tensor, "extent") for tensor in op.inputs[1:])
    if op.type == "STRIDED_SLICE":
        return strided_spans(op)[0]
    axes = zip(begin, op.output.shape, op.inputs[0].shape, strict=True)
    return [None if size == whole else range(at, at + size) for at, size, whole in axes]
