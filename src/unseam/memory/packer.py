"""Pack blocks into an arena."""

from collections.abc import Sequence

import numpy as np

from unseam.memory.blocks import Block, Packing
from unseam.memory.greedy import greedy_packings
from unseam.memory.problem import Ints, Problem


def pack(blocks: Sequence[Block], alignment: int = 1, seconds: float = 0.0) -> Packing:
    """Give each block an offset, so that blocks that are alive together share no byte.

    Offsets are multiples of `alignment`, and every block counts as padded to one.
    """
    offsets = np.zeros(len(blocks), np.int64)
    real = [i for i, block in enumerate(blocks) if block.size and block.start < block.end]
    if not real:
        return Packing(offsets.tolist(), 0, 0)
    problem = Problem.of(
        np.array([blocks[i].start for i in real]),
        np.array([blocks[i].end for i in real]),
        np.array([-(-blocks[i].size // alignment) for i in real]),
    )
    best = _quick(problem)
    offsets[real] = best * alignment
    return Packing(
        offsets.tolist(), problem.height(best) * alignment, problem.lower_bound * alignment
    )


def _quick(problem: Problem) -> Ints:
    tried = []
    for offsets in greedy_packings(problem):
        tried.append(offsets)
        if problem.height(offsets) == problem.lower_bound:
            break
    return min(tried, key=problem.height)
