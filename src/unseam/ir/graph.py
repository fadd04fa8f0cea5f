"""Ops, graphs and models. Objects refer to objects; indexes exist only in the file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from unseam.ir.declaration import DECLARED
from unseam.ir.dtypes import DType
from unseam.ir.tensor import Buffer, Tensor

ABSENT = Tensor("", DType.FLOAT32, ())
"""Stands for an optional operand that is left out. Compare with `is`."""

_POSITION_GAP = 2**256


class Origin(NamedTuple):
    """Where an op stood in the file that was read."""

    subgraph: int
    op: int


@dataclass(eq=False, slots=True, repr=False)
class Op:
    """One operator. `type` is LiteRT's builtin name; `options` holds every option of that type.

    `op["axis"]` is the input that `ir.ops` declares under that name.
    Options that refer to subgraphs hold `Graph` objects. While an op is in a graph, change its
    operands only through that graph.
    """

    type: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    options: dict[str, Any] = field(default_factory=dict)
    version: int = 1
    custom_code: str | None = None
    custom_options: Buffer | None = None
    intermediates: tuple[Tensor, ...] = ()
    origins: frozenset[Origin] = frozenset()
    residue: dict[str, Any] = field(default_factory=dict)
    graph: Graph | None = field(default=None, init=False)
    previous: Op | None = field(default=None, init=False)
    next: Op | None = field(default=None, init=False)
    position: int = field(default=0, init=False)  # rises along the graph; only for comparing

    def __repr__(self) -> str:
        return f"<{self.label} {self.inputs} -> {self.outputs}>"

    @property
    def label(self) -> str:
        """The builtin name, or a custom op's own."""
        return (self.custom_code or "CUSTOM") if self.type == "CUSTOM" else self.type

    def __getitem__(self, name: str) -> Tensor:
        return self.inputs[DECLARED[self.type].positions[name]]

    def get(self, name: str) -> Tensor | None:
        """An input by name, unless it is left out or ops of this type have none."""
        position = DECLARED[self.type].positions.get(name)
        return None if position is None else self.optional(position)

    @property
    def data(self) -> Tensor:
        """The input whose elements the op works on, as opposed to axes, sizes or conditions."""
        return self.inputs[DECLARED[self.type].positions["data"]]

    @property
    def weights(self) -> Tensor:
        return self.inputs[DECLARED[self.type].positions["weights"]]

    @property
    def bias(self) -> Tensor | None:
        return self.get("bias")

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def tensors(self) -> list[Tensor]:
        """Every input and output that is present."""
        return [tensor for tensor in self.inputs + self.outputs if tensor is not ABSENT]

    @property
    def activation(self) -> str:
        """The fused activation, "NONE" for ops that cannot have one."""
        return str(self.options.get("fused_activation_function", "NONE"))

    @property
    def subgraphs(self) -> list[Graph]:
        found: list[Graph] = []
        for value in self.options.values():
            if type(value) is Graph:
                found.append(value)
            elif type(value) is tuple and value and type(value[0]) is Graph:
                found += value
        return found

    @property
    def is_flex(self) -> bool:
        return self.type == "CUSTOM" and self.label.startswith("Flex")

    def optional(self, position: int) -> Tensor | None:
        """An input that may be left out, by -1 or by a short operand list."""
        present = position < len(self.inputs) and self.inputs[position] is not ABSENT
        return self.inputs[position] if present else None

    def inputs_with(self, **named: Tensor | None) -> list[Tensor]:
        """The inputs with some of them replaced. None drops one, and all that follow it."""
        inputs, positions = list(self.inputs), DECLARED[self.type].positions
        for name, tensor in named.items():
            at = positions[name]
            inputs[at:] = [tensor, *inputs[at + 1 :]] if tensor else []
        return inputs

    def copy(self, inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> Op:
        """The same operator on other tensors, in no graph."""
        return Op(
            self.type, tuple(inputs), tuple(outputs), dict(self.options), self.version,
            self.custom_code, self.custom_options, self.intermediates, self.origins, self.residue,
        )  # fmt: skip


class Graph:
    """Ops in execution order. A linked list, so that an edit costs the same at any size."""

    def __init__(
        self,
        inputs: Iterable[Tensor] = (),
        outputs: Iterable[Tensor] = (),
        ops: Iterable[Op] = (),
        name: str = "",
    ) -> None:
        self.name = name
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.declared: list[Tensor] = []  # the file's tensors in its order, used or not
        self.residue: dict[str, Any] = {}
        self._first: Op | None = None
        self._last: Op | None = None
        self._length = 0
        for op in ops:
            self.insert(op)
        self.edited = False

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}, {self._length} ops>"

    @property
    def ops(self) -> list[Op]:
        """A snapshot, which stays valid while the graph is edited."""
        ops, op = [], self._first
        while op is not None:
            ops.append(op)
            op = op.next
        return ops

    @property
    def op_count(self) -> int:
        return self._length

    def tensors(self) -> list[Tensor]:
        """Every tensor in use, including those that only hold another's scales."""
        found = dict.fromkeys(self.inputs)
        for op in self.ops:
            found.update(dict.fromkeys(op.inputs + op.outputs + op.intermediates))
        found.update(dict.fromkeys(self.outputs))
        found.pop(ABSENT, None)
        tensors = list(found)
        for tensor in tensors:
            if tensor.quantization and tensor.quantization.scheme:
                for holder in tensor.quantization.tensors:
                    if holder not in found:
                        found[holder] = None
                        tensors.append(holder)
        return tensors

    def insert(self, op: Op, before: Op | None = None) -> None:
        """Add `op` ahead of `before`, or at the end."""
        op.graph, op.next = self, before
        op.previous = before.previous if before else self._last
        self._link(op.previous, op)
        self._link(op, before)
        self._length += 1
        self._place(op)
        self._connect(op)

    def remove(self, op: Op) -> None:
        self._link(op.previous, op.next)
        op.graph = op.previous = op.next = None
        self._length -= 1
        self._disconnect(op)

    def rewire(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._disconnect(op)
        op.inputs, op.outputs = tuple(inputs), tuple(outputs)
        self._connect(op)

    def _place(self, op: Op) -> None:
        start = op.previous.position if op.previous else 0
        # Patches are inserted first op to last, so most of the gap is left for what follows.
        step = (op.next.position - start) >> 6 if op.next else _POSITION_GAP
        op.position = start + step
        if not step:
            for number, each in enumerate(self.ops, 1):
                each.position = number * _POSITION_GAP

    def _link(self, left: Op | None, right: Op | None) -> None:
        if left:
            left.next = right
        else:
            self._first = right
        if right:
            right.previous = left
        else:
            self._last = left

    def _connect(self, op: Op) -> None:
        self.edited = True
        for tensor in op.inputs:
            if tensor is not ABSENT:
                tensor.consumers[op] = None
        for tensor in op.outputs:
            if tensor is not ABSENT:
                tensor.producer = op

    def _disconnect(self, op: Op) -> None:
        self.edited = True
        for tensor in op.inputs:
            tensor.consumers.pop(op, None)
        for tensor in op.outputs:
            if tensor.producer is op:
                tensor.producer = None


@dataclass(eq=False, slots=True)
class Signature:
    """A named entry point."""

    key: str
    graph: Graph
    inputs: list[tuple[str, Tensor]]
    outputs: list[tuple[str, Tensor]]
    residue: dict[str, Any] = field(default_factory=dict)


class Metadata(NamedTuple):
    name: str
    buffer: Buffer


@dataclass(eq=False, slots=True)
class Model:
    """Graphs, the first of which is the default entry point, and all else that the file holds."""

    graphs: list[Graph]
    signatures: list[Signature] = field(default_factory=list)
    metadata: list[Metadata] = field(default_factory=list)
    control_edges: list[tuple[Origin, Origin]] | None = None  # orderings beyond the data flow
    trailer: memoryview | None = None  # what follows the model: usually a zip of label files
    source: memoryview | None = None  # the bytes that were read
    path: Path | None = None  # and the file that they came from
    in_litertlm: bool = False
    unknown_fields: list[str] = field(default_factory=list)  # from a newer schema; edits lose them
    residue: dict[str, Any] = field(default_factory=dict)
    label: str | None = None  # in place of a path, for one that was read from a container

    @property
    def edited(self) -> bool:
        return self.source is None or any(graph.edited for graph in self.graphs)

    @property
    def entry_graphs(self) -> list[Graph]:
        """The graphs that a user can call."""
        return list(dict.fromkeys([self.graphs[0], *(s.graph for s in self.signatures)]))

    @property
    def is_for_litert_lm(self) -> bool:
        """Whether it came out of a `.litertlm`, or has the signatures that LiteRT-LM calls."""
        keys = [signature.key for signature in self.signatures]
        has_both = all(any(key.startswith(word) for key in keys) for word in ("prefill", "decode"))
        return self.in_litertlm or has_both

    @property
    def has_state(self) -> bool:
        """Whether one call can leave something behind for the next."""
        tensors = (tensor for op in self.ops() for tensor in op.tensors)
        return any(tensor.is_variable or tensor.dtype is DType.RESOURCE for tensor in tensors)

    def live_graphs(self) -> list[Graph]:
        """The graphs that can run, in the model's order; then any that a rewrite has brought in."""
        live = dict.fromkeys(called_graphs(self.entry_graphs))
        return list(dict.fromkeys(graph for graph in self.graphs if graph in live) | live)

    def callees(self) -> frozenset[Graph]:
        """The graphs that an op calls, and so may run any number of times in one call."""
        calls = (op for graph in self.live_graphs() for op in graph.ops)
        return frozenset(callee for op in calls for callee in op.subgraphs)

    def ops(self) -> Iterator[Op]:
        for graph in self.graphs:
            yield from graph.ops


def called_graphs(roots: Iterable[Graph]) -> list[Graph]:
    """`roots`, then every graph that they call, directly or not."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for graph in found:
        for op in graph.ops:
            for callee in op.subgraphs:
                if callee not in seen:
                    seen.add(callee)
                    found.append(callee)
    return found


def has_side_effect(op: Op) -> bool:
    """LiteRT's own test, by which it keeps such ops in their order."""
    types = [tensor.dtype for tensor in op.inputs + op.outputs]
    return op.type in ("IF", "WHILE", "CALL_ONCE") or DType.RESOURCE in types


def ordering_constraints(
    graph: Graph, control_edges: list[tuple[Origin, Origin]] | None
) -> list[tuple[Op, Op]]:
    """Pairs of ops that must run in order though no tensor says so, as LiteRT finds them.

    They are the model's `control_edges` if it has them, applied to the ops that now stand for each
    end; otherwise a chain through the ops with side effects.
    """
    ops = graph.ops
    if control_edges is None:
        return list(pairwise(filter(has_side_effect, ops)))
    first = {origin: i for i, op in reversed(list(enumerate(ops))) for origin in op.origins}
    last = {origin: i for i, op in enumerate(ops) for origin in op.origins}
    spans = [(last.get(a, len(ops)), first.get(b, -1)) for a, b in control_edges]
    return [(ops[start], ops[end]) for start, end in spans if start < end]
