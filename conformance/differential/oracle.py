"""Stock LiteRT's answers for the original, and whether another file's differ in any element."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from conformance.differential.conditioning import (
    HALF,
    SINGLE,
    Random,
    shaken_model,
    shaken_sample,
    with_inner_outputs,
)
from conformance.differential.inputs import Named
from unseam.execute import Engine, LiteRT, Run, Sample
from unseam.ir import Array, Graph, Model, Op, Tensor, opset
from unseam.ir.copying import ancestors
from unseam.ir.patterns import scalar

_LIMIT, _GROSS = 1e-3, 0.1  # of an element, and of its output's median; the second in float16
_STEPS = 3  # of a quantised output
_FEW, _FEW_RESIZED = 1e-3, 0.03
_COPIES, _LOUD, _MARGIN = 16, 8, 4
_LARGEST, _LARGEST_HALF, _LARGEST_FACTOR = np.finfo(np.float32).max, 65504, 64
_MASKED, _BOUNDLESS = -1e8, 1e18
_SQUARING = opset.names("L2_NORMALIZATION L2_POOL_2D SQUARE SQUARED_DIFFERENCE STABLEHLO_COMPOSITE")
_ON_CPU: tuple[Engine, ...] = ("builtin", "xnnpack")


@dataclass
class Oracle:
    """For a model with state, the samples are one sequence."""

    litert: LiteRT
    original: Model
    named: Named
    _runs: dict[Engine, Run] = field(default_factory=dict)
    _spreads: dict[float, list[list[Array]]] = field(default_factory=dict)

    @cached_property
    def samples(self) -> list[Sample]:
        return [sample for _, sample in self.named]

    @cached_property
    def _is_resized(self) -> bool:
        given = zip(self.original.graphs[0].inputs, self.samples[0], strict=True)
        return any(x.shape != value.shape for x, value in given)

    @cached_property
    def _is_quantised(self) -> bool:
        return any(tensor.quantization for tensor in self.original.graphs[0].tensors())

    def before(self, engine: Engine) -> Run:
        if engine not in self._runs:
            self._runs[engine] = self.litert.run(self.original, self.samples, engine)
        return self._runs[engine]

    def was_right(self, engine: Engine) -> bool:
        run = self.before(engine)
        return not run.failure and not any(
            self._difference(number, answer, engine) for number, answer in enumerate(run.outputs)
        )

    def fault(self, run: Run, engine: Engine, must_be_right: bool) -> str | None:
        """Unless `must_be_right`, a sample counts only if the original got it right there."""
        for number, answer in enumerate(run.outputs):
            if not (found := self._difference(number, answer, engine)):
                continue
            if self._overflows(number) or (engine == "gpu16" and not self._fits_float16(number)):
                continue
            was_wrong = self._was_wrong(number, engine)
            if not was_wrong or (must_be_right and not self._meets_infinity(number)):
                also = ", as was the original" * was_wrong
                return f"wrong on {engine}{also}, for {self.named[number][0]}: {found}"
        return None

    def _was_wrong(self, number: int, engine: Engine) -> bool:
        """Where the original does not load, its app has fallen back to the CPU."""
        run = self.before(engine)
        strictness = 4 if engine == "gpu16" else 1  # or drift would become a fault at the limit
        return not run.failure and bool(
            self._difference(number, run.outputs[number], engine, strictness)
        )

    def _difference(
        self, number: int, answer: Sample, engine: Engine, strictness: int = 1
    ) -> str | None:
        outputs, expected = self.original.graphs[0].outputs, self.before("builtin").outputs[number]
        limit, bit = (_GROSS, HALF) if engine == "gpu16" else (_LIMIT, SINGLE)
        for place, (y, want, got) in enumerate(zip(outputs, expected, answer, strict=True)):
            if want.shape != got.shape:
                return f"output {place} has the shape {got.shape}, not {want.shape}"
            gaps, allowed = _gaps(want, got, bit), _allowed(y, want, limit / strictness, bit)
            if np.any(gaps > allowed):
                spread = self._spread(bit)[number][place]
                allowed = allowed + _MARGIN / strictness * spread
                # Among thousands, drift takes a few further than any copy did, as across a step.
                # At another size the copies move each tensor as one, and so show less.
                few = _FEW * (bit == HALF) + _FEW_RESIZED * (
                    self._is_resized and self._is_quantised
                )
                if np.mean(gaps > allowed) < few:
                    allowed = allowed + spread[np.isfinite(spread)].max(initial=0)
                # Where drift can halve or double a value, it can as well take it up to a pole.
                if _follows_a_pole(self.original.graphs[0], y):
                    is_steep = (2 * spread > np.abs(want)) & (want != 0) & ~np.isnan(got)
                    allowed = np.where(is_steep & (np.abs(got) > np.abs(want)), np.inf, allowed)
            if (wrong := gaps > allowed).any():
                shown = f"{got[wrong][:3]}, not {want[wrong][:3]}"
                return f"{wrong.sum()} of {want.size} in output {place}: {shown}"
        return None

    def _spread(self, bit: float) -> list[list[Array]]:
        """By sample and output. A choice that can flip can go anywhere."""
        if bit not in self._spreads:
            graph, expected = self.original.graphs[0], self.before("builtin").outputs
            # A step or a pole would hide a margin that is taken afterwards, so some take it before.
            pushes = [
                Random(seed, _MARGIN if seed >= _COPIES else 1) for seed in range(_COPIES + _LOUD)
            ]
            runs = [
                self.litert.run(
                    shaken_model(self.original, bit, rng, self._is_resized),
                    [shaken_sample(graph, sample, bit, rng) for sample in self.samples],
                    "builtin",
                )
                for rng in pushes
            ]
            other_engine = [
                answer if self._is_quantised or self._meets_infinity(number) else expected[number]
                for number, answer in enumerate(self.before("xnnpack").outputs)
            ]
            runs.append(Run(other_engine))
            spread = [[np.zeros(y.shape) for y in answer] for answer in expected]
            for run, gain in zip(runs, [*(rng.gain for rng in pushes), 1], strict=True):
                for own, answer, other in zip(spread, expected, run.outputs, strict=False):
                    for place, y in enumerate(graph.outputs):
                        gaps = _gaps(answer[place], other[place], SINGLE)
                        gaps = np.where(gaps > _BOUNDLESS, np.inf, gaps / gain)
                        is_real = y.dtype.is_float or y.quantization
                        own[place] = np.maximum(
                            own[place], gaps if is_real else np.where(gaps, np.inf, 0)
                        )
            self._spreads[bit] = spread
        return self._spreads[bit]

    @cached_property
    def _inner(self) -> list[Sample]:
        return self.litert.run(with_inner_outputs(self.original), self.samples, "builtin").outputs

    def _values_behind(self, number: int) -> list[Array]:
        calls = self._inner[0 if self.original.has_state else number : number + 1]
        return [value for call in calls for value in call if value.dtype.kind == "f"]

    def is_empty_inside(self) -> bool:
        """At a size that a slice leaves nothing of, a mean has no right answer."""
        return any(not value.size for call in self._inner for value in call)

    def _meets_infinity(self, number: int) -> bool:
        """Or a NaN. Engines differ on both: LiteRT's own kernels clamp to the largest float."""
        return not all(np.all(np.abs(value) < _LARGEST) for value in self._values_behind(number))

    def _overflows(self, number: int) -> bool:
        """Whether an infinity reaches the original's answers, of which nothing is then promised."""
        runs = [self.before(engine).outputs[number : number + 1] for engine in _ON_CPU]
        answers = [y for run in runs for answer in run for y in answer if y.dtype.kind == "f"]
        is_met = any(np.any(np.abs(x) >= _LARGEST) for x in self._values_behind(number))
        if is_met and self.original.callees():  # what they make of it cannot be seen
            return True
        if self._squares_overflow(number):
            return True
        if not (is_met and all(runs)):
            return is_met
        # XNNPACK makes NaN of some infinities, so the original can have no one answer.
        sides = zip(runs[0][0], runs[1][0], strict=True)
        agree = all(np.allclose(a, b, _GROSS, _LIMIT) for a, b in sides if a.dtype.kind == "f")
        return not (agree and all(np.all(np.abs(y) < _BOUNDLESS) for y in answers))

    def _squares_overflow(self, number: int) -> bool:
        """A norm then gives zeros, where one that scales its rows first gives the true answer."""
        tensors = with_inner_outputs(self.original).graphs[0].outputs
        return any(
            np.any((np.abs(value) > _BOUNDLESS) & (np.abs(value) < _LARGEST))
            for call in self._inner[number : number + 1]
            for x, value in zip(tensors, call, strict=True)
            if any(map(_squares, x.consumers))
        )

    def _fits_float16(self, number: int) -> bool:
        """A mask is meant to be out of range, and any large number can stand for it."""
        values = self._values_behind(number)
        # What a subgraph computes cannot be seen, so room is left for a product there.
        hidden = {op.type for graph in self.original.callees() for op in graph.ops}
        largest = _LARGEST_FACTOR if "BATCH_MATMUL" in hidden else _LARGEST_HALF
        return all(np.all((np.abs(x) <= largest) | (x <= _MASKED)) for x in values)


def _follows_a_pole(graph: Graph, y: Tensor) -> bool:
    ops = (op for op in ancestors(graph, [y]) if op.type in ("DIV", "POW", "RSQRT"))
    return any(not op.inputs[op.type == "DIV"].is_constant for op in ops)


def _squares(op: Op) -> bool:
    is_product = op.type == "MUL" and op.inputs[0] is op.inputs[1]
    is_power = op.type == "POW" and scalar(op.inputs[1]) == 2
    return is_product or is_power or op.type in _SQUARING


def _gaps(want: Array, got: Array, bit: float) -> Array:
    if want.shape != got.shape:
        return np.full(want.shape, np.inf)
    if want.dtype.kind not in "fciu":
        return np.asarray(want != got, float)
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(want.astype(np.complex128) - got), nan=np.inf, posinf=np.inf)
    free = ~np.isfinite(want)
    if bit == HALF:
        free |= (want.real <= _MASKED) & (got.real <= -1e3)
    return np.where(free, 0, gaps)


def _allowed(y: Tensor, want: Array, limit: float, bit: float) -> Array:
    if want.dtype.kind not in "fc":
        return np.full(want.shape, _STEPS if y.quantization else 0)
    sizes = np.where(np.isfinite(want), np.abs(want), 0).astype(float)
    ordinary = sizes[np.isfinite(want) & (want.real > _MASKED)]
    median = np.median(ordinary) if ordinary.size else 0
    limit = max(limit, 4 * float(np.finfo(want.dtype).eps))
    return np.asarray(limit * (sizes + median) + (1e-3 if bit == HALF else 1e-7))
