"""Choosing what to show of a long run of ops, so that no picture has more than a few dozen boxes.

Only neighbours in a topological order are folded together, so the boxes never form a cycle.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_BOXES = 48
_FEW_OPS = 14  # are shown as they are
_LONGEST_BLOCK = 1500
_LEAST_SAVED = 4  # boxes, for a fold to be worth a click
_MOST_CHUNKS = 16
_CHUNK_BOXES = 24


class Span(NamedTuple):
    """One box: an op, a run of ops, or a block that comes several times in a row."""

    start: int
    stop: int
    repeats: int = 1

    def blocks(self) -> list["Span"]:
        period = (self.stop - self.start) // self.repeats
        return [Span(start, start + period) for start in range(self.start, self.stop, period)]


@dataclass(frozen=True)
class Folder:
    """Each array has an entry for each op."""

    kinds: NDArray[np.intp]  # equal for ops that look the same
    calm: Sequence[str | None]  # the op's placement, or None if it must stay in sight
    live: NDArray[np.intp]  # how many tensors a cut before the op would cross

    def boxes(self, span: Span) -> list[Span]:
        """Each block of each box is shorter than `span`, unless that is a single op."""
        if span.stop - span.start <= _FEW_OPS:
            return _singles(span.start, span.stop)
        boxes, position = [], span.start
        for repeat in sorted(self._repeats(span)):
            boxes += [*_singles(position, repeat.start), repeat]
            position = repeat.stop
        boxes += _singles(position, span.stop)
        return self._chunked(list(self._calm_folded(boxes)))

    def _repeats(self, span: Span) -> Iterator[Span]:
        """Those that save the most boxes come first, and the others get what is left."""
        queue = [_ranked(*found) for found in self._periodic(span)]
        heapq.heapify(queue)
        free = np.ones(span.stop - span.start, bool)
        while queue and -queue[0][0] >= _LEAST_SAVED:
            _, period, start, stop = heapq.heappop(queue)
            here = free[start - span.start : stop - span.start]
            if not here.all():
                for begin, end in _runs(here, 2 * period):
                    heapq.heappush(queue, _ranked(period, start + begin, start + end))
                continue
            repeats, slack = divmod(stop - start, period)
            start += int(self.live[start : start + slack + 1].argmin())
            free[start - span.start :][: repeats * period] = False
            yield Span(start, start + repeats * period, repeats)

    def _periodic(self, span: Span) -> Iterator[tuple[int, int, int]]:
        """The period, start and stop of each stretch that holds a block at least twice."""
        kinds = self.kinds[span.start : span.stop]
        for period in range(1, min(len(kinds) // 2, _LONGEST_BLOCK) + 1):
            for start, stop in _runs(kinds[period:] == kinds[:-period], max(period, _LEAST_SAVED)):
                yield period, span.start + start, span.start + stop + period

    def _calm_folded(self, boxes: list[Span]) -> Iterator[Span]:
        """A stretch on one side, with nothing wrong, keeps only the boxes that touch the rest."""
        for placement, group in groupby(boxes, self._placement):
            run = list(group)
            first, last = int(run[0] != boxes[0]), len(run) - (run[-1] != boxes[-1])
            if placement and len(run) < len(boxes) and last - first >= _LEAST_SAVED:
                run[first:last] = [Span(run[first].start, run[last - 1].stop)]
            yield from run

    def _placement(self, box: Span) -> str | None:
        found = set(self.calm[box.start : box.stop])
        return found.pop() if len(found) == 1 else None

    def _chunked(self, boxes: list[Span]) -> list[Span]:
        """Too many boxes are cut into near-equal parts, where the graph is narrow."""
        if len(boxes) <= MOST_BOXES:
            return boxes
        count = min(math.ceil(len(boxes) / _CHUNK_BOXES), _MOST_CHUNKS)
        leeway, cuts = len(boxes) // count // 4, [boxes[0].start]
        for number in range(1, count):
            even = number * len(boxes) // count
            near = sorted(range(even - leeway, even + leeway + 1), key=lambda n: abs(n - even))
            cuts.append(min((boxes[n].start for n in near), key=lambda cut: int(self.live[cut])))
        return [Span(start, stop) for start, stop in pairwise([*cuts, boxes[-1].stop])]


def _singles(start: int, stop: int) -> list[Span]:
    return [Span(position, position + 1) for position in range(start, stop)]


def _ranked(period: int, start: int, stop: int) -> tuple[int, int, int, int]:
    saved = ((stop - start) // period - 1) * period
    return -saved, period, start, stop


def _runs(flags: NDArray[np.bool_], least: int) -> list[list[int]]:
    """The start and stop of each run of at least `least` true flags."""
    if np.count_nonzero(flags) < least:
        return []
    padded = np.concatenate(([False], flags, [False]))
    bounds = np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
    found: list[list[int]] = bounds[bounds[:, 1] - bounds[:, 0] >= least].tolist()
    return found
