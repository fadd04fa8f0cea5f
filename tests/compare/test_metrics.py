import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from unseam.compare import metrics
from unseam.compare.detection import Detections, Truth, mean_average_precision, read_detections


def test_top_k_gives_a_tie_to_the_lower_class():
    scores = np.array([[0.1, 0.7, 0.2], [0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [np.nan, 0.1, 0.2]])
    labels = np.array([2, 0, 1, 0])
    assert [metrics.top_k(scores, labels, k) for k in (1, 2, 3)] == [0.25, 0.75, 0.75]


def test_cosine():
    assert metrics.cosine(np.array([1.0, 0]), np.array([2.0, 2])) == pytest.approx(0.5**0.5)
    assert metrics.cosine(np.zeros(2), np.zeros(2)) == 1
    assert metrics.cosine(np.ones(2), np.zeros(2)) == 0
    assert metrics.cosine(np.ones(2), np.array([1, np.nan])) == 0


def test_flips():
    assert (
        metrics.flip_rate(np.array([0.4, 0.6, 0.9, 0.1]), np.array([0.6, 0.6, 0.4, 0]), 0.5) == 0.5
    )


def test_iou_sums_over_pictures_before_it_divides():
    pairs = [(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1])), (np.array([0, 2]), np.array([0, 0]))]
    assert metrics.mean_iou(pairs) == pytest.approx((2 / 4 + 2 / 3 + 0) / 3)


def scene(rng):
    """Objects, some in crowds; and detections that are near, doubled, tied or made up."""
    count = rng.integers(0, 7)
    starts = rng.integers(0, 60, (count, 2))
    boxes = np.hstack([starts, starts + rng.integers(8, 40, (count, 2))]).astype(float)
    truth = Truth(boxes, rng.integers(1, 4, count), rng.random(count) < 0.2)
    picks = rng.integers(0, count, 8) if count else np.zeros(0, int)
    invented = rng.integers(0, 60, (rng.choice([2, 420]), 2))
    found = np.vstack(
        [boxes[picks] + rng.integers(-3, 4, (len(picks), 4)), np.hstack([invented, invented + 20])]
    )
    classes = np.concatenate([truth.classes[picks], rng.integers(1, 5, len(invented))])
    scores = np.concatenate([rng.random(len(picks)), rng.random(len(invented)) * 0.4]).round(1)
    return truth, Detections(found, classes, scores)


def coco_rows(scenes, extra):
    return [
        {"image_id": image, "category_id": int(label), "bbox": [*box[:2], *(box[2:] - box[:2])]}
        | extra(value)
        for image, each in enumerate(scenes)
        for box, label, value in zip(*each, strict=True)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_map_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    truths, found = zip(*(scene(rng) for _ in range(12)), strict=True)
    objects = coco_rows(truths, lambda crowd: {"iscrowd": int(crowd), "area": 100})
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(truths))],
        "categories": [{"id": label} for label in range(1, 5)],
        "annotations": [row | {"id": number} for number, row in enumerate(objects, 1)],
    }
    coco.createIndex()
    judge = COCOeval(coco, coco.loadRes(coco_rows(found, lambda score: {"score": score})), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    assert 0.05 < judge.stats[0] < 0.95
    assert mean_average_precision(truths, found) == pytest.approx(judge.stats[0], abs=1e-9)


def test_detections_are_read_from_both_layouts():
    boxes = np.array([[[0.1, 0.2, 0.5, 0.6], [9, 9, 9, 9]]])
    split = read_detections([boxes, np.array([[3, 0]]), np.array([[0.9, 0]]), np.ones(1)], (1, 1))
    rows = read_detections([np.array([[[40, 10, 120, 50, 0.9, 3], [0] * 6]])], (200, 100))
    for found in (split, rows):
        assert np.allclose(found.boxes, [[0.2, 0.1, 0.6, 0.5]])
        assert (found.classes.tolist(), found.scores.tolist()) == ([3], [0.9])
