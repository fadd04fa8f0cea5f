"""Tensors that two graphs both have."""

from collections import Counter
from collections.abc import Iterable, Mapping

from unseam.compare.instrument import inner_tensors
from unseam.ir import Graph, Op, Tensor


def last_shared(ops: Iterable[Op], twins: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """The nearest tensors ahead of `ops` that have a twin. A rewrite may have absorbed others."""
    pending = list(dict.fromkeys(x for op in ops for x in op.inputs))
    seen, found = set(pending), []
    for tensor in pending:
        if tensor in twins and twins[tensor].shape == tensor.shape:
            found.append(tensor)
        elif tensor.producer:
            earlier = [x for x in dict.fromkeys(tensor.producer.inputs) if x not in seen]
            seen.update(earlier)
            pending += earlier
    return found


def twins_by_name(ours: Graph, theirs: Graph) -> dict[Tensor, Tensor]:
    named = _by_name(theirs)
    return {tensor: named[name] for name, tensor in _by_name(ours).items() if name in named}


def same_outline(ours: Graph, theirs: Graph) -> bool:
    """Whether they differ at most in their constants, options and names."""

    def outline(graph: Graph) -> list[object]:
        tensors = inner_tensors(graph)
        places = {tensor: place for place, tensor in enumerate(tensors)}
        return [
            (t.shape, t.dtype, [places.get(x) for x in t.producer.inputs])
            for t in tensors
            if t.producer
        ]

    return outline(ours) == outline(theirs)


def _by_name(graph: Graph) -> dict[str, Tensor]:
    tensors = inner_tensors(graph)
    uses = Counter(tensor.name for tensor in tensors)
    return {tensor.name: tensor for tensor in tensors if uses[tensor.name] == 1}
