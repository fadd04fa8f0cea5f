"""What rounding alone does to a graph's answers, found by making every op round a little otherwise.

Each disturbed copy is as right as the graph itself, so their spread is what the judge allows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Flag, auto

import numpy as np

from unseam.compare.in_float import InFloat, float_like, is_hybrid, is_rounded, only_selects
from unseam.ir import ABSENT, Array, DType, Graph, Op, Shape, Tensor, opset
from unseam.ir.declaration import DECLARED
from unseam.ir.steps import ARITHMETIC, is_plain, is_step
from unseam.ir.values import is_weight_unpacking, real_range


@dataclass(frozen=True)
class Precision:
    """How closely an engine computes in float."""

    limit: float  # the share by which any value may differ, whatever the noise
    step: float  # of one rounding, as a share of the value
    function_steps: float  # by which an exponential, a root and the like can be off

    @property
    def is_half(self) -> bool:
        return self.step > 2.0**-16


CPU = Precision(1e-4, 2.0**-22, 4)
ACCELERATOR = Precision(1e-3, 2.0**-22, 8)
FLOAT16 = Precision(1e-2, 2.0**-10, 2)


def of_backend(options: Mapping[str, str]) -> Precision:
    return FLOAT16 if "fp16" in options.values() else ACCELERATOR


_EXACT = opset.SELECTIONS | opset.CONVERSIONS | opset.names("READ_VARIABLE")
# Kernels find these as a difference of numbers near 1, so a small result is off by as much.
_NEAR_ONE = opset.names("COS ELU GELU HARD_SWISH LOG LOG_SOFTMAX SIN TANH")
_TIES, _TIE_STEPS = opset.names("EQUAL NOT_EQUAL"), 4
_SPLITTER = 2.0**13 + 1  # Veltkamp's, which leaves the 11 bits that float16 has
_LARGEST_SPLIT = 1e30
_MOST_DRAWN = 65537  # then a pattern repeats; a prime, so that no two rows are alike
_PATTERNS = 3  # of noise for each shape, so that it takes little memory
_STEP_CHANGE = 0.05
_CALL_TERMS = 1024  # what happens inside a loop or a custom op counts as one long sum


class Sources(Flag):
    """Further rounding that counts as noise, beside that of the ops."""

    NONE = 0
    WEIGHTS = auto()  # of quantised constants
    INPUTS = auto()  # of quantised inputs, which an engine may have held unrounded


class Disturbed(InFloat):
    """Seeds 2n and 2n + 1 push opposite ways, so one of them crosses any edge that is near.

    Unless `shaped`, each tensor moves as one, which works at any size.
    """

    def __init__(
        self,
        graph: Graph,
        precision: Precision,
        seed: int,
        sources: Sources = Sources.NONE,
        *,
        widen: bool = True,
        shaped: bool = True,
    ) -> None:
        super().__init__(graph, widen)
        self.precision, self.shaped, self.sources = precision, shaped, sources
        self.rng, self.sign = np.random.default_rng(seed // 2), (-1) ** seed
        self._patterns: dict[tuple[Shape, int], Tensor] = {}

    def given(self, original: Tensor, x: Tensor) -> Tensor:
        if original.quantization and is_rounded(original) and Sources.INPUTS in self.sources:
            half_step = 0.49 * float(original.quantization.scale[0])
            return self.arithmetic("ADD", x, self.arithmetic("MUL", self._pattern(x), half_step))
        return self._rounded_again(x) if self._may_move(original) else x

    def weights(self, stored: Tensor, real: Tensor) -> Tensor:
        if not (Sources.WEIGHTS in self.sources and stored.quantization and real.value is not None):
            return real
        steps = self.rng.uniform(-0.5, 0.5, real.shape) * self.sign
        moved = real.value + steps * stored.quantization.broadcast(real.rank)[0]
        return Tensor.constant(np.asarray(moved, np.float32))

    def operands(self, op: Op, operands: list[Tensor]) -> list[Tensor]:
        if op.type in ARITHMETIC and self.precision.is_half:
            return [self._constant_moved(x) for x in operands]
        if op.type in _TIES and self.precision.is_half and self.sign > 0:
            return self._tied(op, *operands)
        if op.type in _EXACT | ARITHMETIC or is_step(op) or is_weight_unpacking(op):
            return operands
        place = DECLARED[op.type].positions["data"]
        moved = list(operands)
        for number, x in enumerate(operands):
            if number == place and is_hybrid(op):
                moved[number] = self._quantised_by_range(x)
            elif _terms(op) > 1 and self._may_move(op.inputs[number]) and _is_computed(x):
                moved[number] = self._scaled(x, self._steps(op))  # shows what cancels in the sum
        return moved

    def result(self, op: Op, original: Tensor, y: Tensor) -> Tensor:
        if is_rounded(original):
            assert original.quantization
            if only_selects(op) or (op.type == "QUANTIZE" and original in self.exact):
                return super().result(op, original, y)
            y = self._quantised(y, self.b.constant(float(original.quantization.scale[0])))
            return y if self.precision is CPU else self._counted_from_lowest(original, y)
        if op.type in _EXACT or is_step(op) or y.dtype is not DType.FLOAT32 or not y.size:
            return y
        if op.type == "CUSTOM" and original is not op.output:  # further results are indexes
            return y
        if op.type in ARITHMETIC:
            return self._rounded_again(y) if self._may_move(original) else y
        if is_hybrid(op) and op.type not in opset.PRODUCTS:
            return self._quantised_by_range(y)
        if original in self.exact and is_plain(op):
            return self._rounded_again(y, self._steps(op))  # whole numbers sum exactly
        y = self._scaled(y, self._steps(op))
        if op.type == "LOCAL_RESPONSE_NORMALIZATION":
            return self._after_a_sliding_sum(op, y)
        if op.type in _NEAR_ONE or _is_opaque(op):
            y = self.arithmetic("ADD", y, self._noise(y, self.precision.function_steps))
        return y

    def _after_a_sliding_sum(self, op: Op, y: Tensor) -> Tensor:
        """LiteRT's kernel adds each square and takes it out again, which leaves its rounding."""
        calc, x = self.arithmetic, self.real(op.inputs[0])
        row = x.like((*x.shape[:-1], 1))
        largest = self.b.op("REDUCE_MAX", calc("SQUARE", x), [-1], keep_dims=True, out=row)
        share = op.options["alpha"] / max(op.options["bias"], 1e-30)
        moved = calc("MUL", calc("MUL", y, self._noise(y, 1)), calc("MUL", largest, share))
        return calc("ADD", y, moved)

    def _tied(self, op: Op, x: Tensor, y: Tensor) -> list[Tensor]:
        """Near values can round to the same, which no small push is likely to bring about."""
        if x.dtype is not DType.FLOAT32 or not op.output.size:
            return [x, y]
        calc, like = self.arithmetic, float_like(op.output)
        gap, size = (self.b.op(each, x, y, out=like.like()) for each in ("SUB", "ADD"))
        slack = calc("MUL", calc("ABS", size), _TIE_STEPS * self.precision.step)
        return [calc("RELU", calc("SUB", calc("ABS", gap), slack)), self.b.constant(0.0)]

    def _counted_from_lowest(self, original: Tensor, y: Tensor) -> Tensor:
        """The GPU adds whole steps to the lowest value in float, so its zero is not quite zero."""
        rounding = ACCELERATOR.step * abs(real_range(original)[0])
        return self.arithmetic("ADD", y, self.arithmetic("MUL", self._pattern(y), rounding))

    def _may_move(self, original: Tensor) -> bool:
        """In float32, plain arithmetic ahead of a step has one right answer."""
        exact = original in self.exact and not self.precision.is_half
        return original.dtype is DType.FLOAT32 and bool(original.size) and not exact

    def _steps(self, op: Op) -> float:
        terms = _terms(op)
        own = 1 if op.type in opset.PRODUCTS | opset.REDUCTIONS else self.precision.function_steps
        if op.type in opset.REDUCTIONS | opset.POOLS and not self.precision.is_half:
            own += terms / 64  # one long sum of like values rounds the same way at each step
        return own + math.sqrt(terms) / 4 * (terms > 1)

    def _pattern(self, x: Tensor) -> Tensor:
        """Values near 1 or -1, which broadcast against `x`."""
        shape = tuple(max(size, 1) for size in x.signature or x.shape)
        key = shape if self.shaped and x.rank <= 5 else (), int(self.rng.integers(_PATTERNS))
        if key not in self._patterns or math.prod(key[0]) < 256:
            drawn = min(math.prod(key[0]), _MOST_DRAWN)
            values = self.rng.uniform(0.5, 1, drawn) * self.rng.choice([-1, 1], drawn) * self.sign
            values = np.resize(values.astype(np.float32), key[0])
            self._patterns[key] = Tensor.constant(np.asarray(values, np.float32))
        return self._patterns[key]

    def _noise(self, x: Tensor, steps: float) -> Tensor:
        return self.arithmetic("MUL", self._pattern(x), steps * self.precision.step)

    def _scaled(self, x: Tensor, steps: float) -> Tensor:
        return self.arithmetic("MUL", x, self.arithmetic("ADD", self._noise(x, steps), 1.0))

    def _rounded_again(self, x: Tensor, steps: float = 1) -> Tensor:
        """Moves each value that has many bits: 0, 1 and small whole numbers stay exact."""
        calc = self.arithmetic
        finite = calc("MINIMUM", calc("MAXIMUM", x, -_LARGEST_SPLIT), _LARGEST_SPLIT)
        raised = calc("MUL", finite, _SPLITTER)
        last_bits = calc("SUB", finite, calc("SUB", raised, calc("SUB", raised, finite)))
        inexact = calc("MUL", finite, calc("SIGN", last_bits))
        return calc("ADD", x, calc("MUL", inexact, self._noise(x, steps)))

    def _constant_moved(self, x: Tensor) -> Tensor:
        values: Array | None = x.value if x.dtype is DType.FLOAT32 else None
        if values is None or not np.isfinite(values).all():
            return x
        fraction, exponent = np.frexp(values)
        lost = np.ldexp(fraction - fraction.astype(np.float16), exponent)
        moved = values + lost * self.rng.uniform(-2, 2, values.shape) * self.sign
        return Tensor.constant(np.asarray(np.clip(moved, -3e38, 3e38), np.float32))

    def _quantised(self, x: Tensor, step: Tensor) -> Tensor:
        """To a step of a slightly other size: zero stays, and equal values round alike."""
        factor = 1 + _STEP_CHANGE * self.rng.uniform(-1, 1) * self.sign
        step = self.arithmetic("MUL", step, factor)
        return self.arithmetic(
            "MUL", self.arithmetic("ROUND", self.arithmetic("DIV", x, step)), step
        )

    def _quantised_by_range(self, x: Tensor) -> Tensor:
        flat = self.b.op("RESHAPE", self.arithmetic("ABS", x), [-1], out=x.like((x.size,)))
        largest = self.b.op("REDUCE_MAX", flat, [0], out=x.like(()))
        step = self.arithmetic("MUL", self.arithmetic("MAXIMUM", largest, 1e-30), 1 / 127)
        return self._quantised(x, step)


class Capped(InFloat):
    """With no exponential past `cap`. An answer that a large cap changes rests on an overflow.

    LiteRT's CPU kernels make some number of that: LOG(1 + EXP(200)) is 88 there.
    """

    def __init__(self, graph: Graph, widen: bool, cap: float) -> None:
        super().__init__(graph, widen)
        self.cap = cap

    def result(self, op: Op, original: Tensor, y: Tensor) -> Tensor:
        y = super().result(op, original, y)
        return self.arithmetic("MINIMUM", y, self.cap) if can_overflow(op) else y


def can_overflow(op: Op) -> bool:
    return op.type in ("EXP", "POW") and op.output.dtype is DType.FLOAT32


def _is_computed(x: Tensor) -> bool:
    stored = x.is_constant or x.is_variable or (x.producer and is_weight_unpacking(x.producer))
    return x is not ABSENT and not stored


def _is_opaque(op: Op) -> bool:
    """Many operations in one."""
    return bool(op.subgraphs) or op.type in opset.RECURRENT or op.type == "CUSTOM"


def _terms(op: Op) -> int:
    """How many numbers are summed into each result, roughly."""
    if not (op.inputs and op.outputs and op.output.size) or op.type in opset.ELEMENTWISE:
        return 1
    x = op.inputs[0]
    if op.type == "BATCH_MATMUL":
        return max(x.shape[-2:], default=1)
    if op.type in opset.PRODUCTS:
        return max(op.weights.size // max(op.output.shape[-1:], default=1), 2)
    if op.type in opset.POOLS:
        return int(op.options["filter_height"] * op.options["filter_width"])
    if op.type in opset.REDUCTIONS:
        return max(x.size // op.output.size, 2)
    if op.type in ("ARG_MAX", "ARG_MIN", "ASSIGN_VARIABLE", "SHAPE"):
        return 1
    if _is_opaque(op):
        return _CALL_TERMS
    return max([*x.shape[-1:], 2])
