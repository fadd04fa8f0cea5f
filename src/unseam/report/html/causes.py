"""Why ops fall back, rule by rule, and what cures each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from unseam.ir import Op
from unseam.partition.quantisation_need import CURED_BY_QUANTISING
from unseam.partition.summary import OpRef, Reason
from unseam.predict.result import TargetReport
from unseam.report.html.states import effect_state
from unseam.report.reasons_text import fixability
from unseam.report.wording import counted, layer_list, printable, some
from unseam.rewrites import rewrites_naming
from unseam.rewrites.impossible import why_no_rewrite
from unseam.rewrites.rewrite import Rewrite
from unseam.targets.target import NO_KERNEL

_SYMPTOM = "PART"


@dataclass(frozen=True)
class Cause:
    """One rule, whatever its messages."""

    code: str
    title: str
    state: str
    messages: list[str]
    ops: list[OpRef]
    op_types: str
    layers: str
    fixable: str  # in words


def causes(reasons: Sequence[Reason]) -> list[Cause]:
    """The gravest first, and what only follows from other refusals last."""
    by_code: dict[str, list[Reason]] = {}
    for reason in sorted(reasons, key=lambda reason: reason.code.startswith(_SYMPTOM)):
        by_code.setdefault(reason.code, []).append(reason)
    return [_cause(group) for group in by_code.values()]


def _cause(group: list[Reason]) -> Cause:
    ops = {(op.subgraph, op.index): op for reason in group for op in reason.ops}
    kinds = Counter(op.type for op in ops.values())
    return Cause(
        group[0].code,
        group[0].title,
        effect_state(group[0].effect),
        list(dict.fromkeys(reason.message for reason in group)),
        [ops[key] for key in sorted(ops)],
        some([printable(kind, 40) for kind, _ in kinds.most_common()], 2),
        layer_list(list(dict.fromkeys(layer for reason in group for layer in reason.layers)), 2),
        fixability(group),
    )


def cures(op: Op, reason: Reason, report: TargetReport, tried: bool) -> tuple[str, ...]:
    """Sentences on what would clear a finding. `tried` says that `fix` has already left it."""
    if reason.rewrites:
        return tuple(f"`{name}` did not apply: {why}" for name, why in reason.rewrites.items())
    if reason.code.startswith(_SYMPTOM):
        return ("It follows from other refusals, and goes when they do.",)
    if report.quantize_to and reason.code.startswith(CURED_BY_QUANTISING):
        return ("Quantise the model, with `unseam fix --quantize`.",)
    named = [each for each in rewrites_naming(op.type, reason.code) if each.knows(op)]
    if reason.fixable and not named:
        return ("`unseam fix` folds it away, or merges it with its neighbours.",)
    if named and reason.fixable is not False and not tried:
        return (f"`unseam fix` tries {counted(len(named), 'rewrite')}:", *map(_offer, named))
    why = why_no_rewrite().get(op.type) if reason.code == NO_KERNEL else None
    return (f"No rewrite takes it. {why or ''}".strip(),)


def _offer(rewrite: Rewrite) -> str:
    needs = f"; needs `--allow {rewrite.opt_in}`" if rewrite.opt_in else ""
    return f"`{rewrite.name}`: {rewrite.summary[:-1]} ({rewrite.exactness.value}{needs})."
