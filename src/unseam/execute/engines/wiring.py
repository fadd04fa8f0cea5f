"""An entry graph in the plain form that compiling engines get right, and the way back from it.

They drop or leave unfilled an output that is listed twice, is an input, or is a constant.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from unseam.execute.interface import BackendError, Part
from unseam.ir import Array, Graph, Tensor
from unseam.ir.copying import ancestors, extract


class Wiring:
    """`inputs` are those that are read, and `outputs` those that are computed, each once."""

    def __init__(self, whole: Part, graph: Graph) -> None:
        self._whole, self._graph = whole, graph
        self.outputs = [t for t in dict.fromkeys(graph.outputs) if t.producer]
        self.ops = ancestors(graph, self.outputs)
        read = {tensor for op in self.ops for tensor in op.inputs}
        self.inputs = [tensor for tensor in dict.fromkeys(graph.inputs) if tensor in read]
        self.is_direct = self.inputs == graph.inputs and self.outputs == graph.outputs
        self._input_positions = list(map(graph.inputs.index, self.inputs))
        self._output_positions = list(map(graph.outputs.index, self.outputs))
        self._stored = {
            tensor: _stored(tensor)
            for tensor in graph.outputs
            if not tensor.producer and tensor not in graph.inputs
        }

    @cached_property
    def _is_plain(self) -> bool:
        model, ends = self._whole.model, self.inputs + self.outputs
        names = {tensor.name for tensor in ends}
        others = (t.name for t in set(self._graph.tensors()).difference(ends))
        return (
            self.is_direct
            and len(model.entry_graphs) == 1
            and len(self.ops) == self._graph.op_count
            and len(names - {""}) == len(ends)
            and names.isdisjoint(others)
            and all([t for _, t in each.inputs + each.outputs] == ends for each in model.signatures)
        )

    @cached_property
    def part(self) -> Part:
        """One graph, whose ends are `inputs` and `outputs`, in order and with distinct names."""
        return self._whole if self._is_plain else self.written_anew()

    def written_anew(self, further_outputs: Sequence[Tensor] = ()) -> Part:
        model = extract(self.ops, [*self.outputs, *further_outputs], self.inputs)
        for number, tensor in enumerate(model.graphs[0].tensors()):
            tensor.name = f"t{number}"
        return Part.of(model)

    def narrow(
        self, inputs: Sequence[Array], outputs: Sequence[Array | None]
    ) -> tuple[list[Array], list[Array | None]]:
        """A call's arguments, for the plain graph."""
        feeds = [inputs[position] for position in self._input_positions]
        return feeds, [outputs[position] for position in self._output_positions]

    def widen(
        self, inputs: Sequence[Array], outputs: Sequence[Array | None], computed: Sequence[Array]
    ) -> list[Array]:
        """The plain graph's results, as those of the whole."""
        values = self._stored | dict(zip(self._graph.inputs, inputs, strict=True))
        values.update(zip(self.outputs, computed, strict=True))
        results = []
        for tensor, buffer in zip(self._graph.outputs, outputs, strict=True):
            value = values[tensor]
            if buffer is None:
                buffer = value if tensor.producer else value.copy()
            elif buffer is not value:
                np.copyto(buffer, value)
            results.append(buffer)
        return results


def _stored(tensor: Tensor) -> Array:
    if (value := tensor.value) is None:
        raise BackendError(f"nothing computes the output {tensor.name}")
    return value
