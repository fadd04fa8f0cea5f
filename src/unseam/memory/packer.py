"""Pack blocks into an arena: a greedy answer at once, then a search for as long as is allowed."""

import math
import time
from collections.abc import Sequence

import numpy as np

from unseam.errors import UnseamError
from unseam.memory.blocks import Block, Packing
from unseam.memory.greedy import quick_packing
from unseam.memory.problem import Ints, Problem
from unseam.memory.search import Search

MOST_BYTES = 2**53  # sums pass through float64


def pack(blocks: Sequence[Block], alignment: int = 1, seconds: float = 0.0) -> Packing:
    """Give each block an offset, so that blocks that are alive together share no byte.

    Offsets are multiples of `alignment`, and every block counts as padded to one. With no
    `seconds` to search, the answer depends on the blocks alone. A search ends early when it
    reaches the lower bound.
    """
    deadline = time.monotonic() + seconds
    _check(blocks, alignment)
    real = [i for i, block in enumerate(blocks) if block.size and block.start < block.end]
    if not real:
        return Packing([0] * len(blocks), 0, 0)
    sizes = [-(-blocks[i].size // alignment) * alignment for i in real]
    if sum(sizes) >= MOST_BYTES:
        raise UnseamError(f"the buffers add up to {sum(sizes):,} bytes; the limit is 2^53.")
    unit = math.gcd(*sizes)
    problem = Problem.of(
        np.array([blocks[i].start for i in real]),
        np.array([blocks[i].end for i in real]),
        np.array(sizes) // unit,
    )
    found = _solve(problem, deadline if seconds > 0 else None)
    offsets = np.zeros(len(blocks), np.int64)
    offsets[real] = found * unit
    return Packing(offsets.tolist(), problem.height(found) * unit, problem.lower_bound * unit)


def _check(blocks: Sequence[Block], alignment: int) -> None:
    if alignment < 1:
        raise UnseamError(f"the alignment is {alignment}; it must be at least 1.")
    for block in blocks:
        if block.size < 0 or block.end < block.start:
            raise UnseamError(f"{block} has a negative size or lifetime.")


def _solve(problem: Problem, deadline: float | None) -> Ints:
    offsets, parts = problem.decomposed()
    bound = problem.lower_bound
    searches = {}
    for members, base, part in parts:
        found = quick_packing(part, bound - base)
        offsets[members] = base + found
        if deadline is not None and base + part.height(found) > bound:
            searches[Search(part, found, bound - base, deadline)] = members, base
    # Only the part that is furthest over the bound decides the arena's size.
    while deadline is not None and searches and time.monotonic() < deadline:
        worst = max(searches, key=lambda search: search.excess)
        if worst.excess <= 0 or worst.is_stuck:
            break
        worst.attempt()
    for search, (members, base) in searches.items():
        offsets[members] = base + search.offsets
    return offsets
