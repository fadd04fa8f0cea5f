"""Looking inside two models for the first op at which they part."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from unseam.backends import Sample
from unseam.compare.limits import is_quantised
from unseam.ir import Graph, Op, Tensor
from unseam.ir.copying import free_tensors
from unseam.workflows.layers import source_layer
from unseam.workflows.summary import OpRef, op_refs
from unseam.workflows.verify.causes import Cause
from unseam.workflows.verify.instrument import assembled, inner_tensors
from unseam.workflows.verify.pairing import Pair, converted
from unseam.workflows.verify.reproducer import Destination
from unseam.workflows.verify.request import Limits
from unseam.workflows.verify.result import Fault
from unseam.workflows.verify.rounding import MARGIN, sensitivity
from unseam.workflows.verify.runner import Runner
from unseam.workflows.verify.trace import (
    Depths,
    Values,
    columns,
    each_op_alone,
    errors_by_op,
    trace,
)


@dataclass
class ModelDiagnosis:
    """Both models run on `cpu`. `Untraceable` is raised where it cannot show their tensors."""

    cpu: Runner
    limits: Limits
    destination: Destination

    def cause(self, pair: Pair, samples: list[Sample], outputs_are_wrong: bool) -> Cause:
        """Only outputs must agree: a rewrite may rescale or reorder what lies between."""
        graph, refs = pair.tested.graph, op_refs(pair.tested.model)
        theirs = list(map(pair.for_tested, samples))
        first, second = (
            trace(self.cpu, pair.reference.graph, samples),
            trace(self.cpu, graph, theirs),
        )
        twins = {
            tensor: twin
            for tensor, twin in _twins(pair).items()
            if tensor in second[0] and twin in first[0]
            and second[0][tensor].size == first[0][twin].size
        }  # fmt: skip
        truth: list[Values] = [
            dict(zip(graph.inputs, sample, strict=True))
            | {t: converted(a[twin], twin, t).reshape(b[t].shape) for t, twin in twins.items()}
            for a, b, sample in zip(first, second, theirs, strict=True)
        ]
        shared = [tensor for tensor in inner_tensors(graph) if tensor in twins]
        errors = errors_by_op(truth, second, shared)
        own = errors_by_op(truth, each_op_alone(self.cpu, graph, truth), shared)
        cause = Cause(Depths(graph, refs).points(errors, own), all_right=True)
        limit = self.limits.of_a_piece(
            any(is_quantised(s.model) for s in (pair.reference, pair.tested))
        )
        wrong = [op for op in own if min(own[op], errors[op]) > limit] if outputs_are_wrong else []
        if wrong:
            slack = sensitivity(self.cpu, graph, shared, theirs, columns(second, shared))
            noise = {t.producer: each for t, each in zip(shared, slack, strict=True)}
            if op := next((op for op in wrong if own[op] > MARGIN * noise[op]), None):
                cause.fault = self._difference(pair, op, twins, first[0], refs, own[op], limit)
        return cause

    def _difference(
        self,
        pair: Pair,
        op: Op,
        twins: Mapping[Tensor, Tensor],
        values: Values,
        refs: Mapping[Op, OpRef],
        error: float,
        limit: float,
    ) -> Fault:
        """The stretch of each model that leads to `op` from tensors that both have."""
        ends = [tensor for tensor in op.outputs if tensor in twins]
        our_ends, back = [twins[t] for t in ends], {twin: t for t, twin in twins.items()}
        stops = set(twins)
        while True:  # each side may need a tensor that the other computes on its way
            theirs = _leading_to(ends, stops)
            ours = _leading_to(our_ends, {twins[t] for t in stops})
            starts = [t for t in free_tensors(theirs) if t in twins]
            starts = list(dict.fromkeys(starts + [back[t] for t in free_tensors(ours)]))
            computed = {t for each in theirs for t in each.outputs}
            computed |= {back[t] for each in ours for t in each.outputs if t in back}
            if not (clash := computed.intersection(starts)):
                break
            stops -= clash
        state = [tensor for tensor in free_tensors(theirs) if tensor not in twins]
        our_starts = [twins[tensor] for tensor in starts]
        reproducer = self.destination.write(
            assembled(theirs, ends, starts + state),
            [values[tensor] for tensor in our_starts],
            needs_its_input=False,
            reference=assembled(ours, our_ends, our_starts),
        )
        others = [refs[each] for each in theirs if each is not op]
        return Fault(refs[op], source_layer(op), error, limit, others, [], reproducer)


def _twins(pair: Pair) -> dict[Tensor, Tensor]:
    """The first model's tensor for each of the second's: by name, or by place in like graphs."""
    ours, theirs = pair.reference.graph, pair.tested.graph
    if _outline(ours) == _outline(theirs):
        twins = dict(zip(inner_tensors(theirs), inner_tensors(ours), strict=True))
    else:
        named = _by_name(ours)
        twins = {t: named[name] for name, t in _by_name(theirs).items() if name in named}
    interface = dict(zip(pair.inputs + pair.outputs, ours.inputs + ours.outputs, strict=True))
    taken = set(interface.values())
    return {t: twin for t, twin in twins.items() if twin not in taken} | interface


def _outline(graph: Graph) -> list[object]:
    tensors = inner_tensors(graph)
    places = {tensor: place for place, tensor in enumerate(tensors)}
    return [(t.shape, [places.get(x) for x in t.producer.inputs]) for t in tensors if t.producer]


def _by_name(graph: Graph) -> dict[str, Tensor]:
    uses = Counter(tensor.name for tensor in inner_tensors(graph))
    return {tensor.name: tensor for tensor in inner_tensors(graph) if uses[tensor.name] == 1}


def _leading_to(ends: list[Tensor], stops: set[Tensor]) -> list[Op]:
    found = list(dict.fromkeys(tensor.producer for tensor in ends if tensor.producer))
    seen = set(found)
    for op in found:
        for tensor in op.inputs:
            if tensor.producer and tensor not in stops and tensor.producer not in seen:
                seen.add(tensor.producer)
                found.append(tensor.producer)
    return sorted(found, key=lambda op: op.position)
