"""A WebNN graph as the builder records it: validated, with every default filled in."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from unseam.ir import Array, Shape


@dataclass(eq=False)
class Value:
    """An operand. Its type is spelt as in the specification, as in "float16" or "uint4"."""

    data_type: str
    shape: Shape
    name: str | None = None  # of a graph input
    constant: Array | None = None  # in `shape`; 4-bit types hold one element per int8 or uint8
    producer: Node | None = None


@dataclass(eq=False)
class Node:
    """One builder call.

    `op` is the specification's name, as in "convTranspose2d". `inputs` are the positional operands
    in its order. `options` holds the other positional arguments and every member of the options
    dictionary, under the specification's names in snake case. An operand among them is a `Value`,
    or None if left out. Sequences are tuples, and enumerations are the specification's strings.
    Defaults that depend on shapes (axes, permutation, window, steps' activations) are resolved.
    """

    op: str
    inputs: tuple[Value, ...]
    options: dict[str, Any]
    outputs: tuple[Value, ...] = field(default=())
    label: str = ""

    @property
    def operands(self) -> list[Value]:
        """All that it reads, those among the options too."""
        return [*self.inputs, *(v for v in self.options.values() if isinstance(v, Value))]


def in_order(outputs: Iterable[Value]) -> list[Node]:
    """The nodes that the outputs need, each after those it reads. A graph may be very deep."""
    ordered: dict[Node, None] = {}
    pending = [value.producer for value in outputs if value.producer][::-1]
    while pending:
        makers = [value.producer for value in pending[-1].operands]
        if waiting := [node for node in makers if node and node not in ordered]:
            pending += reversed(waiting)
        else:
            ordered[pending.pop()] = None
    return list(ordered)
