"""The values of every tensor, and error by depth."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from unseam.compare.error import finite_error
from unseam.compare.inputs import adapted
from unseam.compare.instrument import exposed, fed, inner_tensors
from unseam.compare.judge import Verdict
from unseam.compare.pairing import Pair
from unseam.diagnose.result import OpError
from unseam.execute import Sample
from unseam.execute.runner import Runner
from unseam.ir import Array, Graph, Model, Op, Tensor
from unseam.ir.source_layers import source_layer
from unseam.ir.values import is_weight_unpacking
from unseam.partition.summary import OpRef

Values: TypeAlias = dict[Tensor, Array]
"""What each tensor holds, for one sample."""

BATCH_BYTES = 256 * 2**20
MOST_BYTES = 2 * 2**30
_MOST_OWN_ERROR = 1e9
_TRACED_SAMPLES, _TRACED_CALLS = 3, 64


class Untraceable(Exception):
    """A graph's inner tensors cannot be had. The text says why."""


def samples_that_fit(graph: Graph) -> int:
    """How many samples to trace at a time."""
    needed = sum(tensor.nbytes for tensor in inner_tensors(graph))
    if needed > MOST_BYTES:
        raise Untraceable(f"they take {needed / 1e9:.1f} GB, past the limit of 2 GiB")
    return max(BATCH_BYTES // max(needed, 1), 1)


def worst_that_fit(pair: Pair, samples: Sequence[Sample], verdict: Verdict | None) -> list[Sample]:
    """The few to trace. With state, the calls that lead up to the worst."""
    room = min(samples_that_fit(side.graph) for side in (pair.reference, pair.tested))
    chosen = verdict.worst_first()[: min(room, _TRACED_SAMPLES)] if verdict else [0]
    if verdict and not verdict.passed:
        chosen = [number for number in chosen if verdict.by_sample[number] > 1]
    if pair.has_state:
        chosen = list(range(chosen[0] + 1))[-min(room, _TRACED_CALLS) :]
    return [samples[number] for number in chosen]


def outputs_of(runner: Runner, model: Model, samples: list[Sample]) -> list[Sample]:
    run = runner.run(model, samples)
    if run.failure:
        raise Untraceable(f"{runner.name} does not hand them out: {brief(run.failure)}")
    return run.outputs


def trace(
    runner: Runner, graph: Graph, samples: list[Sample], tapped: Collection[Op] = ()
) -> list[Values]:
    tensors = inner_tensors(graph)
    if not tensors:
        raise Untraceable("the graph computes no numbers")
    samples = [adapted(sample, graph) for sample in samples]
    outputs = outputs_of(runner, exposed(graph, tensors, tapped), samples)
    return [
        dict(zip([*graph.inputs, *tensors], [*sample, *values], strict=True))
        for sample, values in zip(samples, outputs, strict=True)
    ]


def columns(traces: list[Values], tensors: list[Tensor]) -> list[Sample]:
    return [[values[tensor] for tensor in tensors] for values in traces]


def each_op_alone(cpu: Runner, graph: Graph, traces: list[Values]) -> list[Values]:
    """Each traced tensor, computed from the traced values nearest to it. All in one run."""
    known = [tensor for tensor in inner_tensors(graph) if tensor in traces[0]]
    given = [tensor for tensor in known if tensor.consumers]
    outputs = outputs_of(cpu, fed(graph, given, known), columns(traces, [*graph.inputs, *given]))
    return [dict(zip(known, values, strict=True)) for values in outputs]


def errors_by_op(
    expected: list[Values], actual: list[Values], tensors: list[Tensor]
) -> dict[Op, float]:
    errors: dict[Op, float] = {}
    for tensor in tensors:
        assert tensor.producer
        sides = zip(expected, actual, strict=True)
        error = max(finite_error(a[tensor], b[tensor], tensor) for a, b in sides)
        errors[tensor.producer] = max(errors.get(tensor.producer, 0.0), error)
    return errors


@dataclass
class Depths:
    graph: Graph
    refs: Mapping[Op, OpRef]

    def points(
        self, errors: Mapping[Op, float], own: Mapping[Op, float] | None = None
    ) -> list[OpError]:
        depth: dict[Op | None, int] = {}
        points = []
        for op in self.graph.ops:
            below = max((depth.get(tensor.producer, 0) for tensor in op.inputs), default=0)
            depth[op] = 0 if is_weight_unpacking(op) else below + 1
            if op in errors:
                alone = min(own[op], _MOST_OWN_ERROR) if own and op in own else None
                points.append(
                    OpError(self.refs[op], source_layer(op), depth[op], errors[op], alone)
                )
        return points


def brief(failure: str) -> str:
    return " ".join(failure.split())[:200].rstrip(".")
