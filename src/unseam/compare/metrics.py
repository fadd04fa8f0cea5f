"""Measures of a task, over real values. Detection has a file of its own."""

from collections.abc import Iterable

import numpy as np

from unseam.ir import Array

IGNORED_PIXEL = 255
"""What segmentation data sets put on the borders of objects."""


def top_k(scores: Array, labels: Array, k: int) -> float:
    """The share of rows whose label is among the `k` highest. A tie goes to the lower class."""
    scores = np.nan_to_num(scores.astype(np.float64), nan=-np.inf, neginf=-np.inf)
    own = np.take_along_axis(scores, labels[:, None], axis=1)
    earlier = np.arange(scores.shape[1]) < labels[:, None]
    ahead = ((scores > own) | ((scores == own) & earlier)).sum(axis=1)
    return float(np.mean((ahead < k) & (own[:, 0] > -np.inf)))


def cosine(expected: Array, actual: Array) -> float:
    """1 for two zero vectors, and 0 where only one is zero or either is not finite."""
    a, b = (values.ravel().astype(np.float64) for values in (expected, actual))
    if a.size != b.size or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return 0.0
    if np.array_equal(a, b):
        return 1.0
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.clip(a @ b / lengths, -1, 1)) if lengths else 0.0


def flip_rate(expected: Array, actual: Array, threshold: float) -> float:
    """The share of elements that fall on different sides of the threshold."""
    return float(np.mean((expected > threshold) != (actual > threshold)))


def mean_iou(pairs: Iterable[tuple[Array, Array]]) -> float | None:
    """Intersection over union of (true, found) masks, summed over all, then averaged by class.

    Classes that occur on neither side do not count. None if there is no pixel to judge.
    """
    shared: dict[int, int] = {}
    either: dict[int, int] = {}
    for truth, found in pairs:
        same = truth == found
        for totals, pixels in ((shared, truth[same]), (either, truth), (either, found[~same])):
            for label, count in zip(*np.unique(pixels, return_counts=True), strict=True):
                totals[int(label)] = totals.get(int(label), 0) + int(count)
    if not either:
        return None
    return float(np.mean([shared.get(label, 0) / union for label, union in either.items()]))
