import numpy as np

from unseam.ir import Builder, Tensor
from unseam.ir.undelegated import call_on_cpu
from unseam.lowering.suppression import (
    Detections,
    just_above,
    ranked,
    rows,
    stacked,
    suppress,
    with_stand_ins,
)
from unseam.lowering.terms import Term
from unseam.rewrites.control.budget import require_few_ops
from unseam.rewrites.flex.node import Node, flex_rewrite
from unseam.rewrites.rewrite import Exactness, Example, constant_ints, require

_UNFILLED = -1.0  # the score with which TensorFlow sorts a place that has no box
_OPS_FOR_RANKING = 50


@flex_rewrite(
    "flex-combined-suppression",
    Exactness.ROUNDING,
    on="CombinedNonMaxSuppression",
    examples=[
        Example(
            "gpu",
            """
            CUSTOM(LOGISTIC(f32[1, 12, 1, 4]), f32[1, 12, 2], 3, 5, 0.5, 0.1,
                code='FlexCombinedNonMaxSuppression',
                out=[f32[1, 5, 4], f32[1, 5], f32[1, 5], i32[1]])
            """,
            whole=False,
        )
    ],
)
def flex_combined_suppression(node: Node, outer: Builder) -> list[Tensor]:
    """Suppress overlapping boxes class by class with LiteRT's own op, and rank what is left.

        FlexCombinedNonMaxSuppression(boxes, scores)  ->  NON_MAX_SUPPRESSION_V4 each, then TOPK_V2

    These ops stand in one subgraph that stays on the CPU, so overlaps are compared in float32.
    TensorFlow leaves open which of two equal scores comes first, and the choice here may differ.
    """
    boxes, scores, per_class, in_all, overlap, floor = node.inputs
    (most,), (total,) = (constant_ints(each, "number of boxes") for each in (per_class, in_all))
    require(scores.rank == 3 and scores.size and min(most, total) > 0, "it has no boxes")
    batch, count, classes = scores.shape
    fitting = [(batch, count, 1, 4), (batch, count, classes, 4)]
    require(boxes.shape in fitting and overlap.size == floor.size == 1, "its shapes do not fit")
    require_few_ops(batch * (classes + _OPS_FOR_RANKING))
    if node.get("pad_per_class", False):
        total = min(total, most * classes)
    b = Builder()
    limits = Term(b, overlap).reshaped(), b.reshape(floor, [])
    pictures = zip(rows(b, boxes), rows(b, scores), strict=True)
    found = [_detections(b, *each, min(most, count), total, *limits) for each in pictures]
    corners, best, labels, counts = (stacked(b, parts) for parts in zip(*found, strict=True))
    if node.get("clip_boxes", True):
        corners = Term(b, corners).clipped(0, 1).tensor
    return call_on_cpu(outer, b.ops, [corners, best, labels, b.reshape(counts, [batch])])


def _detections(
    b: Builder, boxes: Tensor, scores: Tensor, most: int, total: int, overlap: Term, floor: Tensor
) -> Detections:
    classes, sets = scores.shape[1], boxes.shape[1]
    own = rows(b, with_stand_ins(Term(b, b.transpose(boxes, [1, 0, 2])), overlap))
    keys = rows(b, b.transpose(scores, [1, 0]))
    left = suppress(b, own * (classes // sets), keys, most, just_above(overlap), floor)
    numbers = np.arange(classes)[:, None]
    corners = b.op("GATHER", b.reshape(boxes, [-1, 4]), (left.boxes * sets + numbers % sets).tensor)
    values = b.op("GATHER", b.reshape(scores, [-1]), (left.boxes * classes + numbers).tensor)
    return ranked(b, left, corners, values, total, _UNFILLED)
