"""Cutting two graphs at the same tensors, which are matched by name."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from unseam.compare.instrument import assembled, inner_tensors
from unseam.compare.pairing import Pair, Side
from unseam.ir import Graph, Model, Op, Tensor, opset
from unseam.ir.graph import has_side_effect

_CHOOSERS = opset.names("ARG_MAX ARG_MIN NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 TOPK_V2")
_CUSTOM_CHOOSERS = {"TFLite_Detection_PostProcess"}


class Cut(NamedTuple):
    tensors: list[Tensor]  # of the reference
    heads: Pair  # both sides up to them
    tail: Model  # the reference from there on; it takes its inputs, and then `tensors`


def choosers(graph: Graph) -> list[Op]:
    """The ops that pick a winner, and so turn a rounding difference into a jump."""
    return [op for op in graph.ops if op.type in _CHOOSERS or op.label in _CUSTOM_CHOOSERS]


def cut_before(pair: Pair, ops: Iterable[Op]) -> Cut | None:
    """At the last tensors that both sides have, ahead of these ops of the reference."""
    graph, tail = pair.reference.graph, set(ops)
    for op in graph.ops:
        if any(tensor.producer in tail for tensor in op.inputs):
            tail.add(op)
    twins = twins_by_name(graph, pair.tested.graph)
    pending = [*graph.outputs, *(x for op in graph.ops if op in tail for x in op.inputs)]
    seen: set[Tensor] = set()
    cut: list[Tensor] = []
    for tensor in pending:
        if tensor.producer and tensor.producer not in tail and tensor not in seen:
            seen.add(tensor)
            if tensor in twins and twins[tensor].shape == tensor.shape:
                cut.append(tensor)
            else:  # a rewrite absorbed it
                pending += tensor.producer.inputs
    if not (tail and cut):
        return None
    sides = (_head(graph, cut), _head(pair.tested.graph, [twins[t] for t in cut], pair.further))
    rest = assembled(_needed(graph, graph.outputs, cut), graph.outputs, [*graph.inputs, *cut])
    return Cut(cut, Pair(*sides), rest)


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


def _head(graph: Graph, ends: list[Tensor], state: Collection[Tensor] = ()) -> Side:
    outputs = [*ends, *state]
    model = assembled(_needed(graph, outputs), outputs, graph.inputs)
    return Side(model, model.graphs[0])


def _needed(graph: Graph, ends: Iterable[Tensor], stops: Collection[Tensor] = ()) -> list[Op]:
    """What `ends` depend on, back to `stops`. From the start, that includes what keeps state."""
    wanted, kept = set(ends).difference(stops), []
    for op in reversed(graph.ops):
        keeps_state = not stops and has_side_effect(op) and not op.outputs
        if keeps_state or not wanted.isdisjoint(op.outputs):
            wanted.update(x for x in op.inputs if x not in stops)
            kept.append(op)
    return kept[::-1]
