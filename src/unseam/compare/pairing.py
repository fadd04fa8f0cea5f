"""The two sides of a comparison, with their inputs and outputs matched."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unseam.compare.error import real
from unseam.compare.inputs import Sample, adapted
from unseam.errors import UnseamError
from unseam.ir import Array, Graph, Model, Signature, Tensor, same_quantization
from unseam.ir.graph import called_graphs
from unseam.ir.values import quantize


@dataclass(frozen=True)
class Side:
    model: Model
    graph: Graph

    @property
    def signature(self) -> Signature | None:
        return next((each for each in self.model.signatures if each.graph is self.graph), None)

    @property
    def key(self) -> str | None:
        return self.signature.key if self.signature else None

    @property
    def has_state(self) -> bool:
        return Model(called_graphs([self.graph])).has_state

    def names(self, tensors: Sequence[Tensor]) -> list[str]:
        """As the signature has them, where there is one."""
        named = self.signature.inputs + self.signature.outputs if self.signature else []
        aliases = {tensor: name for name, tensor in named}
        return [aliases.get(tensor, tensor.name) for tensor in tensors]


@dataclass(frozen=True)
class Pair:
    """Samples and answers are in the order of `reference`. `tested` may have state after them."""

    reference: Side
    tested: Side
    is_any_two: bool = False  # the second may be a quantised form of the first, and not a fix

    @property
    def is_one_model(self) -> bool:
        return self.reference.model is self.tested.model

    @cached_property
    def inputs(self) -> list[Tensor]:
        return self._twins(self.reference.graph.inputs, self.tested.graph.inputs, "input")

    @cached_property
    def outputs(self) -> list[Tensor]:
        return self._twins(self.reference.graph.outputs, self.tested.graph.outputs, "output")

    @property
    def has_state(self) -> bool:
        """Then the samples are one sequence of calls."""
        return self.reference.has_state or self.tested.has_state

    @property
    def further(self) -> list[Tensor]:
        """The tested side's outputs that hold its explicit state."""
        return self.tested.graph.outputs[len(self.outputs) :]

    def for_tested(self, sample: Sample) -> Sample:
        """Without explicit state, which the runner carries from call to call."""
        if self.is_one_model:
            return sample
        sources = zip(sample, self.reference.graph.inputs, self.inputs, strict=True)
        given = {twin: converted(value, tensor, twin) for value, tensor, twin in sources}
        values = [given[t] for t in self.tested.graph.inputs if t in given]
        return adapted(values, self.tested.graph)[: len(values)]

    def in_order(self, answer: Sample) -> Sample:
        """The tested side's outputs, as the reference has them."""
        if self.is_one_model:
            return answer
        return [answer[self.tested.graph.outputs.index(twin)] for twin in self.outputs]

    def _twins(self, ours: list[Tensor], theirs: list[Tensor], kind: str) -> list[Tensor]:
        if len(theirs) < len(ours):
            raise UnseamError(
                f"the models cannot be compared: the first has {len(ours)} {kind}s, and the second"
                f" {len(theirs)}."
            )
        twins = theirs[: len(ours)]
        for wanted, offered in (
            ([t.name for t in ours], [t.name for t in twins]),
            (self.reference.names(ours), self.tested.names(twins)),
        ):
            if set(wanted) == set(offered) and len(set(wanted)) == len(wanted):
                twins = [twins[offered.index(name)] for name in wanted]
                break
        for tensor, twin in zip(ours, twins, strict=True):
            resized = tensor.is_dynamic or twin.is_dynamic or (kind == "output" and self._resizes)
            regrouped = tensor.size == twin.size and tensor.rank != twin.rank
            if not (resized or regrouped or _long_axes(tensor) == _long_axes(twin)):
                raise UnseamError(
                    f"the models cannot be compared: the {kind} {tensor.name!r} is"
                    f" {list(tensor.shape)} in the first, and {list(twin.shape)} in the second."
                )
        return twins

    @property
    def _resizes(self) -> bool:
        return any(tensor.is_dynamic for tensor in self.reference.graph.inputs)


def pairs(model: Model, other: Model, is_any_two: bool = False) -> list[Pair]:
    """One for each entry point of `other`. A bucket's key starts with that of its source."""
    if other is model:
        return [Pair(Side(model, graph), Side(model, graph)) for graph in model.entry_graphs]
    found = []
    for graph in other.entry_graphs:
        tested = Side(other, graph)
        sources = [s for s in model.signatures if (tested.key or "").startswith(s.key)]
        if sources:
            source = max(sources, key=lambda s: len(s.key)).graph
            found.append(Pair(Side(model, source), tested, is_any_two))
        elif graph is other.graphs[0] or (not model.signatures and _is_dynamic(model.graphs[0])):
            found.append(Pair(Side(model, model.graphs[0]), tested, is_any_two))
    return found


def converted(values: Array, source: Tensor, target: Tensor) -> Array:
    """The same real values, as `target` stores them."""
    if _stored_alike(source, target):
        return values
    values = real(values, source)
    if target.quantization and target.quantization.per_tensor and target.dtype.is_integer:
        return quantize(np.nan_to_num(values), target.dtype, target.quantization)
    with np.errstate(all="ignore"):
        return values.astype(target.dtype.numpy)


def _stored_alike(a: Tensor, b: Tensor) -> bool:
    return a.dtype is b.dtype and same_quantization(a.quantization, b.quantization)


def _long_axes(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape if size != 1]


def _is_dynamic(graph: Graph) -> bool:
    return any(tensor.is_dynamic for tensor in graph.inputs)
