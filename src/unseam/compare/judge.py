"""The judge: whether answers differ from a reference's by more than rounding explains.

Every element counts by its own size, so a mask of -1e9 or a box in pixels hides nothing beside it.
What is not plainly close is held to the noise of `compare.noise`. A quantised graph's reference is
its own evaluation in float, from which the answers may stray no further than its own do.
"""

import gc
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from unseam.compare.bounds import Output, coarse_excess, fine_excess, plain_excess
from unseam.compare.error import finite_error, is_real, real
from unseam.compare.in_float import InFloat, fits_in_float, is_rounded, rounds_coarsely
from unseam.compare.inputs import Sample
from unseam.compare.noise import CPU, Capped, Disturbed, Precision, Sources, can_overflow
from unseam.ir import Array, Graph, Model, Tensor, opset

Evaluate: TypeAlias = Callable[[Model, list[Sample]], list[Sample] | None]
"""Runs a model's first graph on the CPU, one call after another. None if that fails."""

_COPIES = 8
_CAPS = (1e18, 1e38, 3.4e38)  # the square of the first still fits
_MOST_ADDED_NOISE = 0.1  # of an output, for what quantising a float model may cost
_WORTH_COLLECTING = 64 * 2**20  # bytes of weights in float, which dead graphs would keep
_MOST_SAMPLES = 64  # on which noise is found, unless the graph keeps state


@dataclass(frozen=True)
class Tolerance:
    """What the user allows besides."""

    error: float | None = None  # as a share of the largest output; it takes the judge's place
    steps: int = 1  # of a quantised output


@dataclass(frozen=True)
class Difference:
    """Of one output. `error` is the largest difference over the largest expected value."""

    error: float
    excess: float  # how many times the allowed difference; it passes at 1 or less
    sample: int  # the worst
    varies: bool  # an output that is the same on every sample has not been tested


@dataclass(frozen=True)
class Verdict:
    outputs: list[Difference]
    by_sample: list[float]  # the excess of each
    usual: float  # the limit to name where nothing differs
    is_plain: bool = True  # no noise was needed to explain the differences
    judged_before: str | None = None  # where it was taken inside the graph, ahead of what
    still: Sequence[int] = ()  # the places of the graph's outputs that never varied

    @property
    def varies(self) -> bool:
        return any(each.varies for each in self.outputs)

    @property
    def excess(self) -> float:
        return max((each.excess for each in self.outputs), default=0.0)

    @property
    def passed(self) -> bool:
        return self.excess <= 1

    @property
    def error(self) -> float:
        deciding = [each for each in self.outputs if self.passed or each.excess > 1]
        return max((each.error for each in deciding), default=0.0)

    @property
    def limit(self) -> float:
        """The error at which differences like these would only just pass."""
        if self.passed and (self.is_plain or not self.excess) and self.error <= self.usual:
            return self.usual
        if not math.isfinite(self.error):
            return self.usual
        return min(self.error / max(self.excess, 1e-30), max(self.error, 1.0))

    def worst_first(self) -> list[int]:
        return sorted(range(len(self.by_sample)), key=lambda n: -self.by_sample[n])


@dataclass
class Judge:
    """`expected` is what `graph` gave for `samples`, which may be read as they are asked for."""

    graph: Graph
    samples: Sequence[Sample]
    expected: list[Sample]
    cpu: Evaluate
    sources: Sources = Sources.NONE
    _truths: dict[object, tuple[list[Sample], bool]] = field(default_factory=dict, init=False)
    _unrunnable: set[object] = field(default_factory=set, init=False)
    _floats: dict[Tensor, Tensor] = field(default_factory=dict, init=False)  # while noise is found
    copies: dict[object, list[list[Sample]]] = field(default_factory=dict)  # whatever is expected

    def verdict(
        self,
        actual: list[Sample],
        precision: Precision = CPU,
        tolerance: Tolerance = Tolerance(),
        *,
        stored_as: Sequence[Tensor] | None = None,
        more_noise: list[list[Sample]] | None = None,
        excused: Collection[int] = (),
    ) -> Verdict:
        """`stored_as` describes the outputs in `actual`, if they are not the graph's own.

        `more_noise` holds further deviations that rounding explains, from `deviations`. Samples
        that are `excused` do not count.
        """
        tensors = stored_as or self.graph.outputs
        outputs = [
            Output(
                [real(each[place], tensor) for each in self.expected],
                [real(each[place], twin) for each in actual],
                tolerance.steps * max(_step(tensor), _step(twin)),
            )
            for place, (tensor, twin) in enumerate(zip(self.graph.outputs, tensors, strict=True))
        ]
        for y in outputs:
            y.actual = [(y.expected if n in excused else y.actual)[n] for n in range(len(actual))]
        errors = [list(map(finite_error, y.expected, y.actual)) for y in outputs]
        if tolerance.error is not None:
            limit = tolerance.error
            return _verdict(outputs, errors, [[_over(e, limit) for e in y] for y in errors], limit)
        excess = [plain_excess(y, precision) for y in outputs]
        plain = _verdict(outputs, errors, excess, precision.limit)
        coarse = not plain.passed and (precision.is_half or self.is_coarse or bool(more_noise))
        found = plain
        # More copies only ever widen a fine bound, so what passes with a few passes with all.
        for count in (_COPIES,) if coarse else (2, 4, _COPIES):
            if found.passed:
                break
            if noise := self._find_noise(precision, self._chosen(plain), count):
                explained = _explained(outputs, excess, noise, precision, coarse, more_noise)
                found = _verdict(outputs, errors, explained, precision.limit, is_plain=False)
        return found

    def deviations(self) -> list[list[Sample]] | None:
        """How far rounding can move this graph's answers. It needs no `expected`."""
        noise = self._find_noise(CPU, tuple(range(len(self.samples))))
        if noise is None:
            return None
        return [
            [list(map(_deviation, a, b)) for a, b in zip(copy, noise.truth, strict=True)]
            for copy in noise.copies
        ]

    def rounded_otherwise(self, place: int, precision: Precision) -> list[tuple[Array, Array]]:
        """For one large output: its expected values, each beside others that are as right."""
        chosen = tuple(range(len(self.samples)))
        noise, y = self._find_noise(precision, chosen, 2), self.graph.outputs[place]
        return [
            (real(expected[place], y), answer[place])
            for copy in (noise.copies if noise else ())
            for expected, answer in zip(self.expected, copy, strict=True)
        ]

    @cached_property
    def is_coarse(self) -> bool:
        return rounds_coarsely(self.graph)

    def _chosen(self, plain: Verdict) -> tuple[int, ...]:
        """The worst samples, and an even spread of the others."""
        count = len(self.samples)
        if count <= _MOST_SAMPLES or Model([self.graph]).has_state:
            return tuple(range(count))
        spread = np.linspace(0, count - 1, _MOST_SAMPLES * 3 // 4).astype(int).tolist()
        return tuple(sorted({*plain.worst_first()[: _MOST_SAMPLES // 4], *spread}))

    def _find_noise(
        self, precision: Precision, chosen: tuple[int, ...], count: int = _COPIES
    ) -> "_Noise | None":
        try:
            return self._noise(precision, chosen, count)
        finally:
            is_large = sum(each.nbytes for each in self._floats.values()) > _WORTH_COLLECTING
            self._floats.clear()
            if is_large:
                gc.collect()

    def _answers(self, variant: InFloat, samples: list[Sample]) -> list[Sample] | None:
        variant.floats = self._floats
        return self.cpu(variant.model(), samples)

    def _noise(self, precision: Precision, chosen: tuple[int, ...], count: int) -> "_Noise | None":
        samples = [self.samples[number] for number in chosen]
        if chosen not in self._truths:
            self._truths[chosen] = self._truth(chosen, samples)
        truth, widen = self._truths[chosen]
        copies = self.copies.setdefault((precision, chosen), [])
        for shaped in (True, False):
            while len(copies) < count and (precision, chosen, shaped) not in self._unrunnable:
                disturbed = Disturbed(
                    self.graph, precision, len(copies), self.sources, widen=widen, shaped=shaped
                )
                answers = self._answers(disturbed, samples)
                del disturbed
                gc.collect(0)  # a graph is a cycle, and this one's noise is as large as its tensors
                if answers is None:
                    self._unrunnable.add((precision, chosen, shaped))
                else:
                    copies.append(answers)
        return _Noise(chosen, truth, copies[:count]) if truth and (copies or widen) else None

    def _truth(self, chosen: tuple[int, ...], samples: list[Sample]) -> tuple[list[Sample], bool]:
        """The answers with the least rounding, and whether they were computed in float."""
        own = [self.expected[number] for number in chosen] if self.expected else []
        truth = [list(map(real, each, self.graph.outputs)) for each in own]
        widen = (self.is_coarse and fits_in_float(self.graph)) or bool(self.sources)
        if widen:
            in_float = self._answers(InFloat(self.graph), samples)
            widen, truth = in_float is not None, in_float or truth
        if any(map(can_overflow, self.graph.ops)) and truth:
            capped = (self._answers(Capped(self.graph, widen, cap), samples) for cap in _CAPS)
            for low, high in pairwise(filter(None, capped)):
                sides = zip(truth, low, high, strict=True)
                truth = [list(map(_unless_overflowed, *each)) for each in sides]
        return truth, widen


@dataclass
class _Noise:
    chosen: tuple[int, ...]
    truth: list[Sample]
    copies: list[list[Sample]]


def _explained(
    outputs: list[Output],
    plain: list[list[float]],
    noise: _Noise,
    precision: Precision,
    coarse: bool,
    more_noise: list[list[Sample]] | None,
) -> list[list[float]]:
    """The excess of each output and sample, once the noise is allowed for."""
    excess = list(plain)
    for place, y in enumerate(outputs):
        if max(excess[place]) > 1:
            truth = [each[place] for each in noise.truth]
            copies = [[each[place] for each in copy] for copy in noise.copies]
            for copy in more_noise or ():
                moves = zip(truth, (copy[n][place] for n in noise.chosen), strict=True)
                copies.append([exact + move.reshape(exact.shape) for exact, move in moves])
            explain = coarse_excess if coarse else fine_excess
            found = explain(y.only(noise.chosen), truth, copies, precision)
            excess[place] = [min(each, max(found)) for each in excess[place]]
            for number, each in zip(noise.chosen, found, strict=True):
                excess[place][number] = each
    return excess


def _verdict(
    outputs: list[Output],
    errors: list[list[float]],
    excess: list[list[float]],
    usual: float,
    is_plain: bool = True,
) -> Verdict:
    differences = []
    for y, own, over in zip(outputs, errors, excess, strict=True):
        worst = int(np.argmax(over))
        if over[worst] <= 1:  # a NaN that rounding explains has no size
            error = max(filter(math.isfinite, own), default=0.0)
        else:  # nor has a difference between two masks
            error = own[worst] or over[worst] * usual
        differences.append(Difference(error, over[worst], worst, y.varies))
    return Verdict(differences, list(map(max, zip(*excess, strict=True))), usual, is_plain)


def _over(error: float, limit: float) -> float:
    if limit == math.inf:
        return 0.0
    return error / limit if limit else math.inf if error else 0.0


def _deviation(disturbed: Array, exact: Array) -> Array:
    """Rounding that would swamp an output is no excuse for it."""
    if not is_real(exact) or disturbed.size != exact.size:
        return np.zeros_like(exact)
    deviation = np.nan_to_num(disturbed - exact, nan=0, posinf=0, neginf=0)
    size, signal = (float(np.linalg.norm(np.nan_to_num(each))) for each in (deviation, exact))
    return np.asarray(deviation * min(_MOST_ADDED_NOISE * signal / size, 1) if size else deviation)


def _unless_overflowed(exact: Array, low: Array, high: Array) -> Array:
    if not (is_real(exact) and exact.shape == low.shape == high.shape):
        return exact
    return np.where(np.isclose(low, high, rtol=0, atol=1e-12), exact, np.nan)


def _step(tensor: Tensor) -> float:
    """Of a quantised tensor, or of one that only holds such a tensor's values."""
    while not is_rounded(tensor) and (op := tensor.producer):
        if op.type not in opset.RESHAPES | {"DEQUANTIZE", "TRANSPOSE"}:
            break
        tensor = op.inputs[0]
    rounded = is_rounded(tensor) and tensor.quantization and not tensor.is_constant
    return float(tensor.quantization.scale[0]) if rounded and tensor.quantization else 0.0
