"""A value of a graph that is being built."""

from __future__ import annotations

from unseam.webnn.nodes import Value


class MLOperand:
    """A graph's input, a constant, or the result of an operation. Only a builder makes one."""

    __slots__ = ("_builder", "_value")

    def __init__(self, builder: object, value: Value) -> None:
        self._builder = builder
        self._value = value

    @property
    def data_type(self) -> str:
        return self._value.data_type

    @property
    def shape(self) -> list[int]:
        return list(self._value.shape)

    @property
    def name(self) -> str | None:
        """The name of a graph's input. Other operands have none."""
        return self._value.name

    def __repr__(self) -> str:
        name = self.name or "unnamed"
        return f"MLOperand(name={name!r}, dtype={self.data_type!r}, shape={self.shape})"
