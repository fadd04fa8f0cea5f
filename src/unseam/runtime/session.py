"""A loaded model."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from unseam.errors import UnseamError
from unseam.execute.interface import Device
from unseam.ir import Array, Graph, Model, Shape
from unseam.ir.runnable import require_runnable
from unseam.runtime.events import Event, PartitionInfo, Span
from unseam.runtime.execution_plan import ExecutionPlan, Partition, whole_schedule
from unseam.runtime.executor import Executor
from unseam.runtime.padding import cropped, nearest_bucket, padded
from unseam.runtime.partition_runner import Conditions, PartitionRunner
from unseam.runtime.policy import ModelIdentity, Policy, PolicyFile
from unseam.runtime.ports import Inputs, Interface, Outputs, Port
from unseam.runtime.repeats import Repeat, Turns, repeat_of
from unseam.runtime.self_test import self_test
from unseam.textfile.toml import nearest_hint


class _Entry(NamedTuple):
    number: int
    interface: Interface
    executors: dict[tuple[Shape, ...] | None, Executor]  # by the inputs' shapes; None is any


class Session:
    """Runs a model by its plan. Any thread may call it, and calls take turns."""

    def __init__(
        self,
        plan: ExecutionPlan,
        conditions: Conditions,
        policy: Path | None = None,
        test: bool | float = False,
    ) -> None:
        self._plan, self._conditions = plan, conditions
        self._turns = Turns()
        self._lock = self._turns.lock
        self._runners: list[PartitionRunner] = []
        self._spare: PartitionRunner | None = None
        self._repeats: dict[str | None, Repeat] = {}
        self._policy = PolicyFile(policy) if policy else None
        self._tolerance = None if isinstance(test, bool) else test
        self._tests = test is not False
        model = plan.original.model
        for part in (plan.original, *(partition.part for partition in plan.partitions)):
            require_runnable(part.model.entry_graphs)
        self._entries = [
            _Entry(number, Interface(model, graph), {})
            for number, graph in enumerate(model.entry_graphs)
        ]
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._start()
            on_failure.pop_all()

    def run(self, inputs: Inputs, signature: str | None = None) -> dict[str, Array]:
        """Inputs go by name, or as a list in the model's order. The outputs are yours to keep."""
        repeat = self._repeats.get(signature)
        if repeat and not (self._policy and self._policy.has_changed()):
            outputs = repeat(inputs)
            if outputs is not None:
                return outputs
        return self._run_checked(inputs, signature)

    def trace(self, inputs: Inputs, signature: str | None = None) -> list[Span]:
        """Make a call, and tell when each partition ran."""
        entry = self._entry(signature)
        arrays = entry.interface.accept(inputs)
        with self._lock:
            executor, arrays = self._route(entry, arrays)
            return executor.trace(arrays)

    @property
    def signatures(self) -> list[str]:
        """Their keys."""
        return [key for entry in self._entries for key in entry.interface.keys]

    @property
    def inputs(self) -> list[Port]:
        """The name, type, shape and quantisation of each, in the first signature."""
        return self.ports()[0]

    @property
    def outputs(self) -> list[Port]:
        """The same for its outputs."""
        return self.ports()[1]

    def ports(self, signature: str | None = None) -> tuple[list[Port], list[Port]]:
        """The inputs and the outputs of a signature, by default the model's first."""
        interface = self._entry(signature).interface
        return list(interface.inputs), list(interface.outputs)

    @property
    def partitions(self) -> list[PartitionInfo]:
        """Those of every signature and bucket, as they are now."""
        stages = {
            step.partition: number
            for schedule in self._plan.schedules
            for number, stage in enumerate(schedule.stages)
            for step in stage
        }
        return [
            PartitionInfo(
                number,
                stages.get(number, 0),
                runner.now.name,
                runner.now.device,
                runner.partition.backend,
                [op.label for g in runner.partition.part.model.entry_graphs for op in g.ops],
                runner.why,
            )
            for number, runner in enumerate(self._runners)
        ]

    def partitions_for(self, inputs: Inputs, signature: str | None = None) -> list[int]:
        """The indexes of those that a call with these inputs uses."""
        entry = self._entry(signature)
        with self._lock:
            executor, _ = self._route(entry, entry.interface.accept(inputs))
        return [step.partition for step in executor.schedule.steps]

    @property
    def events(self) -> list[Event]:
        """The last thousand fallbacks and refused policies. Each is also logged, to `unseam`."""
        with self._lock:
            return list(self._conditions.log.events)

    def reset(self) -> None:
        """Start the model's state afresh."""
        with self._lock:
            for runner in self._runners:
                runner.reset()

    def reload_policy(self) -> bool:
        """Obey the policy file as it is now. False if it is bad, and the last good one stays."""
        with self._lock:
            self._check_open()
            if self._policy is None:
                raise UnseamError("the session has no policy file; give `load` one.")
            old = self._conditions.veto
            try:
                self._conditions.veto = self._veto(self._policy.read())
                moves = [runner.choose_again() for runner in self._runners]
            except UnseamError as error:
                self._conditions.veto = old
                self._conditions.log.add(Event("policy", f"the last good policy stays: {error}"))
                return False
            finally:
                self._end_trials()
            for move in moves:
                move()
            self._test()
            return True

    def close(self) -> None:
        """Free everything."""
        with self._lock:
            self._turns.are_over = True
            self._repeats.clear()
            self._end_trials()
            for runner in self._runners:
                runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _entry_point(self, signature: str | None) -> tuple[Model, Graph, dict[str, Shape]]:
        """For Unseam's own commands: the original graph, and the first shapes that have a plan."""
        _, interface, executors = self._entry(signature)
        first = next(iter(executors))
        sizes = zip(interface.graph.inputs, first or (), strict=False)
        return self._plan.original.model, interface.graph, {t.name: s for t, s in sizes}

    def _start(self) -> None:
        plan, conditions = self._plan, self._conditions
        if self._policy:
            conditions.veto = self._veto(self._policy.read())
        for number, partition in enumerate(plan.partitions):
            self._runners.append(PartitionRunner(number, partition, conditions))
        self._end_trials()
        for schedule in plan.schedules:
            executor = Executor(plan, schedule, self._runners)
            self._entries[schedule.entry].executors[schedule.shapes] = executor
        self._test()

    def _run_checked(self, inputs: Inputs, signature: str | None) -> dict[str, Array]:
        entry = self._entry(signature)
        interface, given = entry.interface, entry.interface.accept(inputs)
        outputs = Outputs()
        outputs.aliases = interface.output_aliases
        with self._lock:
            executor, arrays = self._route(entry, given)
            values = executor.run(arrays)
            for port, slot in zip(interface.outputs, executor.schedule.outputs, strict=True):
                value = values[slot]
                if arrays is not given:
                    value = cropped(value, port, _shapes(given), _shapes(arrays))
                outputs[port.name] = value.copy()
            if arrays is given:
                self._repeats[signature] = repeat_of(interface, executor, arrays, self._turns)
        return outputs

    def _route(self, entry: _Entry, arrays: list[Array]) -> tuple[Executor, list[Array]]:
        self._check_open()
        if self._policy and self._policy.has_changed():
            self.reload_policy()
        shapes, executors = _shapes(arrays), entry.executors
        if shapes in executors:
            return executors[shapes], arrays
        buckets = [bucket for bucket in executors if bucket is not None]
        if self._plan.pad and (nearest := nearest_bucket(shapes, buckets)) is not None:
            bucket = buckets[nearest]
            return executors[bucket], padded(arrays, bucket, entry.interface.inputs)
        if None not in executors:
            executors[None] = self._cpu_fallback(entry, shapes)
        return executors[None], arrays

    def _cpu_fallback(self, entry: _Entry, shapes: tuple[Shape, ...]) -> Executor:
        cause = f"no plan is for inputs of the shapes {[list(shape) for shape in shapes]}"
        if self._conditions.strict:
            raise UnseamError(f"{cause}, and strict forbids falling back. Add a bucket for them.")
        if self._spare is None:
            why = "the CPU fallback, for shapes that have no plan"
            spare = Partition(self._plan.original, "xnnpack", None, why)
            self._plan = replace(self._plan, partitions=[*self._plan.partitions, spare])
            self._spare = PartitionRunner(len(self._runners), spare, self._conditions)
            self._runners.append(self._spare)
        self._conditions.log.add(Event("shape", f"{cause}; such calls run on the CPU fallback"))
        last, graph = len(self._runners) - 1, entry.interface.graph
        schedule = whole_schedule(last, graph, entry.number, entry.number, None)
        return Executor(self._plan, schedule, self._runners)

    def _entry(self, signature: str | None) -> _Entry:
        for entry in self._entries:
            if signature is None or signature in entry.interface.keys:
                return entry
        hint = nearest_hint(str(signature), self.signatures)
        raise UnseamError(f"the model has no signature {signature!r}. {hint}")

    def _veto(self, policy: Policy) -> Callable[[str, Device], str | None]:
        model = ModelIdentity(self._plan.name, self._plan.original.digest)
        return lambda backend, device: policy.veto(backend, device, model)

    def _test(self) -> None:
        for _, interface, executors in self._entries if self._tests else ():
            for executor in executors.values():
                self_test(executor, interface.graph, self._conditions.settings, self._tolerance)

    def _end_trials(self) -> None:
        if self._conditions.trials:
            self._conditions.trials.close()

    def _check_open(self) -> None:
        if self._turns.are_over:
            raise UnseamError("the session is closed; load the model again.")


def _shapes(arrays: Sequence[Array]) -> tuple[Shape, ...]:
    return tuple(array.shape for array in arrays)
