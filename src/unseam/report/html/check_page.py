"""The page for `check`: one model on one target, or a fleet."""

from collections.abc import Iterator
from pathlib import Path

from unseam.api.check import CheckResult
from unseam.display import provenance
from unseam.predict.result import ModelReport
from unseam.report import check_text, fleet_text
from unseam.report.estimate_text import estimate_lines, on_chip_lines
from unseam.report.html.document import render
from unseam.report.html.panels import Panel, Panels
from unseam.report.log_text import log_blocks
from unseam.report.quantisation_text import needs_quantising_blocks
from unseam.report.wording import command_word


def check_page(result: CheckResult) -> str:
    sources = provenance(result).models or [Path(model.path) for model in result.models]
    names = fleet_text.short_names([model.path for model in result.models]) if sources else []
    panels = Panels()
    rows = [
        (name, model, panels.add(model, source))
        for name, model, source in zip(names, result.models, sources, strict=True)
    ]
    return render(
        "check.html",
        data=panels.data(),
        gates=result.gates,
        rows=rows,
        panels=panels.panels,
        tensor_names=panels.tensor_names,
        targets=list(dict.fromkeys(panel.target for panel in panels.panels)),
        marks=fleet_text.marks,
        meanings=fleet_text.MARKS,
        advice=_advice,
        remarks=lambda model, panel: [each for each in _remarks(model, panel) if each[1]],
    )


def _advice(panel: Panel) -> list[str]:
    report = panel.report
    if report.after_fix:
        return list(check_text.trial_lines(report.after_fix, verbose=False))[:1]
    if report.quantize_to:
        need, _, command = needs_quantising_blocks(panel.path, panel.target, report, verbose=False)
        return need + command
    return check_text.advice_lines(panel.path, command_word(report.source or panel.target), report)


def _remarks(model: ModelReport, panel: Panel) -> Iterator[tuple[str, list[str]]]:
    """What the text report says besides, under headings."""
    report = panel.report
    yield "Speed (estimated)", list(estimate_lines(report.estimate, panel.target))
    yield "On-chip memory (estimated)", list(on_chip_lines(report.on_chip))
    if report.live:
        yield "The real delegate", list(check_text.live_lines(report.live))
    if report.after_fix:
        yield "Fixes tried", list(check_text.trial_lines(report.after_fix, verbose=False))
    if model.log:
        yield "The device's log", log_blocks(model.log, model.path, verbose=False)[0][1:]
    if model.flex:
        yield "Flex ops", list(check_text.flex_lines(model.flex))
    yield "Notes", model.notes
