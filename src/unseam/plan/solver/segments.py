"""The cheapest way to cut one order of the units into runs, by dynamic programming."""

import math
from collections.abc import Iterator

import numpy as np

from unseam.ir import Array
from unseam.plan.solver.problem import Block, Layout, Problem, merged

_MOST_STARTS = 1500  # beyond this many units, only some places are tried as the start of a run
_MOST_CELLS = 3e8  # of a table with a row for each number of runs


def best_runs(problem: Problem, order: list[int], compute: Array) -> Layout | None:
    """Honours all but the memory limits. `compute` stands in for the problem's own prices."""
    layout = _Table(problem, order, compute, None, _MOST_STARTS).solve()
    cap = problem.cap
    if layout and cap is not None and sum(problem.counted[b.processor] for b in layout) > cap:
        most_starts = min(_MOST_STARTS, int(math.sqrt(_MOST_CELLS / (cap + 1) / compute.shape[1])))
        return _Table(problem, order, compute, cap, most_starts).solve()
    return layout


class _Table:
    """`best[k, j]` is the least cost of all before `places[j]`, in at most k counted runs.

    With no cap there is one row, and no run is counted.
    """

    def __init__(
        self, problem: Problem, order: list[int], compute: Array, cap: int | None, most_starts: int
    ) -> None:
        self.problem, self.order, self.cap = problem, order, cap
        prices = compute[order].T
        refused = np.isinf(prices)
        self.places = _places(refused, most_starts)
        self.spent = _before(np.where(refused, 0, prices))[:, self.places]
        self.refusals = _before(refused)[:, self.places]
        self.sizes = _before(problem.sizes[order])[self.places]

    def solve(self) -> Layout | None:
        problem, count = self.problem, len(self.places)
        rows = 1 if self.cap is None else self.cap + 1
        best = np.full((rows, count), math.inf)
        best[:, 0] = 0
        starts, homes = np.zeros((2, rows, count), int)
        steps = [int(counted and self.cap is not None) for counted in problem.counted]
        for end, (read, written) in enumerate(self._traffic(), 1):
            for home, step in enumerate(steps):
                first = int(self.refusals[home].searchsorted(self.refusals[home, end]))
                longest = self.sizes[end] - problem.least[home]
                stop = min(end, int(self.sizes.searchsorted(longest, "right")))
                if first >= stop or step >= rows:
                    continue
                run = problem.launch[home] + self.spent[home, end] - self.spent[home, first:stop]
                run += problem.per_byte_in[home] * read[first:stop]
                run += problem.per_byte_out[home] * written[first:stop]
                totals = best[: rows - step, first:stop] + run
                least = totals.min(axis=1)
                better = least < best[step:, end]
                best[step:, end][better] = least[better]
                starts[step:, end][better] = first + totals.argmin(axis=1)[better]
                homes[step:, end][better] = home
        if math.isinf(best[-1, -1]):
            return None
        blocks, row, end = [], rows - 1, count - 1
        while end:
            start, home = int(starts[row, end]), int(homes[row, end])
            blocks.append(Block(home, self.order[self.places[start] : self.places[end]]))
            row, end = row - steps[home], start
        return merged(blocks[::-1])

    def _traffic(self) -> Iterator[tuple[Array, Array]]:
        """For each end of a run in turn: the bytes that it reads and writes, by its start."""
        count = len(self.places)
        span_of = np.zeros(len(self.order), int)
        span_of[self.order] = np.searchsorted(self.places, range(len(self.order)), "right") - 1
        spans = span_of.tolist()
        # When a span joins the run, the runs that start in a range gain or lose a tensor.
        reads: list[list[tuple[int, int]]] = [[] for _ in range(count)]
        writes: list[list[tuple[int, int]]] = [[] for _ in range(count)]
        for flow in self.problem.flows:
            source = last = -1 if flow.source is None else spans[flow.source]
            for reader in sorted({spans[unit] for unit in flow.readers} - {source}):
                reads[reader].append((last + 1, flow.nbytes))
                last = reader
            if source >= 0:
                writes[source].append((source + 1, flow.nbytes))
                if not flow.is_output:
                    writes[last].append((source + 1, -flow.nbytes))
        read, written = np.zeros((2, count))
        for span in range(count - 1):
            for first, nbytes in reads[span]:
                read[first : span + 1] += nbytes
            for stop, nbytes in writes[span]:
                written[:stop] += nbytes
            yield read, written


def _places(refused: Array, most: int) -> Array:
    """Where a run may start or end: evenly spaced, and wherever the allowed processors change."""
    count = refused.shape[1]
    changes = np.flatnonzero((refused[:, 1:] != refused[:, :-1]).any(axis=0)) + 1
    return np.union1d(np.arange(0, count, -(-count // max(most, 1))), [*changes, count]).astype(int)


def _before(values: Array) -> Array:
    """Along the last axis, the sum of all before each position and before the end."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums
