"""When tensors are alive, counted in the steps that TFLite Micro's allocator counts.

A graph takes one step to receive its inputs and one for each op. An op that calls subgraphs lasts
through theirs, and what a subgraph holds is alive from its first call to its last.
"""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from unseam.errors import UnseamError
from unseam.ir import Graph, Op, Tensor
from unseam.ir.graph import called_graphs

_MOST_STEPS = 2**31 - 1


class Span(NamedTuple):
    start: int
    end: int  # the step after the last


class Lifetimes:
    """Of the tensors and ops that `roots` reach, when those graphs run one after another."""

    def __init__(self, roots: Sequence[Graph]) -> None:
        self.spans: dict[Tensor | Op, Span] = {}
        self.steps = 0
        callees = {
            graph: [callee for op in graph.ops for callee in op.subgraphs]
            for graph in called_graphs(roots)
        }
        callees_first = list(TopologicalSorter(callees).static_order())
        self._lengths: dict[Graph, int] = {}
        for graph in callees_first:
            self._lengths[graph] = 1 + graph.op_count + sum(map(self._length, callees[graph]))
        self._calls: dict[Graph, list[int]] = {graph: [] for graph in callees}
        for graph in roots:
            self._calls[graph].append(self.steps)
            self.steps += self._length(graph)
        if self.steps > _MOST_STEPS:
            raise UnseamError(f"the model's calls unfold to over {_MOST_STEPS:,} steps, the limit.")
        for graph in reversed(callees_first):
            for start in {min(self._calls[graph]), max(self._calls[graph])}:
                self._walk(graph, start)

    def _length(self, graph: Graph) -> int:
        return self._lengths[graph]

    def _walk(self, graph: Graph, start: int) -> None:
        step = start + 1
        for tensor in graph.inputs:
            self._extend(tensor, start, step)
        for op in graph.ops:
            begun, step = step, step + 1
            for callee in op.subgraphs:
                self._calls[callee].append(step)
                step += self._length(callee)
            self._extend(op, begun, step)
            for tensor in op.tensors:
                # One that is read and never written may be memory that a custom op keeps things in.
                is_unwritten = tensor.producer is None and tensor not in self.spans
                self._extend(tensor, 0 if is_unwritten else begun, step)
        for tensor in graph.outputs:
            self._extend(tensor, step - 1, step)

    def _extend(self, item: Tensor | Op, start: int, end: int) -> None:
        known = self.spans.get(item, Span(start, end))
        self.spans[item] = Span(min(known.start, start), max(known.end, end))
