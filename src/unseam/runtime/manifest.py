"""A plan as JSON, and back. Whatever is read is checked before anything runs by it."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any, TypeVar

from unseam._version import __version__
from unseam.errors import UnseamError
from unseam.execute.interface import Device, Part
from unseam.ir import Shape, Tensor
from unseam.ir.validate import MAX_ELEMENTS
from unseam.runtime.buffers import arena_faults
from unseam.runtime.execution_plan import (
    MOST_THREADS,
    Arena,
    ExecutionPlan,
    Partition,
    Schedule,
    Step,
)

FORMAT = 1

T = TypeVar("T")


class Damaged(Exception):
    """The message says what is wrong with the bundle."""


def to_manifest(plan: ExecutionPlan, store: Callable[[Part, str], str]) -> dict[str, Any]:
    """`store` keeps a file under a name with the given suffix, and returns the name."""
    return {
        "format": FORMAT,
        "unseam": __version__,
        "name": plan.name,
        "original": store(plan.original, ".tflite"),
        "threads": plan.threads,
        "pad": plan.pad,
        "partitions": [
            {
                "model": store(each.part, ".tflite"),
                "backend": each.backend,
                "device": each.device and asdict(each.device),
                "why": each.why,
                "artefact": store(Part(each.artefact), ".bin") if each.artefact else None,
            }
            for each in plan.partitions
        ],
        "schedules": [
            {
                "entry": each.entry,
                "shapes": each.shapes,
                "stages": [[step._asdict() for step in stage] for stage in each.stages],
                "outputs": each.outputs,
                "arenas": [
                    asdict(arena) | {"offsets": list(arena.offsets.items())}
                    for arena in each.arenas
                ],
                "explanation": each.explanation,
            }
            for each in plan.schedules
        ],
    }


def from_manifest(manifest: dict[str, Any], fetch: Callable[[str], Part]) -> ExecutionPlan:
    plan = ExecutionPlan(
        _field(manifest, "name", str),
        fetch(_field(manifest, "original", str)),
        [_partition(each, fetch) for each in _list(manifest, "partitions", dict)],
        [_schedule(each) for each in _list(manifest, "schedules", dict)],
        _field(manifest, "threads", int),
        _field(manifest, "pad", bool),
    )
    try:
        fault = next(faults(plan), None)
    except UnseamError as error:
        fault = f"a model in it cannot be read ({str(error).rstrip('.')})"
    if fault:
        raise Damaged(fault)
    return plan


def _partition(fields: dict[str, Any], fetch: Callable[[str], Part]) -> Partition:
    device = artefact = None
    if fields.get("device") is not None:
        stated = _field(fields, "device", dict)
        texts: list[Any] = [
            _field(stated, key, str) for key in ("kind", "name", "version", "soc", "driver")
        ]
        kind, name, version, soc, driver = texts
        device = Device(kind, name, version, soc, driver, _field(stated, "software", bool))
    if fields.get("artefact") is not None:
        artefact = bytes(fetch(_field(fields, "artefact", str)).data)
    part, why = fetch(_field(fields, "model", str)), _field(fields, "why", str)
    return Partition(part, _field(fields, "backend", str), device, why, artefact)


def _schedule(fields: dict[str, Any]) -> Schedule:
    shapes = None
    if fields.get("shapes") is not None:
        shapes = tuple(_numbers(shape, "shapes") for shape in _list(fields, "shapes", list))
    return Schedule(
        _field(fields, "entry", int),
        shapes,
        [
            [_step(_checked(step, dict, "stages")) for step in stage]
            for stage in _list(fields, "stages", list)
        ],
        tuple(_list(fields, "outputs", int)),
        [_arena(each) for each in _list(fields, "arenas", dict)],
        _list(fields, "explanation", str),
    )


def _step(fields: dict[str, Any]) -> Step:
    inputs = tuple(_list(fields, "inputs", int))
    return Step(_field(fields, "partition", int), _field(fields, "entry", int), inputs)


def _arena(fields: dict[str, Any]) -> Arena:
    pairs = [_numbers(pair, "offsets") for pair in _list(fields, "offsets", list)]
    if any(len(pair) != 2 for pair in pairs):
        raise Damaged("its manifest has bad offsets")
    offsets = {pair[0]: pair[1] for pair in pairs}
    return Arena(_field(fields, "device", str), _field(fields, "size", int), offsets)


def _field(fields: dict[str, Any], key: str, kind: type[T]) -> T:
    return _checked(fields.get(key), kind, key)


def _list(fields: dict[str, Any], key: str, kind: type[T]) -> list[T]:
    return [_checked(item, kind, key) for item in _field(fields, key, list)]


def _numbers(items: list[Any], key: str) -> Shape:
    return tuple(_checked(item, int, key) for item in items)


def _checked(value: Any, kind: type[T], key: str) -> T:
    if type(value) is not kind or (isinstance(value, int) and not 0 <= value < 2**62):
        raise Damaged(f"its manifest has no valid {key!r}")
    return value


def faults(plan: ExecutionPlan) -> Iterator[str]:
    """Why the plan cannot be run as it stands. Later checks rest on the earlier ones."""
    entries = plan.original.model.entry_graphs
    if not 1 <= plan.threads <= MOST_THREADS:
        yield f"it asks for {plan.threads} threads"
    if {schedule.entry for schedule in plan.schedules} != set(range(len(entries))):
        yield "its plans are not for the model's signatures"
    used = {step.partition for schedule in plan.schedules for step in schedule.steps}
    if used != set(range(len(plan.partitions))):
        yield "its plans are not for its partitions"
    for schedule in plan.schedules:
        yield from _wiring_faults(plan, schedule)
        yield from (f"its memory plan is wrong ({f})" for f in arena_faults(plan, schedule))


def _wiring_faults(plan: ExecutionPlan, schedule: Schedule) -> Iterator[str]:
    graph, steps = plan.original.model.entry_graphs[schedule.entry], schedule.steps
    if not all(schedule.stages) or len({step.partition for step in steps}) != len(steps):
        yield "a plan has an empty stage, or calls a partition twice"
    for step in steps:
        if step.entry >= len(plan.partitions[step.partition].part.model.entry_graphs):
            yield "a plan calls a graph that is not there"
    if schedule.shapes is not None and (
        len(schedule.shapes) != len(graph.inputs)
        or not all(map(_takes, graph.inputs, schedule.shapes))
    ):
        yield "a bucket does not fit the model's inputs"
    slots = list(plan.slots(schedule))
    for number, stage in enumerate(schedule.stages):
        for step in stage:
            if any(slot >= len(slots) or slots[slot].stage >= number for slot in step.inputs):
                yield "a partition reads a value before it is written"
            given = [slots[slot].tensor for slot in step.inputs]
            if not _agree(given, plan.graph_of(step).inputs):
                yield "a partition is given values that it does not take"
    if any(slot >= len(slots) for slot in schedule.outputs):
        yield "an output is never written"
    if [slots[slot].tensor.dtype for slot in schedule.outputs] != [t.dtype for t in graph.outputs]:
        yield "a plan does not give the model's outputs"


def _takes(tensor: Tensor, shape: Shape) -> bool:
    declared = tensor.signature or tensor.shape
    return (
        len(shape) == len(declared)
        and all(own in (-1, size) for own, size in zip(declared, shape, strict=True))
        and tensor.like(shape).size <= MAX_ELEMENTS
    )


def _agree(given: list[Tensor], taken: list[Tensor]) -> bool:
    return len(given) == len(taken) and all(
        a.dtype is b.dtype and (a.is_dynamic or _takes(b, a.shape))
        for a, b in zip(given, taken, strict=True)
    )
