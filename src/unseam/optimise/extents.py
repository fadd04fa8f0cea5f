"""How large each float tensor of a model gets, on real runs of it."""

from collections.abc import Mapping, Sequence

import numpy as np

from unseam.compare.instrument import assembled, inner_tensors
from unseam.compare.probes import LEAST_CALLS, Probe, draw_probes
from unseam.execute import LiteRT, Sample
from unseam.ir import Builder, DType, Graph, Model, Shape, Tensor
from unseam.ir.ranges import Extent


def measure_extents(
    model: Model,
    litert: LiteRT,
    samples: Mapping[Graph, Sequence[Sample]],
    shapes: Mapping[str, Shape],
    steps: Mapping[Graph, list[Probe]] | None = None,
) -> dict[Tensor, Extent]:
    """Of each entry graph that runs: on the user's samples, and on ordinary drawn inputs too.

    `steps` of real sequences take the place of drawn ones.
    """
    found: dict[Tensor, Extent] = {}
    for graph in model.entry_graphs:
        probes = (steps or {}).get(graph) or draw_probes(graph, LEAST_CALLS, shapes, pinned=True)
        drawn, given = [p.sample for p in probes if not p.is_extreme], samples.get(graph, ())
        seen = extents_on(graph, litert, [*given, *drawn]) or extents_on(graph, litert, given)
        found |= {tensor: each._replace(is_sampled=bool(given)) for tensor, each in seen.items()}
    return found


def extents_on(graph: Graph, litert: LiteRT, samples: Sequence[Sample]) -> dict[Tensor, Extent]:
    """Nothing, if the graph does not run on them."""
    tensors = [t for t in [*graph.inputs, *inner_tensors(graph)] if t.dtype is DType.FLOAT32]
    if not (samples and any(tensor.producer for tensor in tensors)):
        return {}
    if not (answers := litert.run(_reducing(graph, tensors), list(samples), "xnnpack").outputs):
        return {}
    ends = np.reshape([answer[0] for answer in answers], (-1, len(tensors), 2))
    lows, highs = np.fmin.reduce(ends[..., 0]).tolist(), np.fmax.reduce(ends[..., 1]).tolist()
    return dict(zip(tensors, map(Extent, lows, highs), strict=True))


def _reducing(graph: Graph, tensors: list[Tensor]) -> Model:
    """Its one output has the least and the greatest of each, so a run takes no more memory."""
    builder, wanted, ends = Builder(), set(tensors), dict[Tensor, list[Tensor]]()
    for op in [None, *graph.ops]:
        builder.ops += [op] if op else []
        for tensor in filter(wanted.__contains__, op.outputs if op else graph.inputs):
            flat = builder.op("RESHAPE", tensor, [-1], out=tensor.like((tensor.size,)))
            flat.signature = (-1,) if tensor.is_dynamic else None
            ends[tensor] = [
                builder.op(kind, flat, [0], keep_dims=True) for kind in ("REDUCE_MIN", "REDUCE_MAX")
            ]
    joined = builder.concat([end for tensor in tensors for end in ends[tensor]], 0)
    return assembled(builder.ops, [joined], graph.inputs)
