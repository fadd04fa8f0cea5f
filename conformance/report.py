"""The results of a run, as text."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from conformance.harness import Trial, agreement


def agreement_report(results: Sequence[Trial], show: int) -> Iterator[str]:
    yield f"agreement: {_score(results)}"
    refusing = [trial for trial in results if trial.observation.outcome != "whole"]
    yield f"where the delegate refused something or failed: {_score(refusing)}"
    totals = Counter(trial.case.op_type for trial in results)
    disagreeing = [trial for trial in results if trial.disagreements]
    misses = Counter(trial.case.op_type for trial in disagreeing)
    scores = [f"{op}={total - misses[op]}/{total}" for op, total in totals.items()]
    for title, missed in (("ops in full agreement", False), ("ops that disagree", True)):
        chosen = [text for op, text in zip(totals, scores, strict=True) if (op in misses) == missed]
        yield textwrap.fill(f"{title}: {' '.join(chosen) or 'none'}", 100, subsequent_indent="  ")
    yield from _cases(disagreeing, show)


def values_report(results: Sequence[Trial], show: int) -> Iterator[str]:
    compared = [trial for trial in results if trial.compared]
    foreseen = sum(bool(trial.wrong_answer and trial.plan.hazards) for trial in compared)
    yield f"\nvalues: {len(compared)} graphs compared, {foreseen} wrong as predicted"
    for title, chosen in {
        "wrong, with no hazard predicted": [
            trial for trial in compared if trial.wrong_answer and not trial.plan.hazards
        ],
        "right, though a hazard was predicted": [
            trial for trial in compared if trial.plan.hazards and not trial.wrong_answer
        ],
    }.items():
        counts = Counter(trial.case.op_type for trial in chosen)
        yield f"\n{title}: {len(chosen)} " + " ".join(f"{op}={n}" for op, n in counts.items())
        yield from _cases(chosen, show)


def describe(trial: Trial) -> str:
    case, observation = trial.case, trial.observation
    lines = [f"--- {case.op_type}, seed {case.seed}", textwrap.indent(case.text, "    ")]
    for plan in trial.plan.graphs.values():
        for op, findings in plan.findings.items():
            lines += [f"ours: {op.label} {f.code} ({f.effect}) {f.message}" for f in findings]
    lines += [f"real: {reason}" for split in observation.splits for reason in split.reasons]
    lines += [f"real: {trial.wrong_answer}"] if trial.wrong_answer else []
    return "\n".join(lines + trial.disagreements)


def _score(results: Sequence[Trial]) -> str:
    if not results:
        return "no graphs"
    agreeing = sum(not trial.disagreements for trial in results)
    return f"{agreeing} of {len(results)} graphs ({agreement(results):.2%})"


def _cases(chosen: Sequence[Trial], show: int) -> Iterator[str]:
    """Ops take turns, so that one op's fault does not hide all the others."""
    seen: Counter[str] = Counter()
    turns = []
    for trial in chosen:
        turns.append(seen[trial.case.op_type])
        seen[trial.case.op_type] += 1
    for index in sorted(sorted(range(len(chosen)), key=turns.__getitem__)[:show]):
        yield "\n" + describe(chosen[index])
    if len(chosen) > show:
        yield f"\n{len(chosen) - show} more; raise --show to see them"
