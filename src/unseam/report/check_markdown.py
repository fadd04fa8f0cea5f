"""The result of `check`, as a comment on a pull request."""

from collections.abc import Iterable, Iterator, Sequence

from unseam.api.check import CheckResult
from unseam.arguments.sources import file_of
from unseam.partition.summary import Reason
from unseam.predict.result import ModelReport, TargetReport
from unseam.report.estimate_text import estimate_lines
from unseam.report.markdown_text import code, heading_rows, html_code, prose, row
from unseam.report.reasons_text import EFFECTS
from unseam.report.wording import command_word, counted, layer_list, op_list, percent, placement
from unseam.report.wording import size as byte_size

MARKER = "<!-- unseam check -->"  # by which a bot finds its earlier comment
MOST_BYTES = 60_000  # GitHub takes 65,536 characters, and a bot may add some
_SHARES = {"gates": 10_000, "table": 25_000, "notes": 5_000}  # the details get what is left
_MOST_REASONS = 12
_OPEN_ROWS = 15  # a longer table is folded
_REST = "`--format json` has them all."


def check_markdown(result: CheckResult) -> str:
    models = sorted(result.models, key=_gravity)
    blocks = [[MARKER, f"### Unseam: {_headline(result)}"], *_gates(result), *_table(models)]
    blocks.append(_within(_notes(result), _SHARES["notes"], "note"))
    ending = ["<sub>Predicted from each delegate's rules. Times are estimated.</sub>"]
    top = "\n\n".join("\n".join(block) for block in blocks if block)
    room = MOST_BYTES - len(top.encode()) - 300
    return "\n\n".join([top, *_within(_details(models), room, "report"), *ending])


def _within(items: Iterable[str], room: int, noun: str) -> list[str]:
    """The first items that fit in `room` bytes, and a line for the others."""
    items = list(items)
    for count, item in enumerate(items):
        room -= len(item.encode()) + 2
        if room < 0:
            return [*items[:count], f"\nLeft out: {counted(len(items) - count, noun)}. {_REST}"]
    return items


def _is_clean(report: TargetReport) -> bool:
    return report.is_done and not report.hazards


def _gravity(model: ModelReport) -> int:
    """The worst come first, since the last may be left out."""
    reports = model.targets.values()
    if model.error or any(report.outcome == "fails" or report.hazards for report in reports):
        return 0
    return 2 if all(map(_is_clean, reports)) else 1


def _headline(result: CheckResult) -> str:
    reports = [report for model in result.models for report in model.targets.values()]
    if len(result.models) == len(reports) == 1:
        (name,) = result.models[0].targets
        return f"{placement(reports[0])} on {code(name)}"
    headline = f"{sum(map(_is_clean, reports)):,} of {len(reports):,} whole, with no hazard"
    unread = sum(bool(model.error) for model in result.models)
    return headline + f"; {counted(unread, 'model')} not checked" * bool(unread)


def _gates(result: CheckResult) -> Iterator[list[str]]:
    if (gates := result.gates) is None:
        return
    is_complete = not any(model.error for model in result.models)
    failed = {failure.gate for failure in gates.failures}
    met = "Gates met:" if is_complete else "Gates met by the models that were checked:"
    for lead, wanted in (("**Gates failed:**", True), (met, False)):
        flags = [code(flag) for gate, flag in gates.checked.items() if (gate in failed) == wanted]
        yield [f"{lead} {', '.join(flags)}"] * bool(flags)
    rows = (
        row(f.gate, code(f.model), code(f.target) if f.target else "all", prose(f.message))
        for f in gates.failures
    )
    if gates.failures:
        table = heading_rows("Gate", "Model", "Target", "Why")
        table += _within(rows, _SHARES["gates"], "failure")
        yield _folded_if_long(counted(len(gates.failures), "failure"), table)


def _table(models: Sequence[ModelReport]) -> Iterator[list[str]]:
    targets = next((list(model.targets) for model in models if model.targets), [])
    rows = (
        row(code(model.path), *(_cell(model.targets.get(target)) for target in targets))
        for model in models
    )
    table = heading_rows("Model", *(code(target, 60) for target in targets))
    table += _within(rows, _SHARES["table"], "model")
    yield _folded_if_long(counted(len(models), "model"), table)


def _cell(report: TargetReport | None) -> str:
    if report is None:
        return "**not checked**"
    text = {"whole": "whole", "none": "all on the CPU", "fails": "**does not load**"}.get(
        report.outcome,
        f"{counted(report.partitions, 'partition')}, {percent(report.compute_share)} of compute",
    )
    unknown = any(reason.effect == "unknown" for reason in report.reasons)
    return (
        text + ", some ops unknown" * unknown + ", **wrong answers likely**" * bool(report.hazards)
    )


def _folded_if_long(summary: str, table: list[str]) -> list[str]:
    return [_folded(summary, [table])] if len(table) - 2 > _OPEN_ROWS else table


def _folded(summary: str, blocks: Iterable[list[str]]) -> str:
    body = ("\n".join(block) for block in blocks if block)
    return "\n\n".join([f"<details><summary>{summary}</summary>", *body, "</details>"])


def _notes(result: CheckResult) -> Iterator[str]:
    models: dict[str, list[str]] = {}  # by note
    for model in result.models:
        for note in _model_notes(model):
            models.setdefault(note, []).append(model.path)
    for note, paths in models.items():
        others = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
        yield f"- {code(paths[0])}{others}: {prose(note, 600)}"
    yield from (f"- Gates: {prose(note)}" for note in (result.gates.notes if result.gates else ()))


def _model_notes(model: ModelReport) -> Iterator[str]:
    if model.error:
        yield f"not checked: {model.error}"
    if model.flex:
        after = "Some have no builtin form." if model.flex.needed else "`fix` removes them all."
        yield f"it has Flex ops, and stock LiteRT does not load it. {after}"
    for name, report in model.targets.items():
        if report.live and report.live.unavailable:
            yield f"not checked live: {report.live.unavailable}."
        elif report.live:
            said = "; ".join(report.live.disagreements)
            yield f"the real delegate of {name} " + (f"disagrees: {said}" if said else "agrees.")
    if model.log:
        disagreements = [entry.disagreements for entry in model.log.delegations]
        disagreements += [entry.disagreements for entry in model.log.timings]
        yield from (f"the log disagrees: {line}" for lines in disagreements for line in lines)
        yield from model.log.notes
    yield from model.notes


def _details(models: Sequence[ModelReport]) -> Iterator[str]:
    for model in models:
        for name, report in model.targets.items():
            if report.reasons:
                summary = f"{html_code(model.path)} on {html_code(name)}: {placement(report)}"
                blocks = [_reasons(report.reasons), list(_facts(model.path, name, report))]
                yield _folded(summary, blocks)


def _reasons(reasons: Sequence[Reason]) -> list[str]:
    lines = heading_rows("Rule", "Why", "Ops", "Fixable")
    for reason in reasons[:_MOST_REASONS]:
        why = prose(EFFECTS.get(reason.effect, "") + reason.message)
        ops = code(op_list(reason.ops, 3))
        layers = f" in {code(layer_list(reason.layers, 1))}" if reason.layers else ""
        fixable = {True: "yes", False: "no", None: "not tried"}[reason.fixable]
        lines.append(row(code(reason.code), why, ops + layers, fixable))
    if len(reasons) > _MOST_REASONS:
        lines.append(f"\nLeft out: {counted(len(reasons) - _MOST_REASONS, 'reason')}. {_REST}")
    return lines


def _facts(path: str, name: str, report: TargetReport) -> Iterator[str]:
    if seams := report.seams:
        moved, cost = sum(s.bytes for s in seams), sum(s.estimated_ms for s in seams)
        crossing = f"{counted(len(seams), 'seam')}: {byte_size(moved)}"
        yield f"- {crossing}, about {cost:.2g} ms (estimated)."
    if estimate := next(estimate_lines(report.estimate, name), None):
        yield f"- {prose(estimate)}"
    if report.after_fix:
        yield f"- `fix` would reach (not verified): {placement(report.after_fix.summary)}."
    elif report.quantize_to or any(reason.fixable for reason in report.reasons):
        command = (
            f"unseam fix {command_word(file_of(path))} -t {command_word(report.source or name)}"
        )
        command += " --quantize --calibration DATA.npy" * bool(report.quantize_to)
        yield f"- Try {code(command, 2000)}."
