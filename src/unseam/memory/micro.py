"""Where TFLite Micro's own planner puts buffers, so that its arena can be predicted."""

from collections.abc import Sequence

import numpy as np

from unseam.memory.blocks import Block
from unseam.memory.greedy import first_fit
from unseam.memory.problem import Problem

ALIGNMENT = 16
ONLINE = -1
"""In place of an offset: Micro chooses one when it loads the model."""


def padded(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def complete_as_micro(blocks: Sequence[Block], offsets: Sequence[int]) -> list[int]:
    """Fill in each `ONLINE` offset at the lowest gap: largest first, and of equals the last."""
    if not blocks:
        return []
    problem = Problem.of(
        np.array([block.start for block in blocks]),
        np.array([block.end for block in blocks]),
        np.array([padded(block.size) for block in blocks]),
    )
    fixed = np.array(offsets, np.int64)
    order = np.lexsort((-np.arange(len(blocks)), -problem.sizes, fixed == ONLINE))
    completed: list[int] = first_fit(problem, order, fixed).tolist()
    return completed
