"""What the planner is given, and what it answers. Times are in milliseconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from unseam.errors import UnseamError
from unseam.ir import Op


class Objective(StrEnum):
    LATENCY = "latency"
    ENERGY = "energy"  # time multiplied by relative power, so always an estimate


@dataclass(frozen=True)
class Processor:
    """A back end's prices for one graph."""

    name: str
    op_ms: Mapping[Op, float]  # an op that is left out cannot go here
    launch_ms: float = 0  # for each piece
    in_ms_per_byte: float = 0  # of the tensors that a piece reads from outside itself
    out_ms_per_byte: float = 0  # of those that it hands on
    power: float = 1  # while it works, where the CPU's is 1
    measured: bool = False  # on this machine; else estimated
    target: str | None = None  # the rules that its pieces must pass once they are cut out

    def weight(self, objective: Objective) -> float:
        return self.power if objective is Objective.ENERGY else 1


@dataclass(frozen=True)
class Limits:
    """`memory` is in bytes by processor: the weights of each op, plus its largest op's tensors."""

    max_partitions: int | None = None
    min_size: int = 1  # in ops; a piece that is the whole graph is never too small
    pins: Mapping[Op, str] = field(default_factory=dict)
    memory: Mapping[str, int] = field(default_factory=dict)
    exempt: frozenset[str] = frozenset()  # processors that the cap and the minimum size leave out

    def __post_init__(self) -> None:
        if self.max_partitions is not None and self.max_partitions < 0:
            raise UnseamError(f"the partition cap cannot be {self.max_partitions}.")
        if self.min_size < 0:
            raise UnseamError(f"the minimum partition size cannot be {self.min_size}.")
        for name, limit in self.memory.items():
            if limit < 0:
                raise UnseamError(f"the memory limit of {name} cannot be {limit}.")


NO_LIMITS = Limits()


class Piece(NamedTuple):
    """`ops` keep the graph's order. Dead ops and those that prepare constants are in no piece."""

    processor: str
    ops: list[Op]


class Costs(NamedTuple):
    compute: float = 0
    launches: float = 0
    copies: float = 0

    @property
    def total(self) -> float:
        return self.compute + self.launches + self.copies


@dataclass(frozen=True)
class Split:
    """Pieces in an order in which they can run. A split that was not priced costs nothing."""

    pieces: list[Piece]
    costs: Costs = field(default_factory=Costs)
    bound: float = 0  # no split within the limits costs less
    overlap: float = 0  # the part of the cost that is saved if each stage's pieces run at once

    @property
    def cost(self) -> float:
        return self.costs.total

    @property
    def gap(self) -> float:
        """The share of the cost that a better split could save at most, from 0 to 1."""
        return max(1 - self.bound / self.cost, 0) if self.cost else 0
