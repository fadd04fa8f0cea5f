"""How an op is drawn. Each state has a mark and a pattern as well as a colour."""

from typing import NamedTuple

from unseam.predict.result import OpReport
from unseam.targets import Effect


class State(NamedTuple):
    mark: str
    label: str
    meaning: str
    is_trouble: bool = False


STATES = {
    "delegated": State("\N{BLACK CIRCLE}", "delegated", "The delegate runs it."),
    "refused": State("\N{MULTIPLICATION X}", "refused", "The delegate leaves it on the CPU.", True),
    "stranded": State(
        "\N{WHITE CIRCLE}",
        "stranded",
        "The delegate could run it, but drops its partition, so it stays on the CPU.",
    ),
    "unknown": State("?", "unknown", "The rules cannot tell, so it is counted on the CPU.", True),
    "hazard": State("!", "computed wrongly", "The delegate takes it, with no warning.", True),
    "risk": State(
        "\N{WHITE UP-POINTING TRIANGLE}",
        "at risk",
        "The delegate runs it, but it can go wrong: on some data in float16, or in one build.",
        True,
    ),
    "fails": State(
        "\N{CIRCLED DIVISION SLASH}", "does not load", "It keeps the model from loading.", True
    ),
    "idle": State("\N{EN DASH}", "never runs", "No entry point reaches its subgraph."),
}

_GRAVEST_FIRST = {
    Effect.FAILS: "fails",
    Effect.BREAKS: "fails",
    Effect.HAZARD: "hazard",
    Effect.RISK: "risk",
}


def op_state(op: OpReport) -> str:
    if not op.findings:
        return "idle" if op.placement == "unknown" else op.placement
    effects = {finding.effect for finding in op.findings}
    return next((s for effect, s in _GRAVEST_FIRST.items() if effect in effects), op.placement)


def effect_state(effect: str) -> str:
    return _GRAVEST_FIRST.get(Effect(effect), effect)
