"""Where in a model quantisation loses most."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from unseam.compare.inputs import adapted
from unseam.execute import LiteRT, Sample
from unseam.ir import Array, DType, Graph, Model, Tensor
from unseam.ir.copying import extract
from unseam.ir.source_layers import source_layer
from unseam.ir.values import dequantize
from unseam.optimise.result import NoisyLayer

_MOST_LAYERS = 5
_MOST_SAMPLES = 4  # every tensor of a sample is held at once


def noisy_layers(
    litert: LiteRT, real: Model, quantised: Model, samples: Sequence[Sample]
) -> list[NoisyLayer]:
    """The layers across which the noise, as a share of the signal's power, grows most."""
    graph = real.graphs[0]
    noise = _noise(litert, graph, quantised.graphs[0], samples[:_MOST_SAMPLES])
    added: defaultdict[str, float] = defaultdict(float)
    kinds: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for op in graph.ops:
        before = max((noise.get(tensor, 0.0) for tensor in op.inputs), default=0.0)
        after = max((noise.setdefault(tensor, before) for tensor in op.outputs), default=0.0)
        if after > before:
            added[source_layer(op)] += after - before
            kinds[source_layer(op)][op.label] = None
    total, worst = sum(added.values()), sorted(added, key=lambda layer: -added[layer])
    return [
        NoisyLayer(name, list(kinds[name]), added[name] / total) for name in worst[:_MOST_LAYERS]
    ]


def _noise(
    litert: LiteRT, real: Graph, quantised: Graph, samples: Sequence[Sample]
) -> dict[Tensor, float]:
    by_name = {tensor.name: tensor for op in quantised.ops for tensor in op.outputs}
    computed = (tensor for op in real.ops for tensor in op.outputs if tensor.dtype is DType.FLOAT32)
    twins = {tensor: by_name[tensor.name] for tensor in computed if tensor.name in by_name}
    exact = extract(real.ops, list(twins), real.inputs)
    rough = extract(quantised.ops, list(twins.values()), quantised.inputs)
    powers = np.zeros((len(twins), 2))
    for sample in samples:
        expected = litert.run(exact, [sample], "builtin")
        actual = litert.run(rough, [adapted(sample, quantised)], "builtin")
        if expected.failure or actual.failure:
            return {}
        values = zip(expected.outputs[0], actual.outputs[0], twins.values(), strict=True)
        powers += [_powers(*each) for each in values]
    pairs = zip(twins, powers.tolist(), strict=True)
    return {tensor: error / signal for tensor, (error, signal) in pairs if 0 < signal < np.inf}


def _powers(expected: Array, actual: Array, tensor: Tensor) -> tuple[float, float]:
    """Of the error, and of the signal."""
    real = dequantize(actual, tensor.quantization) if tensor.quantization else actual
    signal = expected.astype(np.float64).ravel()
    return float(np.sum((signal - real.ravel()) ** 2)), float(np.sum(signal**2))
