"""The judge's verdict on a second model or engine, looking inside where the outputs cannot tell."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unseam.compare.in_float import InFloat, fits_in_float, rounds_coarsely
from unseam.compare.inputs import Sample
from unseam.compare.instrument import exposed, fed, inner_tensors
from unseam.compare.judge import Evaluate, Judge, Tolerance, Verdict
from unseam.compare.noise import CPU, Precision, Sources
from unseam.compare.pairing import Pair, converted
from unseam.compare.twins import last_shared, same_outline, twins_by_name
from unseam.ir import Array, Graph, Model, Op, Tensor, opset, same_quantization
from unseam.ir.floats import HALF
from unseam.ir.suppression import suppresses

_CHOOSERS = opset.names("ARG_MAX ARG_MIN TOPK_V2") | {"MaxPoolingWithArgmax2D"}
_MOST_STEPS_BACK = 12
_MOST_SAMPLES_INSIDE = 256


@dataclass
class Comparison:
    """`judge` holds the answers of the pair's reference. `engine` runs its tested side."""

    judge: Judge
    pair: Pair
    engine: Evaluate
    precision: Precision = CPU
    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    reference: Evaluate | None = None  # what gave the judge's answers, if not its own CPU
    _excused: Collection[int] = ()

    def verdict(self, actual: list[Sample], excused: Collection[int] = ()) -> Verdict:
        """`actual` is in the order of the reference's outputs. `excused` samples do not count."""
        self._excused = excused
        found = self._ask(self.judge, actual, self.pair.outputs, self._quantising_noise)
        if self.tolerance.error is not None:
            return found
        still = [place for place, each in enumerate(found.outputs) if not each.varies]
        return replace(self._looking_inside(found, actual), still=still)

    def _looking_inside(self, found: Verdict, actual: list[Sample]) -> Verdict:
        if not (found.passed and (found.is_plain or self._quantising_noise)):
            found = self._given_the_same_choices(found, actual) or found
        if not found.passed:
            return found
        exact = self._without_rounding()
        if exact and (not exact.passed or (exact.varies and not found.varies)):
            return replace(found if exact.passed else exact, judged_before="rounding")
        if found.judged_before or not (inner := self._where_it_last_varies(exact or found)):
            return found
        return replace(found, judged_before=inner.judged_before) if inner.passed else inner

    def _ask(
        self,
        judge: Judge,
        actual: list[Sample],
        stored_as: list[Tensor],
        more_noise: list[list[Sample]] | None = None,
    ) -> Verdict:
        return judge.verdict(
            actual,
            self.precision,
            self.tolerance,
            stored_as=stored_as,
            more_noise=more_noise,
            excused=self._excused,
        )

    @cached_property
    def _quantising_noise(self) -> list[list[Sample]] | None:
        return quantising_noise(self.judge, self.pair)

    def _given_the_same_choices(self, found: Verdict, actual: list[Sample]) -> Verdict | None:
        """Rounding can change a winner. So the reference chooses from the tested side's scores,
        and then both its own scores and all that follows the choices must agree."""
        graph = self.pair.reference.graph
        ops = [op for op in graph.ops if op.label in _CHOOSERS or suppresses(op)]
        scores = [x for x in last_shared(ops, self._twins) if x.dtype.is_float or x.quantization]
        if not scores or (seen := self._tested_values(scores, self.judge.samples)) is None:
            return None
        twins, count = [self._twins[x] for x in scores], len(graph.outputs)
        samples = [
            [*sample, *map(converted, values[count:], twins, scores)]
            for sample, values in zip(self.judge.samples, seen, strict=True)
        ]
        model = fed(graph, scores, [*graph.outputs, *scores])
        if (expected := self._expected(model, samples)) is None:
            return None
        judge = Judge(model.graphs[0], samples, expected, self.judge.cpu, Sources.INPUTS)
        # Handing tensors out can hide a fault, so the outputs are those of the model as it is.
        answers = [[*ours, *theirs[count:]] for ours, theirs in zip(actual, seen, strict=True)]
        for each in [answers, seen] if found.passed else [answers]:
            verdict = self._ask(judge, each, [*self.pair.outputs, *twins])
            if verdict.passed:
                break
        return replace(verdict, judged_before=_named(ops))

    def _without_rounding(self) -> Verdict | None:
        """Two quantised graphs that round in the same places must be the same function."""
        ours, theirs = self.pair.reference.graph, self.pair.tested.graph
        if self.pair.is_one_model or not (self.judge.is_coarse and _round_alike(ours, theirs)):
            return None
        if not fits_in_float(ours):
            return None
        first, second = InFloat(ours).model(), InFloat(theirs).model()
        samples = self._few()
        expected = self.judge.cpu(first, samples)
        actual = self.judge.cpu(second, list(map(self.pair.for_tested, samples)))
        if expected is None or actual is None:
            return None
        # What stays in integers, such as a fused LSTM, rounds alike in both and explains nothing.
        cpu = _no_noise if rounds_coarsely(first.graphs[0]) else self.judge.cpu
        judge = Judge(first.graphs[0], samples, expected, cpu)
        return judge.verdict(list(map(self.pair.in_order, actual)))

    def _where_it_last_varies(self, found: Verdict) -> Verdict | None:
        """An output that never varies tests nothing, but what it is made from may."""
        graph, samples = self.pair.reference.graph, self._few()
        still = [y for y, each in zip(graph.outputs, found.outputs, strict=True) if not each.varies]
        behind: list[Op] = []
        for _ in range(_MOST_STEPS_BACK):
            behind += (ops := [tensor.producer for tensor in still if tensor.producer])
            if not (still := last_shared(ops, self._twins)):
                return None
            model = exposed(graph, still)
            expected, seen = self._expected(model, samples), self._tested_values(still, samples)
            if expected is None or seen is None:
                return None
            if self.precision.is_half:  # the outputs have shown that these do no harm
                expected = [list(map(_unless_past_float16, each)) for each in expected]
            judge = Judge(model.graphs[0], samples, expected, self.judge.cpu)
            inner = [values[len(graph.outputs) :] for values in seen]
            verdict = self._ask(judge, inner, [self._twins[tensor] for tensor in still])
            if verdict.varies:
                return replace(verdict, judged_before=_named(behind))
        return None

    def _expected(self, model: Model, samples: list[Sample]) -> list[Sample] | None:
        return (self.reference or self.judge.cpu)(model, samples)

    @cached_property
    def _twins(self) -> dict[Tensor, Tensor]:
        graph = self.pair.reference.graph
        if self.pair.is_one_model:
            return {tensor: tensor for tensor in inner_tensors(graph)}
        return twins_by_name(graph, self.pair.tested.graph)

    def _tested_values(self, inner: list[Tensor], samples: Sequence[Sample]) -> list[Sample] | None:
        """The tested side's outputs, and then the twins of `inner`, from one run."""
        graph, twins = self.pair.tested.graph, [self._twins[tensor] for tensor in inner]
        handed = list(dict.fromkeys([*graph.outputs, *twins]))
        tapped = {t.producer for t in twins if t.producer and t not in graph.outputs}
        found = self.engine(
            exposed(graph, handed, tapped), list(map(self.pair.for_tested, samples))
        )
        places = [handed.index(tensor) for tensor in [*self.pair.outputs, *twins]]
        return found and [[answer[place] for place in places] for answer in found]

    def _few(self) -> list[Sample]:
        samples = self.judge.samples
        return [samples[n] for n in range(min(len(samples), _MOST_SAMPLES_INSIDE))]


def quantising_noise(judge: Judge, pair: Pair) -> list[list[Sample]] | None:
    """Where the second model is a quantised form of the first."""
    ours, theirs = pair.reference.graph, pair.tested.graph
    if not pair.is_any_two or _quantised_weights(theirs) <= 2 * _quantised_weights(ours):
        return None
    samples = list(map(pair.for_tested, judge.samples))
    own = Judge(theirs, samples, [], judge.cpu, Sources.WEIGHTS).deviations() or ()
    return [list(map(pair.in_order, copy)) for copy in own]


def _no_noise(model: Model, samples: list[Sample]) -> None:
    return None


def _unless_past_float16(values: Array) -> Array:
    if values.dtype != np.float32:
        return values
    return np.where(np.abs(values) > HALF.largest, np.float32("nan"), values)


def _named(ops: list[Op]) -> str:
    return ", ".join(sorted({op.label for op in ops}))


def _quantised_weights(graph: Graph) -> int:
    return sum(t.size for t in graph.tensors() if t.quantization and t.is_constant)


def _round_alike(ours: Graph, theirs: Graph) -> bool:
    if not (rounds_coarsely(theirs) and same_outline(ours, theirs)):
        return False
    if [op.type for op in ours.ops] != [op.type for op in theirs.ops]:
        return False
    first, second = ([y for op in graph.ops for y in op.outputs] for graph in (ours, theirs))
    return all(map(same_quantization, *([y.quantization for y in ys] for ys in (first, second))))
