"""The whole graph at a glance: ops in running order on two lanes, and the seams between them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from unseam.predict.result import SeamReport
from unseam.report.html.states import STATES
from unseam.report.wording import counted

_MOST_BARS = 400
_COLUMNS = 120  # into which more bars than that are merged
_FEW_SEAMS = 12
_MOST_SEAMS = 60
_LABEL_ROOM = 16  # per cent of the width
_THINNEST, _THICKEST = 1.5, 14.0  # pixels


class Step(NamedTuple):
    number: int  # of the op, in the page
    state: str
    delegated: bool


class Cut(NamedTuple):
    position: int  # how many ops run before it
    number: int  # of the seam, in the report
    seam: SeamReport


class Bar(NamedTuple):
    x: float  # per cent
    width: float
    first: Step
    title: str
    start: float = 0.0  # where it begins and ends in the height of its lane, from 0 to 1
    end: float = 1.0


class Stitch(NamedTuple):
    x: float
    thickness: float
    number: int
    seam: SeamReport
    labelled: bool


@dataclass(frozen=True)
class Strip:
    bars: list[Bar]
    stitches: list[Stitch]
    merged: bool
    hidden_seams: int


def strip(steps: Sequence[Step], cuts: Sequence[Cut]) -> Strip:
    """`steps` are a subgraph's ops in the order in which they run."""
    runs = [list(run) for _, run in groupby(steps, lambda step: step[1:])]
    merged = len(runs) > _MOST_BARS
    bars = list(_columns(steps) if merged else _bars(runs, len(steps)))
    stitches = list(_stitches(cuts, len(steps)))
    return Strip(bars, stitches, merged, len(cuts) - len(stitches))


def _bars(runs: list[list[Step]], total: int) -> Iterator[Bar]:
    position = 0
    for run in runs:
        yield Bar(100 * position / total, 100 * len(run) / total, run[0], _title(run[0], len(run)))
        position += len(run)


def _columns(steps: Sequence[Step]) -> Iterator[Bar]:
    """In each column, a state's bar is as tall as its share of the ops."""
    for column in range(_COLUMNS):
        part = steps[column * len(steps) // _COLUMNS : (column + 1) * len(steps) // _COLUMNS]
        firsts = {step[1:]: step for step in reversed(part)}
        filled = {True: 0.0, False: 0.0}
        for key, count in sorted(Counter(step[1:] for step in part).items()):
            first = firsts[key]
            start = filled[first.delegated]
            end = filled[first.delegated] = start + count / len(part)
            x, width = 100 * column / _COLUMNS, 100 / _COLUMNS
            yield Bar(x, width, first, _title(first, count), start, end)


def _title(step: Step, count: int) -> str:
    return f"{counted(count, 'op')}: {STATES[step.state].label}"


def _stitches(cuts: Sequence[Cut], total: int) -> Iterator[Stitch]:
    """The largest go first, and get the labels that there is room for."""
    largest = max((cut.seam.bytes for cut in cuts), default=0) or 1
    crowded = len(cuts) > _MOST_SEAMS
    thickest = _THICKEST if len(cuts) <= _FEW_SEAMS else _THICKEST / 2
    labels: list[float] = []
    taken: set[int] = set()
    for cut in sorted(cuts, key=lambda cut: -cut.seam.bytes):
        x, stretch = 100 * cut.position / total, _MOST_SEAMS * cut.position // total
        if crowded and stretch in taken:
            continue
        taken.add(stretch)
        labelled = all(abs(x - other) >= _LABEL_ROOM for other in labels)
        labels += [x] * labelled
        thickness = _THINNEST + (thickest - _THINNEST) * math.sqrt(cut.seam.bytes / largest)
        yield Stitch(x, thickness, cut.number, cut.seam, labelled)
