"""What a split must respect in a graph, whatever the processors."""

from functools import cached_property

from unseam.ir import ABSENT, DType, Graph, Op, Tensor
from unseam.ir.graph import called_graphs
from unseam.partition.cut import constant_ops
from unseam.partition.select_ops import acts
from unseam.targets.prepare import reasons_unsized

_HANDLES = (DType.RESOURCE, DType.VARIANT)


def with_callees(op: Op) -> list[Op]:
    return [op, *(inner for graph in called_graphs(op.subgraphs) for inner in graph.ops)]


def has_state(op: Op) -> bool:
    """Whether the op, or one that it calls, touches something that outlives the call."""
    return any(
        each.type == "CALL_ONCE"
        or any(tensor.is_variable or tensor.dtype is DType.RESOURCE for tensor in each.tensors)
        for each in with_callees(op)
    )


class Ties:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.inputs, self.outputs = set(graph.inputs), set(graph.outputs)
        self.constant = constant_ops(graph)  # copied into each piece that reads their results

    @cached_property
    def ops(self) -> list[Op]:
        """The ops that need a place: those that matter, and do more than prepare a constant."""
        needed, live = set(self.outputs), []
        for op in reversed(self.graph.ops):
            if not needed.isdisjoint(op.outputs) or acts(op):
                needed.update(op.inputs)
                if op not in self.constant or not self.outputs.isdisjoint(op.outputs):
                    live.append(op)
        return live[::-1]

    @cached_property
    def stateful(self) -> list[Op]:
        return list(filter(has_state, self.ops))

    def flows(self, tensor: Tensor) -> bool:
        """Whether the tensor has to be handed to a piece that reads it and does not compute it."""
        if tensor.producer:
            return tensor.producer not in self.constant
        return tensor in self.inputs

    def can_cross(self, tensor: Tensor) -> bool:
        """Whether the tensor can be one piece's output and another's input."""
        packed = 0 < tensor.dtype.bits < 8
        empty = not tensor.size and not tensor.is_dynamic
        return not (packed or empty or tensor.dtype in _HANDLES or tensor in self.misdeclared)

    def preparing(self, ops: list[Op]) -> set[Op]:
        """The ops that prepare the constants which `ops` read."""
        found: set[Op] = set()
        pending = list(ops)
        for op in pending:
            for tensor in op.inputs:
                if (source := tensor.producer) and source in self.constant and source not in found:
                    found.add(source)
                    pending.append(source)
        return found

    @cached_property
    def misdeclared(self) -> set[Tensor]:
        """Tensors whose real shape may not be the one in the file, though none is marked dynamic.

        Converters that write `has_rank` mark every dimension that they do not know. Older ones
        write a 1 for it, or no shape at all.
        """
        ops = self.graph.ops
        marks_ranks = any(t.residue.get("has_rank") for op in ops for t in op.outputs)
        found: set[Tensor] = set()
        for op in ops:
            doubtful = not found.isdisjoint(op.inputs) or _sized_late(op)
            for tensor in op.outputs:
                unranked = not tensor.rank and not tensor.residue.get("has_rank")
                if tensor is ABSENT or tensor.is_dynamic:
                    continue
                if unranked if marks_ranks else doubtful or (unranked and op.type == "CUSTOM"):
                    found.add(tensor)
        return found


def _sized_late(op: Op) -> bool:
    try:
        return any(reasons_unsized(op))
    except (IndexError, KeyError):  # the IR holds invalid ops too
        return True
