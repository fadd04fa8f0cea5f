"""An SSD's last op, which decodes boxes and suppresses those that overlap."""

import math
from typing import NamedTuple

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.floats import HALF, SINGLE
from unseam.ir.ranges import value_range
from unseam.ir.suppression import POST_PROCESS
from unseam.ir.undelegated import call_on_cpu
from unseam.ir.values import dequantize, real_value
from unseam.lowering.suppression import (
    Detections,
    Survivors,
    just_above,
    ranked,
    rows,
    stacked,
    suppress,
    with_stand_ins,
)
from unseam.lowering.terms import Term
from unseam.rewrites.control.budget import require_few_ops
from unseam.rewrites.custom.declare import count, number, option, require_static
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_LEVELS = 256
_OPTIONS = {
    "max_detections": 5, "max_classes_per_detection": 1, "num_classes": 4,
    "nms_score_threshold": 0.0, "nms_iou_threshold": 0.6,
    "y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0,
}  # fmt: skip


class _Limits(NamedTuple):
    most: int  # for each class
    overlap: Tensor
    boxes: Tensor  # as the kernel is to compare them
    score: np.float32  # the least that counts


@rewrite(
    "decode-boxes",
    Exactness.ROUNDING,
    on="CUSTOM",
    custom_ops={POST_PROCESS},
    clears="CUSTOM",
    always=True,
    dynamic=True,
    examples=[
        Example(
            "gpu",
            f"""
            CUSTOM(u8[1, 8192, 4](0.05, 128), u8[1, 8192, 5](0.00390625, 0),
                const(u8[8192, 4](0.004, 0)), code={POST_PROCESS!r}, options={_OPTIONS},
                out=[f32[1, 5, 4], f32[1, 5], f32[1, 5], f32[1]])
            """,
            whole=False,
        )
    ],
)
def decode_boxes(op: Op, head: Builder, context: Context) -> list[Tensor]:
    """Decode an SSD's boxes and find their best scores in builtin ops, which a delegate can take.

        TFLite_Detection_PostProcess  ->  EXP and REDUCE_MAX; then NON_MAX_SUPPRESSION_V4

    The suppression stands in one subgraph that stays on the CPU. The anchors are applied there too,
    so that float16 rounds a box by its own size and not the picture's. Where float16 could not
    hold a decoded size, all the decoding stays there. Of equal scores the earlier box wins, as
    before, and the rows past the count are zero.
    """
    require_static(op)
    # A compiler's runtime may be TensorFlow Lite Micro, which has only the custom op.
    is_litert = all(target.is_delegate or target.on_cpu for target in context.targets)
    require(is_litert, "the target's runtime may lack NON_MAX_SUPPRESSION_V4")
    require(count(op, "max_classes_per_detection") == 1, "it gives several classes for each box")
    codes, predictions, stored = op.inputs
    anchors = need(real_value(stored), "its anchors are computed at run time")
    boxes, classes, total = len(anchors), count(op, "num_classes"), count(op, "max_detections")
    fit = codes.shape[:2] == predictions.shape[:2] == (1, boxes) and anchors.shape == (boxes, 4)
    fit &= codes.rank == predictions.rank == 3 and 0 <= predictions.shape[2] - classes <= 1
    require(fit and boxes and codes.shape[2] >= 4, "its shapes do not fit")
    require_few_ops(3 * classes)
    scores = _narrowest(predictions)
    scales = [number(op, f"{axis}_scale") for axis in "yxhw"]
    require(min(scales) > 0, "its scales are malformed")

    tail = Builder()
    decoder = tail if context.may_use_float16 and not _fits_float16(codes, scales) else head
    relative = Term(tail, _in_anchor_sizes(decoder, codes, scales)).reshaped(boxes, 4)
    corners = (relative * np.tile(anchors[:, 2:], 2) + np.tile(anchors[:, :2], 2)).tensor
    overlap = number(op, "nms_iou_threshold")
    require(0 < overlap <= 1, "its nms_iou_threshold is malformed")
    limit, is_plain = (
        Term(tail, tail.constant(overlap)),
        overlap < 1 and _have_areas(codes, scales, anchors),
    )
    is_regular = option(op, "use_regular_nms", False)
    limits = _Limits(
        min(count(op, "detections_per_class", 100), total) if is_regular else total,
        just_above(limit),
        corners if is_plain else with_stand_ins(Term(tail, corners), limit),
        np.float32(number(op, "nms_score_threshold")),
    )
    if is_regular:
        found = _class_by_class(tail, corners, _of_classes(tail, scores, classes), total, limits)
    else:
        best = head.op("REDUCE_MAX", _of_classes(head, scores, classes), [2], keep_dims=True)
        found = _by_best_class(tail, corners, best, scores, classes, limits)
    results = [stacked(tail, [each]) for each in (found.boxes, found.classes, found.scores)]
    results.append(tail.cast(found.number, DType.FLOAT32))
    outputs = call_on_cpu(head, tail.ops, results, POST_PROCESS)
    for new, old in zip(outputs, op.outputs, strict=True):  # which may declare no shape
        new.shape, new.signature, new.residue = old.shape, old.signature, old.residue
    return outputs


def _narrowest(scores: Tensor) -> Tensor:
    """As bytes, if they were just dequantised from bytes."""
    source = (
        scores.producer.data if scores.producer and scores.producer.type == "DEQUANTIZE" else scores
    )
    if source.dtype.bits == 8 and source.quantization and source.quantization.per_tensor:
        return source
    require(scores.dtype is DType.FLOAT32, "its scores are neither floats nor bytes")
    return scores


def _of_classes(b: Builder, scores: Tensor, classes: int) -> Tensor:
    """Without the background, which comes first."""
    return b.narrow(scores, scores.rank - 1, scores.shape[-1] - classes, classes)


def _fits_float16(codes: Tensor, scales: list[float]) -> bool:
    low, high = value_range(codes)
    return max(-low, high) < HALF.largest and max(-low, high) / min(scales) < math.log(HALF.largest)


def _have_areas(codes: Tensor, scales: list[float], anchors: Array) -> bool:
    """Whether each side is sure to be longer than the rounding of its ends, in float16 too."""
    if not _fits_float16(codes, scales):
        return False
    low, high = value_range(codes)
    side, shift = math.exp(min(low, 0) / min(scales[2:])), max(-low, high) / min(scales[:2])
    centres, sizes = np.abs(anchors[:, :2]), anchors[:, 2:]
    is_modest = sizes.min() > 2.0**-30 and sizes.max() < 2.0**30
    is_apart = side > 2.0**-9 * (shift + 1) and np.all(side * sizes > 2.0**-20 * centres)
    return bool(is_modest and is_apart)


def _in_anchor_sizes(b: Builder, codes: Tensor, scales: list[float]) -> Tensor:
    """The corners of each box, from the centre of its anchor."""
    real = Term(b, b.dequantize(codes))

    def twice(first: int) -> Term:
        weights = np.tile(
            np.eye(2, codes.shape[2], first) / np.c_[scales[first : first + 2]], (2, 1)
        )
        matrix = b.constant(weights, DType.FLOAT32)
        return Term(b, b.op("FULLY_CONNECTED", real.tensor, matrix, None, keep_num_dims=True))

    return (twice(0) + twice(2).op("EXP") * np.array([-0.5, -0.5, 0.5, 0.5])).tensor


def _by_best_class(
    b: Builder, corners: Tensor, best: Tensor, scores: Tensor, classes: int, limits: _Limits
) -> Detections:
    left = _in_order(b, b.reshape(best, [1, -1]), limits)
    picks, filled = left.boxes.reshaped(-1).tensor, left.is_filled.reshaped(-1)
    own = b.dequantize(_of_classes(b, b.op("GATHER", rows(b, scores)[0], picks), classes))
    top = Term(b, b.op("REDUCE_MAX", own, [1]))
    label = Term(b, b.op("ARG_MAX", own, 1, output_type=DType.INT32)).cast(DType.FLOAT32)
    return Detections(
        Term(b, b.op("GATHER", corners, picks)).where(filled.reshaped(-1, 1), 0).tensor,
        top.where(filled, 0).tensor,
        label.where(filled, 0).tensor,
        left.counts.reshaped(1).tensor,
    )


def _class_by_class(
    b: Builder, corners: Tensor, scores: Tensor, total: int, limits: _Limits
) -> Detections:
    by_class = b.transpose(rows(b, scores)[0], [1, 0])
    left = _in_order(b, by_class, limits)
    values = b.dequantize(_from_each_row(b, by_class, left.boxes))
    chosen = b.op("GATHER", corners, left.boxes.tensor)
    return ranked(b, left, chosen, values, total, -SINGLE.largest)


def _in_order(b: Builder, scores: Tensor, limits: _Limits) -> Survivors:
    """Suppression for each row of scores. LiteRT's op takes ties in any order, so no keys tie."""
    classes, boxes = scores.shape
    falling: Array = np.arange(boxes)[::-1]
    require(boxes <= SINGLE.largest_whole, "it has too many boxes")
    if scores.quantization and _LEVELS * boxes < SINGLE.largest_whole:
        low, high = scores.dtype.limits
        too_low = dequantize(np.arange(low, high + 1), scores.quantization) < limits.score
        levels = b.op("CAST", scores, out=Tensor("", DType.FLOAT32, scores.shape))
        keys = rows(b, (Term(b, levels) * boxes + falling).tensor)
        floor = b.constant((low + int(too_low.sum())) * boxes - 1, DType.FLOAT32)
        return suppress(b, [limits.boxes] * classes, keys, limits.most, limits.overlap, floor)
    values, order = b.multi("TOPK_V2", b.dequantize(scores), boxes)  # which keeps ties in order
    counts = Term(b, values).op("GREATER_EQUAL", float(limits.score))
    keys = rows(b, Term(b, b.constant(falling, DType.FLOAT32)).where(counts, -1).tensor)
    sorted_corners = [b.op("GATHER", limits.boxes, each) for each in rows(b, order)]
    left = suppress(b, sorted_corners, keys, limits.most, limits.overlap, b.constant(-1.0))
    return left._replace(boxes=Term(b, _from_each_row(b, order, left.boxes)))


def _from_each_row(b: Builder, table: Tensor, places: Term) -> Tensor:
    starts = np.arange(table.shape[0])[:, None] * table.shape[1]
    return b.op("GATHER", b.reshape(table, [-1]), (places + starts).tensor)
