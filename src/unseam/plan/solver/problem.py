"""A placement problem in numbers: units, the tensors between them, and prices."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from unseam.errors import UnseamError
from unseam.ir import Array, Op, Tensor
from unseam.plan.solver.memory import op_footprint
from unseam.plan.solver.split import Costs, Limits, Objective, Piece, Processor
from unseam.plan.solver.ties import Ties
from unseam.plan.solver.units import units


class Flow(NamedTuple):
    """A tensor that a seam would have to carry."""

    source: int | None  # None for an input of the graph
    readers: list[int]  # other than the source
    nbytes: int
    is_output: bool


class Block(NamedTuple):
    """A piece, in numbers."""

    processor: int
    units: list[int]


Layout: TypeAlias = list[Block]


class Problem:
    """Units are numbered in an order in which they can run. Prices are in the objective's unit."""

    def __init__(
        self, ties: Ties, processors: Sequence[Processor], limits: Limits, objective: Objective
    ) -> None:
        self.names = [processor.name for processor in processors]
        _check(processors, limits)
        self.units = units(ties)
        self.sizes = np.array([len(unit) for unit in self.units], int)
        self.flows = _flows(ties, self.units)
        followers: list[set[int]] = [set() for _ in self.units]
        for flow in self.flows:
            if flow.source is not None:
                followers[flow.source].update(flow.readers)
        self.after = [sorted(each) for each in followers]

        scale = np.array([processor.weight(objective) for processor in processors], float)
        self.launch = scale * [processor.launch_ms for processor in processors]
        self.per_byte_in = scale * [processor.in_ms_per_byte for processor in processors]
        self.per_byte_out = scale * [processor.out_ms_per_byte for processor in processors]
        rows = [_prices(unit, processors, limits, objective) for unit in self.units]
        self.compute: Array = np.array(rows, float).reshape(-1, len(processors))  # inf: refused

        self.cap = limits.max_partitions
        self.counted = np.array([name not in limits.exempt for name in self.names])
        self.least = np.where(self.counted, min(limits.min_size, len(ties.ops)), 0)
        self.memory = np.array([limits.memory.get(name, math.inf) for name in self.names], float)
        self.weights, self.working = np.zeros((2, len(self.units)))
        if limits.memory:
            for index, unit in enumerate(self.units):
                stored, computed = zip(*(op_footprint(ties, op) for op in unit), strict=True)
                self.weights[index], self.working[index] = sum(stored), max(computed)
            self._refuse_oversized()

    def _refuse_oversized(self) -> None:
        needs = self.weights + self.working
        self.compute[needs[:, None] > self.memory] = math.inf
        if (homeless := np.flatnonzero(~self.allowed.any(axis=1))).size:
            raise UnseamError(
                f"{describe(self.units[homeless[0]][0])} needs {needs[homeless[0]]:,.0f} bytes, "
                "which is over the memory limit wherever it may run."
            )

    @property
    def allowed(self) -> Array:
        return np.isfinite(self.compute)

    def costs(self, layout: Layout) -> Costs:
        return Costs(*map(sum, zip(*self.each(layout), strict=True)))

    def each(self, layout: Layout) -> list[Costs]:
        """What each block costs."""
        block_of = {unit: index for index, block in enumerate(layout) for unit in block.units}
        read, written = [0] * len(layout), [0] * len(layout)
        for flow in self.flows:
            source = -1 if flow.source is None else block_of[flow.source]
            others = {block_of[reader] for reader in flow.readers} - {source}
            for other in others:
                read[other] += flow.nbytes
            if source >= 0 and (others or flow.is_output):
                written[source] += flow.nbytes
        return [
            Costs(
                float(self.compute[members, home].sum()),
                float(self.launch[home]),
                float(self.per_byte_in[home] * bytes_in + self.per_byte_out[home] * bytes_out),
            )
            for (home, members), bytes_in, bytes_out in zip(layout, read, written, strict=True)
        ]

    def overfull(self, layout: Layout) -> list[int]:
        """The processors whose memory limit the layout breaks."""
        homes = self.homes(layout)
        return [
            index
            for index, limit in enumerate(self.memory)
            if self.weights[homes == index].sum() + self.working[homes == index].max(initial=0)
            > limit
        ]

    def permits(self, layout: Layout) -> bool:
        counted = sum(self.counted[block.processor] for block in layout)
        return (
            (self.cap is None or counted <= self.cap)
            and all(self.sizes[b.units].sum() >= self.least[b.processor] for b in layout)
            and all(np.isfinite(self.compute[b.units, b.processor]).all() for b in layout)
            and not self.overfull(layout)
        )

    def homes(self, layout: Layout) -> Array:
        """Each unit's processor."""
        homes = np.zeros(len(self.units), int)
        for block in layout:
            homes[block.units] = block.processor
        return homes

    def pieces(self, layout: Layout) -> list[Piece]:
        return [Piece(self.names[block.processor], self._ops(block)) for block in layout]

    def _ops(self, block: Block) -> list[Op]:
        ops = (op for unit in block.units for op in self.units[unit])
        return sorted(ops, key=lambda op: op.position)


def merged(blocks: Sequence[Block]) -> Layout:
    """Neighbours on one processor become one block, which never costs more or breaks a limit."""
    layout: Layout = []
    for block in blocks:
        if layout and layout[-1].processor == block.processor:
            layout[-1].units.extend(block.units)
        elif block.units:
            layout.append(Block(block.processor, list(block.units)))
    return layout


def describe(op: Op) -> str:
    return f"#{op.graph.ops.index(op)} {op.label}" if op.graph else op.label


def _check(processors: Sequence[Processor], limits: Limits) -> None:
    names = [processor.name for processor in processors]
    if not names or len(set(names)) < len(names):
        raise UnseamError("a plan needs at least one back end, and each of them once.")
    for op, name in limits.pins.items():
        if name not in names:
            raise UnseamError(
                f"{describe(op)} is pinned to {name}, which is not one of {', '.join(names)}."
            )
    for p in processors:
        prices = [p.launch_ms, p.in_ms_per_byte, p.out_ms_per_byte, p.power, *p.op_ms.values()]
        if not all(0 <= price < math.inf for price in prices):
            raise UnseamError(f"a price of {p.name} is negative or not finite.")


def _prices(
    unit: list[Op], processors: Sequence[Processor], limits: Limits, objective: Objective
) -> list[float]:
    able = [p for p in processors if all(op in p.op_ms for op in unit)]
    if not able:
        for op in unit:
            if not any(op in p.op_ms for p in processors):
                names = ", ".join(p.name for p in processors)
                raise UnseamError(f"none of the back ends ({names}) can run {describe(op)}.")
        raise UnseamError(
            f"{len(unit)} ops from {describe(unit[0])} on must stay together, "
            "and no one back end can run them all."
        )
    for op in unit:
        if (pin := limits.pins.get(op)) and not (able := [p for p in able if p.name == pin]):
            also = " with the ops that must stay beside it" if len(unit) > 1 else ""
            raise UnseamError(f"{describe(op)} is pinned to {pin}, where it cannot run{also}.")
    prices = {p.name: p.weight(objective) * sum(p.op_ms[op] for op in unit) for p in able}
    return [prices.get(p.name, math.inf) for p in processors]


def _flows(ties: Ties, groups: list[list[Op]]) -> list[Flow]:
    unit_of: dict[Op | None, int] = {op: i for i, unit in enumerate(groups) for op in unit}
    readers: dict[Tensor, set[int]] = {t: set() for t in ties.graph.outputs if t.producer}
    for op in ties.ops:
        for tensor in filter(ties.flows, op.inputs):
            readers.setdefault(tensor, set()).add(unit_of[op])
    flows = []
    for tensor, reading in readers.items():
        source = unit_of.get(tensor.producer)
        others = sorted(unit for unit in reading if unit != source)
        if others or tensor in ties.outputs:
            flows.append(Flow(source, others, tensor.nbytes, tensor in ties.outputs))
    return flows
