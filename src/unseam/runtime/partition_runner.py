"""A partition and the back end that now runs it. All falling back happens here."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from unseam.errors import UnseamError
from unseam.execute.engines import get_backend, probe
from unseam.execute.interface import (
    Backend,
    BackendError,
    Device,
    Executable,
    Settings,
    Writes,
)
from unseam.ir import Array
from unseam.runtime.events import Event, EventLog, Stage, brief
from unseam.runtime.execution_plan import Partition
from unseam.runtime.journal import Journal
from unseam.runtime.trial import Trials

Buffers: TypeAlias = Sequence[Array | None]

FALLBACKS = ("xnnpack", "builtin")


@dataclass
class Conditions:
    """What the runners of one session share."""

    settings: Settings
    strict: bool = False
    trials: Trials | None = None
    named: Collection[str] = ()  # if any, the only back ends to use, beside the CPU's
    veto: Callable[[str, Device], str | None] = lambda backend, device: None
    log: EventLog = field(default_factory=EventLog)


class Prepared(NamedTuple):
    name: str
    backend: Backend
    device: Device
    executable: Executable


class _Unusable(Exception):
    def __init__(self, event: Event) -> None:
        self.event = event


class PartitionRunner:
    def __init__(self, number: int | None, partition: Partition, conditions: Conditions) -> None:
        self.number, self.partition, self._conditions = number, partition, conditions
        model = partition.part.model
        self._lent: list[Buffers] = [[None] * len(graph.outputs) for graph in model.entry_graphs]
        needs_flex = any(op.is_flex for op in model.ops())
        self._chain = list(dict.fromkeys([partition.backend, *(() if needs_flex else FALLBACKS)]))
        self._failed: set[str] = set()
        self.journal = Journal(model.entry_graphs) if model.has_state else None
        self.why = partition.why
        self.now, _ = self._first_that_works(self._chain, [], lambda prepared: None)
        self._use(self.now)

    def invoke(self, buffers: Buffers, entry: int, inputs: Sequence[Array]) -> Sequence[Array]:
        try:
            results = self._invoke(inputs, buffers if self._fills else self._lent[entry], entry)
        except Exception as error:
            return self.recover(error, inputs, entry)
        if self.journal:
            self.journal.record(self.now.executable, inputs, entry)
        return results

    def start(
        self, buffers: Buffers, entry: int, inputs: Sequence[Array]
    ) -> Callable[[], Sequence[Array]]:
        """Begin a call. The function that is returned waits for it."""
        if self.journal:
            return lambda: self.invoke(buffers, entry, inputs)
        try:
            given = buffers if self._fills else self._lent[entry]
            future = self.now.executable.start(inputs, given, entry)
        except Exception as error:
            results = self.recover(error, inputs, entry)
            return lambda: results

        def finish() -> Sequence[Array]:
            try:
                return future.result()
            except Exception as error:
                return self.recover(error, inputs, entry)

        return finish

    def recover(
        self, error: Exception, inputs: Sequence[Array], entry: int, stage: Stage = "invoke"
    ) -> Sequence[Array]:
        """Make the call elsewhere. If nothing can, the input is at fault, and nothing moves."""
        old = self.now
        event = Event(stage, brief(error), self.number, old.name, old.device)

        def call(prepared: Prepared) -> Sequence[Array]:
            self._carry_state(prepared)
            return prepared.executable.invoke(inputs, self._lent[entry], entry)

        others = [name for name in self._chain if name != old.name and name in FALLBACKS]
        prepared, results = self._first_that_works(others, [event], call)
        self._move(prepared)
        if self.journal:
            self.journal.record(prepared.executable, inputs, entry)
        assert results is not None
        return results

    def choose_again(self) -> Callable[[], None]:
        """Get ready to obey a new policy. The function that is returned makes the move."""
        names = self._chain[: self._chain.index(self.now.name)]
        vetoed = self._conditions.veto(self.now.name, self.now.device)
        wanted = [name for name in names if name not in self._failed and not self._is_vetoed(name)]
        if not (vetoed or wanted):
            return lambda: None
        events = []
        if vetoed:
            events.append(Event("policy", vetoed, self.number, self.now.name, self.now.device))
        others = wanted + self._chain[len(names) + bool(vetoed) :]
        prepared, _ = self._first_that_works(others, events, self._carry_state, report=False)

        def move() -> None:
            self._report(events, prepared)
            self._move(prepared)

        return move

    def reset(self) -> None:
        if self.journal:
            self.now.executable.reset()
            self.journal.clear()

    def close(self) -> None:
        _close(self.now)

    def _first_that_works(
        self,
        names: Sequence[str],
        events: list[Event],
        use: Callable[[Prepared], Sequence[Array] | None],
        report: bool = True,
    ) -> tuple[Prepared, Sequence[Array] | None]:
        for name in (name for name in names if name not in self._failed):
            if events and self._conditions.strict:
                raise BackendError(f"{events[0]}, and strict forbids falling back.")
            try:
                prepared = self._prepare(name)
            except _Unusable as unusable:
                events.append(unusable.event)
                continue
            try:
                results = use(prepared)
            except Exception as error:
                events.append(Event("invoke", brief(error), self.number, name, prepared.device))
                _close(prepared)
                continue
            if report:
                self._report(events, prepared)
            return prepared, results
        causes: dict[str, list[str]] = {}
        for event in events:
            causes.setdefault(event.cause, []).append(event.backend or "")
        listed = "; ".join(f"{' and '.join(who)}: {cause}" for cause, who in causes.items())
        raise BackendError(f"no back end can run the model. {listed}.")

    def _report(self, events: list[Event], prepared: Prepared) -> None:
        self.why = self.partition.why
        for event in events:
            self._conditions.log.add(replace(event, moved_to=prepared.name))
            if event.stage != "policy" and event.backend:
                self._failed.add(event.backend)
        if events:
            self.why = f"{events[0].backend} cannot run it: {events[0].cause}"

    def _prepare(self, name: str) -> Prepared:
        partition, conditions = self.partition, self._conditions
        stage: Stage = "create"
        device = None
        try:
            backend, device = self._create(name)
            stage = "policy"
            if veto := conditions.veto(name, device):
                raise BackendError(veto)
            fitting = name == partition.backend and device == partition.device
            artefact = partition.artefact if fitting else None
            if conditions.trials and not backend.trusted:
                stage, trial = "trial", conditions.trials.failure
                failure = trial(name, device, partition.part, conditions.settings, artefact)
                if failure and artefact:
                    artefact = None
                    failure = trial(name, device, partition.part, conditions.settings, None)
                if failure:
                    raise BackendError(failure)
            stage = "prepare"
            executable = backend.prepare(partition.part, conditions.settings, artefact)
        except Exception as error:
            raise _Unusable(Event(stage, brief(error), self.number, name, device)) from None
        return Prepared(name, backend, device, executable)

    def _create(self, name: str) -> tuple[Backend, Device]:
        if name not in (*FALLBACKS, *self._conditions.named):
            if ":" in name:  # a path, which could lead to any code
                raise BackendError("a bundle cannot load a library; name it among the back ends")
            if self._conditions.named:
                raise BackendError("it is not among the back ends that were named")
        backend = get_backend(name)
        device, planned = probe(backend), self.partition.device
        if device.software and not (planned and planned.software):
            raise BackendError(f"the plan is for real hardware, and this is {device}")
        return backend, device

    def _is_vetoed(self, name: str) -> bool:
        try:
            return bool(self._conditions.veto(name, self._create(name)[1]))
        except UnseamError:
            return True

    def _carry_state(self, prepared: Prepared) -> None:
        if self.journal:
            self.journal.replay(prepared.executable)

    def _move(self, prepared: Prepared) -> None:
        _close(self.now)
        self._use(prepared)

    def _use(self, prepared: Prepared) -> None:
        self.now = prepared
        self._invoke = prepared.executable.invoke
        self._fills = prepared.backend.writes is not Writes.OWN


def _close(prepared: Prepared) -> None:
    with suppress(Exception):  # one that has failed may fail again
        prepared.executable.close()
