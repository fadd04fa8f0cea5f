"""The samples on which two models are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unseam.arguments.samples import samples_to_test
from unseam.compare.dataset import Dataset, load_dataset
from unseam.compare.inputs import Kind
from unseam.compare.instrument import with_checked_slices
from unseam.compare.pairing import Pair
from unseam.compare.pictures import Preparation
from unseam.compare.probes import Probe, runnable
from unseam.errors import UnseamError
from unseam.execute import Sample
from unseam.execute.runner import Runner
from unseam.ir import Shape


@dataclass
class Sampling:
    path: Path | None
    preparation: Preparation
    shapes: Mapping[str, Shape]
    other_files: list[Path]

    def given(self, pairs: list[Pair]) -> dict[Pair, Dataset]:
        """Refuses data that fits no entry point."""
        found, refusals = {}, []
        for pair in pairs if self.path else ():
            assert self.path
            side = pair.reference
            try:
                data = load_dataset(
                    self.path, side.model, side.graph, self.preparation, self._shapes(pair),
                    self.other_files,
                )  # fmt: skip
                found[pair] = _fitting(data, pair)
            except UnseamError as refusal:
                refusals.append(refusal)
        if refusals and not found:
            raise refusals[0]
        return found

    def drawn(self, pair: Pair, reference: Runner, on_cpu: bool, steps: list[Probe]) -> Dataset:
        """An accelerator is not asked for values in the thousands. `steps` are a generator's."""
        probes = probes_for(pair, reference, self.shapes, only=bool(self.shapes), steps=steps)
        probes = [probe for probe in probes if on_cpu or probe.kind is not Kind.MIXED] or probes
        data = Dataset.of([probe.sample for probe in probes], [probe.name for probe in probes])
        return replace(data, extremes={n for n, probe in enumerate(probes) if probe.is_extreme})

    def _shapes(self, pair: Pair) -> dict[str, Shape]:
        return {**self.shapes, **_pinned(pair)}


def probes_for(
    pair: Pair,
    reference: Runner,
    shapes: Mapping[str, Shape],
    only: bool = False,
    given: Sequence[Sample] = (),
    steps: list[Probe] | None = None,
) -> list[Probe]:
    """Of drawn ones, those that `reference` runs. With `only`, no sizes but `shapes` are tried.

    `steps` of real sequences take the place of drawn ones.
    """
    side, pinned = pair.reference, _pinned(pair)
    if steps and not (given or pinned):
        return steps
    probes = samples_to_test(side.graph, given, {**shapes, **pinned}, only or bool(pinned))
    if probes[0].is_given:
        return probes
    model, graph = with_checked_slices(side.model, side.graph)

    def answers(samples: list[Sample]) -> list[Sample] | None:
        run = reference.run(model, samples, graph)
        return None if run.failure else run.outputs

    return runnable(probes, answers, side.graph, any_size=not (only or pinned))


def _pinned(pair: Pair) -> dict[str, Shape]:
    """Where the second model has pinned a size, that is the one to try."""
    twins = zip(pair.reference.graph.inputs, pair.inputs, strict=True)
    return {
        t.name: twin.shape if twin.rank == t.rank else t.shape
        for t, twin in twins
        if t.is_dynamic and not twin.is_dynamic
    }


def _fitting(data: Dataset, pair: Pair) -> Dataset:
    if data.of_pictures:
        return data
    kept = [
        number
        for number, sample in enumerate(data)
        if all(x.is_dynamic or v.size == x.size for v, x in zip(sample, pair.inputs, strict=True))
    ]
    if not kept:
        shapes = [list(twin.shape) for twin in pair.inputs]
        raise UnseamError(f"no sample has the shapes that the second model takes, {shapes}.")
    return Dataset.of([data.sample(n) for n in kept], [data.names[n] for n in kept])
