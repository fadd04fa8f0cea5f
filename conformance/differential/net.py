"""A graph of several ops in the making, whose shapes may hold -1 for an open dimension."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.cases.case import Span
from conformance.cases.sketch import BOOL, F32, I32, Element, Result, Sketch, Source, Value
from unseam.ir import Builder, Tensor
from unseam.ir.text import type_text

MASK: Span = (0, 1)
"""The domain of an input that holds ones and padding."""

_OPEN_SIZES = (2, 97, 302)  # a dimension that is the same at each of these is declared static


class Net(Sketch):
    def __init__(self, name: str) -> None:
        super().__init__("", 0)
        self.rng.seed(name)
        self._dynamic_batch = False
        self.made: list[Value] = []
        self.kept: list[Value] = []  # outputs beside the last result
        self.on_input: Callable[[Value], Value] | None = None

    def __call__(self, *type_and_operands: Any, **options: Any) -> Value:
        return self.several(*type_and_operands, **options)[0]

    def several(
        self, op_type: str, *operands: Any, to: Element | None = None, **options: Any
    ) -> list[Value]:
        """Add an op. Numbers and lists are constants; the results are inferred, but for `to`."""
        values = [x if x is None or isinstance(x, Value) else _literal(x) for x in operands]
        types = {name: each for name, each in options.items() if isinstance(each, Element)}
        plain: dict[str, Any] = options | {name: each.dtype for name, each in types.items()}
        is_open = any(x and -1 in x.shape for x in values)
        tried = [
            Builder().multi(op_type, *(_at_size(x, size) if x else None for x in values), **plain)
            for size in _OPEN_SIZES[: None if is_open else 1]
        ]
        results: list[Result] = []
        for outputs in zip(*tried, strict=True):
            axes = zip(*(y.shape for y in outputs), strict=True)
            shape = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in axes]
            if 0 in shape or min(outputs[-1].shape, default=1) < 1:
                raise ValueError("an empty result")
            results.append((to or element_of(outputs[0]), shape))
        named = {name: Source(each.name) for name, each in types.items()}
        return self.declared_op(values, results, op_type, **(options | named))

    def cast(self, x: Value, to: Element) -> Value:
        return self("CAST", x, in_data_type=x.element, out_data_type=to)

    def weights(self, *shape: int) -> Value:
        return self.constant(F32, shape)

    def input(self, element: Element, shape: Sequence[int], span: Span | None = None) -> Value:
        """`on_input` can put ops between a free float input and the generator that asks for it."""
        value, hook = super().input(element, shape, span), self.on_input
        if not (hook and element == F32 and span is None):
            return value
        self.on_input = None
        made = hook(value)
        self.on_input = hook
        return made

    def declared_op(
        self,
        operands: Sequence[Value | None],
        results: Sequence[Result],
        op_type: str | None = None,
        **options: Any,
    ) -> list[Value]:
        outputs = super().declared_op(operands, results, op_type, **options)
        self.made += outputs
        return outputs


def element_of(tensor: Tensor) -> Element:
    name, scaled = type_text(tensor).partition("[")[0], tensor.quantization
    if scaled is None:
        return Element(name)
    return Element(name, (float(f"{scaled.scale[0]:.6g}"),), int(scaled.zero_point[0]))


def _literal(values: Any) -> Value:
    array = np.asarray(values)
    element = {"b": BOOL, "f": F32}.get(array.dtype.kind, I32)
    return Value(str(array.tolist()), element, array.shape, array.astype(element.dtype.numpy))


def _at_size(x: Value, size: int) -> Tensor:
    sized = replace(x, shape=tuple(size if each == -1 else each for each in x.shape))
    return sized.tensor()
