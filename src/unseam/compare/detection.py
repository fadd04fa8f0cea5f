"""Mean average precision as COCO defines it, and boxes read from a detector's outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unseam.ir import Array, Graph
from unseam.ir.custom_options import named_options
from unseam.ir.suppression import POST_PROCESS, is_post_process

_OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_PER_CLASS = 100  # in one picture
_ROW = 6  # left, top, right, bottom, score, class


class Truth(NamedTuple):
    """One picture's objects. Boxes are left, top, right, bottom, as fractions of the picture."""

    boxes: Array
    classes: Array
    crowd: Array


class Detections(NamedTuple):
    boxes: Array
    classes: Array
    scores: Array

    def as_truth(self, threshold: float) -> Truth:
        sure = self.scores > threshold
        return Truth(self.boxes[sure], self.classes[sure], np.zeros(sure.sum(), bool))


def clear_unwritten(graph: Graph, answer: list[Array]) -> list[Array]:
    """The detector's kernel leaves the rows past its count as it found them in memory."""
    answer = list(answer)
    for place, tensor in enumerate(graph.outputs):
        op = tensor.producer
        if op and op.label == POST_PROCESS and op.outputs[-1] in graph.outputs:
            options, count = named_options(op), answer[graph.outputs.index(op.outputs[-1])]
            each = (
                1 if options.get("use_regular_nms") else options.get("max_classes_per_detection", 1)
            )
            if answer[place].ndim > 1 and count.size == 1 and np.isfinite(count).all():
                answer[place] = answer[place].copy()
                answer[place][:, int(count.item() * each) :] = 0
    return answer


def mean_average_precision(truths: Sequence[Truth], found: Sequence[Detections]) -> float | None:
    """Over overlaps of 0.5 to 0.95, and the classes that occur. None if there is no object."""
    classes = {int(label) for truth in truths for label in truth.classes[~truth.crowd]}
    precisions = [_average_precision(truths, found, label) for label in sorted(classes)]
    return float(np.mean(precisions)) if precisions else None


def _average_precision(truths: Sequence[Truth], found: Sequence[Detections], label: int) -> float:
    scores, outcomes, objects = [], [], 0
    for truth, detections in zip(truths, found, strict=True):
        wanted, offered = truth.classes == label, np.flatnonzero(detections.classes == label)
        best = offered[np.argsort(-detections.scores[offered], kind="stable")[:_MOST_PER_CLASS]]
        objects += int((wanted & ~truth.crowd).sum())
        scores.append(detections.scores[best])
        outcomes.append(_matched(detections.boxes[best], truth.boxes[wanted], truth.crowd[wanted]))
    ranked = np.concatenate(outcomes, axis=1)[:, np.argsort(-np.concatenate(scores), kind="stable")]
    areas = []
    for row in ranked:
        hits = np.cumsum(row[row >= 0])
        precision = hits / np.arange(1, len(hits) + 1)
        envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
        areas.append(envelope[np.searchsorted(hits / objects, _RECALLS)].mean())
    return float(np.mean(areas))


def _matched(boxes: Array, objects: Array, crowd: Array) -> Array:
    """By overlap and box, best score first: 1 for a hit, 0 for a miss, -1 inside a crowd."""
    outcomes = np.zeros((len(_OVERLAPS), len(boxes)), np.int64)
    if not len(objects):
        return outcomes
    taken = np.zeros((len(_OVERLAPS), len(objects)), bool)
    for number, overlaps in enumerate(_overlaps(boxes, objects, crowd)):
        enough = overlaps >= _OVERLAPS[:, None]
        free = enough & ~taken & ~crowd
        hit = free.any(axis=1)
        # Of equal overlaps, COCO takes the last.
        choice = len(objects) - 1 - np.where(free, overlaps, -1)[:, ::-1].argmax(axis=1)
        taken[hit, choice[hit]] = True
        outcomes[:, number] = np.where(hit, 1, -(enough & crowd).any(axis=1).astype(int))
    return outcomes


def _overlaps(boxes: Array, objects: Array, crowd: Array) -> Array:
    """Intersection over union; for a crowd, over the box alone."""
    starts = np.maximum(boxes[:, None, :2], objects[:, :2])
    ends = np.minimum(boxes[:, None, 2:], objects[:, 2:])
    shared = np.maximum(ends - starts, 0).prod(axis=2)
    own, theirs = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (boxes, objects))
    union = np.where(crowd, own[:, None], own[:, None] + theirs - shared)
    return np.asarray(np.divide(shared, union, out=np.zeros_like(shared), where=union > 0))


def detection_outputs(graph: Graph) -> list[int] | None:
    """The positions of boxes, classes, scores and count; or of the one output that has rows."""
    for op in graph.ops:
        if is_post_process(op) and set(op.outputs) <= set(graph.outputs):
            return [graph.outputs.index(tensor) for tensor in op.outputs]
    shapes = [tensor.shape for tensor in graph.outputs]
    if len(shapes) == 1 and len(shapes[0]) in (2, 3) and shapes[0][-1] == _ROW:
        return [0]
    return None


def read_detections(outputs: Sequence[Array], input_size: tuple[int, int]) -> Detections:
    """From the real values at `detection_outputs`. `input_size` is width and height."""
    values = [np.nan_to_num(each.astype(np.float64)) for each in outputs]
    if len(values) == 1:
        rows = values[0].reshape(-1, _ROW)
        rows = rows[rows[:, 4] > 0]  # the rest is padding
        in_pixels = np.abs(rows[:, :4]).max(initial=0) > 2
        boxes = rows[:, :4] / (input_size * 2 if in_pixels else 1)
        return Detections(boxes, np.round(rows[:, 5]), rows[:, 4])
    boxes, classes, scores, count = (each.ravel() for each in values)
    kept = slice(max(int(count[0]), 0))
    return Detections(boxes.reshape(-1, 4)[kept, [1, 0, 3, 2]], classes[kept], scores[kept])
