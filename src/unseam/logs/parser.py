"""A log's statements, in order, gathered into runs."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from unseam.logs.delegates import ON_OPENGL, delegate_named, family
from unseam.logs.profile import profiles
from unseam.logs.records import Delegation, ProfileRow, Run
from unseam.logs.statements import SYMPTOMS, UNNAMED, statements
from unseam.logs.transcript import Transcript, phrase
from unseam.textfile.decoding import read_text

_MOST_BYTES = 100_000_000
_NEAR = 100  # statements; a long log repeats itself, and is not searched to its start
_MILESTONES = {
    "start": r"STARTING!|Edge TPU Compiler version|Initialized TensorFlow Lite runtime",
    "load": r"Flatbuffer model initialized",  # only CompiledModel says so
    "model": r"(?:Graph: \[|Loaded model |Loading model from: |Input model: |Input: )"
    r"(?:.{0,400}[/\\])?([^/\\\n]{1,200}?\.tflite)",
    "network": r"Network summary for (.{1,200})",  # Vela's word for the model
    "threads": r"(?:Num threads|threads used for CPU inference): \[(\d{1,4})\]",
    "inference": phrase("Inference (avg): {decimal}").pattern + r"(?:\s{0,200}m\n?s\b)?",
    "edgetpu": r"Edge TPU Compiler version",
    "created": r"Created TensorFlow Lite (?:delegate for )?(select TF|\w+)",
    "java": r"Failed to apply delegate: (?:Following|Next) op",
    "kernel": r"Initializing \w+-based API from graph",
}
_XNNPACK_KERNEL = re.compile(r"[A-Z][\w ]+\(N")  # as in `Add (ND, F32)`
_COUNTS = ("subgraph", "delegated", "total", "left", "partitions", "turns", "outcome", "taken")


def read_log(path: Path) -> list[Run]:
    return parse_log(read_text(path, _MOST_BYTES))


def parse_log(log: str) -> list[Run]:
    """The runs that say anything about a delegate or a time."""
    gatherer = _Gatherer()
    for line, kind, value in sorted(_events(Transcript(log)), key=lambda event: event[0]):
        gatherer.add(line, kind, value)
    runs = [run for run in gatherer.runs if run.has_results or run.created]
    for run in runs:
        _settle(run)
    return runs


def _events(transcript: Transcript) -> Iterator[tuple[int, str, Any]]:
    for kind, pattern in _MILESTONES.items():
        for match in re.finditer(pattern, transcript.text):
            value = _milliseconds(match) if kind == "inference" else match[match.lastindex or 0]
            yield transcript.line_at(match.start()), kind, value
    yield from ((each.line, "statement", each) for each in statements(transcript))
    yield from ((rows[0].line, "profile", rows) for rows in profiles(transcript))


def _milliseconds(match: re.Match[str]) -> float:
    """The classic tool prints microseconds. The current one aligns a column, and adds `ms`."""
    in_ms = "".join(match[0].split()).endswith("ms") or ":      " in match[0]
    return float(match["decimal"].replace("\n", "")) / (1 if in_ms else 1000)


class _Gatherer:
    def __init__(self) -> None:
        self.runs = [Run(1)]
        self._saw_load = False

    def add(self, line: int, kind: str, value: Any) -> None:
        if self._ends_run(kind, value):
            self.runs.append(Run(line))
            self._saw_load = False
        run = self.runs[-1]
        match kind:
            case "load":
                self._saw_load = True
            case "model":
                run.model = value
            case "network":
                run.model = f"{value.strip()}.tflite"
            case "threads":
                run.threads = int(value)
            case "inference":
                run.inference_ms = value
            case "edgetpu":
                run.created.append("edgetpu")
            case "created":
                run.created.append(delegate_named(value))
            case "java":
                run.created.append("gpu-classic")
            case "kernel" if self._saw_load and not run.delegations:
                # The accelerator gives no counts when it refuses nothing.
                run.delegations.append(Delegation("gpu", line, outcome="whole"))
            case "statement":
                _add_statement(run, value)
            case "profile":
                run.profile = value

    def _ends_run(self, kind: str, value: Any) -> bool:
        run = self.runs[-1]
        if kind in ("start", "load", "model", "network", "threads"):
            return run.has_results
        is_new = kind == "profile" or (kind == "statement" and not value.failure)
        return bool(run.profile) and is_new


def _add_statement(run: Run, said: Delegation) -> None:
    """Several sentences describe one delegation, until one of them contradicts the rest."""
    if said.delegate == UNNAMED:
        known = [*run.created, *(each.delegate for each in run.delegations[-_NEAR:])]
        said.delegate = next((name for name in reversed(known) if name != "flex"), UNNAMED)
    # `benchmark_model` sums up the first subgraph after all the others have been spoken of.
    order = run.delegations[:_NEAR] if said.outcome else reversed(run.delegations[-_NEAR:])
    earlier = next((each for each in order if family(each.delegate) == family(said.delegate)), None)
    if earlier is None or not _continues(earlier, said):
        run.delegations.append(said)
        return
    if said.failure and SYMPTOMS.match(earlier.failure or "") and not SYMPTOMS.match(said.failure):
        earlier.failure = said.failure
    for name in (*_COUNTS, "failure", "fallback"):
        if getattr(earlier, name) is None:
            setattr(earlier, name, getattr(said, name))
    earlier.refusals += [each for each in said.refusals if each not in earlier.refusals]
    if said.turns is not None or said.delegate == "gpu-classic":  # it gives the delegate's name
        earlier.delegate = said.delegate


def _continues(earlier: Delegation, said: Delegation) -> bool:
    if said.refusals and said.taken is None:
        # Refusals come before the counts; NNAPI gives a line to each.
        return said.delegate == "nnapi" and earlier.delegated is None
    if said.delegated is not None and earlier.turns is not None:
        return False  # the replacement is the last word on a subgraph
    pairs = ((getattr(earlier, name), getattr(said, name)) for name in _COUNTS)
    return all(before is None or now is None or before == now for before, now in pairs)


def _settle(run: Run) -> None:
    for position, each in enumerate(run.delegations):
        if each.delegate == "gpu" and each.turns is None and "gpu-classic" in run.created:
            each.delegate = "gpu-classic"
        if each.fallback:
            each.delegate = ON_OPENGL
        if each.taken is not None and each.delegated is None and each.total is not None:
            whole = not each.refusals and sum(each.taken.values()) == each.total
            each.delegated = each.total if whole else None
        earlier = reversed(run.delegations[max(position - _NEAR, 0) : position])
        each.after = next((first for first in earlier if _left_it(first, each)), None)
    used = dict.fromkeys([*(each.delegate for each in run.delegations), *run.created])
    run.profile = [
        row._replace(delegate=_owner(row, used)) if row.kind == "kernel" else row
        for row in run.profile
    ]


def _owner(row: ProfileRow, used: Collection[str]) -> str:
    """Every delegate's kernels get the same kind of row, but each names them in its own way."""
    name = row.node_type.removeprefix("Delegate/")
    others = [each for each in used if each not in (UNNAMED, "flex", "xnnpack")]
    if _XNNPACK_KERNEL.match(name):
        return "xnnpack"
    return next(iter(others), "gpu" if name[:1].islower() else "xnnpack")


def _left_it(first: Delegation, second: Delegation) -> bool:
    """Whether the second delegate was offered what the first one left, as XNNPACK usually is."""
    if family(first.delegate) == family(second.delegate):
        return False
    if None not in (first.subgraph, second.subgraph) and first.subgraph != second.subgraph:
        return False
    if first.left and first.partitions:
        return second.total == first.left + first.partitions
    if not first.delegated or (first.failure and second.total in (None, first.total)):
        return False
    if first.total is None or second.total is None:
        return second.delegate == "xnnpack" or first.delegate == "flex"
    nodes = second.total - (first.total - first.delegated)  # one for each of its partitions
    if first.turns is None:
        return 0 < nodes < first.delegated
    return nodes > 0 and nodes in (first.turns // 2, (first.turns + 1) // 2)
