"""Timing a list of configurations: each alone from cold, and then all together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from unseam.benchmark import intervals, machine
from unseam.benchmark.breakdown import Parts
from unseam.benchmark.case import PLACEHOLDERS
from unseam.benchmark.configs import Config
from unseam.benchmark.delegation import (
    Delegation,
    delegation,
    doubt,
    in_runtime,
    software_warning,
)
from unseam.benchmark.harness import Harness
from unseam.benchmark.result import ColdStart, Comparison, Measurement, PartitionTime
from unseam.benchmark.runners import BUNDLE, Seen
from unseam.errors import UnseamError
from unseam.execute import bench_jobs
from unseam.execute.engines import get_backend, probe
from unseam.execute.engines.advice import flex_advice
from unseam.execute.engines.compiled_model import _cause
from unseam.execute.engines.interpreter import NO_FLEX
from unseam.execute.interface import BackendError
from unseam.execute.timer import Timings
from unseam.runtime.ports import Interface

_CALLS_FOR_P99 = 100
_UNEVEN = 1.5  # the mean over the median


@dataclass
class Record:
    """What is known of a configuration that ran."""

    config: Config
    cold: ColdStart
    where: Delegation
    seen: Seen
    steady: Timings = field(default_factory=Timings)
    loaded: Timings | None = None
    parts: Parts = field(default_factory=Parts)


def start_cold(harness: Harness, config: Config, warnings: list[str]) -> Record | str:
    """A record, or why the configuration does not run."""
    launch = replace(config.launch, samples=config.launch.samples[:1])
    reply = harness.call(bench_jobs.cold_start, launch.subject, harness.cores)
    if reply.failure:
        failure = " ".join(reply.failure.split())
        if NO_FLEX in failure:
            failure = flex_advice(config.case.model)
        elif launch.engine == "gpu":
            # LiteRT's exception gives only a place in its source.
            absence = None if harness.runner else _absence_of_gpu(warnings)
            failure = absence or _cause(RuntimeError(reply.failure), reply.log) or failure
        how = "" if config.backend == BUNDLE else f" on {config.backend}"
        advice = f" {PLACEHOLDERS}" * (PLACEHOLDERS in config.case.notes)
        return f"{config.case.name} does not run{how}: {failure.rstrip('.')}.{advice}"
    cold, seen = ColdStart(*reply.value[0]), Seen(**reply.value[1])
    if launch.engine.startswith("delegate:") and launch.use_xnnpack:
        # The Interpreter does not say which delegate a node is, so XNNPACK has to stay out.
        subject = replace(launch, use_xnnpack=False).subject
        alone = harness.call(bench_jobs.cold_start, subject, harness.cores)
        seen = Seen() if alone.failure else Seen(**alone.value[1])
    harness.timeline.add_cold_start(config.label, cold)
    return Record(config, cold, delegation(config, seen, reply.log), seen)


def _absence_of_gpu(warnings: list[str]) -> str | None:
    try:
        device = probe(get_backend("gpu"))
    except BackendError as absence:
        return str(absence)
    if device.software:
        warnings.append(software_warning(device.name))
    return None


def require_each_file(
    configs: Sequence[Config], started: Sequence[Record | str], generating: set[str]
) -> None:
    """One back end's failure is a finding. A file that runs in no way is bad input."""
    running = generating | {each.config.case.name for each in started if isinstance(each, Record)}
    for config, outcome in reversed(list(zip(configs, started, strict=True))):
        if isinstance(outcome, str) and config.case.name not in running:
            raise UnseamError(outcome)


def run_steady(harness: Harness, records: Sequence[Record]) -> None:
    labels, launches = [r.config.label for r in records], [r.config.launch for r in records]
    for record, timings, seen in zip(
        records, *harness.interleave("calls", labels, launches), strict=True
    ):
        record.steady = timings
        if record.config.launch.engine == BUNDLE:  # a partition may have moved since the start
            record.seen, record.where = seen, in_runtime(record.config.backend, seen)


def run_loaded(harness: Harness, records: Sequence[Record], load: int) -> None:
    labels, launches = [r.config.label for r in records], [r.config.launch for r in records]
    with machine.competing_load(load, harness.cores):
        timings, _ = harness.interleave("calls under load", labels, launches)
    for record, each in zip(records, timings, strict=True):
        record.loaded = each


def comparison(baseline: Record, candidate: Record) -> Comparison:
    both = candidate, baseline
    cause = doubt((record.config.backend, record.where) for record in both)
    if baseline.config.case.name != candidate.config.case.name:
        # Two files are what they are, whether or not a delegate helps them.
        cause = cause if any(record.where.is_software for record in both) else None
    first, second = ((r.config.label, r.steady.blocks) for r in (baseline, candidate))
    return intervals.compare(first, second, cause)


def warnings_about(record: Record) -> Iterator[str]:
    config, where = record.config, record.where
    if where.is_software:
        yield software_warning(where.device)
    if where.outcome == "none" and config.backend not in ("builtin", "xnnpack", BUNDLE):
        yield (
            f"{config.case.name} did not run on {config.backend}, so its times are the CPU's:"
            f" {where.words}."
        )
    latency = intervals.latency(record.steady.blocks)
    if latency.mean_ms > _UNEVEN * latency.p50_ms and not where.is_software:
        yield "The times are very uneven. If other programs were busy, time it again without them."
    yield from (f"In {config.label}, {event}." for event in record.seen.events)


def measurement(record: Record, runs: int) -> Measurement:
    config, where, parts = record.config, record.where, record.parts
    case, latency = config.case, intervals.latency(record.steady.blocks)
    notes = [*case.notes, *config.notes, *parts.notes]
    if latency.calls < runs:
        notes.append(f"The time ran out after {latency.calls:,} of {runs:,} calls; see --max_secs.")
    if latency.calls < _CALLS_FOR_P99:
        notes.append(f"With under {_CALLS_FOR_P99} calls, p99 is just the slowest of them.")
    untimed = [PartitionTime(p.index, p.backend, len(p.ops), None) for p in record.seen.partitions]
    names = Interface(case.model, case.graph).input_names
    return Measurement(
        label=config.label,
        model=case.name,
        runtime="unseam" if config.launch.engine == BUNDLE else "litert",
        backend=config.backend,
        device=where.device,
        is_software=where.is_software,
        is_delegated=where.outcome != "none",
        threads=config.launch.threads,
        signature=case.signature,
        input_shapes=dict(zip(names, map(list, case.shapes), strict=True)),
        cold_start=record.cold,
        latency=latency,
        under_load=intervals.latency(record.loaded.blocks) if record.loaded else None,
        partitions=parts.partitions or untimed,
        ops=parts.ops,
        op_method="one by one" if parts.ops else None,
        notes=notes,
        outcome=where.outcome,
        placement=where.words,
    )
