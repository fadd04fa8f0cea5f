"""Collects ONNX nodes and constants, and holds the table of translations."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from unseam.webnn.data import ir_type
from unseam.webnn.nodes import Node, Value
from unseam.webnn.onnx import messages
from unseam.webnn.onnx.messages import ELEMENT_TYPES, Attribute

Operand: TypeAlias = Value | str | None
"""An operand of the recorded graph, the name of an ONNX value, or None if left out."""


class Writer:
    def __init__(self, reserved: Collection[str]) -> None:
        self.nodes: list[bytes] = []
        self.constants: list[bytes] = []
        self.names: dict[Value, str] = {}
        numbered = (f"t{number}" for number in itertools.count())
        self._fresh = (name for name in numbered if name not in reserved)

    def name(self, operand: Operand) -> str:
        if not isinstance(operand, Value):
            return operand or ""
        if operand not in self.names:
            assert operand.constant is not None
            self.names[operand] = self.constant(operand.constant, operand.data_type)
        return self.names[operand]

    def constant(self, values: ArrayLike, data_type: str = "int64") -> str:
        name = next(self._fresh)
        with np.errstate(over="ignore"):
            array = np.asarray(values, ir_type(data_type).numpy)
        self.constants.append(messages.tensor(name, array, data_type))
        return name

    def multi(self, op: str, count: int, *inputs: Operand, **attributes: Attribute) -> list[str]:
        while inputs[-1] is None:  # not every reader takes an empty name at the end
            inputs = inputs[:-1]
        outputs = list(itertools.islice(self._fresh, count))
        self.nodes.append(messages.node(op, [*map(self.name, inputs)], outputs, attributes))
        return outputs

    def op(self, op: str, *inputs: Operand, **attributes: Attribute) -> str:
        return self.multi(op, 1, *inputs, **attributes)[0]

    def cast(self, x: Operand, data_type: str) -> str:
        return self.op("Cast", x, to=ELEMENT_TYPES[data_type])

    def reshape(self, x: Operand, shape: Sequence[int]) -> str:
        return self.op("Reshape", x, self.constant(shape))

    def arrange(self, x: Operand, layout: str, wanted: str) -> str:
        """From one layout, such as "nhwc", to another."""
        if layout == wanted:
            return self.name(x)
        return self.op("Transpose", x, perm=[layout.index(letter) for letter in wanted])


Translation: TypeAlias = Callable[[Writer, Node], str | list[str]]
TRANSLATIONS: dict[str, Translation] = {}


def translates(*ops: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(ops, translation))
        return translation

    return register
