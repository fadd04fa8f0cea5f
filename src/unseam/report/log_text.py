"""What a device's log says, for a terminal."""

from collections.abc import Iterator

from click import style

from unseam.predict.log_result import LoggedDelegation, LoggedTiming, LogReport
from unseam.report.wording import counted, op_list, percent, printable

_MOST_DELEGATIONS = 8
_MOST_TIMES = 8
_PLACES = {"op": "CPU", "partition": "delegate", "xnnpack": "XNNPACK", "gpu": "GPU"}
_OUTCOMES = {"whole": "all ops", "partial": "some ops", "none": "no op"}


def log_blocks(log: LogReport, path: str, verbose: bool) -> list[list[str]]:
    ranked = sorted(log.delegations, key=lambda each: not each.disagreements)
    shown = sorted(ranked if verbose else ranked[:_MOST_DELEGATIONS], key=lambda each: each.line)
    lines = [line for each in shown for line in _delegation(each, verbose)]
    if hidden := len(ranked) - len(shown):
        lines.append(f"  and {hidden:,} more; --verbose shows them all")
    lines += [line for timing in log.timings for line in _timing(timing, verbose)]
    lines += [f"  {printable(note)}" for note in log.notes]
    return [[style(f"{printable(path)} in the device's log", bold=True), *lines]]


def _delegation(said: LoggedDelegation, verbose: bool) -> Iterator[str]:
    subject = printable(said.delegate, 60) or "the run"
    if said.subgraph:
        subject += f" in subgraph {said.subgraph}"
    if said.after:
        subject += f", on what {printable(said.after, 60)} left,"
    again = f" ({said.repeats:,} times)" if said.repeats > 1 else ""
    yield f"  line {said.line}: {subject} {_deed(said)}{again}"
    for refusal in said.refusals:
        reason = printable(refusal.reason, 300) or "no reason given"
        yield f"    refused {op_list(refusal.ops, None if verbose else 4)}: {reason}"
    if said.failure:
        yield f"    {printable(said.failure, 300)}"
    if said.fallback:
        yield f"    OpenCL failed, and it fell back to OpenGL: {printable(said.fallback, 300)}"
    if said.failure and said.target and not said.disagreements:
        yield f"    This failure was predicted for {said.target}."
    elif said.fallback and said.target and not said.disagreements:
        yield f"    The placement there is as predicted for {said.target}."
    else:
        yield from _comparison(said)


def _deed(said: LoggedDelegation) -> str:
    if said.failure:
        return "failed"
    if said.delegated_ops is None:
        taken = _OUTCOMES.get(said.outcome or "")
    elif said.total_ops is None:
        taken = counted(said.delegated_ops, "op")
    else:
        taken = f"{said.delegated_ops:,} of {counted(said.total_ops, 'op')}"
    if taken is None:
        return "gives no count"
    return f"took {taken}" + (f", in {counted(n, 'partition')}" if (n := said.partitions) else "")


def _timing(timing: LoggedTiming, verbose: bool) -> Iterator[str]:
    parts = [f"{timing.inference_ms:,.2f} ms an inference"] if timing.inference_ms else []
    parts += [f"a profile of {counted(len(timing.profile), 'node')}"] * bool(timing.profile)
    yield f"  line {timing.line}: {'; '.join(parts)} (measured)"
    if timing.run_failed:
        yield style("    The run failed, so its times may mean nothing.", fg="red")
    total = sum(time.measured_ms for time in timing.profile) or 1
    slowest = sorted(timing.profile, key=lambda time: -time.measured_ms)[:_MOST_TIMES]
    for time in timing.profile if verbose else slowest:
        what = op_list(time.ops, 3) or printable(time.name, 80)
        share = percent(time.measured_ms / total)
        place = printable(time.delegate or time.kind, 60).partition("-classic")[0]
        yield f"    {time.measured_ms:9.3f} ms {share:>8}  {_PLACES.get(place, place):<8}  {what}"
    yield from _comparison(timing)


def _comparison(said: LoggedDelegation | LoggedTiming) -> Iterator[str]:
    target, disagreements = said.target, said.disagreements
    if disagreements:
        yield style(f"    This differs from the prediction for {target}:", fg="red")
        yield from (f"      {printable(line)}" for line in disagreements)
    elif target and said.run_failed:
        yield f"    The placement is as predicted for {target}, but the run failed."
    elif target:
        yield f"    This agrees with the prediction for {target}."
