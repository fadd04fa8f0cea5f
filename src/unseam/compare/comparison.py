"""The judge's verdict on a second model or engine, looking inside where the outputs cannot tell."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from unseam.compare.cuts import Cut, choosers, cut_before, same_outline
from unseam.compare.in_float import InFloat, rounds_coarsely
from unseam.compare.inputs import Sample
from unseam.compare.judge import Evaluate, Judge, Tolerance, Verdict
from unseam.compare.noise import CPU, Precision, Sources
from unseam.compare.pairing import Pair, converted
from unseam.ir import Graph, Op, same_quantization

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
    _excused: Collection[int] = ()

    def verdict(self, actual: list[Sample], excused: Collection[int] = ()) -> Verdict:
        """`actual` is in the order of the reference's outputs. `excused` samples do not count."""
        self._excused = excused
        found = self._of_outputs(actual)
        if self.tolerance.error is not None:
            return found
        still = [place for place, each in enumerate(found.outputs) if not each.varies]
        return replace(self._looking_inside(found, actual), still=still)

    def _looking_inside(self, found: Verdict, actual: list[Sample]) -> Verdict:
        split = None if found.passed and found.is_plain else self._given_the_same_choices(actual)
        found = split or found
        if not found.passed:
            return found
        exact = self._without_rounding()
        if exact and not exact.passed:
            return replace(exact, judged_before="rounding")
        if not (split or all(each.varies for each in (exact or found).outputs)):
            inner = self._where_it_last_varies(found)
            if inner:
                return replace(found, judged_before=inner.judged_before) if inner.passed else inner
        return replace(found, judged_before="rounding") if exact and not found.varies else found

    def _of_outputs(self, actual: list[Sample]) -> Verdict:
        ours, theirs = self.pair.reference.graph, self.pair.tested.graph
        more_noise = None
        if _quantised_weights(theirs) > 2 * _quantised_weights(ours) and self.pair.is_any_two:
            samples = list(map(self.pair.for_tested, self.judge.samples))
            own = Judge(theirs, samples, [], self.judge.cpu, Sources.WEIGHTS).deviations() or ()
            more_noise = [list(map(self.pair.in_order, copy)) for copy in own]
        return self.judge.verdict(
            actual,
            self.precision,
            self.tolerance,
            stored_as=self.pair.outputs,
            more_noise=more_noise,
            excused=self._excused,
        )

    def _given_the_same_choices(self, actual: list[Sample]) -> Verdict | None:
        """Rounding can change a winner. So what the choice is made from is judged, and then the
        choice and all that follows, with the reference choosing from the tested side's values."""
        ops = choosers(self.pair.reference.graph)
        cut = cut_before(self.pair, ops)
        heads = cut and self._of_heads(cut, self.judge.samples)
        if not (cut and heads):
            return None
        early, values = heads
        samples = [
            [*sample, *map(converted, found, cut.heads.outputs, cut.tensors)]
            for sample, found in zip(self.judge.samples, values, strict=True)
        ]
        early = replace(early, judged_before=_named(ops))
        if not early.passed:
            return early
        if (expected := self.judge.cpu(cut.tail, samples)) is None:
            return None
        tail = Judge(cut.tail.graphs[0], samples, expected, self.judge.cpu, Sources.INPUTS)
        late = tail.verdict(
            actual,
            self.precision,
            self.tolerance,
            stored_as=self.pair.outputs,
            excused=self._excused,
        )
        return early if late.passed else late

    def _without_rounding(self) -> Verdict | None:
        """Two quantised graphs that round in the same places must be the same function."""
        ours, theirs = self.pair.reference.graph, self.pair.tested.graph
        if self.pair.is_one_model or not (self.judge.is_coarse and _round_alike(ours, theirs)):
            return None
        first, second = InFloat(ours).model(), InFloat(theirs).model()
        samples = self._few()
        expected = self.judge.cpu(first, samples)
        actual = self.judge.cpu(second, list(map(self.pair.for_tested, samples)))
        if expected is None or actual is None:
            return None
        judge = Judge(first.graphs[0], samples, expected, self.judge.cpu)
        return judge.verdict(list(map(self.pair.in_order, actual)))

    def _where_it_last_varies(self, found: Verdict) -> Verdict | None:
        """An output that never varies tests nothing, but what it is made from may."""
        outputs = zip(self.pair.reference.graph.outputs, found.outputs, strict=True)
        still = [tensor for tensor, each in outputs if not each.varies]
        ops: list[Op] = []
        for _ in range(_MOST_STEPS_BACK):
            ops += [tensor.producer for tensor in still if tensor.producer]
            cut = cut_before(self.pair, ops)
            heads = cut and self._of_heads(cut, self._few())
            if not (cut and heads):
                return None
            inner = zip(cut.tensors, heads[0].outputs, strict=True)
            new = {t: each for t, each in inner if t not in self.pair.reference.graph.outputs}
            if not new:
                return None
            if any(each.varies for each in new.values()):
                return replace(heads[0], judged_before=_named(ops))
            still = list(new)
        return None

    def _of_heads(self, cut: Cut, samples: Sequence[Sample]) -> tuple[Verdict, list[Sample]] | None:
        pair, samples = cut.heads, list(samples)
        expected = self.judge.cpu(pair.reference.model, samples)
        actual = self.engine(pair.tested.model, list(map(self.pair.for_tested, samples)))
        if expected is None or actual is None:
            return None
        actual = list(map(pair.in_order, actual))
        judge = Judge(pair.reference.graph, samples, expected, self.judge.cpu)
        pair = replace(pair, is_any_two=self.pair.is_any_two)
        return replace(self, judge=judge, pair=pair)._of_outputs(actual), actual

    def _few(self) -> list[Sample]:
        samples = self.judge.samples
        return [samples[n] for n in range(min(len(samples), _MOST_SAMPLES_INSIDE))]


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
