"""The samples for each entry point: the user's where they fit, and otherwise drawn ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unseam.backends import Sample
from unseam.compare.dataset import Dataset, load_dataset
from unseam.compare.inputs import draw_inputs
from unseam.compare.pictures import Preparation
from unseam.errors import UnseamError
from unseam.ir import Shape
from unseam.workflows.verify.pairing import Pair
from unseam.workflows.verify.runner import Runner

_KINDS = ("noise", "positive noise", "smooth values")  # what `draw_inputs` gives, by seed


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

    def drawn(self, pair: Pair, reference: Runner) -> Dataset:
        """Without those on which the reference fails or gives a NaN, as a logarithm would."""
        side, shapes = pair.reference, self._shapes(pair)
        drawn = {
            kind: draw_inputs(side.graph, seed, None, shapes) for seed, kind in enumerate(_KINDS)
        }

        def works(samples: list[Sample]) -> bool:
            run = reference.run(side.model, samples, side.graph)
            values = [value for each in run.outputs for value in each if value.dtype.kind == "f"]
            return not run.failure and not any(np.isnan(value).any() for value in values)

        if not works(list(drawn.values())):
            drawn = {kind: each for kind, each in drawn.items() if works([each])} or drawn
        return Dataset.of(list(drawn.values()), list(drawn))

    def _shapes(self, pair: Pair) -> dict[str, Shape]:
        """Where the second model has pinned a size, that is the one to try."""
        twins = zip(pair.reference.graph.inputs, pair.inputs, strict=True)
        pinned = {t.name: twin.shape for t, twin in twins if t.is_dynamic and not twin.is_dynamic}
        return {**self.shapes, **pinned}


def _fitting(data: Dataset, pair: Pair) -> Dataset:
    """The samples of the size that the second model has pinned."""
    if data.of_pictures:
        return data
    kept = [
        number
        for number in range(len(data))
        if all(
            twin.is_dynamic or value.size == twin.size
            for value, twin in zip(data.sample(number), pair.inputs, strict=True)
        )
    ]
    if not kept:
        shapes = [list(twin.shape) for twin in pair.inputs]
        raise UnseamError(f"no sample has the shapes that the second model takes, {shapes}.")
    return Dataset.of([data.sample(n) for n in kept], [data.names[n] for n in kept])
