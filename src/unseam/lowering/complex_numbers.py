"""A complex tensor as two real ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from unseam.lowering.norms import hypotenuse
from unseam.lowering.terms import Term


class Complex(NamedTuple):
    real: Term
    imag: Term | None = None  # where it is known to be zero

    @property
    def parts(self) -> list[Term]:
        return [self.real] if self.imag is None else [self.real, self.imag]

    def imaginary(self) -> Term:
        return self.imag or self.real.op("ZEROS_LIKE")

    def map(self, linear: Callable[[Term], Term]) -> Complex:
        return Complex(*map(linear, self.parts))

    def conjugate(self) -> Complex:
        return Complex(self.real, self.imag and -self.imag)

    def times(
        self, other: Complex, product: Callable[[Term, Term], Term] = Term.__mul__
    ) -> Complex:
        """`product` is linear in each of its operands."""
        if self.imag is None:
            return other.map(lambda part: product(self.real, part))
        if other.imag is None:
            return self.map(lambda part: product(part, other.real))
        return Complex(
            product(self.real, other.real) - product(self.imag, other.imag),
            product(self.real, other.imag) + product(self.imag, other.real),
        )

    def over(self, other: Complex) -> Complex:
        """The divisor is scaled before it is squared, so that no step leaves the result's range."""
        if other.imag is None:
            return self.map(lambda part: part / other.real)
        scale = abs(other.real).op("MAXIMUM", abs(other.imag))
        unit = other.map(lambda part: part / scale)
        power = unit.power()
        inverse = unit.conjugate().map(lambda part: part / power)
        return self.times(inverse).map(lambda part: part / scale)

    def exponential(self) -> Complex:
        size = self.real.op("EXP")
        if self.imag is None:
            return Complex(size)
        return Complex(size * self.imag.op("COS"), size * self.imag.op("SIN"))

    def power(self) -> Term:
        squared = self.real.op("SQUARE")
        return squared if self.imag is None else squared + self.imag.op("SQUARE")

    def magnitude(self) -> Term:
        return abs(self.real) if self.imag is None else hypotenuse(self.real, self.imag)

    def angle(self) -> Term:
        return self.imaginary().op("ATAN2", self.real)
