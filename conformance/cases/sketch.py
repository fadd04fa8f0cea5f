"""What generators write a case with: seeded choices, and the text so far."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from conformance.cases.case import Span, draw
from conformance.cases.versions import NEWEST_VERSION
from unseam.ir import ABSENT, Array, DType, Op, Quantization, Shape, Tensor, opset
from unseam.ir.declaration import DECLARED
from unseam.ir.shapes import output_shapes
from unseam.ir.text import parse

T = TypeVar("T")

_RANKS = (0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 6)
_SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6, 8)
_MOST_ELEMENTS = 1200
_MOST_LITERALS = 48
_SMALL_INTEGERS = (-9, 9)

ANY_TYPE = "f32 f16 qi8 qu8 qi16 i32 i64 bool"


@cache
def _dtype(name: str) -> DType:
    return parse(f"x = {name}[1]").graphs[0].inputs[0].dtype


@dataclass(frozen=True)
class Element:
    """An element type by its name in the text form, with one scale or one for each slice."""

    name: str
    scales: tuple[float, ...] = ()
    zero_point: int = 0
    axis: int = 0

    def __repr__(self) -> str:
        return self.name

    @property
    def dtype(self) -> DType:
        return _dtype(self.name)

    def text(self, shape: Sequence[int]) -> str:
        plain = f"{self.name}[{', '.join(map(str, shape)) or '()'}]"
        if len(self.scales) > 1:
            return f"{plain}({list(self.scales)}, {self.zero_point}, axis={self.axis})"
        return f"{plain}({self.scales[0]}, {self.zero_point})" if self.scales else plain

    def tensor(self, shape: Sequence[int]) -> Tensor:
        affine = Quantization.affine(self.scales, self.zero_point, self.axis)
        return Tensor("", self.dtype, tuple(shape), affine if self.scales else None)

    def with_scale(self, scale: float, int8_zero_point: int = 0) -> "Element":
        """With parameters that a kernel dictates, if quantised."""
        zero_point = {"i8": int8_zero_point, "u8": int8_zero_point + 128}.get(self.name, 0)
        return Element(self.name, (scale,), zero_point) if self.scales else self


F32, F16, I32, I64, BOOL, STRING = map(Element, ("f32", "f16", "i32", "i64", "bool", "string"))


@dataclass(frozen=True, eq=False)
class Value:
    """An operand. `known` holds its elements if the generator chose them, even for an input."""

    text: str
    element: Element
    shape: Shape
    known: Array | None = None

    def __repr__(self) -> str:
        return self.text

    def tensor(self) -> Tensor:
        if self.known is None:
            return self.element.tensor(self.shape)
        return Tensor.constant(self.known)


class Source(str):
    """An option that is written as it is, such as the name of a subgraph."""

    def __repr__(self) -> str:
        return str(self)


Result: TypeAlias = tuple[Element, Sequence[int]]


class Sketch:
    """One case in the making. Every choice follows from the op type and the seed."""

    def __init__(self, op_type: str, seed: int) -> None:
        self.op_type = op_type
        self.rng = random.Random(f"{op_type} {seed}")
        self.lines: list[str] = []
        self.domains: dict[str, Span | Array] = {}
        self._counts = {"x": 0, "y": 0}
        self._dynamic_batch = self.chance(0.04)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def between(self, low: int, high: int) -> int:
        return self.rng.randint(low, high)

    def rank(self, least: int = 0, most: int = 6) -> int:
        return self.pick(*(rank for rank in _RANKS if least <= rank <= most))

    def size(self) -> int:
        return self.pick(*_SIZES)

    def batch(self) -> int:
        return self.pick(1, 1, 1, 1, 2, 3)

    def shape(self, least_rank: int = 0, most_rank: int = 6) -> Shape:
        rank = self.rank(least_rank, most_rank)
        while True:
            shape = tuple(self.size() for _ in range(rank))
            if rank > 1 and self.chance(0.55):
                shape = (1, *shape[1:])
            if math.prod(shape) <= _MOST_ELEMENTS:
                return shape

    def broadcastable(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`: itself, or with fewer axes, or with some of one."""
        if self.chance(0.35):
            return shape
        kept = shape[self.between(0, len(shape)) :] if self.chance(0.5) else shape
        return tuple(1 if self.chance(0.4) else size for size in kept)

    def axis(self, rank: int) -> int:
        return self.signed(self.between(0, rank - 1), rank)

    def signed(self, position: int, size: int) -> int:
        """A position, sometimes counted from the end."""
        return position - size if self.chance(0.25) else position

    def activation(self) -> str:
        return self.pick(*["NONE"] * 8, "RELU", "RELU", "RELU6", "RELU6", "RELU_N1_TO_1", "TANH")

    def element(self, kinds: str, span: Span = (-2, 2)) -> Element:
        """The first kind half of the time, otherwise another. `qi8` is quantised int8."""
        first, *others = kinds.split()
        others += ["qi8"] * ("qi8" in others)
        kind = self.pick(*others) if others and self.chance(0.5) else first
        if kind.startswith("q"):
            return self.rescaled(Element(kind[1:], (1.0,)), span)
        return Element(kind)

    def rescaled(self, element: Element, span: Span = (-2, 2)) -> Element:
        """The same type, with new parameters that cover about `span` if it is quantised."""
        if not element.scales:
            return element
        low, high = (self.rng.uniform(1, 1.4) * end for end in (min(span[0], 0), max(span[1], 0)))
        least, most = element.dtype.limits
        if element.dtype.bits != 8 and least < 0:
            return Element(element.name, (_short(max(-low, high) / most),))
        scale = _short((high - low) / (most - least))
        return Element(element.name, (scale,), min(least + round(-low / scale), most))

    def sometimes_rescaled(self, element: Element, probability: float = 0.15) -> Element:
        return self.rescaled(element) if self.chance(probability) else element

    def per_axis(self, element: Element, axis: int, size: int) -> Element:
        scales = tuple(_short(element.scales[0] * self.rng.uniform(0.5, 1)) for _ in range(size))
        return replace(element, scales=scales, axis=axis)

    def input(self, element: Element, shape: Sequence[int], span: Span | None = None) -> Value:
        value = Value(self._name("x"), element, tuple(shape))
        self.lines.append(f"{value} = {self._declared(element, shape)}")
        if span := span or _usual_span(element):
            self.domains[value.text] = span
        return value

    def constant(self, element: Element, shape: Sequence[int], span: Span | None = None) -> Value:
        # The parser's own random weights suit floats and 8-bit numbers, and keep the text short.
        wide = element.dtype.is_integer and element.dtype.bits > 8
        span = span or _usual_span(element) or ((-2, 2) if wide else None)
        if span is None:
            return Value(f"const({element.text(shape)})", element, tuple(shape))
        drawn = shape if math.prod(shape) <= _MOST_LITERALS else shape[-1:]
        values = draw(element.tensor(drawn), span, np.random.default_rng(self.between(0, 2**30)))
        literal = values.astype(float).round(3) if element.dtype.is_float else values
        return Value(f"const({element.text(shape)}, {literal.tolist()})", element, tuple(shape))

    def operand(
        self,
        element: Element,
        shape: Sequence[int],
        span: Span | None = None,
        constant: float = 0.04,
    ) -> Value:
        """An input, or with the given probability a constant, which may be stored as float16."""
        if not self.chance(constant):
            return self.input(element, shape, span)
        if element == F32 and self.chance(0.12):
            return self.widened(self.constant(F16, shape, span))
        return self.constant(element, shape, span)

    def widened(self, stored: Value) -> Value:
        return Value(f"DEQUANTIZE({stored})", F32, stored.shape)

    def data(self, kinds: str, least_rank: int = 0, most_rank: int = 6) -> Value:
        return self.operand(self.element(kinds), self.shape(least_rank, most_rank))

    def setting(self, values: Any, kinds: str = "i32", constant: float = 0.9) -> Value:
        """An operand that must hold just these values, such as a shape, constant or not."""
        element = Element(self.pick(*kinds.split()) if self.chance(0.3) else kinds.split()[0])
        known = np.array(values, element.dtype.numpy)
        if known.size and not self.chance(constant):
            value = self.input(element, known.shape)
            self.domains[value.text] = known
            return replace(value, known=known)
        literal = np.array(values).tolist()
        plain = element == I32 and known.size
        text = str(literal) if plain else f"const({element.text(known.shape)}, {literal})"
        return Value(text, element, known.shape, known)

    def op(
        self,
        *operands: Value | None,
        op_type: str | None = None,
        element: Element | None = None,
        shape: Sequence[int] | None = None,
        **options: Any,
    ) -> Value:
        """Add an op, by default the case's. Outputs are like the data operand unless given."""
        op_type = op_type or self.op_type
        tensors = tuple(ABSENT if value is None else value.tensor() for value in operands)
        op = Op(
            op_type, tensors, (), opset.default_options(DECLARED[op_type].options_table) | options
        )
        data = operands[tensors.index(op.data)]
        assert data
        shapes = output_shapes(op) if shape is None else [tuple(shape)]
        results = [(element or data.element, each) for each in shapes]
        return self.declared_op(operands, results, op_type, **options)[0]

    def declared_op(
        self,
        operands: Sequence[Value | None],
        results: Sequence[Result],
        op_type: str | None = None,
        **options: Any,
    ) -> list[Value]:
        """Add an op with any outputs. Now and then its version is not the one that it needs."""
        op_type = op_type or self.op_type
        defaults = opset.default_options(DECLARED[op_type].options_table)
        if op_type == self.op_type and op_type in NEWEST_VERSION and self.chance(0.06):
            newest = NEWEST_VERSION[op_type]
            options["op_version"] = self.pick(newest, self.between(2, newest))
        arguments = list(map(repr, operands))
        arguments += [
            f"{name}={value!r}"
            for name, value in options.items()
            if value != defaults.get(name) or name == "beta"
        ]
        outputs = [Value(self._name("y"), element, tuple(shape)) for element, shape in results]
        types = [self._declared(element, shape) for element, shape in results]
        if len(outputs) == 1:
            self.lines.append(f"{outputs[0]}: {types[0]} = {op_type}({', '.join(arguments)})")
        else:
            call = f"{op_type}({', '.join([*arguments, f'out=[{joined(types)}]'])})"
            self.lines.append(f"{joined(outputs)} = {call}" if outputs else call)
        return outputs

    @contextmanager
    def subgraph(self, name: str, *like: Value) -> Iterator[tuple[Source, list[Value]]]:
        """What is added meanwhile goes in a subgraph, whose parameters are like these values."""
        parameters = [Value(self._name("x"), value.element, value.shape) for value in like]
        declared = [f"{x}={self._declared(x.element, x.shape)}" for x in parameters]
        outer, self.lines = self.lines, []
        yield Source(name), parameters
        body = [f"    {line}" for line in self.lines]
        self.lines = [*outer, f"def {name}({joined(declared)}):", *body]

    def returns(self, *values: Value) -> None:
        self.lines.append(f"return {joined(values)}")

    def _name(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix]}"

    def _declared(self, element: Element, shape: Sequence[int]) -> str:
        dynamic = self._dynamic_batch and len(shape) > 1 and shape[0] == 1
        return element.text((-1, *shape[1:]) if dynamic else shape)


def joined(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


def _short(scale: float) -> float:
    return float(f"{scale:.3g}")


def _usual_span(element: Element) -> Span | None:
    return _SMALL_INTEGERS if element.dtype.is_integer and not element.scales else None


Writer: TypeAlias = Callable[[Sketch], None]


class Generator(NamedTuple):
    write: Writer
    weight: int  # its share of a run, in which the rarest op has 1


GENERATORS: dict[str, Generator] = {}


def generates(op_types: str, weight: int = 1) -> Callable[[Writer], Writer]:
    def register(write: Writer) -> Writer:
        GENERATORS.update(dict.fromkeys(op_types.split(), Generator(write, weight)))
        return write

    return register
