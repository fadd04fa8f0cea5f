"""From timings to percentiles, a confidence interval and a verdict."""

import math
from collections.abc import Sequence

import numpy as np

from unseam.benchmark.result import Comparison, Latency, Verdict
from unseam.ir import Array

Blocks = Sequence[Array]
"""The calls' times in milliseconds: one array for each round."""

RESOLUTION = 0.02
"""A smaller difference gets no verdict.

Two loads of one file differ by where their memory lies, and no number of calls averages that out.
"""

_SAMPLES_KEPT = 1000
_MOST_ALIKE = 0.8
_WIDEST_FOR_SAME = 2  # the interval's high end over its low one
# Student's t at 97.5%, by the number of batches.
_T = {5: 2.776, 6: 2.571, 7: 2.447, 8: 2.365, 9: 2.306, 10: 2.262}


def latency(blocks: Blocks) -> Latency:
    calls = np.concatenate(blocks)
    p50, p90, p99 = np.percentile(calls, [50, 90, 99], method="inverted_cdf").tolist()
    kept = calls[:: math.ceil(len(calls) / _SAMPLES_KEPT)].tolist()
    mean, least, most = float(calls.mean()), float(calls.min()), float(calls.max())
    return Latency(len(calls), mean, least, p50, p90, p99, most, kept)


def paired_ratio(baseline: Blocks, candidate: Blocks) -> tuple[float, tuple[float, float] | None]:
    """The candidate's typical time over the baseline's, and its 95% interval.

    Each round gives one ratio, from which whatever slowed both has cancelled. Neighbouring rounds
    are still alike, so the interval is from a few long batches, and widens if those are alike too.
    """
    pairs = zip(baseline, candidate, strict=True)
    logs = np.log([np.median(second) / np.median(first) for first, second in pairs])
    count = min(len(logs), max(_T))
    batches = np.array([np.median(batch) for batch in np.array_split(logs, count)])
    middle = float(batches.mean())
    if count not in _T:
        return math.exp(middle), None
    margin = _T[count] * float(batches.std(ddof=1)) / math.sqrt(_independent(batches))
    return math.exp(middle), (math.exp(middle - margin), math.exp(middle + margin))


def _independent(batches: Array) -> float:
    """How many independent batches these are worth, given how far each resembles the next."""
    deviations = batches - batches.mean()
    if not (power := float(deviations @ deviations)):
        return len(batches)
    # So few batches understate a correlation, by about one over their number.
    alike = float(deviations[1:] @ deviations[:-1]) / power + 1 / len(batches)
    alike = min(max(alike, 0), _MOST_ALIKE)
    return len(batches) * (1 - alike) / (1 + alike)


def compare(
    baseline: tuple[str, Blocks], candidate: tuple[str, Blocks], doubt: str | None = None
) -> Comparison:
    """Each is a label and its timings. `doubt` says why they must not lead to a verdict."""
    ratio, interval = paired_ratio(baseline[1], candidate[1])
    first, second = baseline[0], candidate[0]
    if doubt or interval is None:
        cause = doubt or f"an interval takes at least {min(_T)} calls of each"
        low, high = interval or (None, None)
        summary = f"No verdict on {second} against {first}: {cause}."
        return Comparison(first, second, ratio, low, high, "withheld", summary)
    verdict, summary = _judge(first, second, ratio, *interval)
    return Comparison(first, second, ratio, *interval, verdict, summary)


def _judge(first: str, second: str, ratio: float, low: float, high: float) -> tuple[Verdict, str]:
    if high < 1 / (1 + RESOLUTION):
        return "faster", (
            f"{second} is faster than {first}: {1 / ratio:.2f} times the speed"
            f" (95% interval {1 / high:.2f} to {1 / low:.2f})."
        )
    spread = f"{ratio:.2f} times the time (95% interval {low:.2f} to {high:.2f})."
    if low > 1 + RESOLUTION:
        return "slower", f"{second} is slower than {first}: {spread}"
    if high / low > _WIDEST_FOR_SAME:
        return "withheld", f"The times of {second} and {first} are too noisy to tell: {spread}"
    return "same", f"There is no measurable difference between {second} and {first}: {spread}"
