"""Reasons and opt-ins as lines of text, for both `check` and `fix`."""

from collections.abc import Iterator, Sequence

from click import style

from unseam.optimise.hints import flags_for
from unseam.optimise.result import OptInHint
from unseam.optimise.rewritten import NEEDS_OPT_IN
from unseam.partition.summary import Reason, Summary
from unseam.report.wording import counted, layer_list, op_list, placement, printable
from unseam.rewrites.any_batch import DYNAMIC
from unseam.targets.target import NO_KERNEL

EFFECTS = {
    "hazard": "wrong answer: ",
    "risk": "risk: ",
    "fails": "does not load: ",
    "breaks": "does not load: ",
    "unknown": "unknown: ",
}
_MOST_REASONS = 20
_INDENT = " " * 13


def colour(summary: Summary) -> str:
    faulty = summary.outcome == "fails" or summary.hazards
    return "red" if faulty else "green" if summary.is_done else "yellow"


def verdict(summary: Summary) -> str:
    return style(placement(summary), fg=colour(summary), bold=True)


def fixability(reasons: Sequence[Reason]) -> str:
    """Nothing, where the fixes were not tried."""
    fixable = {reason.fixable for reason in reasons}
    if True in fixable:
        return "fixable" if len(fixable) == 1 else "partly fixable"
    if None in fixable:
        return ""
    whys = (why for each in reasons for why in each.rewrites.values())
    is_withheld = any(NEEDS_OPT_IN in why or why == DYNAMIC for why in whys)
    return "not fixable by default" if is_withheld else "not fixable"


def reason_lines(reasons: Sequence[Reason], verbose: bool, marked: bool = True) -> Iterator[str]:
    """`marked` says of each whether it is fixable."""
    shown = reasons if verbose else reasons[:_MOST_REASONS]
    for reason in shown:
        code = style(f"{reason.code:<9}", fg="yellow" if reason.effect == "refused" else "red")
        mark = fixability([reason]) if marked else ""
        message = EFFECTS.get(reason.effect, "") + printable(reason.message, 300)
        yield (
            f"  {code}  {message}"
            + f"  [{style(mark, fg='green' if reason.fixable else None)}]" * bool(mark)
        )
        yield _INDENT + op_list(reason.ops, None if verbose else 4)
        if reason.layers:
            yield f"{_INDENT}in {layer_list(reason.layers, None if verbose else 2)}"
        for name, why in reason.rewrites.items() if verbose else ():
            yield f"{_INDENT}{name} did not apply: {printable(why, 300)}"
        if not (marked or reason.rewrites or reason.code.startswith("PART")):
            page = reason.ops[0].type if reason.code == NO_KERNEL else reason.code
            yield f"{_INDENT}no rewrite takes it; see `unseam explain {printable(page)}`"
    if hidden := len(reasons) - len(shown):
        yield f"  and {counted(hidden, 'more reason')}; --verbose shows them all"


def opt_in_lines(hints: Sequence[OptInHint]) -> Iterator[str]:
    for hint in hints:
        reached = "; ".join(f"{name}: {placement(each)}" for name, each in hint.reaches.items())
        yield f"With {printable(flags_for(hint), 300)} it would reach {reached}."
