"""The result of `check`, for a terminal."""

from collections import Counter
from collections.abc import Iterator

from click import style

from unseam.api.check import CheckResult
from unseam.arguments.sources import file_of
from unseam.predict.result import FlexReport, LiveReport, SeamReport, TargetReport, TrialReport
from unseam.report.estimate_text import estimate_lines, on_chip_lines, tool_cost_lines
from unseam.report.log_text import log_blocks
from unseam.report.quantisation_text import needs_quantising_blocks
from unseam.report.reasons_text import fixability, opt_in_lines, reason_lines, verdict
from unseam.report.wording import (
    command_word,
    counted,
    op_list,
    op_name,
    printable,
    size,
    two_digits,
)

_MOST_SEAMS = 4


def check_text(result: CheckResult, verbose: bool = False) -> str:
    blocks = []
    for model in result.models:
        for name, report in model.targets.items():
            blocks += _blocks(model.path, name, report, verbose)
        blocks += log_blocks(model.log, model.path, verbose) if model.log else []
        blocks.append([f"Not checked: {printable(model.error)}"] if model.error else [])
        blocks.append(list(flex_lines(model.flex)) if model.flex else [])
        blocks.append([printable(note) for note in model.notes])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _blocks(path: str, name: str, report: TargetReport, verbose: bool) -> list[list[str]]:
    title = style(f"{printable(path)} on {name}", bold=True)
    heading = [f"{title} ({report.upstream}): {verdict(report)}"]
    if report.quantize_to and not (report.live or report.after_fix):
        return [heading, *needs_quantising_blocks(path, name, report, verbose)]
    return [
        heading,
        tally_lines(report),
        list(reason_lines(report.reasons, verbose)),
        [*_seams(report.seams, name, verbose), *[f"  {report.advice}"] * bool(report.advice)],
        list(on_chip_lines(report.on_chip)),
        list(estimate_lines(report.estimate, name)),
        list(live_lines(report.live)) if report.live else [],
        list(trial_lines(report.after_fix, verbose))
        if report.after_fix
        else advice_lines(path, command_word(report.source or name), report),
    ]


def tally_lines(report: TargetReport) -> list[str]:
    if report.outcome == "fails":
        return []
    placed = Counter(op.placement for op in report.ops if op.findings or op.placement != "unknown")
    parts = []
    if placed["refused"]:
        stranded = f", which strands {placed['stranded']:,} more on the CPU"
        parts.append(
            f"{counted(placed['refused'], 'op')} refused{stranded * bool(placed['stranded'])}"
        )
    elif placed["stranded"]:
        parts.append(f"{counted(placed['stranded'], 'op')} stranded on the CPU")
    if placed["unknown"]:
        parts.append(f"{counted(placed['unknown'], 'op')} unknown")
    if report.hazards:
        parts.append(f"{counted(report.hazards, 'op')} accepted but computed wrongly")
    return [f"  {'; '.join(parts)}"] if parts else []


def _seams(seams: list[SeamReport], name: str, verbose: bool) -> Iterator[str]:
    largest = sorted(range(len(seams)), key=lambda number: -seams[number].bytes)
    shown = sorted(largest if verbose else largest[:_MOST_SEAMS])
    for seam in (seams[number] for number in shown):
        parts = [
            counted(len(seam.tensors), "tensor"),
            size(seam.bytes),
            f"into {name}" if seam.to_delegate else f"out of {name}",
            *([f"with {' and '.join(seam.conversions)} conversion"] if seam.conversions else []),
            f"about {seam.estimated_ms:.2g} ms (estimated)",
        ]
        yield f"  seam after {op_name(seam.after)}: {', '.join(parts)}"
    if len(shown) < len(seams):
        moved, cost = sum(s.bytes for s in seams), sum(s.estimated_ms for s in seams)
        yield f"  {len(seams):,} seams in all: {size(moved)}, about {cost:.2g} ms (estimated)"


def live_lines(live: LiveReport) -> Iterator[str]:
    if live.unavailable:
        yield f"Not checked live: {live.unavailable}."
        return
    whose, where = f" of {live.host}" * bool(live.host), f" on {live.device}" * bool(live.device)
    delegate = printable(f"The real delegate{whose}{where}")
    if live.disagreements:
        yield style(f"{delegate} disagrees:", fg="red")
        yield from (f"  {printable(line)}" for line in live.disagreements)
    else:
        yield f"{delegate} agrees" + (f": {printable(live.failure, 300)}" if live.failure else ".")
    for refusal in live.refusals:
        yield f"  It refused {op_list(refusal.ops, 4)}: {printable(refusal.reason, 300)}"
    if live.inference_ms:
        yield f"  A call took {two_digits(live.inference_ms)} ms (measured)."
    if live.cost:
        yield from tool_cost_lines({"now": live.cost, "after `fix`": live.cost_after_fix})


def trial_lines(trial: TrialReport, verbose: bool) -> Iterator[str]:
    if trial.rewrites:
        yield f"`fix` would reach (not verified): {verdict(trial.summary)}"
        yield "  by " + ", ".join(f"{name} ({count:,})" for name, count in trial.rewrites.items())
    else:
        yield "`fix` would change nothing."
    yield from reason_lines(trial.left, verbose, marked=False)
    yield from opt_in_lines(trial.opt_ins)


def flex_lines(flex: FlexReport) -> Iterator[str]:
    yield "Select TF (Flex) ops: stock LiteRT does not load a model that has any."
    for ops, kind in (
        (flex.needed, "no builtin form"),
        (flex.lowerable, "a builtin form, which `fix` writes"),
        (flex.dead, "no effect, and `fix` removes them"),
    ):
        if ops:
            yield f"  {op_list(ops, 4)}: {kind}"
    if flex.needed:
        yield "The app must ship the Flex delegate: a second runtime, much larger than LiteRT."
    else:
        yield "After `fix`, the app can drop the Flex delegate (the select-tf-ops package)."


def advice_lines(path: str, name: str, report: TargetReport) -> list[str]:
    troubled = [op for op in report.ops if op.findings]
    fixable = sum(all(finding.fixable for finding in op.findings) for op in troubled)
    more = ["`--try-fixes` shows what `--allow` would add."] * any(
        fixability([reason]).endswith("by default") for reason in report.reasons
    )
    if not (fixable and report.reach):
        return more or [f"`unseam explain {each.code}` says more." for each in report.reasons[:1]]
    if fixable < len(troubled):
        lead = f"{fixable:,} of these {len(troubled):,} ops {'is' if fixable == 1 else 'are'}"
    else:
        lead = "It is" if fixable == 1 else f"All {fixable:,} are"
    reached = [f"That reaches: {verdict(report.reach)}"] * (report.reach.outcome != "whole")
    return [
        f"{lead} fixable: run `unseam fix {command_word(file_of(path))} -t {name}`.",
        *reached,
        *more,
    ]
