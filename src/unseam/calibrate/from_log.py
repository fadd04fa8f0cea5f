"""Fitting a profile to the times in a device's log."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from unseam.calibrate.fitted import Fitted
from unseam.cost import Kernel
from unseam.errors import UnseamError
from unseam.ir import Model
from unseam.logs import OpTime, Run, op_times, read_log
from unseam.partition import Outcome, mirror
from unseam.partition.latency import Workload
from unseam.profiles import Processor, Profile, default_profile
from unseam.profiles.fit import Timing
from unseam.profiles.work import cpu_work, total
from unseam.targets import TARGETS

_LEAST_MS = 0.002  # the log has whole microseconds


def fit_to_log(model: Model, log: Path, base: Profile | None) -> Fitted:
    """Each run of the log adds to the fit, so one log can hold a CPU run and a delegate's."""
    read = read_log(log)
    runs = [(r, _accelerator_target(r), _times(model, r, log)) for r in read if not r.failed]
    names = list(dict.fromkeys(name for _, name, _ in runs if name))
    base = base or default_profile(names[0] if names else "xnnpack")
    assert base, "every built-in target has a default profile"
    fitted = Fitted(_as_borrowed(base, f"the device of {log.name}"))
    fitted.notes += [
        f"The run from line {r.line} failed, and is left out." for r in read if r.failed
    ]
    workload, source = Workload(model), f"fitted to {log.name}"
    timings = [t for run, name, times in runs for t in _cpu_timings(workload, run, name, times)]
    fitted.fit_cpu(timings, source)
    for name in names:
        plan = mirror(model, TARGETS[name])
        calls = [
            (workload, plan, measured)
            for run, target, times in runs
            if target == name and (measured := _call_ms(run, times))
        ]
        if not base.accelerator(name):
            fitted.notes.append(f"The {name} times were left out: {base.name} has no such chip.")
        elif plan.outcome in (Outcome.NONE, Outcome.FAILS):
            fitted.notes.append(f"The {name} times were left out: no op is predicted to run there.")
        elif calls:
            fitted.fit_accelerator(name, calls, source)
    if not fitted.errors:
        raise UnseamError(
            f"{log} has no times to fit. "
            + (" ".join(fitted.notes) or "Run benchmark_model with --enable_op_profiling=true.")
        )
    if not timings:
        fitted.notes.append("The log has no time for the CPU; add a run without a delegate.")
    fitted.notes.append(f"The figures that the log does not decide are those of {base.name}.")
    return fitted


def _accelerator_target(run: Run) -> str | None:
    """The delegate that took ops in this run, other than XNNPACK."""
    placed = {each.delegate for each in run.delegations}
    names = [each.delegate for each in run.delegations if each.outcome != "none"]
    names += [name for name in run.created if name not in placed]
    return next((n for n in names if n in TARGETS and not TARGETS[n].on_cpu), None)


def _times(model: Model, run: Run, log: Path) -> list[OpTime]:
    found = op_times(model, run.profile)
    if run.profile and not found.fits:
        line = run.profile[0].line
        raise UnseamError(f"{log}, line {line}: this profile is of another model.")
    return found.times


def _call_ms(run: Run, times: list[OpTime]) -> float:
    """XNNPACK's kernels are inside their partition's row, if it has one; so are a loop's ops."""
    if run.inference_ms:
        return run.inference_ms
    has_loops = any(op.subgraphs for time in times for op in time.ops)
    return 0 if has_loops else sum(time.ms for time in times if time.kind != "kernel")


def _cpu_timings(
    workload: Workload, run: Run, accelerator: str | None, times: list[OpTime]
) -> Iterator[Timing]:
    rows = [
        time
        for time in times
        if time.ops
        and time.ms >= _LEAST_MS
        and not (accelerator and time.kind == "partition")
        and not any(op.subgraphs or op.type == "CUSTOM" for op in time.ops)
    ]
    whole = sum(time.ms for time in rows)
    for time in rows:
        kernel = Kernel.BUILTIN if time.kind == "op" else Kernel.XNNPACK
        work = total(cpu_work(op, kernel) for op in time.ops).times(time.calls)
        yield Timing(work, time.ms, weight=math.sqrt(time.ms / whole))  # the long rows matter most
    if run.inference_ms and not accelerator:
        is_builtin = bool(times) and all(time.kind == "op" for time in times)
        yield Timing(
            workload.on_builtin_kernels if is_builtin else workload.on_cpu, run.inference_ms
        )


def _as_borrowed(base: Profile, title: str) -> Profile:
    def borrowed(processor: Processor) -> dict[str, str]:
        return {figure: f"as in {base.name}: {text}" for figure, text in processor.sources.items()}

    chips = tuple(replace(each, sources=borrowed(each)) for each in base.accelerators)
    return Profile("", title, replace(base.cpu, sources=borrowed(base.cpu)), chips)
