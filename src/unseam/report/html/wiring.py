"""A model's ops and tensors, numbered for the page."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from unseam.ir import ABSENT, Graph, Model, Op, Tensor
from unseam.ir.source_layers import source_layer
from unseam.ir.values import is_weight_unpacking
from unseam.partition.summary import op_refs
from unseam.report.html.document import visible
from unseam.report.html.folding import Span
from unseam.report.wording import printable, size

_Item = TypeVar("_Item", bound=Hashable)


class Numbering(Generic[_Item], dict[_Item, int]):
    """Gives each new key the next number, so that the page holds a repeated thing once."""

    def __missing__(self, key: _Item) -> int:
        self[key] = len(self)
        return self[key]


class Wiring:
    """Ops are numbered across the subgraphs, in the order in which they are drawn."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.refs = op_refs(model)
        self.ops: list[Op] = []
        self.spans: list[Span] = []  # of each subgraph
        self.tensors: Numbering[Tensor] = Numbering()
        for graph in model.graphs:
            self.spans.append(Span(len(self.ops), len(self.ops) + graph.op_count))
            self.ops += _drawing_order(graph)
            for tensor in [*graph.declared, *graph.tensors()]:
                self.tensors.setdefault(tensor, len(self.tensors))
        self.numbers = {op: number for number, op in enumerate(self.ops)}
        self.graph_inputs = {t for graph in model.graphs for t in graph.inputs if t is not ABSENT}
        self.graph_outputs = {tensor for graph in model.graphs for tensor in graph.outputs}
        self.last_reader = {t: number for number, op in enumerate(self.ops) for t in op.inputs}

    @cached_property
    def live_tensors(self) -> NDArray[np.intp]:
        """For each op, how many tensors are written before it and read by it or later."""
        changes = [0] * (len(self.ops) + 1)
        for tensor, last in self.last_reader.items():
            if tensor.producer and (first := self.numbers[tensor.producer]) < last:
                changes[first + 1] += 1
                changes[last + 1] -= 1
        return np.cumsum(changes, dtype=np.intp)

    def names(self) -> list[str]:
        return [tensor.name for tensor in self.tensors]

    def data(self) -> dict[str, Any]:
        """For the script, which reads the tensors' names from the page's text."""
        texts: Numbering[str] = Numbering()
        forms: Numbering[tuple[str, str, str]] = Numbering()
        graphs = {graph: number for number, graph in enumerate(self.model.graphs)}

        def row(op: Op) -> list[Any]:
            ref, layer = self.refs[op], source_layer(op)
            operands = [
                [self.tensors[tensor] for tensor in side if tensor is not ABSENT]
                for side in (op.inputs, op.outputs)
            ]
            calls = [graphs[graph] for graph in op.subgraphs]
            return [texts[ref.type], ref.subgraph, ref.index, texts[layer], *operands, calls]

        ops = list(map(row, self.ops))
        tensors = [forms[_form(tensor)] for tensor in self.tensors]
        return {
            "ops": ops,
            "tensors": tensors,
            "texts": list(map(visible, texts)),
            "forms": list(forms),
            "subgraphs": [printable(graph.name, 80) for graph in self.model.graphs],
        }


def _drawing_order(graph: Graph) -> Iterator[Op]:
    """The file's, except that weights are unpacked just before the first op that reads them."""
    waiting: dict[Op | None, Op] = {}

    def with_its_weights(op: Op) -> Iterator[Op]:
        for tensor in op.inputs:
            chain, source = [], tensor.producer
            while unpacking := waiting.pop(source, None):
                chain.append(unpacking)
                source = unpacking.inputs[0].producer
            yield from reversed(chain)
        yield op

    for op in graph.ops:
        if op.inputs and is_weight_unpacking(op):
            waiting[op] = op
        else:
            yield from with_its_weights(op)
    yield from waiting.values()


def _form(tensor: Tensor) -> tuple[str, str, str]:
    sizes = ("?" if each < 0 else str(each) for each in tensor.signature or tensor.shape)
    shape = "\N{MULTIPLICATION SIGN}".join(sizes) or "scalar"
    return str(tensor.dtype), shape, size(tensor.nbytes) + ", constant" * tensor.is_constant
