"""Element-wise arithmetic. Two operands share a type, and broadcast as in NumPy."""

from __future__ import annotations

from unseam.webnn.arguments import broadcast
from unseam.webnn.builder.call import Recorder, also_spelt
from unseam.webnn.operand import MLOperand


class Arithmetic(Recorder):
    def add(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a + b."""
        return self._arithmetic("add", a, b, label)

    def sub(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a - b."""
        return self._arithmetic("sub", a, b, label)

    def mul(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a * b."""
        return self._arithmetic("mul", a, b, label)

    def div(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a / b. Integers round towards zero."""
        return self._arithmetic("div", a, b, label)

    def max(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """The greater of a and b."""
        return self._arithmetic("max", a, b, label)

    def min(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """The lesser of a and b."""
        return self._arithmetic("min", a, b, label)

    def pow(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """a to the power of b."""
        return self._arithmetic("pow", a, b, label)

    @also_spelt(input="x")
    def abs(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """The absolute value."""
        return self._map("abs", x, label)

    @also_spelt(input="x")
    def ceil(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """Round up."""
        return self._map("ceil", x, label)

    @also_spelt(input="x")
    def cos(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """The cosine of an angle in radians."""
        return self._map("cos", x, label)

    @also_spelt(input="x")
    def erf(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """The Gauss error function."""
        return self._map("erf", x, label)

    @also_spelt(input="x")
    def exp(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """e to the power of x."""
        return self._map("exp", x, label)

    @also_spelt(input="x")
    def floor(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """Round down."""
        return self._map("floor", x, label)

    @also_spelt(input="x")
    def identity(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """A copy."""
        return self._map("identity", x, label)

    @also_spelt(input="x")
    def log(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """The natural logarithm."""
        return self._map("log", x, label)

    @also_spelt(input="x")
    def neg(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """-x."""
        return self._map("neg", x, label)

    @also_spelt(input="x")
    def reciprocal(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """1 / x."""
        return self._map("reciprocal", x, label)

    @also_spelt(input="x")
    def round_even(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """Round to the nearest whole number, and halves to the even one."""
        return self._map("roundEven", x, label)

    @also_spelt(input="x")
    def sign(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """-1, 0 or 1."""
        return self._map("sign", x, label)

    @also_spelt(input="x")
    def sin(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """The sine of an angle in radians."""
        return self._map("sin", x, label)

    @also_spelt(input="x")
    def sqrt(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """The square root."""
        return self._map("sqrt", x, label)

    @also_spelt(input="x")
    def tan(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """The tangent of an angle in radians."""
        return self._map("tan", x, label)

    def _arithmetic(self, op: str, a: MLOperand, b: MLOperand, label: str) -> MLOperand:
        with self._call(op, label) as call:
            left = call.operand("a", a)
            right = call.operand("b", b, like=left)
            return call.result([left, right], broadcast(left.shape, right.shape))
