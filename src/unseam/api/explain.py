"""`explain`: the page of a rule, a rewrite, an op, an opt-in or a target."""

import difflib
import inspect
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from unseam.errors import UnseamError
from unseam.ir import opset
from unseam.rewrites import all_rewrites
from unseam.rewrites.impossible import why_no_rewrite
from unseam.rewrites.rewrite import OPT_INS, Rewrite
from unseam.targets import TARGETS, Rule, Target, all_rules
from unseam.targets.catalogue import about


@dataclass(frozen=True)
class Page:
    kind: Annotated[str, "rule, rewrite, op, opt-in, target or index"]
    name: str
    title: str
    text: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    examples: Annotated[dict[str, str], "graphs, by caption"] = field(default_factory=dict)


def explain(name: str | None = None) -> Page:
    """The page for a rule's code, a rewrite's name, a builtin op, an opt-in or a target.

    Without a name, the index of rules and rewrites.
    """
    if name is None:
        return _index()
    rewrites = {rewrite.name: rewrite for rewrite in all_rewrites()}
    upper, lower = name.strip().upper(), name.strip().lower()
    if upper in all_rules():
        return _rule(all_rules()[upper])
    if lower in rewrites:
        return _rewrite(rewrites[lower])
    if lower in OPT_INS:
        users = _listed(r.name for r in rewrites.values() if r.opt_in == lower)
        return Page("opt-in", lower, f"permits {OPT_INS[lower]}", facts={"Rewrites": users})
    if upper in opset.BUILTINS:
        return _op(upper)
    if lower in TARGETS:
        return _target(TARGETS[lower])
    names = [*all_rules(), *rewrites, *OPT_INS, *opset.BUILTINS, *TARGETS]
    known = {known.upper(): known for known in names}
    nearest = difflib.get_close_matches(upper[:100], known, n=1)
    hint = f" Did you mean {known[nearest[0]]}?" if nearest else ""
    raise UnseamError(f"there is no page for {name!r}.{hint} `unseam explain` lists the pages.")


def _index() -> Page:
    facts = {code: rule.title for code, rule in all_rules().items()}
    facts |= {r.name: r.summary for r in sorted(all_rewrites(), key=lambda r: r.name)}
    text = (
        "Each has a page: `unseam explain NAME`. So has each builtin op, target and --allow word."
    )
    return Page("index", "", "Rules and rewrites", text, facts)


def _rule(rule: Rule) -> Page:
    users = [t for t in TARGETS.values() if any(check.rule is rule for check in t.checks)]
    facts = {
        "Effect": rule.effect.value,
        "Targets": _listed(f"{target.name} ({target.upstream})" for target in users),
        "Rewrites": _listed(
            r.name for r in all_rewrites() if r.names(rule.code) and _meet(r, rule)
        ),
    }
    target, accepted, refused, _ = rule.example
    examples = {f"Fine on {target}": accepted, f"Flagged on {target}": refused}
    return Page("rule", rule.code, rule.title, rule.page, facts, _tidied(examples))


def _meet(rewrite: Rewrite, rule: Rule) -> bool:
    """Whether some target applies the rule to an op type that the rewrite takes."""
    checks = [check for target in TARGETS.values() for check in target.checks if check.rule is rule]
    return any(
        check.covers(kind) for check in checks for kind in rewrite.op_types or opset.BUILTINS
    )


def _rewrite(rewrite: Rewrite) -> Page:
    facts = {
        "Exactness": rewrite.exactness.value,
        "Ops": _listed(sorted(rewrite.op_types)) if rewrite.op_types else "any",
        "Clears": _listed(
            c for c, rule in all_rules().items() if rewrite.names(c) and _meet(rewrite, rule)
        ),
    }
    if isinstance(rewrite.custom_ops, Iterable):  # a user's decompositions cannot be listed
        facts["Ops"] = _listed(sorted(rewrite.custom_ops))
    if rewrite.opt_in:
        facts["Needs"] = f"--allow {rewrite.opt_in}"
    examples = {f"Rewritten for {e.target}": e.graph for e in rewrite.examples[:1]}
    text = rewrite.page.partition("\n\n")[2]
    return Page("rewrite", rewrite.name, rewrite.summary, text, facts, _tidied(examples))


def _op(op_type: str) -> Page:
    facts = {}
    for target in TARGETS.values():
        codes = sorted({check.rule.code for check in target.checks_for(op_type)})
        lacks = target.lacks(op_type)
        facts[target.name] = "has no kernel for it" if lacks else f"subject to {_listed(codes)}"
    own = [r.name for r in all_rewrites() if r.op_types and r.covers(op_type)]
    facts["Rewrites"] = _listed(own)
    text = textwrap.fill(why_no_rewrite().get(op_type, ""), 100)
    return Page("op", op_type, "a builtin op", text, facts)


def _target(target: Target) -> Page:
    facts = {
        "Reflects": f"{target.upstream}, {target.evidence}",
        "Ops": _listed(op for op in sorted(opset.BUILTINS) if not target.lacks(op)),
        "Rules": _listed(sorted({check.rule.code for check in target.checks})),
    }
    text = f"{target.note} It may take the ops below, subject to its rules.".strip()
    text = f"{about(target.name)}\n\n{textwrap.fill(text, 100)}"
    return Page("target", target.name, target.title, text, facts)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def _tidied(examples: dict[str, str]) -> dict[str, str]:
    return {caption: inspect.cleandoc(graph) for caption, graph in examples.items()}
