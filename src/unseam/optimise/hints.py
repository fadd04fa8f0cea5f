"""What the opt-ins that the user did not give would gain."""

import math
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

from unseam.errors import UnseamError
from unseam.ir import Shape
from unseam.optimise.result import OptInHint
from unseam.optimise.search import Candidate, Search
from unseam.partition.summary import summarise
from unseam.rewrites import all_rewrites
from unseam.rewrites.shapes.pinning import beyond_placeholders, shape_flags

_STATE = {"stateless", "explicit-state"}


def opt_in_hints(
    search: Search, best: Candidate, until: float = math.inf, barred: Collection[str] = ()
) -> list[OptInHint]:
    """Each word that helps by itself, and all of them if that helps more. The best comes last."""
    words = [word for word in _relevant(search, best) if word not in barred]
    shapes = _shapes_to_pin(search) if "static-shapes" in words else {}
    reached = partial(_reached, search, until, shapes)
    together = reached(words) if words else None
    if together and _rank(together) >= _rank(best):
        return []
    tried = {(word,): reached([word]) for word in words} if len(words) > 1 else {}
    helpful: dict[tuple[str, ...], Candidate]
    helpful = {
        allow: found for allow, found in tried.items() if found and _rank(found) < _rank(best)
    }
    if together and all(_rank(together) < _rank(other) for other in helpful.values()):
        helpful[tuple(words)] = together
    return [
        OptInHint(
            list(allow),
            {plan.target.name: summarise(plan) for plan in found.plans},
            {name: list(shape) for name, shape in shapes.items() if "static-shapes" in allow},
        )
        for allow, found in sorted(helpful.items(), key=lambda each: _rank(each[1]), reverse=True)
    ]


def flags_for(hint: OptInHint) -> str:
    shapes = f" {shape_flags(hint.shapes)} (or the size that the app uses)" * bool(hint.shapes)
    return f"--allow {','.join(hint.allow)}{shapes}"


def _shapes_to_pin(search: Search) -> dict[str, Shape]:
    graphs = () if search.request.shapes else search.original.entry_graphs
    found = (beyond_placeholders(graph, search.litert) for graph in graphs)
    return {name: shape for shapes in found for name, shape in shapes.items()}


def _reached(
    search: Search, until: float, shapes: dict[str, Shape], words: Iterable[str]
) -> Candidate | None:
    wider = search.allowing(words, until)
    if shapes:
        wider.request = replace(wider.request, shapes=shapes)
    try:
        found = None if time.monotonic() > until else wider.safe(wider.best())
    except UnseamError:  # as when no shape is found that the model can take
        return None
    return None if wider.was_cut_short else found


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
    elif not any(y.is_dynamic for op in search.original.ops() for y in op.outputs):
        words.discard("static-shapes")
    given = search.request.allow
    # Dropping state changes the answers, and explicit state reaches as far.
    return sorted(words - given - (_STATE if given & _STATE else {"stateless"}))


def _rank(candidate: Candidate) -> tuple[int, ...]:
    """By what the user would see: faults and placement. Lower is better."""
    merit, summaries = candidate.merit, list(map(summarise, candidate.plans))
    unused = sum(not summary.delegated_ops for summary in summaries)
    left = sum(each.total_ops - each.delegated_ops for each in summaries if each.delegated_ops)
    return merit.failures > 0, merit.hazards, merit.split_targets, unused, left
