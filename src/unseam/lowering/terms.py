"""Formulas in Python's own notation, each step of which becomes an op."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unseam.ir import Array, Builder, DType, Tensor


@dataclass(frozen=True, eq=False)
class Term:
    """A tensor, and the builder that its arithmetic goes to. Numbers take the tensor's type."""

    builder: Builder
    tensor: Tensor

    def op(self, op_type: str, *others: Term | Array | float, **options: Any) -> Term:
        return self._apply(op_type, self, *others, **options)

    def clipped(self, low: Term | Array | float, high: Term | Array | float) -> Term:
        return self.op("MINIMUM", high).op("MAXIMUM", low)

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        """This term where the condition holds."""
        return self._apply("SELECT_V2", condition, self, otherwise)

    def polynomial(self, coefficients: Sequence[float]) -> Term:
        """By Horner's rule. The highest power comes first."""
        total = self * coefficients[0] + coefficients[1]
        for coefficient in coefficients[2:]:
            total = total * self + coefficient
        return total

    def reduced(self, reduction: str, axes: Sequence[int]) -> Term:
        """The axes are kept, with size one."""
        b = self.builder
        return Term(b, b.op(reduction, self.tensor, list(axes), keep_dims=True))

    def cast(self, dtype: DType) -> Term:
        return Term(self.builder, self.builder.cast(self.tensor, dtype))

    def reshaped(self, *shape: int) -> Term:
        return Term(self.builder, self.builder.reshape(self.tensor, shape))

    def __abs__(self) -> Term:
        return self.op("ABS")

    def __neg__(self) -> Term:
        return self.op("NEG")

    def __add__(self, other: Term | Array | float) -> Term:
        return self.op("ADD", other)

    def __sub__(self, other: Term | Array | float) -> Term:
        return self.op("SUB", other)

    def __mul__(self, other: Term | Array | float) -> Term:
        return self.op("MUL", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.op("DIV", other)

    def __rsub__(self, other: float) -> Term:
        return self._apply("SUB", other, self)

    def __rtruediv__(self, other: float) -> Term:
        return self._apply("DIV", other, self)

    def _apply(self, op_type: str, *operands: Term | Array | float, **options: Any) -> Term:
        b, dtype = self.builder, self.tensor.dtype
        tensors = [x.tensor if isinstance(x, Term) else b.constant(x, dtype) for x in operands]
        return Term(b, b.op(op_type, *tensors, **options))
