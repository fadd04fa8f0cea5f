"""What the user asked `fix` for, checked."""

import difflib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from unseam.arguments.sources import Words, words
from unseam.compare.probes import Probe
from unseam.errors import UnseamError
from unseam.execute import Sample
from unseam.ir import Graph, Shape
from unseam.profiles.fleet import Fleet
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import OPT_INS
from unseam.targets import Target

AppPrecision: TypeAlias = Literal["default", "float32"]

INTERFACE_OPT_INS = frozenset({"io", "explicit-state"})

DEFAULT_MAX_GROWTH = 1.1


@dataclass(frozen=True)
class Request:
    targets: Sequence[Target]
    allow: frozenset[str] = frozenset()
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # by the input tensor's name
    skip: frozenset[str] = frozenset()
    max_partitions: int | None = None
    max_growth: float = DEFAULT_MAX_GROWTH
    fleet: Fleet = field(default_factory=Fleet)
    samples: Mapping[Graph, Sequence[Sample]] | None = None  # None: the model is not to be run
    steps: Mapping[Graph, list[Probe]] = field(default_factory=dict)  # of a model that generates
    whole: bool = False  # at any cost in time
    for_session: bool = False  # Unseam's own runtime will run it, so any op is old enough
    until: float = math.inf  # on the monotonic clock; after it, only faults are cured


def opt_ins(given: Words) -> frozenset[str]:
    allowed = _known(given, OPT_INS, "opt-in", f"The words are {', '.join(OPT_INS)}.")
    if {"stateless", "explicit-state"} <= allowed:
        raise UnseamError("stateless and explicit-state exclude each other; allow one of them.")
    return allowed


def is_default_precision(precision: str) -> bool:
    if precision not in get_args(AppPrecision):
        raise UnseamError(f"--precision is {precision!r}; give default or float32.")
    return precision == "default"


def at_precision(targets: Sequence[Target], precision: str) -> list[Target]:
    return [each if is_default_precision(precision) else each.in_float32() for each in targets]


def skipped_rewrites(only: Words, skip: Words) -> frozenset[str]:
    names = frozenset(rewrite.name for rewrite in all_rewrites())
    kept, dropped = (
        _known(w, names, "rewrite", "`unseam explain` lists them.") for w in (only, skip)
    )
    return dropped | (names - kept if kept else frozenset())


def _known(given: Words, known: Collection[str], kind: str, advice: str) -> frozenset[str]:
    chosen = [word.lower().replace("_", "-") for word in words(given)]
    for word in chosen:
        if word not in known:
            nearest = difflib.get_close_matches(word, known, n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise UnseamError(f"there is no {kind} {word!r}.{hint} {advice}")
    return frozenset(chosen)
