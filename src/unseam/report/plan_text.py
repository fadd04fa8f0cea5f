"""A plan, and a run by one, as text."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from unseam.plan.result import Candidate, CompileResult, SignaturePlan
from unseam.report.run_summary import OutputSummary, RunSummary
from unseam.report.wording import command_word, counted, printable, size, some
from unseam.runtime.buffers import Seam

_SEAMS_SHOWN = 12
_TYPES_SHOWN = 4


def compile_text(result: CompileResult, verbose: bool) -> str:
    lines = []
    for plan in result.plans:
        lines += [*_plan(result, plan, verbose), ""]
    lines += result.notes
    lines.append(
        f"Wrote {result.path} ({size(result.bytes)}). Run it with"
        f" `unseam run {command_word(result.path)}`, or `unseam.load`."
    )
    return "\n".join(map(printable, lines))


def _plan(result: CompileResult, plan: SignaturePlan, verbose: bool) -> Iterator[str]:
    title = result.model
    if len(result.plans) > 1:
        shapes = "any other shape" if plan.shapes is None else ", ".join(map(str, plan.shapes))
        title += f", {plan.signature or 'main'} at {shapes}"
    threads = counted(result.threads, "thread")
    yield f"{title}: {counted(len(plan.partitions), 'partition')}, {threads}"
    yield ""
    shared = Counter(partition.stage for partition in plan.partitions)
    for each in plan.partitions:
        marks = ", precompiled" * each.precompiled
        marks += f", beside others in stage {each.stage}" * (shared[each.stage] > 1)
        yield f"  {each.index:>2}  {each.backend} on {each.device or 'its device'}{marks}"
        yield f"      {_ops(each.ops)}"
        if each.why and len(plan.partitions) > 1:
            yield f"      because {each.why}"
    yield ""
    shown = plan.seams if verbose else plan.seams[:_SEAMS_SHOWN]
    yield from (f"  {_seam(seam)}" for seam in shown)
    if len(shown) < len(plan.seams):
        yield f"  and {len(plan.seams) - len(shown):,} more, which -v lists"
    for arena in plan.arenas:
        excess = arena.bytes / max(arena.lower_bound, 1) - 1
        yield (
            f"  arena for the {arena.device}: {counted(arena.buffers, 'buffer')} in"
            f" {size(arena.bytes)}, {excess:.0%} over the bound"
        )
    if len(plan.candidates) > 1:
        yield ""
        yield from map(_candidate, plan.candidates)
    yield ""
    yield from (line for line in plan.explanation if not line.startswith("Rejected"))


def _ops(counts: Mapping[str, int]) -> str:
    kinds = [f"{count:,} {name[:60]}" for name, count in counts.items()]
    return f"{counted(sum(counts.values()), 'op')}: {some(kinds, _TYPES_SHOWN)}"


def _seam(seam: Seam) -> str:
    ends = " -> ".join("caller" if end is None else str(end) for end in (seam.source, seam.sink))
    amount = "dynamic" if seam.bytes is None else size(seam.bytes)
    moves = f"copied {' and '.join(seam.copies)}" if seam.copies else "shared with no copy"
    converted = f", converted {' and '.join(seam.conversions)}" * bool(seam.conversions)
    name = printable(seam.tensor, 40)
    return f"{ends:<12} {name}, {amount}: the {seam.owner}'s buffer, {moves}{converted}"


def _candidate(each: Candidate) -> str:
    if each.rejected:
        return f"    {'rejected':>22}  {each.description}: {each.rejected}"
    price = "not priced"
    if each.energy is not None:
        price = f"{each.energy:.3g} CPU-ms, estimated"
    elif each.ms is not None:
        price = f"{each.ms:.3g} ms, {'measured' if each.measured else 'estimated'}"
    return f"  {'*' if each.chosen else ' '} {price:>22}  {each.description}"


def run_text(run: RunSummary) -> str:
    inputs = "drawn inputs" if run.drawn else counted(len(run.ms), "sample")
    lines = [f"{run.model} on {inputs}: {run.ms[0]:.3g} ms for the first call (measured)", ""]
    for each in run.partitions:
        planned = f", instead of {each.planned}" * (each.planned != each.backend)
        lines.append(f"  {each.index:>2}  ran on {each.backend}{planned}: {each.device}")
        lines.append(f"      {_ops(dict(Counter(each.ops).most_common()))}")
    lines += ["", *map(_output, run.outputs)]
    if run.events:
        lines += ["", *(f"Fallback: {str(event).rstrip('.')}." for event in run.events)]
    if run.path:
        lines += ["", f"Wrote {run.path}."]
    return "\n".join(map(printable, lines))


def _output(output: OutputSummary) -> str:
    values = " ".join(map(_value, output.first))
    text = f"  {printable(output.name, 80)} {output.dtype}{output.shape}: {values}"
    if output.argmax is None or math.prod(output.shape) <= len(output.first):
        return text
    return f"{text} ..., from {_value(output.least)} to {_value(output.most)} (at {output.argmax})"


def _value(value: float | str | None) -> str:
    return (
        f"{value:.4g}"
        if isinstance(value, float)
        else "not-finite"
        if value is None
        else str(value)
    )
