"""Many models by many targets, as one table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from click import style

from unseam.api.check import CheckResult
from unseam.partition.summary import Reason, Summary
from unseam.predict.result import ModelReport, TargetReport
from unseam.report.log_text import log_blocks
from unseam.report.reasons_text import EFFECTS, colour, fixability
from unseam.report.wording import counted, percent, printable, some

_LONGEST_NAME = 40
_ROWS_UNDER_A_HEADING = 30
_MOST_REASONS = 8
_GAP = "  "
MARKS = {
    "!": "wrong answers likely",
    "?": "some ops unknown, and counted on the CPU",
    "~": "estimated to be slower than the CPU, at both ends of the range",
    "*": "the real delegate disagrees",
}


class _Cell(NamedTuple):
    text: str
    colour: str | None = None


class _Row(NamedTuple):
    name: str
    cells: dict[str, _Cell]  # by target; none if the model could not be checked


def is_fleet(result: CheckResult) -> bool:
    return len(result.models) > 1 or any(len(model.targets) > 2 for model in result.models)


def fleet_text(result: CheckResult, width: int | None = None) -> str:
    """Targets that do not fit in `width` go into a further table."""
    names = short_names([model.path for model in result.models])
    named = list(zip(names, result.models, strict=True))
    rows = [row for name, model in named for row in _rows(name, model)]
    checked = [model for model in result.models if model.targets]
    targets = list(checked[0].targets) if checked else []
    if len(checked) > 1:
        rows.append(_Row("whole, with no hazard", {t: _total(checked, t) for t in targets}))
    blocks = [list(_table(rows, columns)) for columns in _panels(rows, targets, width)]
    if checked:
        blocks += [_legend(rows), list(_reasons(checked, targets)), list(_remarks(named))]
    blocks += [b for m in checked if m.log for b in log_blocks(m.log, m.path, verbose=False)]
    blocks.append(["--verbose gives each report in full."] * bool(checked))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def short_names(paths: Sequence[str]) -> list[str]:
    """Without the folders that they share."""
    parts = [PurePath(path).parts for path in paths]
    while all(len(each) > 1 and each[0] == parts[0][0] for each in parts):
        parts = [each[1:] for each in parts]
    names = [str(PurePath(*each)).removesuffix(".tflite") for each in parts]
    short = [printable(name, _LONGEST_NAME) for name in names]
    return short if len(set(short)) == len(set(names)) else list(map(printable, names))


def _rows(name: str, model: ModelReport) -> Iterator[_Row]:
    reports = model.targets.items()
    yield _Row(name, {target: _cell(report, marks(report)) for target, report in reports})
    trials = {target: report.after_fix for target, report in reports if report.after_fix}
    if trials:
        cells = {
            target: _cell(trial.summary, "?" * any(r.effect == "unknown" for r in trial.left))
            for target, trial in trials.items()
        }
        yield _Row("  after fix (not verified)", cells)


def marks(report: TargetReport) -> str:
    unknown = any(op.placement == "unknown" and op.findings for op in report.ops)
    estimate = report.estimate
    slower = estimate is not None and estimate.verdict == "slower" and estimate.holds
    return "?" * unknown + "~" * slower + "*" * bool(report.live and report.live.disagreements)


def _cell(summary: Summary, marks: str) -> _Cell:
    text = summary.outcome
    if text == "partial":
        share = percent(summary.compute_share).replace("over ", ">").replace("under ", "<")
        text = f"{summary.partitions}p {share}"
    return _Cell(text + "!" * bool(summary.hazards) + marks, colour(summary))


def _total(models: Sequence[ModelReport], target: str) -> _Cell:
    reports = [model.targets[target] for model in models]
    good = sum(report.outcome == "whole" and not report.hazards for report in reports)
    return _Cell(f"{good}/{len(reports)}")


def _panels(rows: list[_Row], targets: list[str], width: int | None) -> list[dict[str, int]]:
    """The width of each column, for each table."""
    panels: list[dict[str, int]] = [{}]
    names = max(len(row.name) for row in rows)
    for target in targets:
        own = max(map(len, [*_heading(target), *(r.cells[target].text for r in rows if r.cells)]))
        needed = names + sum(len(_GAP) + each for each in (*panels[-1].values(), own))
        if width and needed > width and panels[-1]:
            panels.append({})
        panels[-1][target] = own
    return panels


def _heading(target: str) -> tuple[str, str]:
    """On two lines, if it is long."""
    start, hyphen, end = printable(target).rpartition("-")
    return (start + hyphen, end) if len(target) > 8 else ("", start + hyphen + end)


def _table(rows: list[_Row], columns: dict[str, int]) -> Iterator[str]:
    names = max(len(row.name) for row in rows)
    lines = (
        _GAP.join([" " * names, *(_heading(t)[n].ljust(w) for t, w in columns.items())]).rstrip()
        for n in (0, 1)
    )
    heading = [style(line, bold=True) for line in lines if line]
    for number, row in enumerate(rows):
        if number % _ROWS_UNDER_A_HEADING == 0 and (not number or len(rows) - number > 5):
            yield from [""] * bool(number) + heading
        line, padding = row.name, names - len(row.name)
        for target, width in columns.items() if row.cells else ():
            text, tint = row.cells[target]
            line, padding = line + " " * padding + _GAP + style(text, fg=tint), width - len(text)
        yield line if row.cells else line + " " * padding + _GAP + style("error", fg="red")


def _legend(rows: list[_Row]) -> list[str]:
    used = "".join(cell.text for row in rows for cell in row.cells.values())
    return [
        "Predicted. 2p 61% is 2 partitions, with 61% of the compute.",
        *(f"  {mark}  {meaning}" for mark, meaning in MARKS.items() if mark in used),
    ]


@dataclass
class _Tally:
    title: str
    effect: str
    models: set[int] = field(default_factory=set)
    targets: set[str] = field(default_factory=set)
    op_types: Counter[str] = field(default_factory=Counter)
    reasons: list[Reason] = field(default_factory=list)


def _reasons(models: Sequence[ModelReport], targets: list[str]) -> Iterator[str]:
    tallies: dict[str, _Tally] = {}
    for number, model in enumerate(models):
        for target, report in model.targets.items():
            for reason in report.reasons:
                if not reason.code.startswith("PART"):  # symptoms of other refusals
                    tally = tallies.setdefault(reason.code, _Tally(reason.title, reason.effect))
                    tally.models.add(number)
                    tally.targets.add(target)
                    tally.op_types.update(list(dict.fromkeys(op.type for op in reason.ops)))
                    tally.reasons.append(reason)
    ranked = sorted(tallies.items(), key=lambda item: (-len(item[1].models), -len(item[1].targets)))
    if ranked:
        yield style("Commonest reasons", bold=True)
    for code, tally in ranked[:_MOST_REASONS]:
        mark = fixability(tally.reasons)
        where = some([target for target in targets if target in tally.targets], 4)
        what = some([printable(kind, 40) for kind, _ in tally.op_types.most_common()], 4)
        yield f"  {code:<9}  {EFFECTS.get(tally.effect, '')}{tally.title}" + f"  [{mark}]" * bool(
            mark
        )
        yield f"{'':13}{counted(len(tally.models), 'model')} on {where}: {what}"
    if len(ranked) > _MOST_REASONS:
        yield f"  and {counted(len(ranked) - _MOST_REASONS, 'more reason')}"


def _remarks(named: Sequence[tuple[str, ModelReport]]) -> Iterator[str]:
    """What the table has no room for, and must not be lost."""
    models: dict[str, list[str]] = {}  # by remark
    for name, model in named:
        remarks = [*model.notes, *filter(None, [model.error])]
        for target, report in model.targets.items():
            if report.live and report.live.unavailable:
                remarks.append(f"Not checked live: {report.live.unavailable}.")
            elif report.live:
                remarks += [f"On {target}, {each}." for each in report.live.disagreements]
        for remark in remarks:
            models.setdefault(remark, []).append(name)
    return (f"{some(names, 3)}: {printable(remark)}" for remark, names in models.items())
