import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from unseam.backends import LiteRT
from unseam.errors import UnseamError
from unseam.ir import Model, Op
from unseam.ir.collector import rare_collections
from unseam.partition import Plan, mirror
from unseam.partition.select_ops import select_ops
from unseam.profiles import get_profile
from unseam.targets import Target
from unseam.workflows.check.devices import Costs
from unseam.workflows.check.diagnose import diagnose
from unseam.workflows.check.live import ask
from unseam.workflows.check.result import (
    CheckResult,
    FlexReport,
    ModelReport,
    TargetReport,
    TrialReport,
)
from unseam.workflows.fix.hints import opt_in_hints
from unseam.workflows.fix.request import Progress, Request, opt_ins
from unseam.workflows.fix.search import Search
from unseam.workflows.fix.shapes import resolve_shapes
from unseam.workflows.fixable import rewrites_naming
from unseam.workflows.sources import (
    ModelSource,
    StrPath,
    Targets,
    Words,
    label,
    load,
    resolve_targets,
)
from unseam.workflows.summary import OpRef, op_refs, summarise

DEFAULT_TARGETS = ("gpu", "xnnpack")


def check(
    models: ModelSource | Iterable[ModelSource],
    targets: Targets = DEFAULT_TARGETS,
    *,
    max_partitions: int | None = None,
    device: StrPath | None = None,
    try_fixes: bool = False,
    allow: Words = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    live: bool = False,
    tool_python: StrPath | None = None,
    progress: Progress | None = None,
) -> CheckResult:
    """Predict what each target's delegate does with each model.

    `max_partitions` overrides a target's cap, and 0 lifts it. `try_fixes` also reports what `fix`
    would reach with `allow` and `shapes`. `live` also asks the real delegate. Only those two start
    LiteRT, in a child process. `tool_python` is the interpreter that has a vendor's compiler.
    `device` is the name or path of the profile that speed is estimated for.
    """
    if max_partitions is not None and max_partitions < 0:
        raise UnseamError(f"--max-partitions is {max_partitions}; give 0, for no limit, or more.")
    chosen, allowed = resolve_targets(targets), opt_ins(allow)
    profile = None if device is None else get_profile(device)
    if isinstance(models, str | os.PathLike | bytes | bytearray | memoryview):
        models = [models]

    def report(model: Model, target: Target, static: TargetReport, plan: Plan) -> TargetReport:
        if try_fixes:
            pinned = resolve_shapes(model, shapes or {}, allowed)
            request = Request([target], allowed, pinned, max_partitions=max_partitions)
            static = replace(static, after_fix=_trial(Search(model, request, litert, progress)))
        if live:
            # The Python API has no say in the delegate's cap, so the comparison uses the default.
            usual = plan if max_partitions is None else mirror(model, target)
            static = replace(
                static, live=ask(model, usual, litert, Path(tool_python) if tool_python else None)
            )
        return static

    reports = []
    with LiteRT() as litert, rare_collections():
        for model in map(load, models):
            refs, by_target = op_refs(model), {}
            costs = Costs(model, profile, max_partitions)
            for target in chosen:
                plan = mirror(model, target, max_partitions)
                static = costs.added_to(diagnose(model, plan, refs, costs.chip(target)), plan)
                by_target[target.name] = report(model, target, static, plan)
            size, flex = len(model.source or b""), _flex(model, refs)
            reports.append(
                ModelReport(label(model), size, by_target, flex, _notes(model) + costs.notes)
            )
    return CheckResult(reports)


def _trial(search: Search) -> TrialReport:
    best = search.best()
    (plan,) = best.plans
    return TrialReport(summarise(plan), best.counts, best.left(plan), opt_in_hints(search, best))


def _flex(model: Model, refs: Mapping[Op, OpRef]) -> FlexReport | None:
    found = select_ops(
        model, lambda op: any(r.knows(op) for r in rewrites_naming(op.type, "FLEX001"))
    )
    return FlexReport(*([refs[op] for op in ops] for ops in found)) if any(found) else None


def _notes(model: Model) -> list[str]:
    notes = []
    if model.unknown_fields:
        fields = ", ".join(model.unknown_fields[:3])
        notes.append(f"The file has fields of a newer format ({fields}), which were not checked.")
    return notes
