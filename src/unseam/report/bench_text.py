"""Timings as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from unseam.benchmark.result import BenchResult, Latency, Measurement, Sweep, SweepPoint, TokenRate
from unseam.report.wording import command_word, counted, printable, size

_OPS_SHOWN = 10
_TYPES_SHOWN = 6
_PARTITIONS_SHOWN = 12
_LATENCY = ["calls", "p50", "p90", "p99", "max"]


def bench_text(result: BenchResult, verbose: bool) -> str:
    measurements = result.measurements
    sections = [
        list(_heading(result)),
        [f"Warning: {warning}" for warning in result.warnings],
        list(rate_lines(result.generation)),
    ]
    if measurements:
        steady = [(each.label, each.latency) for each in measurements]
        sections += [list(_cold(measurements)), list(_latencies("Steady state, ms", steady))]
    if loaded := [(m.label, m.under_load) for m in measurements if m.under_load]:
        busy = counted(result.competing_load, "busy process", "busy processes")
        sections.append(list(_latencies(f"Beside {busy}, ms", loaded)))
    sections.append(list(_remarks(measurements)) if measurements else [])
    for each in measurements:
        sections += [list(_partitions(each, verbose)), list(_ops(each, verbose))]
    sections += [list(_sweep(sweep)) for sweep in result.sweeps]
    sections.append([comparison.summary for comparison in result.comparisons])
    if result.trace:
        sections.append([f"Wrote {command_word(result.trace)}; open it at ui.perfetto.dev."])
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _heading(result: BenchResult) -> Iterator[str]:
    counts = sorted(
        {m.threads for m in result.measurements} | {g.threads for g in result.generation}
    )
    threads = " or ".join(counted(count, "thread") for count in counts)
    pinned = f", pinned to {','.join(map(str, result.cores))}" if result.cores else ""
    runtime = result.host.runtime if result.host else "LiteRT"
    yield f"Measured on {result.machine}, {runtime} {result.litert_version}, {threads}{pinned}"
    for each in {each.model: each for each in result.measurements}.values():
        shapes = ", ".join(f"{name} {shape}" for name, shape in each.input_shapes.items())
        signature = f" ({each.signature})" if each.signature else ""
        yield f"{each.model}{signature}: {printable(shapes, 200) or 'no input'}"


def rate_lines(rates: Sequence[TokenRate]) -> Iterator[str]:
    for each in rates:
        where = f"in {each.runtime} on {each.backend}" + ", imitated by the CPU" * each.is_software
        yield (
            f"{each.model} {where}: first token after {_ms(each.first_token_ms)} ms, for a prompt"
            f" of {each.prompt_tokens:,}; then {_ms(each.tokens_per_second)} tokens a second"
        )


def _cold(measurements: Sequence[Measurement]) -> Iterator[str]:
    rows = [["Cold start, ms", "load", "compile", "first call", "peak memory", "over idle"]]
    for each in measurements:
        cold = each.cold_start
        times = map(_ms, (cold.load_ms, cold.compile_ms, cold.first_call_ms))
        own = cold.peak_memory_bytes - cold.idle_memory_bytes
        rows.append([f"  {each.label}", *times, size(cold.peak_memory_bytes), size(own)])
    return _table(rows)


def _latencies(title: str, labelled: Sequence[tuple[str, Latency]]) -> Iterator[str]:
    return _table([[title, *_LATENCY], *([f"  {name}", *_cells(each)] for name, each in labelled)])


def _cells(latency: Latency) -> list[str]:
    times = (latency.p50_ms, latency.p90_ms, latency.p99_ms, latency.max_ms)
    return [f"{latency.calls:,}", *map(_ms, times)]


def _remarks(measurements: Sequence[Measurement]) -> Iterator[str]:
    """A note that holds for all is given once."""
    common = [n for n in measurements[0].notes if all(n in each.notes for each in measurements)]
    for each in measurements:
        runtime = "stock LiteRT" if each.runtime == "litert" else "Unseam's runtime"
        device = f" ({each.device}{', software' * each.is_software})" if each.device else ""
        yield f"{each.label}: {runtime}; {each.placement}{device}"
        yield from (f"  {note}" for note in each.notes if note not in common)
    yield from common


def _partitions(measurement: Measurement, verbose: bool) -> Iterator[str]:
    timed = [(each, each.ms) for each in measurement.partitions if each.ms is not None]
    if len(timed) < 2:
        return
    total = sum(ms for _, ms in timed)
    slowest = timed if verbose else sorted(timed, key=lambda t: -t[1])[:_PARTITIONS_SHOWN]
    rows = [[f"Partitions of {measurement.label}", "ops", "ms", "share"]]
    for each, ms in sorted(slowest, key=lambda t: t[0].index):
        rows.append(
            [f"  {each.index} on {each.backend}", f"{each.ops:,}", _ms(ms), f"{ms / total:.0%}"]
        )
    yield from _table(rows)
    if len(slowest) < len(timed):
        yield f"  and {len(timed) - len(slowest):,} quicker ones, which -v lists"


def _ops(measurement: Measurement, verbose: bool) -> Iterator[str]:
    if not (ops := measurement.ops):
        return
    slowest = sorted(ops, key=lambda op: -op.ms)[: None if verbose else _OPS_SHOWN]
    rows = [[f"Ops of {measurement.label}, each timed alone", "on", "ms", "share", ""]]
    is_split_bundle = measurement.backend == "bundle" and len(measurement.partitions) > 1
    for op in slowest:
        number = "" if op.index is None else f"#{op.index} "
        within = f" of partition {op.partition}" if number and is_split_bundle else ""
        what = f"  {number}{printable(op.type, 60)}{within}"
        rows.append([what, op.backend, _ms(op.ms), f"{op.share:.1%}", printable(op.name, 50)])
    yield from _table(rows, trailing=True)
    if len(slowest) < len(ops):
        yield f"  and {len(ops) - len(slowest):,} quicker ones, which -v lists"
    shares: Counter[str] = Counter()
    for op in ops:
        shares.update({printable(op.type, 60): op.share})
    common = shares.most_common(None if verbose else _TYPES_SHOWN)
    yield f"  By type: {', '.join(f'{kind} {share:.0%}' for kind, share in common)}"
    yield (
        f"  They add up to {_ms(sum(op.ms for op in ops))} ms, against"
        f" {_ms(measurement.latency.p50_ms)} ms together; alone, none is fused with another."
    )


def _sweep(sweep: Sweep) -> Iterator[str]:
    yield f"Partition cap of {sweep.backend} on {sweep.model}, ms"
    rows = [["  cap", "partitions", f"of {counted(sweep.ops, 'op')}", *_LATENCY, ""]]
    for point in sweep.points:
        cap = "none" if point.cap is None else str(point.cap)
        counts = f"{point.partitions:,}", f"{point.delegated_ops:,}"
        rows.append([f"  {cap}", *counts, *_cells(point.latency), _against_none(point)])
    yield from _table(rows, trailing=True)
    yield f"  {sweep.method}"


def _against_none(point: SweepPoint) -> str:
    if (compared := point.comparison) is None:
        return "the baseline"
    if compared.verdict == "withheld":
        return "no verdict"
    verdict = "no measurable difference" if compared.verdict == "same" else compared.verdict
    return (
        f"{verdict}, {compared.ratio:.2f} of the time ({compared.low:.2f} to {compared.high:.2f})"
    )


def _ms(value: float) -> str:
    """Three digits that matter, and never an exponent."""
    decimals = next((n for n in range(4) if value >= 10 ** (2 - n)), 4)
    return f"{value:,.{decimals}f}"


def _table(rows: Sequence[Sequence[str]], trailing: bool = False) -> Iterator[str]:
    """Figures go to the right. With `trailing`, the last column is words."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        last = [others.pop()] if trailing else []
        figures = (
            cell.rjust(max(width, 6)) for cell, width in zip(others, widths[1:], strict=False)
        )
        yield "  ".join([first.ljust(widths[0]), *figures, *last]).rstrip()
