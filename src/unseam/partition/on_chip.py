"""What an accelerator's own memory holds of a placement, and what it must fetch from outside."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from unseam.cost.footprint import lifetimes
from unseam.ir import ABSENT, Op, Tensor
from unseam.ir.values import is_weight_unpacking
from unseam.partition.plan import GraphPlan, Plan
from unseam.profiles import Accelerator
from unseam.targets import Target
from unseam.targets.target import OnChip


class MemoryUse(NamedTuple):
    weights: int  # of every partition, since they share the memory
    peak_activations: int  # in any one partition
    off_chip_weights: int
    spilled: list[Tensor]  # the largest first
    traffic: int  # to and from the outside, in one call


def on_chip_memory(target: Target, accelerator: Accelerator | None) -> OnChip | None:
    if accelerator is None or accelerator.on_chip_bytes is None:
        return target.on_chip
    holds = target.on_chip.holds if target.on_chip else "activations"
    return OnChip(int(accelerator.on_chip_bytes), holds)


def memory_use(plan: Plan, memory: OnChip) -> MemoryUse:
    ops = [op for graph in plan.graphs.values() for op in graph.delegated]
    stored = {t.external or t.buffer: t.nbytes for op in ops for t in op.inputs if t.is_constant}
    weights, peak, spilled, traffic = sum(stored.values()), 0, [], 0
    for partition, inputs, outputs in (p for g in plan.graphs.values() for p in _partitions(g)):
        peak = max(peak, _fill(partition, inputs, outputs, math.inf)[0])
        if memory.holds == "activations":
            inside = set(partition)
            for tensor in _fill(partition, inputs, outputs, memory.bytes)[1]:
                spilled.append(tensor)
                uses = (tensor.producer in inside) + len(inside.intersection(tensor.consumers))
                traffic += uses * tensor.nbytes
    outside = max(weights - memory.bytes, 0) if memory.holds == "weights" else weights
    spilled = sorted(dict.fromkeys(spilled), key=lambda tensor: -tensor.nbytes)
    return MemoryUse(weights, peak, outside, spilled, traffic + outside)


def _partitions(plan: GraphPlan) -> Iterator[tuple[list[Op], list[Tensor], set[Tensor]]]:
    """The ops of each, and the computed tensors that it reads from and leaves for other ops."""
    results = set(plan.graph.outputs)
    for ops in plan.partitions:
        inside = set(ops)
        inputs = [
            tensor
            for tensor in dict.fromkeys(t for op in ops for t in op.inputs)
            if tensor.producer not in inside and is_activation(tensor)
        ]
        written = (tensor for op in ops for tensor in op.outputs)
        yield ops, inputs, {t for t in written if t in results or not inside >= set(t.consumers)}


def is_activation(tensor: Tensor) -> bool:
    if tensor.producer:
        return not is_weight_unpacking(tensor.producer)
    return tensor is not ABSENT and not tensor.is_constant


def _fill(
    ops: list[Op], inputs: list[Tensor], outputs: set[Tensor], limit: float
) -> tuple[int, list[Tensor]]:
    """The peak, and the tensors that go outside: the largest ones, whenever the rest do not fit."""
    held: dict[Tensor, int] = {}
    peak, current, spilled = 0, 0, []
    for born, dead in lifetimes(ops, inputs, outputs):
        held.update((tensor, tensor.nbytes) for tensor in born)
        current += sum(tensor.nbytes for tensor in born)
        while current > limit and held:
            spilled.append(max(held, key=held.__getitem__))
            current -= held.pop(spilled[-1])
        peak = max(peak, current)
        current -= sum(held.pop(tensor, 0) for tensor in dead)
    return peak, spilled
