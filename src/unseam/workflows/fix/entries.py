"""A model's entry points, each with the inputs to try it on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from unseam.backends import Engine, LiteRT, Run, Sample
from unseam.compare.error import relative_error
from unseam.compare.inputs import adapted, draw_inputs
from unseam.errors import UnseamError
from unseam.ir import Graph, Model, Shape
from unseam.ir.values import dequantize

_SEEDS = range(3)
_OTHER_SIZE = 3  # added to each dynamic dimension, for one more sample


@dataclass
class Entry:
    """Each run is made once, however often it is asked for."""

    litert: LiteRT
    model: Model
    graph: Graph
    samples: list[Sample]
    _runs: dict[Engine, Run] = field(default_factory=dict, init=False)

    @cached_property
    def signature(self) -> str | None:
        return _key(self.model, self.graph)

    def run(self, engine: Engine) -> Run:
        if engine not in self._runs:
            ask = partial(self.litert.run_reference, self.model, self.samples, engine, self.graph)
            run = ask()
            # On a busy machine, the GPU accelerator can give up waiting for a model that compiled.
            compiled = run.observation and run.observation.outcome != "fails"
            self._runs[engine] = ask() if run.failure and compiled else run
        return self._runs[engine]

    def on(self, model: Model, key: str | None = None) -> "Entry":
        """The same inputs for another model, whose interface an opt-in may have narrowed."""
        graph = next((s.graph for s in model.signatures if s.key == key), model.graphs[0])
        return Entry(self.litert, model, graph, [adapted(each, graph) for each in self.samples])

    def at_declared_shapes(self) -> "Entry":
        """Without samples of other sizes, which a compiled GPU model does not take."""
        declared = [tensor.shape for tensor in self.graph.inputs]
        fitting = [each for each in self.samples if [x.shape for x in each] == declared]
        return self if len(fitting) == len(self.samples) else replace(self, samples=fitting)

    def distance(self, engine: Engine, other: "Entry", other_engine: Engine) -> float | None:
        """How far the other's answers are from this one's. None unless both run."""
        ours, theirs = self.run(engine), other.run(other_engine)
        if ours.failure or theirs.failure:
            return None
        errors = [0.0]
        for expected, actual in zip(ours.outputs, theirs.outputs, strict=True):
            sides = zip(expected, actual, self.graph.outputs, other.graph.outputs, strict=False)
            for old, new, tensor, twin in sides:
                if twin.quantization and twin.dtype is not tensor.dtype:
                    new = dequantize(new, twin.quantization)
                errors.append(relative_error(old, new, tensor))
        return max(errors)


def reference_entries(
    litert: LiteRT,
    original: Model,
    base: Model,
    pinned: Mapping[str, Shape] | None,
    given: list[Sample] | None,
) -> dict[str | None, Entry]:
    """The original's entry for each signature of `base`, which is the original or its buckets.

    `pinned` is None where dynamic dimensions stay open, so that another size is tried too.
    """
    entries, used = {}, False
    for graph in base.entry_graphs:
        source, sizes = _source(original, base, graph), None
        if pinned is not None:
            sizes = {
                t.name: pinned.get(t.name, t.shape) if t.is_dynamic else t.shape
                for t in graph.inputs
            }
        own = list(_fitting(given, graph, sizes)) if given and source is original.graphs[0] else []
        entry = (
            Entry(litert, original, source, own) if own else _drawn(litert, original, source, sizes)
        )
        entries[_key(base, graph)], used = entry, used or bool(own)
    if given and not used:
        shapes = [list(value.shape) for value in given[0]]
        raise UnseamError(f"no sample has the pinned shapes; the first is {shapes}. See --shape.")
    return entries


def _key(model: Model, graph: Graph) -> str | None:
    return next((signature.key for signature in model.signatures if signature.graph is graph), None)


def _source(original: Model, base: Model, graph: Graph) -> Graph:
    """A bucket's key is that of the signature it came from, with its shapes added."""
    if base is original:
        return graph
    parents = [s for s in original.signatures if (_key(base, graph) or "").startswith(s.key)]
    return max(parents, key=lambda s: len(s.key)).graph if parents else original.graphs[0]


def _fitting(
    samples: list[Sample], graph: Graph, sizes: Mapping[str, Shape] | None
) -> Iterator[Sample]:
    for sample in samples:
        pairs = zip(sample, graph.inputs, strict=True)
        if sizes is None or all(value.shape == sizes[tensor.name] for value, tensor in pairs):
            yield sample


def _drawn(litert: LiteRT, model: Model, graph: Graph, sizes: Mapping[str, Shape] | None) -> Entry:
    samples = [draw_inputs(graph, seed, shapes=sizes) for seed in _SEEDS]
    if sizes is None and any(tensor.is_dynamic for tensor in graph.inputs):
        samples.append(draw_inputs(graph, 0, shapes=other_sizes(graph)))
    entry = Entry(litert, model, graph, samples)
    if not entry.run("xnnpack").failure:
        return entry
    # Some models refuse negative inputs, or other sizes.
    runs = [s for s in samples if not litert.run_reference(model, [s], "xnnpack", graph).failure]
    return replace(entry, samples=runs) if runs else entry


def other_sizes(graph: Graph) -> dict[str, Shape]:
    return {
        tensor.name: tuple(
            size + _OTHER_SIZE * (declared < 0)
            for size, declared in zip(tensor.shape, tensor.signature, strict=False)
        )
        for tensor in graph.inputs
        if tensor.signature
    }
