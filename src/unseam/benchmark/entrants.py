"""Which configurations are timed: each file on each back end, and what to hold them against."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unseam.benchmark import placement
from unseam.benchmark.placement import Rebuilt, Uncuttable
from unseam.benchmark.runners import BUNDLE, Launch
from unseam.benchmark.subject import Subject
from unseam.errors import UnseamError
from unseam.execute.engines import get_backend, probe
from unseam.execute.interface import Part
from unseam.plan.solver import Piece

MOST_ENTRANTS = 32
"""All are loaded at once, so that they can take turns."""

REBUILT = (
    "LiteRT's Python binding cannot set a delegate's partition cap, so the placement that the"
    " rules predict runs through Unseam's runtime, which adds some microseconds a partition."
)


@dataclass(frozen=True)
class Choices:
    backends: Sequence[str]  # as the user named them, if at all
    use_xnnpack: bool
    threads: int | None
    options: Mapping[str, str]
    cap: int | None

    @property
    def host(self) -> str:
        """What runs the ops that no accelerator takes."""
        return "xnnpack" if self.use_xnnpack else "builtin"

    @property
    def wanted(self) -> Sequence[str]:
        return self.backends or [self.host]

    def without(self, backend: str) -> str:
        """The back end that is left when this one is switched off."""
        return "builtin" if backend in placement.CPU else self.host


@dataclass(eq=False)
class Entrant:
    subject: Subject
    backend: str  # `BUNDLE` for one that the user gave
    launch: Launch
    rebuilt: Rebuilt | None = None
    notes: list[str] = field(default_factory=list)
    label: str = ""


def choose_entrants(subjects: Sequence[Subject], choices: Choices, compare: bool) -> list[Entrant]:
    """The first is the baseline. One that would be alone is given its delegate's absence."""
    entrants: list[Entrant] = []
    for subject in subjects:
        if subject.bundle:
            entrants.append(_of_bundle(subject, choices))
        else:
            entrants += [_of_model(subject, name, choices) for name in choices.wanted]
        if len(entrants) > MOST_ENTRANTS:
            raise UnseamError(f"at most {MOST_ENTRANTS} configurations can be timed in one run.")
    if compare and len(entrants) == 1 and entrants[0].backend != "builtin":
        only = entrants[0]
        entrants.insert(0, _on_stock(only.subject, choices.without(only.backend), choices))
    _label(entrants)
    return entrants


def through_runtime(
    subject: Subject, backend: str, pieces: list[Piece], choices: Choices
) -> Entrant:
    rebuilt = placement.rebuild(subject, pieces)
    # Our runtime computes in float32 on a GPU, and stock LiteRT in float16.
    options = {"precision": "fp16", **choices.options} if backend == "gpu" else choices.options
    launch = _launch(subject, rebuilt.bundle, BUNDLE, choices, options, (backend,))
    return Entrant(subject, backend, launch, rebuilt)


def static_for(backend: str, subject: Subject) -> Subject:
    needs_pinning = subject.is_dynamic and not get_backend(backend).resizes
    return subject.pinned() if needs_pinning else subject


def _of_bundle(subject: Subject, choices: Choices) -> Entrant:
    assert subject.bundle
    source, program = subject.bundle
    own = [each.backend for each in program.partitions if ":" not in each.backend]
    named = (*own, *choices.backends)
    launch = _launch(subject, source, BUNDLE, choices, choices.options, named)
    entrant = Entrant(subject, BUNDLE, launch)
    if choices.backends or choices.cap or not choices.use_xnnpack:
        entrant.notes.append("A bundle's plan is fixed, so no back end or cap was chosen for it.")
    return entrant


def _of_model(subject: Subject, backend: str, choices: Choices) -> Entrant:
    host = choices.without(backend)
    if backend not in (*placement.CPU, "gpu") and not backend.startswith("delegate:"):
        probe(get_backend(backend))
        subject = static_for(backend, subject)
        pieces = placement.preferred_pieces(subject, backend, host)
        entrant = through_runtime(subject, backend, pieces, choices)
    elif backend == "gpu" and subject.is_resized:
        entrant = _on_stock(subject.pinned(), backend, choices)
    else:
        entrant = _on_stock(subject, backend, choices)
    return _capped(entrant, choices) if choices.cap and backend != "builtin" else entrant


def _capped(entrant: Entrant, choices: Choices) -> Entrant:
    subject, backend = entrant.subject, entrant.backend
    host = choices.without(backend)
    try:
        own = placement.delegate_pieces(subject, backend, host, None)
        if placement.delegate_pieces(subject, backend, host, choices.cap) == own:
            entrant.notes.append(f"A cap of {choices.cap} changes nothing in its placement.")
            return entrant
        subject = static_for(backend, subject)
        pieces = placement.delegate_pieces(subject, backend, host, choices.cap)
        entrant = through_runtime(subject, backend, pieces, choices)
    except Uncuttable as cause:
        raise UnseamError(f"cannot cap the partitions of {subject.name}: {cause}.") from None
    entrant.notes.append(REBUILT)
    return entrant


def _on_stock(subject: Subject, backend: str, choices: Choices) -> Entrant:
    source = Part.of(subject.model).source
    return Entrant(subject, backend, _launch(subject, source, backend, choices, choices.options))


def _launch(
    subject: Subject,
    source: Path | bytes,
    engine: str,
    choices: Choices,
    options: Mapping[str, str],
    named: tuple[str, ...] = (),
) -> Launch:
    threads = choices.threads or (subject.bundle[1].threads if subject.bundle else 1)
    entry = subject.entry, subject.signature if subject.model.signatures else None, subject.samples
    return Launch(source, engine, *entry, threads, dict(options), choices.use_xnnpack, named)


def _label(entrants: Sequence[Entrant]) -> None:
    """As short as tells them apart."""
    paths = {each.subject.name for each in entrants}
    is_enough = len({Path(path).name for path in paths}) == len(paths)
    seen: Counter[str] = Counter()
    for each in entrants:
        name = Path(each.subject.name).name if is_enough else each.subject.name
        kind, _, library = each.backend.partition(":")
        where = Path(library.partition("?")[0]).name or kind
        if each.backend == BUNDLE:
            label = name
        elif each.subject.bundle:
            label = f"its original on {where}"
        else:
            label = where if len(paths) == 1 and len(entrants) > 1 else f"{name} on {where}"
        seen[label] += 1
        each.label = label if seen[label] == 1 else f"{label} ({seen[label]})"
