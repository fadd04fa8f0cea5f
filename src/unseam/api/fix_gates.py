"""The gates of `fix`, which judge what the real delegate did before what the rules predict."""

from collections.abc import Sequence
from dataclasses import replace

from unseam.api.check import check
from unseam.gates.judge import Judge
from unseam.gates.request import Gates
from unseam.gates.result import GateReport
from unseam.optimise.result import Measurement
from unseam.predict.result import LiveReport, ModelReport
from unseam.targets import Target
from unseam.targets.rule import RULES

_WORST_FIRST = ("fails", "none", "partial", "whole")


def measured_gates(
    path: str, targets: Sequence[Target], gates: Gates, measured: Sequence[Sequence[Measurement]]
) -> GateReport:
    """`measured` is for each model in the file."""
    models = check(path, [target.source or target.name for target in targets]).models
    return Judge(gates)(
        [_as_measured(*each, targets) for each in zip(models, measured, strict=True)]
    )


def _as_measured(
    model: ModelReport, measurements: Sequence[Measurement], targets: Sequence[Target]
) -> ModelReport:
    reports = dict(model.targets)
    for target in targets:
        if not target.uses_float16:
            kept = [r for r in reports[target.name].reasons if not RULES[r.code].only_in_float16]
            reports[target.name] = replace(reports[target.name], reasons=kept)
        seen = [m.outcome for m in measurements if m.engine == target.engine and m.outcome]
        if seen:
            live = LiveReport(min(seen, key=_WORST_FIRST.index))
            reports[target.name] = replace(reports[target.name], live=live)
    return replace(model, targets=reports)
