"""Edits for the rewrites of state, which work on the whole model."""

import re
from collections.abc import Sequence

from unseam.ir import Builder, DType, Graph, Model, Op, Tensor


def splice(op: Op, b: Builder, results: Sequence[Tensor]) -> None:
    """Put what was built in the place of `op`."""
    graph = op.graph
    assert graph
    for old, new in zip(op.outputs, results, strict=True):
        if old in graph.outputs:
            b.op("RESHAPE", new, new.shape, out=old)
        else:
            new.name = new.name or old.name
            for reader in list(old.consumers):
                graph.rewire(
                    reader, [new if t is old else t for t in reader.inputs], reader.outputs
                )
    for new_op in b.ops:
        new_op.origins = op.origins
        graph.insert(new_op, op)
    graph.remove(op)


class StatePort:
    """The input and the output through which a caller holds one piece of state.

    Quantised state is passed as float, so that zeros always mean a fresh start.
    """

    def __init__(self, model: Model, graph: Graph, name: str, like: Tensor) -> None:
        self.graph, self.signatures = graph, [s for s in model.signatures if s.graph is graph]
        taken = {tensor.name for tensor in graph.inputs + graph.outputs}
        taken |= {key for s in self.signatures for key, _ in s.inputs + s.outputs}
        self.name = re.sub(r"\W", "_", name)
        while {f"{self.name}_in", f"{self.name}_out"} & taken:
            self.name += "_"
        self.dtype, self.shape = DType.FLOAT32 if like.quantization else like.dtype, like.shape

    def add_input(self) -> Tensor:
        tensor = Tensor(f"{self.name}_in", self.dtype, self.shape)
        self.graph.inputs.append(tensor)
        for signature in self.signatures:
            signature.inputs.append((tensor.name, tensor))
        return tensor

    def add_output(self, value: Tensor) -> None:
        b, tensor = Builder(), Tensor(f"{self.name}_out", self.dtype, self.shape)
        b.op("RESHAPE", b.dequantize(value), self.shape, out=tensor)
        for op in b.ops:
            op.origins = value.producer.origins if value.producer else frozenset()
            self.graph.insert(op)
        self.graph.outputs.append(tensor)
        for signature in self.signatures:
            signature.outputs.append((tensor.name, tensor))

    def describe(self, what: str) -> str:
        return f"Made {what} explicit, as {self.name}_in and {self.name}_out."
