"""Numbers that are too large for the GPU, mostly because it stores them as float16."""

import math
from collections.abc import Iterator

from unseam.ir import Op
from unseam.targets import float16
from unseam.targets.float16 import masks
from unseam.targets.gpu import merging
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.target import EVERYTHING

_FIRST_ENTRIES = 4
_MASKED = "SOFTMAX(ADD(f32[1, 1, 2, 8], SELECT_V2(bool[1, 1, 1, 8], 0.0, {})))"


@rule(
    "HAZ191",
    "softmax of a row that starts with minus infinity",
    Effect.HAZARD,
    example=Example(
        "gpu", _MASKED.format("-1e4"), _MASKED.format("-1e999"), ([1, 2, 3], [0] * 5 + [1] * 3)
    ),
)
def infinite_mask(op: Op) -> Iterator[str]:
    """SOFTMAX on the GPU gives NaN for a row whose first four entries are minus infinity.

    It does so in float32 too. PyTorch's attention masks meet this with any input that is padded on
    the left, and with a sliding window. Hold the masked scores at the lowest finite number.
    """
    mask = masks.mask_in(op.data)
    if mask and -math.inf in mask.constants and masks.is_exposed(mask, _FIRST_ENTRIES):
        yield "its mask can put minus infinity at the start of a row"


def _is_in_merged_norm(op: Op) -> bool:
    """The GPU's one kernel for a layer norm computes in float32, whatever the precision."""
    return op.output.rank > 1 and merging.is_inside_normalisation(op, EVERYTHING)


CHECKS = [
    infinite_mask.on("SOFTMAX"),
    *float16.checks(_FIRST_ENTRIES, _is_in_merged_norm),
]
