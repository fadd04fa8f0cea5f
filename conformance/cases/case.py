"""A generated graph, with what is needed to draw inputs that it can run on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from unseam.compare.inputs import draw_inputs
from unseam.execute import Sample
from unseam.ir import Array, Model, Tensor
from unseam.ir.text import parse
from unseam.ir.values import quantize

Span: TypeAlias = tuple[float, float]
"""An inclusive range of real values."""


@dataclass(frozen=True, eq=False)
class Case:
    """`text` is all that `parse` needs. `domains` gives inputs, by name, a range or a value."""

    op_type: str
    seed: int
    text: str
    domains: Mapping[str, Span | Array]

    def model(self) -> Model:
        return parse(self.text)

    def samples(self, model: Model, count: int) -> list[Sample]:
        graph, rng = model.graphs[0], np.random.default_rng(self.seed)
        return [
            [
                draw(tensor, self.domains[tensor.name], rng) if tensor.name in self.domains else x
                for tensor, x in zip(graph.inputs, draw_inputs(graph, number), strict=True)
            ]
            for number in range(count)
        ]


def draw(tensor: Tensor, domain: Span | Array, rng: np.random.Generator) -> Array:
    """Stored values for a tensor."""
    if not isinstance(domain, tuple):
        return np.asarray(domain, tensor.dtype.numpy)
    low, high = domain
    if tensor.dtype.is_integer and not tensor.quantization:
        least = max(int(low), tensor.dtype.limits[0])
        whole = rng.integers(least, int(high), tensor.shape, endpoint=True)
        return np.asarray(whole, tensor.dtype.numpy)
    real = np.asarray(rng.uniform(low, high, tensor.shape).round(3))
    if tensor.quantization:
        return quantize(real, tensor.dtype, tensor.quantization)
    return np.asarray(real, tensor.dtype.numpy)
