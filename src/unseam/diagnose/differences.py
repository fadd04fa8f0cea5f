"""Looking inside two models for the first op at which they part."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from unseam.compare.error import finite_error
from unseam.compare.inputs import adapted
from unseam.compare.instrument import assembled, exposed, inner_tensors
from unseam.compare.judge import Judge
from unseam.compare.pairing import Pair, converted
from unseam.compare.twins import same_outline, twins_by_name
from unseam.diagnose.causes import Cause
from unseam.diagnose.reproducer import Destination
from unseam.diagnose.result import Fault
from unseam.diagnose.trace import (
    Depths,
    Values,
    columns,
    each_op_alone,
    errors_by_op,
    trace,
)
from unseam.execute import Sample
from unseam.execute.runner import Runner
from unseam.ir import Op, Tensor
from unseam.ir.copying import free_tensors
from unseam.ir.source_layers import source_layer
from unseam.partition.summary import OpRef, op_refs

_INHERITED = 100  # an op whose own error is this much less than its whole error only passes it on


@dataclass
class ModelDiagnosis:
    """Both models run on `cpu`. `Untraceable` is raised where it cannot show their tensors."""

    cpu: Runner
    destination: Destination

    def cause(self, pair: Pair, samples: list[Sample], outputs_are_wrong: bool) -> Cause:
        """Only outputs must agree: a rewrite may rescale or reorder what lies between."""
        graph, refs = pair.tested.graph, op_refs(pair.tested.model)
        theirs = [adapted(pair.for_tested(sample), graph) for sample in samples]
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
        cause = Cause(Depths(graph, refs).points(errors, own))
        parting = [t for t in shared if t.producer and min(own[t.producer], errors[t.producer])]
        if outputs_are_wrong and parting:
            inside, expected = exposed(graph, parting).graphs[0], columns(second, parting)
            judge = Judge(inside, theirs, expected, self.cpu.evaluate)
            verdict = judge.verdict(columns(truth, parting))
            # Graphs that round in the same places have no excuse for any difference.
            is_strict = judge.is_coarse and same_outline(pair.reference.graph, graph)
            for tensor, found in zip(parting, verdict.outputs, strict=True):
                op = tensor.producer
                if op and (is_strict or (found.excess > 1 and own[op] > errors[op] / _INHERITED)):
                    number = found.sample
                    error = finite_error(truth[number][tensor], second[number][tensor], tensor)
                    limit = error / found.excess if 1 < found.excess < math.inf else 0.0
                    cause.fault = self._difference(
                        pair, op, twins, first[number], refs, error, limit
                    )
                    break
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
    if same_outline(ours, theirs):
        twins = dict(zip(inner_tensors(theirs), inner_tensors(ours), strict=True))
    else:
        twins = twins_by_name(theirs, ours)
    interface = dict(zip(pair.inputs + pair.outputs, ours.inputs + ours.outputs, strict=True))
    taken = set(interface.values())
    return {t: twin for t, twin in twins.items() if twin not in taken} | interface


def _leading_to(ends: list[Tensor], stops: set[Tensor]) -> list[Op]:
    found = list(dict.fromkeys(tensor.producer for tensor in ends if tensor.producer))
    seen = set(found)
    for op in found:
        for tensor in op.inputs:
            if tensor.producer and tensor not in stops and tensor.producer not in seen:
                seen.add(tensor.producer)
                found.append(tensor.producer)
    return sorted(found, key=lambda op: op.position)
