from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from unseam.api.checker import Settings, open_checker
from unseam.api.parallel import share_out, usable_cores
from unseam.arguments.progress import Progress
from unseam.arguments.sources import (
    ModelSource,
    StrPath,
    Targets,
    Words,
    each_model,
    resolve_targets,
)
from unseam.display import Displayable, Member, made_from
from unseam.errors import UnseamError
from unseam.execute.remote import RunnerCommand
from unseam.gates.judge import Judge
from unseam.gates.request import Gates
from unseam.gates.result import GateReport
from unseam.optimise.request import opt_ins
from unseam.predict.result import ModelReport
from unseam.profiles import get_profile

DEFAULT_TARGETS = ("gpu", "xnnpack")


@dataclass(frozen=True)
class CheckResult(Displayable):
    models: list[ModelReport]
    gates: GateReport | None = None


def check(
    models: ModelSource | Iterable[ModelSource | Member],
    targets: Targets | None = None,
    *,
    max_partitions: int | None = None,
    device: StrPath | None = None,
    try_fixes: bool = False,
    allow: Words = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    live: bool = False,
    tool_python: StrPath | None = None,
    log: StrPath | None = None,
    gates: Gates | None = None,
    runner: RunnerCommand | None = None,
    adb: str | bool | None = None,
    benchmark_model: StrPath | None = None,
    jobs: int = 1,
    progress: Progress | None = None,
) -> CheckResult:
    """Predict what each target's delegate does with each model, in folders and containers too.

    `max_partitions` overrides a target's cap, and 0 lifts it. `try_fixes` also reports what `fix`
    would reach with `allow` and `shapes`. `live` also asks the real delegate. That, and folding
    constants, start LiteRT in a child process, or in the Python that the command `runner` starts.
    `tool_python` is the interpreter that has a vendor's compiler. With `adb`, which is true or a
    serial number, `live` asks a phone, on which it runs the tool at `benchmark_model`.
    `device` is the name or path of the profile that speed is estimated for.

    `log` is a device's log to compare with. The default targets are those that it is about, or
    else gpu and xnnpack. Up to `jobs` models are checked at once, and 0 means one for each core.
    One of several models that cannot be read gets an `error` in its report; a lone one raises.

    A gate that is not met does not raise: `gates.passed` of the result is then false.
    """
    if max_partitions is not None and max_partitions < 0:
        raise UnseamError(f"--max-partitions is {max_partitions}; give 0, for no limit, or more.")
    if jobs < 0:
        raise UnseamError(f"--jobs is {jobs}; give 0, for one on each core, or more.")
    if runner is not None and not live:
        raise UnseamError("--runner needs --live; the prediction itself runs no model.")
    phone = None
    if adb is not None or benchmark_model is not None:
        from unseam.execute.android import Adb  # it reads logs; see below

        phone = Adb.of(adb, benchmark_model)
    if phone and (runner is not None or not live):
        raise UnseamError("--adb needs --live, and excludes --runner.")
    runs, usual = None, list(DEFAULT_TARGETS)
    if log is not None:
        from unseam.logs import read_log  # its patterns take time to compile
        from unseam.predict.device_log import logged_targets

        runs = read_log(Path(log))
        usual = logged_targets(runs) or usual
    chosen, sources = resolve_targets(usual if targets is None else targets), each_model(models)
    judge = None if gates is None else Judge(gates)
    settings = Settings(
        targets=[target.source or target.name for target in chosen],
        max_partitions=max_partitions,
        device=None if device is None else get_profile(device),
        try_fixes=try_fixes,
        allowed=opt_ins(allow),
        shapes=dict(shapes or {}),
        live=live,
        tool_python=Path(tool_python) if tool_python else None,
        log=runs,
        keep_going=len(sources) > 1,
        runner=runner,
        phone=phone,
    )

    def count(done: int) -> None:
        if progress and len(sources) > 1:
            progress("Checking", done, len(sources))

    with open_checker(settings, chosen, progress if len(sources) == 1 else None) as check_one:
        in_worker = partial(open_checker, settings)
        usual_jobs = usable_cores() if runner is None else 1  # a board has few cores
        reports = share_out(
            sources, check_one, in_worker, 1 if phone else jobs or usual_jobs, count
        )
    return made_from(CheckResult(reports, judge(reports) if judge else None), sources)
