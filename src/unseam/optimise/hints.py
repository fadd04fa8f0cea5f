"""What the opt-ins that the user did not give would gain."""

from collections.abc import Iterable

from unseam.errors import UnseamError
from unseam.optimise.result import OptInHint
from unseam.optimise.search import Candidate, Search
from unseam.partition.summary import summarise
from unseam.rewrites import all_rewrites

_STATE = {"stateless", "explicit-state"}


def opt_in_hints(search: Search, best: Candidate) -> list[OptInHint]:
    """Each word that helps by itself, and all of them together if that helps more."""
    words = _relevant(search, best)
    tried = {(word,): _reached(search, [word]) for word in words}
    helpful: dict[tuple[str, ...], Candidate]
    helpful = {allow: found for allow, found in tried.items() if found and _is_better(found, best)}
    together = _reached(search, words) if len(words) > 1 else None
    if together and all(_is_better(together, other) for other in [best, *helpful.values()]):
        helpful[tuple(words)] = together
    return [
        OptInHint(list(allow), {plan.target.name: summarise(plan) for plan in found.plans})
        for allow, found in helpful.items()
    ]


def _reached(search: Search, words: Iterable[str]) -> Candidate | None:
    wider = search.allowing(words)
    try:
        return wider.safe(wider.best())
    except UnseamError:  # as when a declared shape is only a placeholder, and too small to pin
        return None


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
