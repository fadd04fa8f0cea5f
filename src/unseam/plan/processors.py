"""Back ends' prices for a graph: estimated from a device profile, or measured on this machine."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

from unseam.cost import Kernel, op_nanoseconds
from unseam.execute.cache import Cache
from unseam.execute.engines import get_backend
from unseam.execute.interface import Backend, Device, Part, Settings
from unseam.ir import Graph, Model, Op
from unseam.ir.graph import called_graphs
from unseam.partition.latency import Workload
from unseam.plan.eligibility import as_first, refusals
from unseam.plan.op_times import measure
from unseam.plan.solver import Processor
from unseam.profiles import Profile, default_profile
from unseam.profiles.work import accelerator_work, cpu_work
from unseam.targets import get_target

_CACHE_FORMAT = 1
# Judgements. A profile knows only LiteRT's CPU paths, so another CPU engine gets their figures and
# a dearer call: on an estimate it is chosen only where they cannot be.
_LITERT_CALL_MS, _OTHER_CALL_MS = 0.005, 0.05


def estimated(
    model: Model, graph: Graph, devices: Mapping[str, Device | None], profile: Profile
) -> list[Processor]:
    """`devices` has each back end by name, with None for one that is not on this machine.

    A software device is left out, and so is an accelerator for which the profile has no figures.
    """
    workload = Workload(as_first(model, graph))
    processors = []
    for name, device in devices.items():
        backend = get_backend(name)
        if not (device and device.software) and (
            processor := _estimate(workload, backend, device, profile)
        ):
            processors.append(_without(processor, refusals(model, graph, backend)))
    return processors


def measured(
    model: Model,
    graph: Graph,
    devices: Mapping[str, Device],
    settings: Settings,
    cache: Cache,
    seconds: float = 5,
) -> list[Processor]:
    """Times blocks of ops for about `seconds` in all, unless the cache has them.

    Within a block, time is shared out by estimate. A back end that runs nothing is left out.
    """
    ops, digest = graph.ops, Part.of(model).digest
    shared = ["op times", _CACHE_FORMAT, digest, model.graphs.index(graph), settings.threads]
    keys = {name: [*shared, dict(settings.options), name, each] for name, each in devices.items()}
    found = {
        name: _decoded(name, stored, ops) for name in devices if (stored := cache.get(keys[name]))
    }
    if missing := [get_backend(name) for name in devices if name not in found]:
        workload = Workload(as_first(model, graph))
        guess = _each_op(workload, lambda op: op_nanoseconds(op, workload.kernels[op]))
        for processor in measure(model, graph, missing, guess, settings, seconds):
            found[processor.name] = processor
            cache.put(keys[processor.name], _encoded(processor, ops))
    return [
        replace(found[name], power=relative_power(name), target=get_backend(name).target)
        for name in devices
        if name in found
    ]


def relative_power(name: str, profile: Profile | None = None) -> float:
    """A back end's, where the CPU's is 1: from the profile, or else its target's usual one."""
    target = get_backend(name).target or name
    chips = (each.accelerator(target) for each in (profile, default_profile(target)) if each)
    return next((chip.relative_power for chip in chips if chip and chip.relative_power), 1)


def has_figures(backend: Backend, device: Device | None, profile: Profile) -> bool:
    on_cpu = backend.keeps_state or backend.name == "openvino" or (device and device.kind == "cpu")
    return bool(on_cpu or profile.accelerator(backend.target or backend.name))


def _estimate(
    workload: Workload, backend: Backend, device: Device | None, profile: Profile
) -> Processor | None:
    name, target = backend.name, backend.target
    if chip := profile.accelerator(target or name):
        prices = _each_op(workload, lambda op: chip.milliseconds(accelerator_work(op)))
        copy = chip.copy_ms(1, 0 if target and get_target(target).integers else 1)
        power = relative_power(name, profile)
        return Processor(name, prices, 2 * chip.sync_ms, copy, copy, power, target=target)
    if not has_figures(backend, device, profile):
        return None

    def on_cpu(op: Op) -> float:
        kernel = Kernel.BUILTIN if name == "builtin" else workload.kernels[op]
        return profile.cpu.milliseconds(cpu_work(op, kernel))

    launch = _LITERT_CALL_MS if backend.trusted else _OTHER_CALL_MS
    copy = 1e-6 / profile.cpu.memory_gbps
    return Processor(name, _each_op(workload, on_cpu), launch, copy, target=target)


def _each_op(workload: Workload, price: Callable[[Op], float]) -> dict[Op, float]:
    """An op that calls subgraphs pays for them, as often as they are expected to run."""
    graph = workload.model.graphs[0]
    inner = {g: n * sum(map(price, g.ops)) for g, n in workload.runs.items() if g is not graph}
    return {
        op: price(op) + sum(inner.get(callee, 0) for callee in called_graphs(op.subgraphs))
        for op in graph.ops
    }


def _without(processor: Processor, refused: Mapping[Op, str]) -> Processor:
    return replace(
        processor, op_ms={o: ms for o, ms in processor.op_ms.items() if o not in refused}
    )


def _encoded(processor: Processor, ops: list[Op]) -> bytes:
    seams = [processor.launch_ms, processor.in_ms_per_byte, processor.out_ms_per_byte]
    return json.dumps([[processor.op_ms.get(op) for op in ops], *seams]).encode()


def _decoded(name: str, stored: bytes, ops: list[Op]) -> Processor:
    times, launch, per_byte_in, per_byte_out = json.loads(stored)
    prices = {op: ms for op, ms in zip(ops, times, strict=True) if ms is not None}
    return Processor(name, prices, launch, per_byte_in, per_byte_out, measured=True)
