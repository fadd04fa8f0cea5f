"""Judging a model ahead of the ops that turn a rounding difference into a jump."""

from collections import Counter
from typing import NamedTuple

from unseam.ir import Graph, Model, Op, Tensor, opset
from unseam.ir.copying import ancestors, extract

_CHOOSERS = opset.names("ARG_MAX ARG_MIN NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 TOPK_V2")
_CUSTOM_CHOOSERS = {"TFLite_Detection_PostProcess"}


class Heads(NamedTuple):
    """Two models cut at the same tensors, and the op types that were cut off."""

    original: Model
    other: Model
    before: str


def heads(original: Graph, other: Graph) -> Heads | None:
    """Cut both graphs ahead of every op that picks a winner. Tensors are matched by name."""
    tail: dict[Op, None] = {}
    for op in original.ops:
        if _chooses(op) or any(tensor.producer in tail for tensor in op.inputs):
            tail[op] = None
    ours, theirs = _by_name(original), _by_name(other)
    pending = [*original.outputs, *(tensor for op in tail for tensor in op.inputs)]
    seen: set[Tensor] = set()
    cut: list[str] = []
    for tensor in pending:
        if tensor.producer and tensor.producer not in tail and tensor not in seen:
            seen.add(tensor)
            twin = theirs.get(tensor.name)
            if tensor.name in ours and twin and twin.size == tensor.size:
                cut.append(tensor.name)
            else:  # a rewrite absorbed it
                pending += tensor.producer.inputs
    if not (tail and cut):
        return None
    first, second = (
        extract(ancestors(graph, ends), ends, graph.inputs)
        for graph, ends in ((original, [ours[n] for n in cut]), (other, [theirs[n] for n in cut]))
    )
    return Heads(first, second, ", ".join(sorted({op.label for op in tail if _chooses(op)})))


def _chooses(op: Op) -> bool:
    return op.type in _CHOOSERS or op.label in _CUSTOM_CHOOSERS


def _by_name(graph: Graph) -> dict[str, Tensor]:
    computed = [tensor for op in graph.ops for tensor in op.outputs]
    uses = Counter(tensor.name for tensor in computed)
    return {tensor.name: tensor for tensor in computed if uses[tensor.name] == 1}
