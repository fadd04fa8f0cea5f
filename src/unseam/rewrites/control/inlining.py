"""What the rewrites of calls have in common."""

from collections.abc import Sequence

from unseam.ir import Builder, DType, Graph, Op, Tensor
from unseam.ir.graph import called_graphs
from unseam.ir.randomness import is_seeded
from unseam.ir.shapes import is_sized
from unseam.rewrites.editor import is_pure
from unseam.rewrites.fusion.regrouping import has_one_answer
from unseam.rewrites.rewrite import NotApplicable, require
from unseam.rewrites.shapes.sizing import Misfit
from unseam.rewrites.shapes.specialise import Specialiser


class Inliner(Specialiser):
    def run(self, graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        require(len(arguments) == len(graph.inputs), "its subgraph takes other operands")
        try:
            return super().run(graph, arguments)
        except Misfit as misfit:
            raise NotApplicable(str(misfit)) from None


def require_no_state(graphs: Sequence[Graph]) -> None:
    """State belongs to a subgraph, and the ops that use it are ordered within that subgraph."""
    tensors = (tensor for graph in called_graphs(graphs) for tensor in graph.tensors())
    stateful = any(tensor.is_variable or tensor.dtype is DType.RESOURCE for tensor in tensors)
    require(not stateful, "its subgraph keeps state in variables")


def require_no_hidden_state(body: Graph) -> None:
    """What a kernel keeps between iterations, each of its copies would start afresh."""
    for op in (op for graph in called_graphs([body]) for op in graph.ops):
        require(not is_seeded(op), "each copy of its random op would draw the same numbers")
        is_known = op.type != "CUSTOM" or op.is_flex or is_pure(op)
        require(is_known, f"{op.label} may keep state from one run to the next")


def is_all_plain(call: Op) -> bool:
    """Whether the ops that it calls give the same bits wherever they stand."""
    ops = (op for graph in called_graphs(call.subgraphs) for op in graph.ops)
    return all(has_one_answer(op) or _is_on_integers(op) for op in ops)


def _is_on_integers(op: Op) -> bool:
    return not any(tensor.dtype.is_float or tensor.quantization for tensor in op.tensors)


def as_outputs_of(op: Op, b: Builder, results: Sequence[Tensor]) -> list[Tensor]:
    """`results` in the shapes that the call declares, which may differ by unit axes."""
    require(len(results) == len(op.outputs), "its subgraph gives other results")
    made = {tensor for new in b.ops for tensor in new.outputs}
    for tensor in made:
        tensor.name = ""  # a subgraph may be inlined many times, and names should be unique
    fitted = []
    for old, new in zip(op.outputs, results, strict=True):
        if new in made and not is_sized(new):
            new.shape, new.signature = old.shape, old.signature
        alike = is_sized(old) and is_sized(new) and old.size == new.size
        fitted.append(b.reshape(new, old.shape) if alike else new)
    return fitted
