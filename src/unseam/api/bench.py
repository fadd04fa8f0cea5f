from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from unseam.arguments import sources
from unseam.arguments.progress import Progress
from unseam.arguments.sharing import where_it_fits
from unseam.arguments.sources import ModelSource, StrPath, Words
from unseam.benchmark import machine, measure
from unseam.benchmark.breakdown import time_parts
from unseam.benchmark.case import BenchCase, Feed, read_case
from unseam.benchmark.configs import MOST_CONFIGS, Choices, choose_configs
from unseam.benchmark.generation import token_rates
from unseam.benchmark.harness import Harness
from unseam.benchmark.measure import Record
from unseam.benchmark.on_phone import PhoneBench
from unseam.benchmark.result import BenchResult, Sweep
from unseam.benchmark.runners import BUNDLE
from unseam.benchmark.sweep import USUAL_CAPS, sweep_caps
from unseam.display import Member, OneModel
from unseam.errors import UnseamError
from unseam.execute.android import Adb, Phone
from unseam.execute.cache import Cache
from unseam.execute.engines import get_backend
from unseam.execute.litert_lm import TITLE
from unseam.execute.remote import RunnerCommand
from unseam.execute.timer import Pace
from unseam.plan.settings import checked_settings, named_backends
from unseam.runtime.ports import Inputs

_OTHER_BUILD = "were not timed: LiteRT-LM runs it, and LiteRT's Python package does not"
_PATIENT_SECONDS = 150.0  # benchmark_model's limit, for a user who asked for a number of runs


def bench(
    models: ModelSource | Iterable[ModelSource],
    *,
    backends: Words = (),
    use_xnnpack: bool = True,
    options: Mapping[str, str] | None = None,
    threads: int | None = None,
    compare: bool = True,
    signature: str | None = None,
    inputs: Inputs | StrPath | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    ranges: Mapping[str, tuple[int, int]] | None = None,
    runs: int | None = None,
    min_seconds: float = Pace.min_seconds,
    max_seconds: float | None = None,
    warmup_runs: int = Pace.warmup_runs,
    warmup_seconds: float = Pace.warmup_seconds,
    delay: float = 0,
    frequency: float = 0,
    profile: bool = False,
    max_partitions: int | None = None,
    sweep: bool | Sequence[int] = False,
    cores: Iterable[int] | None = None,
    load: int = 0,
    trace: StrPath | None = None,
    runner: RunnerCommand | None = None,
    adb: str | bool | None = None,
    benchmark_model: StrPath | None = None,
    progress: Progress | None = None,
) -> BenchResult:
    """Time models on stock LiteRT, those in containers too, and bundles on Unseam's runtime.

    Each file runs on each of `backends`, and all are held against the first. One that would be
    alone is held against its delegate's absence, unless `compare` is false. Each makes at least
    `runs` calls for at least `min_seconds`, but stops at `max_seconds`. `profile` times partitions
    and ops. `sweep` is true, or lists partition caps. `load` is a number of busy processes, beside
    which everything is timed again. `trace` is a JSON file for Perfetto. `runner` is a command
    that starts another Python with LiteRT or tflite-runtime, on which the files are timed. `adb`
    is true or a serial number, to time them on a phone with the tool at `benchmark_model`.

    Unless a `signature` is named, a model that generates also gets its time to the first token, and
    its tokens a second.
    """
    if max_seconds is None:
        asked = [_PATIENT_SECONDS] * bool(runs or warmup_runs != Pace.warmup_runs)
        max_seconds = max(Pace.max_seconds, min_seconds, *asked)
    runs = Pace.runs if runs is None else runs
    pace = Pace(runs, min_seconds, max_seconds, warmup_runs, warmup_seconds, delay, frequency)
    harness = Harness(pace, machine.checked_cores(cores, here=runner is None), runner)
    caps = list(USUAL_CAPS if sweep is True else sweep or ())
    _check_counts(load, [*caps, max_partitions or 0])
    phone = Adb.of(adb, benchmark_model)
    choices = _choices(
        () if phone else backends, use_xnnpack, threads, options or {}, max_partitions
    )
    feed = Feed(signature, inputs, shapes or {}, ranges or {})
    groups = _groups(models, feed, trace)
    cases = [case for group in groups for case in group]
    report = progress or (lambda stage, done, total: None)
    if phone:
        given = {"--inputs": inputs, "--trace": trace, "--cores": cores, "--runner": runner}
        asked_for = {flag: value is not None for flag, value in given.items()}
        _refuse_on_a_phone(
            cases, asked_for | {"profiling": profile, "--load": load, "a sweep": caps}
        )
        names = sources.words(backends) or ["xnnpack" if use_xnnpack else "builtin"]
        precision = choices.options.get("precision")
        with Phone(*phone) as attached:
            timer = PhoneBench(attached, feed, pace, threads or 1, precision, max_partitions)
            return timer(groups, names, compare, report)
    if runner is not None:
        extras = {"profiling": profile, "--trace": trace, "--load": load}
        _refuse_on_a_runner(cases, choices, {**extras, "a partition cap": caps or max_partitions})
    host = harness.host()
    chosen = choose_configs(groups, choices, compare)
    configs = [config for group in chosen for config in group]

    warnings, started = list[str](), list[Record | str]()
    report("Generating", 0, 1)
    rates, races = token_rates(harness, cases if signature is None else [], choices, warnings)
    for config in configs:
        report("Starting cold", len(started), len(configs))
        started.append(measure.start_cold(harness, config, warnings))
    measure.require_each_file(configs, started, {each.model for each in rates})
    generating = {(each.model, each.backend): each.runtime for each in rates}
    for config, failure in zip(configs, started, strict=True):
        if isinstance(failure, str) and generating.get((config.case.name, config.backend)) == TITLE:
            failure = f"Single calls of {config.case.name} on {config.backend} {_OTHER_BUILD}."
        warnings += [failure] if isinstance(failure, str) else []
    records = [each for each in started if isinstance(each, Record)]
    rivals = [[each for each in records if each.config in group] for group in chosen]
    rivals = list(filter(None, rivals))
    for done, together in enumerate(rivals):
        report("Timing", done, len(rivals))
        measure.run_steady(harness, together)
        if load:
            report("Timing under load", done, len(rivals))
            measure.run_loaded(harness, together, load)
    for done, record in enumerate(records):
        warnings += measure.warnings_about(record)
        if (profile or trace is not None) and _runs_as_asked(record):
            report("Timing the parts", done, len(records))
            record.parts = time_parts(harness, record.config, choices, profile)
    if caps:
        report("Sweeping the cap", 0, 1)
    sweeps = _sweeps(harness, cases, caps, choices, warnings) if caps else []
    if any(len({tuple(sorted(case.shapes)) for case in group}) > 1 for group in groups):
        warnings.append(
            "The files' inputs differ in shape, so they may not be doing the same work."
        )
    if harness.cores and any(
        record.config.launch.threads > len(harness.cores) for record in records
    ):
        warnings.append("There are more threads than cores, so they wait for each other.")
    warnings = list(dict.fromkeys(warnings))
    if trace is not None:
        harness.timeline.write(Path(trace), warnings)
    return BenchResult(
        machine=host.processor,
        litert_version=host.version,
        cores=harness.cores,
        competing_load=load,
        measurements=[measure.measurement(record, runs) for record in records],
        comparisons=[
            measure.comparison(own[0], each) for own in rivals for each in own[1:] if compare
        ]
        + races * compare,
        sweeps=sweeps,
        warnings=warnings,
        trace=None if trace is None else str(trace),
        host=host,
        generation=rates,
    )


def _refuse_on_a_runner(
    cases: list[BenchCase], choices: Choices, asked: Mapping[str, object]
) -> None:
    others = [name for name in choices.wanted if name not in ("builtin", "xnnpack", "gpu")]
    others += ["a bundle" for case in cases if case.bundle]
    for what in [*others, *filter(asked.get, asked)]:
        raise UnseamError(f"{what} does not work with --runner, which has only stock LiteRT.")


def _refuse_on_a_phone(cases: Sequence[BenchCase], extras: Mapping[str, object]) -> None:
    extras = {**extras, "a bundle": any(case.bundle for case in cases)}
    if asked := [name for name, value in extras.items() if value]:
        raise UnseamError(f"{asked[0]} does not work with --adb, which times whole .tflite files.")


def _runs_as_asked(record: Record) -> bool:
    """Else the parts would be those of a placement that did not happen."""
    is_stock_accelerator = record.config.launch.engine.startswith(("gpu", "delegate:"))
    return not (is_stock_accelerator and record.where.outcome == "none")


def _check_counts(load: int, caps: Sequence[int]) -> None:
    if not isinstance(load, int) or not 0 <= load <= machine.MOST_LOAD:
        raise UnseamError(f"the load is {load!r}; give 0 to {machine.MOST_LOAD} busy processes.")
    if len(caps) > MOST_CONFIGS:
        raise UnseamError(f"a sweep takes fewer than {MOST_CONFIGS} caps.")
    for cap in caps:
        if not isinstance(cap, int) or cap < 0:
            raise UnseamError(f"the partition cap cannot be {cap!r}.")


def _choices(
    backends: Words,
    use_xnnpack: bool,
    threads: int | None,
    options: Mapping[str, str],
    cap: int | None,
) -> Choices:
    names = named_backends(backends)
    for name in names:
        if cause := get_backend(name).missing():
            raise UnseamError(f"{name} cannot be used: {cause.rstrip('.')}.")
    if options.get("precision", "fp16") not in ("fp16", "fp32"):
        raise UnseamError(f"precision is fp32 or fp16, not {options['precision']!r}.")
    if threads is not None:
        checked_settings(threads, options, Cache(None))
    return Choices(names, use_xnnpack, threads, options, cap)


def _groups(
    models: ModelSource | Iterable[ModelSource], feed: Feed, trace: StrPath | None
) -> list[list[BenchCase]]:
    """Where a container has several models, each is held only against those of its name."""
    given = sources.model_sources(models)
    if not 0 < len(given) <= MOST_CONFIGS:
        raise UnseamError(f"{len(given)} models were given; bench takes 1 to {MOST_CONFIGS}.")
    if trace is not None:
        files = [each for each in given if isinstance(each, Path)]
        sources.check_destination(Path(trace), files + feed.files)
    inside = list(map(sources.models_in, given))
    by_name = any(len(each) > 1 for each in inside)
    groups: dict[str, list[BenchCase]] = {}
    for number, (source, own) in enumerate(zip(given, inside, strict=True), 1):
        for model, case in _cases(own, feed).items():
            if isinstance(source, bytes) and len(given) > 1:
                case.name = case.name.replace(sources.source_label(source), f"<bytes {number}>", 1)
            name = model.name if by_name and isinstance(model, Member) else ""
            groups.setdefault(name, []).append(case)
    return list(groups.values())


def _cases(models: list[OneModel], feed: Feed) -> dict[OneModel, BenchCase]:
    """What the user said about inputs chooses among a container's models."""
    if feed.inputs is None and not (feed.signature or feed.shapes or feed.ranges):
        return {model: read_case(model, feed) for model in models}
    return where_it_fits(models, lambda model: read_case(model, feed))


def _sweeps(
    harness: Harness, cases: list[BenchCase], caps: list[int], choices: Choices, warnings: list[str]
) -> list[Sweep]:
    delegates = [name for name in choices.wanted if name != "builtin"]
    if not delegates:
        warnings.append("There is no sweep, since no delegate is in use.")
    found = (
        sweep_caps(harness, case, backend, caps, choices, warnings)
        for case in cases
        for backend in delegates
    )
    return [each for each in found if each]


def not_whole(result: BenchResult, backends: Words, on_phone: bool = False) -> list[str]:
    """What falls short of running wholly on the back ends asked for, by default on XNNPACK."""
    wanted = (sources.words if on_phone else named_backends)(backends) or ["xnnpack"]
    outcomes = {(each.model, each.backend): each.outcome for each in result.measurements}
    short = []
    for model in dict.fromkeys(each.model for each in result.measurements):
        for backend in [BUNDLE] if (model, BUNDLE) in outcomes else wanted:
            if outcomes.get((model, backend)) != "whole":
                short.append(model if backend == BUNDLE else f"{model} on {backend}")
    return short
