"""Non-maximum suppression for each class, and ranking what is left, in builtin ops.

All of it is meant for LiteRT's own kernels, in float32.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unseam.ir import Builder, DType, Tensor
from unseam.ir.floats import SINGLE
from unseam.lowering.terms import Term

_FAR = 2.0**100


class Survivors(NamedTuple):
    """A row for each class, best first. Past a row's count, `boxes` holds some valid index."""

    boxes: Term
    is_filled: Term
    counts: Term


class Detections(NamedTuple):
    boxes: Tensor
    scores: Tensor
    classes: Tensor  # as floats
    number: Tensor  # int32, of one element


def rows(b: Builder, x: Tensor) -> list[Tensor]:
    """The parts of `x` along its first axis, without that axis."""
    if x.shape[0] == 1:
        return [b.reshape(x, x.shape[1:])]
    return b.multi("UNPACK", x, num=x.shape[0], axis=0)


def stacked(b: Builder, parts: Sequence[Tensor]) -> Tensor:
    if len(parts) == 1:
        return b.reshape(parts[0], (1, *parts[0].shape))
    return b.op("PACK", *parts, values_count=len(parts), axis=0)


def just_above(limit: Term) -> Tensor:
    """The next float, for LiteRT suppresses at an overlap that equals its limit and others do not.

    It is at most 1, and never a subnormal number, which the kernels take for zero.
    """
    step = (limit * (2.0**-24 + 2.0**-47)).op("MAXIMUM", SINGLE.least_normal)
    return (limit + step).op("MINIMUM", 1).tensor


def with_stand_ins(boxes: Term, limit: Term) -> Tensor:
    """Boxes that cannot overlap by more than `limit` are moved far from all the others.

    LiteRT's kernel drops a box that it has chosen only because it overlaps itself. So it would
    choose one without an area over and over. A side of 1e30 counts as infinite, as it is what the
    kernels' arithmetic leaves of an infinity.
    """
    b, count = boxes.builder, boxes.tensor.shape[-2]
    height, width = (
        Term(b, b.op("FULLY_CONNECTED", boxes.tensor, [side], None, keep_num_dims=True))
        for side in ([-1.0, 0, 1, 0], [0, -1.0, 0, 1])
    )
    area = abs(height * width)
    most = Term(b, b.constant(SINGLE.largest / 2)).where(limit.op("LESS", 1), 0)
    is_proper = area.op("GREATER", 0).op("LOGICAL_AND", area.op("LESS", most))
    is_proper = is_proper.op("LOGICAL_AND", abs(height).op("MAXIMUM", abs(width)).op("LESS", _FAR))
    apart = np.arange(count)[:, None] * [1, 0, 1, 0] + np.array([0, _FAR, 1, 2 * _FAR])
    return boxes.where(is_proper, Term(b, b.constant(apart, DType.FLOAT32))).tensor


def suppress(
    b: Builder,
    boxes: Sequence[Tensor],
    keys: Sequence[Tensor],
    most: int,
    overlap: Tensor,
    floor: Tensor,
) -> Survivors:
    """For each class, up to `most` of the boxes whose key is above `floor`, by falling key."""
    picks, counts = [], []
    for own, key in zip(boxes, keys, strict=True):
        out = [Tensor("", DType.INT32, (most,)), Tensor("", DType.INT32, ())]
        b.multi("NON_MAX_SUPPRESSION_V4", own, key, most, overlap, floor, out=out)
        picks.append(out[0])
        counts.append(out[1])
    found = Term(b, stacked(b, counts)).reshaped(len(counts), 1)
    return Survivors(Term(b, stacked(b, picks)), found.op("GREATER", np.arange(most)[None]), found)


def ranked(
    b: Builder, left: Survivors, boxes: Tensor, scores: Tensor, total: int, unfilled: float
) -> Detections:
    """The `total` best of all classes, then zeros. Of equal scores, the lower class comes first.

    `boxes` and `scores` are those of the survivors. A place that is not filled competes with the
    score `unfilled`, and with the class -1 and no box.
    """
    classes, most = left.boxes.tensor.shape
    size = min(total, classes * most)
    filled, numbers = (
        left.is_filled,
        Term(b, b.constant(np.arange(classes)[:, None], DType.FLOAT32)),
    )
    candidates = Term(b, scores).where(filled, unfilled).reshaped(-1)
    best, places = b.multi("TOPK_V2", candidates.tensor, size)
    count = left.counts.reduced("SUM", [0]).op("MINIMUM", total).reshaped(1)
    counts = count.op("GREATER", np.arange(size))

    def listed(values: Tensor) -> Tensor:
        rest = values.shape[1:]
        kept = Term(b, values).where(counts.reshaped(size, *(1 for _ in rest)), 0)
        return b.pad(kept.tensor, [(0, total - size), *((0, 0) for _ in rest)])

    corners = Term(b, boxes).where(filled.reshaped(classes, most, 1), 0).reshaped(-1, 4)
    labels = numbers.where(filled, -1).reshaped(-1)
    chosen = [listed(b.op("GATHER", each.tensor, places)) for each in (corners, labels)]
    return Detections(chosen[0], listed(best), chosen[1], count.tensor)
