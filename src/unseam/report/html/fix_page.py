"""The page for `fix`: the model before and after, what changed, and how that was verified."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path, PurePath

from unseam.api.check import check
from unseam.api.fix_result import FixResult
from unseam.arguments.sources import models_in
from unseam.display import OneModel, provenance
from unseam.errors import UnseamError
from unseam.optimise.result import TargetChange
from unseam.partition.summary import Summary
from unseam.report.fix_text import figures, file_lines, healing_lines
from unseam.report.generation_text import generation_lines
from unseam.report.html.document import render
from unseam.report.html.panels import Panel, Panels
from unseam.report.quantisation_text import quantisation_lines
from unseam.report.reasons_text import opt_in_lines
from unseam.tflite.containers import SEPARATOR

_MAY_DIFFER = ("compute_share", "hazards")  # `check` knows nothing of --precision


def fix_page(result: FixResult) -> str:
    origin, results = provenance(result), result.models or [result]
    files = [result.model, *result.outputs[:1]]
    sources = origin.models or [each for file in files for each in models_in(Path(file))]
    panels, changes, problems = Panels(), dict[str, TargetChange](), []
    sides: dict[str, dict[str, Panel]] = {"before": {}, "after": {}}
    for number, own in enumerate(results):
        inside = own.model.removeprefix(result.model)
        where = f", for {inside.removeprefix(SEPARATOR)}" * (len(results) > 1)
        changes |= {target + where: change for target, change in own.targets.items()}
        for side, file, source in zip(sides, files, sources[number :: len(results)], strict=False):
            try:
                added = _placed(own, origin.targets, side, file + inside, source, panels)
                sides[side] |= {panel.target + where: panel for panel in added}
            except UnseamError as error:
                problems.append(f"The graph {side} the fix is not drawn: {error}")
    return render(
        "fix.html",
        data=panels.data(),
        result=result,
        name=PurePath(result.model).name,
        changes=changes,
        sides=sides,
        panels=panels.panels,
        tensor_names=panels.tensor_names,
        files=[
            *file_lines(result),
            *(f"{name} {line}.".strip() for name, line in figures(result)),
            f"Next: {result.next_step}",
        ],
        generation=list(generation_lines(result.verification.generation, verbose=True)),
        healing=list(healing_lines(result)),
        opt_ins=list(opt_in_lines(result.opt_ins)),
        quantisation=list(quantisation_lines(result.quantization)) if result.quantization else [],
        notes=result.notes + problems,
    )


def _placed(
    result: FixResult,
    targets: Sequence[str],
    side: str,
    path: str,
    source: OneModel,
    panels: Panels,
) -> list[Panel]:
    """A result has only summaries, so each op's placement comes from checking the file."""
    (model,) = check([source], targets or list(result.targets)).models
    reports = {}
    for name, report in model.targets.items():
        change = result.targets[name]
        if not _agree(report, getattr(change, side)):
            raise UnseamError(f"{path} has changed since.")
        reports[name] = replace(report, reasons=change.left) if side == "after" else report
    return panels.add(replace(model, path=path, targets=reports), source, tried=side == "after")


def _agree(one: Summary, other: Summary) -> bool:
    counts = (field.name for field in fields(Summary) if field.name not in _MAY_DIFFER)
    return all(getattr(one, name) == getattr(other, name) for name in counts)
