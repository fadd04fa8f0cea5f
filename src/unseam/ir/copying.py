"""Copies of models, and small models cut out of large ones. Weights are shared, never copied."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from unseam.ir.graph import ABSENT, Graph, Model, Op, Signature, called_graphs
from unseam.ir.tensor import Tensor


class Copier:
    """Copies each tensor and graph once, and remembers which copy belongs to which."""

    def __init__(self) -> None:
        self.tensors: dict[Tensor, Tensor] = {ABSENT: ABSENT}
        self.graphs: dict[Graph, Graph] = {}

    def tensor(self, tensor: Tensor) -> Tensor:
        if (copy := self.tensors.get(tensor)) is None:
            copy = self.tensors[tensor] = tensor.copy()
            if tensor.quantization and tensor.quantization.scheme:
                details = {k: self._value(v) for k, v in tensor.quantization.details.items()}
                copy.quantization = replace(tensor.quantization, details=details)
        return copy

    def op(self, op: Op) -> Op:
        copy = op.copy(map(self.tensor, op.inputs), map(self.tensor, op.outputs))
        copy.intermediates = tuple(map(self.tensor, op.intermediates))
        if op.subgraphs:
            copy.options = {name: self._value(value) for name, value in op.options.items()}
        return copy

    def graph(self, graph: Graph) -> Graph:
        if (copy := self.graphs.get(graph)) is None:
            copy = self.graphs[graph] = Graph(
                map(self.tensor, graph.inputs),
                map(self.tensor, graph.outputs),
                map(self.op, graph.ops),
                graph.name,
            )
            copy.declared = list(map(self.tensor, graph.declared))
            copy.residue, copy.edited = graph.residue, graph.edited
        return copy

    def model(self, model: Model) -> Model:
        graphs = list(map(self.graph, model.graphs))
        signatures = [
            Signature(
                signature.key,
                self.graph(signature.graph),
                [(name, self.tensor(tensor)) for name, tensor in signature.inputs],
                [(name, self.tensor(tensor)) for name, tensor in signature.outputs],
                signature.residue,
            )
            for signature in model.signatures
        ]
        return replace(model, graphs=graphs, signatures=signatures, metadata=list(model.metadata))

    def _value(self, value: Any) -> Any:
        if isinstance(value, Graph):
            return self.graph(value)
        if isinstance(value, Tensor):
            return self.tensor(value)
        return tuple(map(self._value, value)) if type(value) is tuple else value


def copy_model(model: Model) -> Model:
    return Copier().model(model)


def entry_alone(model: Model, graph: Graph) -> Model:
    """A model of one entry graph, with its signature and all that it calls."""
    signatures = [signature for signature in model.signatures if signature.graph is graph]
    alone = copy_model(Model(called_graphs([graph]), signatures))
    for each in alone.graphs:
        each.edited = True
    return alone


def free_tensors(ops: Iterable[Op], outputs: Iterable[Tensor] = ()) -> list[Tensor]:
    """The run-time tensors that `ops` and `outputs` need from elsewhere."""
    ops = list(ops)
    produced = {tensor for op in ops for tensor in op.outputs} | {ABSENT}
    needed = dict.fromkeys([*(tensor for op in ops for tensor in op.inputs), *outputs])
    return [
        tensor
        for tensor in needed
        if tensor not in produced and not (tensor.is_constant or tensor.is_variable) and tensor.size
    ]


def extract(
    ops: Sequence[Op], outputs: Sequence[Tensor], inputs: Sequence[Tensor] | None = None
) -> Model:
    """A model that runs only `ops`, in their order. Its inputs default to their free tensors."""
    copier = Copier()
    graph = Graph(
        map(copier.tensor, free_tensors(ops, outputs) if inputs is None else inputs),
        map(copier.tensor, outputs),
        map(copier.op, ops),
    )
    return Model(called_graphs([graph]))


def ancestors(graph: Graph, tensors: Iterable[Tensor]) -> list[Op]:
    """The ops that `tensors` depend on, in execution order."""
    needed, kept = set(tensors), []
    for op in reversed(graph.ops):
        if not needed.isdisjoint(op.outputs):
            needed.update(op.inputs)
            kept.append(op)
    return kept[::-1]
