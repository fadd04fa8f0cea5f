"""The page for `bench`: the verdicts, then latency, cold start, and where the time goes."""

from collections.abc import Sequence
from pathlib import PurePath

from unseam.benchmark.result import BenchResult, ColdStart, Latency
from unseam.report.bench_text import rate_lines
from unseam.report.html.document import render
from unseam.report.html.plots import Linear, Logarithmic

_MOST_DOTS = 250
_WIDEST_LINEAR = 25  # the slowest over the fastest; past it, a linear axis would hide the fast


def bench_page(result: BenchResult) -> str:
    paths = [each.model for each in result.measurements] + [each.model for each in result.sweeps]
    paths += [each.model for each in result.generation]
    return render(
        "bench.html",
        result=result,
        names=[PurePath(path).name for path in dict.fromkeys(paths)],
        time_axis=time_axis,
        dots=dots,
        generation=list(rate_lines(result.generation)),
        start_ms=start_ms,
    )


def time_axis(latencies: Sequence[Latency]) -> Linear | Logarithmic:
    """It reaches every 99th percentile, so that one stalled call does not squash the rest."""
    least, most = min(each.min_ms for each in latencies), max(each.p99_ms for each in latencies)
    if most > _WIDEST_LINEAR * min(each.p50_ms for each in latencies):
        return Logarithmic.covering([least, most])
    return Linear.reaching(most)


def dots(latency: Latency) -> list[float]:
    """Calls from all through the run, in their order."""
    return latency.samples_ms[:: len(latency.samples_ms) // _MOST_DOTS + 1]


def start_ms(start: ColdStart) -> float:
    return start.load_ms + start.compile_ms + start.first_call_ms
