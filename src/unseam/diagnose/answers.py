"""Running both sides on every sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unseam.arguments.progress import Progress
from unseam.compare.dataset import Dataset
from unseam.compare.pairing import Pair
from unseam.diagnose.trace import BATCH_BYTES, brief
from unseam.errors import UnseamError
from unseam.execute import Run, Sample
from unseam.execute.runner import Runner
from unseam.ir import same_quantization

_FIRST_CALLS = 16  # of a sequence


class NoReference(UnseamError):
    """The side to compare with does not run."""


@dataclass
class Answers:
    """By sample, in the order of the reference's outputs."""

    pair: Pair
    expected: list[Sample]
    actual: list[Sample]

    @property
    def identical(self) -> bool:
        stored = zip(self.pair.reference.graph.outputs, self.pair.outputs, strict=True)
        alike = all(same_quantization(a.quantization, b.quantization) for a, b in stored)
        return alike and all(map(same_bits, self.expected, self.actual))


def run_both(
    pair: Pair, data: Dataset, reference: Runner, engine: Runner, progress: Progress
) -> Answers | Run:
    """Gives the tested side's run instead, if that fails."""
    answers = Answers(pair, [], [])
    for samples in [list(data)] if pair.has_state else batches(data):
        progress("Running both sides", len(answers.expected), len(data))
        expected = reference.run(pair.reference.model, samples, pair.reference.graph)
        if expected.failure:
            raise NoReference(
                f"there is nothing to compare with, as the model does not run on {reference.name}:"
                f" {brief(expected.failure)}. `unseam check -t xnnpack` may say why."
            )
        tested = pair.tested
        actual = engine.run(tested.model, list(map(pair.for_tested, samples)), tested.graph)
        if actual.failure:
            return actual
        answers.expected += expected.outputs
        answers.actual += map(pair.in_order, actual.outputs)
    return answers


def batches(data: Dataset) -> Iterator[list[Sample]]:
    batch: list[Sample] = []
    held = 0
    for number in range(len(data)):
        batch.append(data.sample(number))
        held += sum(value.nbytes for value in batch[-1])
        if held >= BATCH_BYTES or number == len(data) - 1:
            yield batch
            batch, held = [], 0


def is_repeatable(answers: Answers, data: Dataset, engine: Runner) -> bool | None:
    """Loads the model again, and runs samples in turn, so that anything left behind shows too."""
    pair, last = answers.pair, len(data) - 1
    order = list(range(len(data)))[:_FIRST_CALLS] if pair.has_state else [0, last, last, 0]
    samples = {number: pair.for_tested(data.sample(number)) for number in set(order)}
    as_in_an_app = replace(engine, seeded=False)
    run = as_in_an_app.run(pair.tested.model, [samples[n] for n in order], pair.tested.graph)
    if run.failure:
        return None
    again = map(pair.in_order, run.outputs)
    return all(map(same_bits, (answers.actual[number] for number in order), again))


def same_bits(first: Sample, second: Sample) -> bool:
    return all(
        np.array_equal(a, b) if a.dtype == object else a.tobytes() == b.tobytes()
        for a, b in zip(first, second, strict=True)
    )
