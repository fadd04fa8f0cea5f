"""Building a graph's ops again for arguments about which more is known."""

from collections.abc import Sequence

from unseam.cost.work import RECURRENT
from unseam.execute import LiteRT
from unseam.ir import Builder, Graph, Op, Tensor
from unseam.ir.copying import Copier, extract
from unseam.ir.folding import SMALL, fold, small_value
from unseam.ir.shapes import is_sized, recurrent_batch
from unseam.rewrites.editor import is_pure
from unseam.rewrites.shapes.sizing import real_shapes, resized


class Specialiser:
    """Adds ops to a builder with their real shapes, and folds shape arithmetic on the way.

    Weights are shared with the graph that is read, and between runs. Raises `Misfit` if an op
    cannot take what it is given.
    """

    def __init__(self, builder: Builder, litert: LiteRT) -> None:
        self.builder, self.litert = builder, litert
        self._stored = Copier()

    def run(self, graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        values = dict(zip(graph.inputs, arguments, strict=True))

        def bound(tensors: Sequence[Tensor]) -> list[Tensor]:
            return [values.get(tensor) or self._stored.tensor(tensor) for tensor in tensors]

        for op in graph.ops:
            values.update(zip(op.outputs, self.apply(op, bound(op.inputs)), strict=True))
        return bound(graph.outputs)

    def apply(self, old: Op, inputs: list[Tensor]) -> list[Tensor]:
        """The outputs of `old` on other inputs."""
        op = old.copy(inputs, (tensor.copy() for tensor in old.outputs))
        op.intermediates = tuple(map(self._stored.tensor, old.intermediates))
        if constant := fold(op):
            return [constant]
        if op.type in RECURRENT and is_sized(inputs[0]):
            _size_states(op)
        shapes = None if _is_as_declared(old, inputs) else real_shapes(op, self.litert)
        if shapes:
            op.outputs = tuple(map(resized, op.outputs, shapes))
        return (self._folded_by_litert(op) if shapes else None) or self.builder.add(op)

    def _folded_by_litert(self, op: Op) -> list[Tensor] | None:
        known = all(small_value(tensor) is not None for tensor in op.inputs)
        if not (known and is_pure(op) and all(t.size <= SMALL for t in op.outputs)):
            return None
        run = self.litert.run(extract([op], op.outputs), [[]], "builtin")
        if not run.outputs:
            return None
        pairs = zip(run.outputs[0], op.outputs, strict=True)
        return [Tensor.constant(value, old.dtype, old.quantization) for value, old in pairs]


def _is_as_declared(op: Op, inputs: list[Tensor]) -> bool:
    return all(map(is_sized, op.tensors)) and all(
        (old.shape, old.is_constant) == (new.shape, new.is_constant)
        for old, new in zip(op.inputs, inputs, strict=True)
    )


def _size_states(op: Op) -> None:
    """The state of a recurrent op has a row for each sequence in the batch."""
    for state in op.inputs:
        if state.is_variable and state.rank == 2:
            state.shape, state.signature = (recurrent_batch(op), state.shape[1]), None
