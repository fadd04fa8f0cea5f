"""Why the winner won, and why a partition is where it is."""

from collections import Counter
from collections.abc import Mapping

from unseam.ir import Op
from unseam.plan.result import Candidate
from unseam.plan.solver import Piece

_REASONS_SHOWN = 3


def why_here(wanted: str, refused: Mapping[Op, str], pins: Mapping[Op, str], piece: Piece) -> str:
    """For a split that gives `wanted` all that it can take."""
    if any(op in pins for op in piece.ops):
        return "ops in it are pinned there"
    if piece.processor == wanted:
        return f"{wanted} takes these ops"
    reasons = Counter(f"{op.label} ({refused[op]})" for op in piece.ops if op in refused)
    if not reasons:
        return f"on {wanted} these ops would break a limit, meet a hazard or not pay for a seam"
    shown = ", ".join(reason for reason, _ in reasons.most_common(_REASONS_SHOWN))
    return f"{wanted} refuses {shown}{' and more' * (len(reasons) > _REASONS_SHOWN)}"


def explain(candidates: list[Candidate]) -> list[str]:
    winner = next(each for each in candidates if each.chosen)
    rivals = [each for each in candidates if each is not winner]
    priced = sorted((each for each in rivals if _cost(each) and not each.rejected), key=_cost)
    lead = f"The model {winner.description}"
    rejections = [f"Rejected, {c.description}: {c.rejected}." for c in rivals if c.rejected]
    if not _cost(winner):
        why = "no other candidate passed" if rivals else "there is no other candidate"
        return [f"{lead}: {why}.", *rejections]
    lines = [f"{lead}: {_priced(winner)}."]
    if priced:
        ratio = _cost(priced[0]) / _cost(winner)
        verdict = f"{ratio:.2f} times as much" if ratio > 1 else "too near to be worth a change"
        lines.append(f"Next is the model {priced[0].description}: {_priced(priced[0])}, {verdict}.")
    if winner.gap is not None:
        lines.append(f"By the solver's own prices, the gap to its lower bound is {winner.gap:.1%}.")
    return lines + rejections


def _cost(candidate: Candidate) -> float:
    return candidate.energy or candidate.ms or 0


def _priced(candidate: Candidate) -> str:
    if candidate.energy:
        return f"the energy of {candidate.energy:.3g} ms on the CPU (estimated)"
    return f"{candidate.ms:.3g} ms ({'measured' if candidate.measured else 'estimated'})"
