"""What float16 breaks, for every target that computes float32 models in it."""

from collections.abc import Callable

from unseam.ir import Op
from unseam.targets.float16 import (
    constants,
    exponentials,
    guards,
    integers,
    masks,
    norms,
    scores,
    spectra,
    sums,
)
from unseam.targets.rule import Check, own_checks


def checks(
    first_entries: int | None = None, in_float32: Callable[[Op], bool] | None = None
) -> list[Check]:
    """SOFTMAX fails if its `first_entries` are infinite, and by default only if all of them are.

    `in_float32` says whether an op is part of a layer norm that the target does in float32.
    """
    return [
        masks.given_mask.on("SOFTMAX"),
        masks.large_mask.on("SOFTMAX", first_entries=first_entries),
        masks.masked_maximum.on("SUB"),
        constants.lost_constant.on(constants.OP_TYPES),
        constants.escaping_mask.on(masks.HOLDERS),
        guards.lost_guard.on(guards.OP_TYPES),
        guards.faint_guard.on(guards.OP_TYPES),
        norms.unscaled_squares.on(norms.OP_TYPES, in_float32=in_float32),
        exponentials.unbounded_exponential.on("EXP"),
        spectra.wide_spectrum.on(spectra.OP_TYPES),
        sums.overflowing_sum.on("SUM"),
        scores.late_scale.on("DIV MUL"),
        integers.rounded_integers.on("CAST"),
        *own_checks(__name__),
    ]
