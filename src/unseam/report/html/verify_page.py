"""The page for `verify`: the verdict, the op at fault, and error by depth."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from unseam.diagnose.result import OpError, VerifyResult
from unseam.partition.summary import OpRef
from unseam.report import verify_text
from unseam.report.generation_text import generation_lines
from unseam.report.html.document import render
from unseam.report.html.plots import Linear, Logarithmic

_MOST_POINTS = 300
_MOST_ROWS = 30


@dataclass(frozen=True)
class DepthPlot:
    x: Linear
    y: Logarithmic
    limit: float | None
    inherited: list[OpError]  # the worst at each depth, or in each stretch of depths
    own: list[OpError]
    marked: OpError | None
    worst: list[OpError]  # for the table, in running order
    total: int


def verify_page(result: VerifyResult) -> str:
    return render(
        "verify.html",
        result=result,
        name=lambda path: PurePath(path).name,
        text=verify_text,
        generation=list(generation_lines(result.generation, verbose=True)),
        depth_plot=depth_plot,
    )


def depth_plot(points: Sequence[OpError], limit: float | None, marked: OpRef | None) -> DepthPlot:
    deepest = max(point.depth for point in points)
    stretch = math.ceil(deepest / _MOST_POINTS) or 1
    inexact = [point for point in points if point.own_error]
    inherited = _worst_by_depth(points, stretch, lambda point: point.error)
    own = _worst_by_depth(inexact, stretch, lambda point: point.own_error or 0.0)
    mark = next((point for point in points if point.op == marked), None)
    errors = [point.error for point in [*inherited, *filter(None, [mark])]]
    errors += [point.own_error or 0.0 for point in own]
    y = Logarithmic.covering(errors if limit is None else [limit, *errors])
    ranked = sorted(points, key=lambda p: (p is not mark, -(p.own_error or 0.0), -p.error))
    worst = sorted(ranked[:_MOST_ROWS], key=lambda point: (point.op.subgraph, point.op.index))
    x = Linear.reaching(deepest, least_step=1)
    return DepthPlot(x, y, limit, inherited, own, mark, worst, len(points))


def _worst_by_depth(
    points: Sequence[OpError], stretch: int, error: Callable[[OpError], float]
) -> list[OpError]:
    worst = {point.depth // stretch: point for point in sorted(points, key=error)}
    return [worst[key] for key in sorted(worst)]
