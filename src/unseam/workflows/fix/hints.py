"""What the opt-ins that the user did not give would gain."""

from collections.abc import Iterable

from unseam.rewrites import all_rewrites
from unseam.workflows.fix.result import OptInHint
from unseam.workflows.fix.search import Candidate, Search
from unseam.workflows.summary import summarise

_STATE = {"stateless", "explicit-state"}


def opt_in_hints(search: Search, best: Candidate) -> list[OptInHint]:
    """Each word that helps by itself, and all of them together if that helps more."""
    words = _relevant(search, best)
    tried: dict[tuple[str, ...], Candidate]
    tried = {(word,): _reached(search, [word]) for word in words}
    helpful = {allow: found for allow, found in tried.items() if _is_better(found, best)}
    if len(together := tuple(words)) > 1:
        found = _reached(search, together)
        if all(_is_better(found, other) for other in [best, *helpful.values()]):
            helpful[together] = found
    return [
        OptInHint(list(allow), {plan.target.name: summarise(plan) for plan in found.plans})
        for allow, found in helpful.items()
    ]


def _reached(search: Search, words: Iterable[str]) -> Candidate:
    wider = search.allowing(words)
    return wider.safe(wider.best())


def _relevant(search: Search, best: Candidate) -> list[str]:
    left = {
        (op.type, finding.code)
        for plan in best.plans
        for graph in plan.graphs.values()
        for op, findings in graph.findings.items()
        for finding in findings
    }
    words = {
        rewrite.opt_in
        for rewrite in all_rewrites()
        if rewrite.opt_in
        and any(rewrite.covers(kind) and rewrite.names(code) for kind, code in left)
    }
    if left and any(x.is_dynamic for graph in best.model.entry_graphs for x in graph.inputs):
        words.add("static-shapes")
    given = search.request.allow
    # Dropping state changes the answers, and explicit state reaches as far.
    return sorted(words - given - (_STATE if given & _STATE else {"stateless"}))


def _is_better(found: Candidate, other: Candidate) -> bool:
    """By what the user would see: faults and placement."""

    def visible(candidate: Candidate) -> tuple[int, ...]:
        merit, summaries = candidate.merit, list(map(summarise, candidate.plans))
        left = sum(summary.total_ops - summary.delegated_ops for summary in summaries)
        return merit.failures > 0, merit.hazards, merit.split_targets, left

    return visible(found) < visible(other)
