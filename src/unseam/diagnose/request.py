"""What the user asked `verify` for, checked."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from unseam.arguments.sources import Words, words
from unseam.compare.pictures import ValueRange
from unseam.errors import UnseamError

_METRIC = re.compile(r"top[1-9]\d{0,5}|map|iou|cosine|flips", re.A)
_SPELLINGS = {"miou": "iou", "flip": "flips", "fliprate": "flips", "cos": "cosine"}


@dataclass(frozen=True)
class Task:
    """The measures that were asked for. `gates` has the least that passes; for flips, the most."""

    metrics: list[str] = field(default_factory=list)
    gates: Mapping[str, float] = field(default_factory=dict)
    max_drop: float | None = None
    output: str | None = None
    threshold: float = 0.5
    label_offset: int = 0


def metric_names(given: Words) -> list[str]:
    return list(dict.fromkeys(map(_metric_name, words(given))))


def gates(given: Mapping[str, float]) -> dict[str, float]:
    checked = {}
    for name, limit in given.items():
        if not 0 <= limit <= 1:
            raise UnseamError(f"the gate on {name} is {limit:g}; give a fraction from 0 to 1.")
        checked[_metric_name(name)] = float(limit)
    return checked


def _metric_name(word: str) -> str:
    name = re.sub("[-_ ]", "", word.lower())
    name = _SPELLINGS.get(name, name)
    if not _METRIC.fullmatch(name):
        raise UnseamError(
            f"there is no metric {word!r}. There are top1, top5 or any topK, map, iou, cosine"
            " and flips."
        )
    return name


def non_negative(name: str, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise UnseamError(f"{name} is {value:g}; give a number of 0 or more.")
    return value


def value_range(given: str | Sequence[float] | None) -> ValueRange | None:
    if given is None:
        return None
    if isinstance(given, str) and given.lower() == "imagenet":
        return "imagenet"
    try:
        parts = (
            re.split(r"\s*(?:,|:|\.\.)\s*", given.strip("[]() "))
            if isinstance(given, str)
            else given
        )
        low, high = map(float, parts)
    except ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise UnseamError(
            f"{given!r} is not a range; write it as 0,1 or -1,1 or 0,255 or imagenet."
        )
    return low, high
