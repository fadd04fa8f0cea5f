"""What the gates found. The JSON output has the same fields."""

from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class GateFailure:
    gate: Annotated[str, "whole, partitions, share, hazard, flex or baseline"]
    model: str
    target: Annotated[str | None, "None if it is the same on every target"]
    message: str


@dataclass(frozen=True)
class GateReport:
    """Gates judge the predicted placement."""

    passed: Annotated[bool, "false too if a model could not be checked"]
    checked: Annotated[dict[str, str], "each gate that was asked for, and its flag"]
    failures: list[GateFailure]
    notes: list[str]
