"""What the user asked of the planner, checked."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from unseam.errors import UnseamError
from unseam.execute import Sample
from unseam.execute.engines import backend_names, get_backend, probe
from unseam.execute.interface import BackendError, Device, Settings
from unseam.ir import Graph, Model, Op, Origin, Shape
from unseam.plan.settings import canonical
from unseam.plan.solver import Limits, Objective
from unseam.profiles import Profile
from unseam.textfile.toml import nearest_hint

CPU, PLAIN_CPU, FLEX = "xnnpack", "builtin", "flex"

_INDEXES = re.compile(r"#?(?:(\d{1,9}):)?(\d{1,9})(?:\s*-\s*#?(\d{1,9}))?", re.ASCII)


@dataclass(frozen=True)
class Request:
    backends: Mapping[str, Device | None]  # in the user's order; None for one that is not here
    settings: Settings
    named: bool = False  # whether the user chose the back ends
    objective: Objective = Objective.LATENCY
    profile: Profile | None = None  # with one, nothing is timed
    max_partitions: int | None = None
    min_size: int = 1
    memory: Mapping[str, int] = field(default_factory=dict)
    pins: Mapping[Origin, str] = field(default_factory=dict)
    buckets: list[dict[str, Shape]] = field(default_factory=list)
    pad: bool = False
    rewrite: bool = True
    seconds: float = 3  # for the solver
    random_split: int | None = None
    samples: Mapping[int, list[Sample]] = field(default_factory=dict)  # by entry

    def __post_init__(self) -> None:
        if self.max_partitions is not None and self.max_partitions < 1:
            raise UnseamError(f"--max-partitions is {self.max_partitions}; give 1 or more.")
        if self.min_size < 1:
            raise UnseamError(f"--min-size is {self.min_size}; give 1 or more.")
        if not 0 <= self.seconds <= 3600:
            raise UnseamError(f"--seconds is {self.seconds}; give from 0 to 3600.")
        if self.pad and not self.buckets:
            raise UnseamError("--pad needs --buckets, the sizes to pad to.")

    @property
    def is_constrained(self) -> bool:
        return bool(self.pins or self.memory)

    def limits(self, graph: Graph) -> Limits:
        """A pin follows its op into whatever a rewrite made of it."""
        pins: dict[Op, str] = {}
        for op in graph.ops if self.pins else ():
            wanted = {self.pins[origin] for origin in op.origins if origin in self.pins}
            if len(wanted) > 1:
                raise UnseamError("a rewrite joins ops that are pinned to different back ends.")
            if wanted:
                pins[op] = wanted.pop()
        return Limits(self.max_partitions, self.min_size, pins, self.memory)


def choose_backends(
    named: list[str], model: Model, on_estimate: bool, notes: list[str]
) -> dict[str, Device | None]:
    """By default, each that works here. A software GPU takes part only if named and timed."""
    names = named or [name for name in backend_names() if name not in (PLAIN_CPU, FLEX)]
    if any(op.is_flex for graph in model.live_graphs() for op in graph.ops):
        names = [*names, FLEX]
    names = list(dict.fromkeys(names))
    with ThreadPoolExecutor() as pool:  # each probe waits for a child process
        answers = dict(zip(names, pool.map(_probed, names), strict=True))
    chosen: dict[str, Device | None] = {}
    for name, answer in answers.items():
        if isinstance(answer, str):
            if name in named and on_estimate:
                notes.append(f"{name} is not on this machine, so its partitions are unchecked.")
                chosen[name] = None
            elif name in named:
                notes.append(f"{name} is left out: {answer.rstrip('.')}.")
        elif not answer.software:
            chosen[name] = answer
        elif name in named and not on_estimate:
            notes.append(f"{name} is a software device, whose times say nothing of a real one.")
            chosen[name] = answer
        else:
            why = "An estimate is of a real one" if on_estimate else "To time it anyway, name it"
            notes.append(f"{name} is left out: {answer.name} is a software device. {why}.")
    return chosen or {CPU: probe(get_backend(CPU))}


def _probed(name: str) -> Device | str:
    try:
        return probe(get_backend(name))
    except BackendError as error:
        return str(error)


def resolve_pins(model: Model, given: Mapping[str | int, str]) -> dict[Origin, str]:
    """Ops go by their numbers as `check` shows them (7, 3-9, or 1:4 in a subgraph), or by type."""
    pins: dict[Origin, str] = {}
    for key, backend in given.items():
        origins = _origins(model, str(key).strip())
        pins |= dict.fromkeys(origins, canonical(backend))
    return pins


def _origins(model: Model, key: str) -> list[Origin]:
    entries = {model.graphs.index(graph): graph for graph in model.entry_graphs}
    if match := _INDEXES.fullmatch(key):
        number, first, last = int(match[1] or 0), int(match[2]), int(match[3] or match[2])
        if number not in entries:
            raise UnseamError(f"cannot pin {key}: only the ops of a signature's own graph can be.")
        if not first <= last < entries[number].op_count:
            count = entries[number].op_count
            raise UnseamError(f"cannot pin {key}: the ops are numbered from 0 to {count - 1}.")
        return [Origin(number, index) for index in range(first, last + 1)]
    ops = [op for graph in entries.values() for op in graph.ops]
    if found := [each for op in ops if op.label.upper() == key.upper() for each in op.origins]:
        return found
    hint = nearest_hint(key, sorted({op.label for op in ops}))
    raise UnseamError(f"cannot pin {key[:100]!r}: the model has no such op. {hint}")
