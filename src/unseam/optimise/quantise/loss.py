"""Whether quantising has left an output of any use. It always costs something; this is ruin."""

from collections.abc import Sequence

import numpy as np

from unseam.compare.error import FLOAT16_MASK, finite_error, is_real
from unseam.execute import Sample
from unseam.ir import Array

_MOST_LOST = 0.5  # the error, as a share of how much the values differ from each other
_ADVICE = (
    "Check that the calibration data is prepared as the app's inputs are, or try --activations"
    " int16; --tolerance sets a limit of your own."
)


def lost_output(
    names: Sequence[str], expected: list[Sample], actual: list[Sample], limit: float | None
) -> str | None:
    """Why not, if not. `limit` is the user's own, over the largest output."""
    for place, name in enumerate(names):
        ours, theirs = ([answer[place] for answer in side] for side in (expected, actual))
        if limit is None:
            why = _loss(ours, theirs)
        else:
            error = max(map(finite_error, ours, theirs))
            why = f"it is off by {error:.2g}, limit {limit:.2g}" if error > limit else None
        if why:
            return f"Quantising has ruined the output {name!r}: {why}. {_ADVICE}"
    return None


def _loss(expected: list[Array], actual: list[Array]) -> str | None:
    if any(a.size != b.size for a, b in zip(expected, actual, strict=True)):
        return None  # a count of detections, say, which metrics judge
    width = min(expected[0].shape[-1:], default=1) if len({a.shape for a in expected}) == 1 else 1
    ours, theirs = (np.concatenate([y.ravel() for y in side]) for side in (expected, actual))
    if not is_real(ours):
        share = float(np.mean(ours != theirs)) if ours.size else 0.0
        return f"{share:.0%} of its values differ" if share > _MOST_LOST else None
    kept = np.isfinite(ours) & (ours > FLOAT16_MASK)
    ours, theirs = (np.where(kept, side, 0).astype(np.float64) for side in (ours, theirs))
    error, spread = np.sqrt(np.mean((ours - theirs) ** 2)), ours.std() or np.abs(ours).max()
    if error > _MOST_LOST * spread and spread:
        return f"its error is {error / spread:.0%} of the spread of its values"
    # One scale for boxes in pixels and for scores leaves the scores no step to take.
    columns, rounded = (side.reshape(-1, max(width, 1)) for side in (ours, theirs))
    flat = (np.ptp(rounded, axis=0) == 0) & (np.ptp(columns, axis=0) > _MOST_LOST)
    return f"{flat.sum()} of its {width} channels no longer vary" if flat.any() else None
