"""How far apart two predictions of the same tokens are, and whether rounding explains it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unseam.compare.noise import Precision
from unseam.ir import Array

_MARGIN = 3.0  # over the noise of one call: in a sequence, the cache brings that of the others
_RUINOUS = 0.5  # nats, on average; SmolLM2 in float16 moves no token as far


@dataclass(frozen=True)
class Allowance:
    """For the change in a token's log-probability: for any one, and on average."""

    most: float
    mean: float

    def __add__(self, other: "Allowance") -> "Allowance":
        return Allowance(self.most + other.most, self.mean + other.mean)

    def excess(self, gaps: Array) -> float:
        """How many times the allowed difference `gaps` come to."""
        if not gaps.any():
            return 0.0
        with np.errstate(divide="ignore"):
            return float(
                max(gaps.max() / np.float64(self.most), gaps.mean() / np.float64(self.mean))
            )


def log_probabilities(logits: Array) -> Array:
    with np.errstate(all="ignore"):
        shifted = logits.astype(np.float32) - logits.max(axis=-1, keepdims=True)
        total = np.exp(shifted).sum(axis=-1, keepdims=True, dtype=np.float64)
        return np.asarray(shifted - np.log(total).astype(np.float32))


def gaps_between(expected: Array, actual: Array) -> Array:
    """Of log-probabilities. A token that the reference rules out may get any."""
    with np.errstate(all="ignore"):
        gaps = np.abs(expected - actual)
    is_free = ~(expected > -1e4)
    return np.where(is_free, 0, np.where(np.isfinite(gaps), gaps, np.inf))


def ruin(gaps: Array) -> float:
    """Past 1, the chosen tokens' odds have moved so far that the text is another.

    Logits in the thousands are whole numbers in float16, so rounding alone can explain that.
    """
    return float(gaps.mean()) / _RUINOUS if gaps.size else 0.0


def first_difference(ours: list[int], theirs: list[int]) -> int | None:
    if ours == theirs:
        return None
    shared = min(len(ours), len(theirs))
    return next((n for n in range(shared) if ours[n] != theirs[n]), shared)


def mean_divergence(expected: Array, actual: Array) -> float | None:
    """Kullback and Leibler's, in nats, over the rows of two arrays of log-probabilities."""
    with np.errstate(all="ignore"):
        terms = np.where(expected > -1e4, np.exp(expected) * (expected - actual), 0)
        mean = float(terms.sum(axis=-1, dtype=np.float64).mean())
    return max(mean, 0.0) if math.isfinite(mean) else None


def allowance_for(
    gaps: Array, logits: Array, precision: Precision, noise: Callable[[], list[tuple[Array, Array]]]
) -> Allowance:
    """`logits` are the reference's. `noise` gives pairs of them that differ by rounding alone.

    As everywhere in the judge, that is only asked for if the answers are not plainly close.
    """
    sizes = np.abs(logits[np.abs(logits) < 1e4])
    plain = Allowance(
        2 * precision.limit * float(sizes.max(initial=0)),
        2 * precision.limit * float(sizes.mean() if sizes.size else 0),
    )
    if plain.excess(gaps) <= 1 or np.isinf(gaps).any():
        return plain
    moved = [gaps_between(*map(log_probabilities, pair)) for pair in noise()]
    moved = [each for each in moved if np.isfinite(each).all()]
    most = max((float(each.max()) for each in moved), default=0.0)
    mean = max((float(each.mean()) for each in moved), default=0.0)
    return plain + Allowance(_MARGIN * most, _MARGIN * mean)
