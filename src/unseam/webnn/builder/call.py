"""What every builder method shares: checking arguments, and recording the node."""

from __future__ import annotations

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from unseam.ir import Shape
from unseam.webnn.arguments import either, finite, require, require_shape
from unseam.webnn.data import describe
from unseam.webnn.errors import ValidationError, named
from unseam.webnn.limits import OPERATIONS
from unseam.webnn.nodes import Node, Value
from unseam.webnn.operand import MLOperand

P = ParamSpec("P")
R = TypeVar("R")


class Recorder(ABC):
    """The base of each family of operations."""

    @abstractmethod
    def _require_open(self) -> None:
        """Refuse further calls once the builder has built, or its context is destroyed."""

    @contextmanager
    def _call(self, op: str, label: str = "", *, method: str | None = None) -> Iterator[Call]:
        """Scope one builder call, so that any error inside names the operation and its label.

        `method` is for a shorthand that is recorded as the specification's `op`.
        """
        name = method or _snake_case(op)
        title = name if method or name == op else f"{name} ({op})"
        with named(title if label == "" else f"{title} {label!r}"):
            self._require_open()
            require(isinstance(label, str), "the label must be a string")
            yield Call(self, op, label)

    def _map(self, op: str, x: MLOperand, label: str, **factors: float) -> MLOperand:
        """An operation that keeps its operand's type and shape."""
        with self._call(op, label) as call:
            value = call.operand("input", x)
            options = {name: finite(name, factor) for name, factor in factors.items()}
            return call.result([value], value.shape, **options)


class Call:
    """One call of an operation. Operands go by their snake-case names."""

    def __init__(self, builder: Recorder, op: str, label: str) -> None:
        self._builder = builder
        self._op = op
        self._label = label

    def value(self, name: str, operand: object) -> Value:
        """What an operand of this builder stands for."""
        if not isinstance(operand, MLOperand):
            raise ValidationError(f"{name} must be an MLOperand, not {type(operand).__name__}")
        require(operand._builder is self._builder, f"{name} belongs to another builder")
        return operand._value

    def operand(
        self, name: str, operand: object, like: Value | None = None, shape: Shape | None = None
    ) -> Value:
        """An operand within the operation's limits, with the type of `like` and this `shape`."""
        value = self.value(name, operand)
        limits = OPERATIONS[self._op][_camel_case(name)]
        allowed = (like.data_type,) if like else limits.data_types
        if value.data_type not in allowed:
            raise ValidationError(
                f"the data type of {name} must be {either(allowed)}, not {value.data_type}"
            )
        if shape is not None:
            require_shape(name, value, shape)
        least, most, rank = limits.min_rank, limits.max_rank, len(value.shape)
        if not least <= rank <= most:
            bound = f"at least {least}" if rank < least else f"at most {most}"
            wanted = least if least == most else bound
            raise ValidationError(
                f"{name} must be {wanted}D, but has rank {rank} with shape {list(value.shape)}"
            )
        return value

    def optional(
        self, name: str, operand: object, like: Value, shape: Shape | None = None
    ) -> Value | None:
        return None if operand is None else self.operand(name, operand, like, shape)

    def result(
        self,
        inputs: Sequence[Value],
        shape: Sequence[int],
        data_type: str | None = None,
        /,
        **options: Any,
    ) -> MLOperand:
        """Record the node. Its result has the first input's type, unless one is given."""
        return self.results(inputs, [shape], data_type, **options)[0]

    def results(
        self,
        inputs: Sequence[Value],
        shapes: Sequence[Sequence[int]],
        data_type: str | None = None,
        /,
        **options: Any,
    ) -> list[MLOperand]:
        for shape in shapes:
            require(min(shape, default=1) > 0, f"the output would be empty, as {list(shape)}")
        descriptors = [describe(data_type or inputs[0].data_type, shape) for shape in shapes]
        node = Node(self._op, tuple(inputs), options, label=self._label)
        node.outputs = tuple(Value(*descriptor, producer=node) for descriptor in descriptors)
        return [MLOperand(self._builder, value) for value in node.outputs]


def also_spelt(**spellings: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Accept the specification's keyword for a parameter that pywebnn names otherwise."""

    def decorate(method: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(method)
        def respelt(*args: P.args, **kwargs: P.kwargs) -> R:
            for other, name in spellings.items():
                if other in kwargs:
                    require(name not in kwargs, f"{method.__name__}: give {name} or {other}")
                    kwargs[name] = kwargs.pop(other)
            return method(*args, **kwargs)

        return respelt

    return decorate


def _snake_case(op: str) -> str:
    return re.sub(r"NaN|ND|[A-Z]", lambda word: "_" + word[0].lower(), op)


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
