"""Activation functions."""

from __future__ import annotations

import math

from unseam.webnn.arguments import axis_of, broadcast, finite, number, number_like, require
from unseam.webnn.builder.arithmetic import Arithmetic
from unseam.webnn.builder.call import also_spelt
from unseam.webnn.operand import MLOperand


class Activations(Arithmetic):
    @also_spelt(input="x")
    def relu(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """max(0, x)."""
        return self._map("relu", x, label)

    @also_spelt(input="x")
    def sigmoid(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """1 / (1 + exp(-x))."""
        return self._map("sigmoid", x, label)

    @also_spelt(input="x")
    def tanh(self, x: MLOperand, *, label: str = "") -> MLOperand:
        """The hyperbolic tangent."""
        return self._map("tanh", x, label)

    def gelu(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """x * (1 + erf(x / sqrt(2))) / 2."""
        return self._map("gelu", input, label)

    def softplus(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """log(1 + exp(x))."""
        return self._map("softplus", input, label)

    def softsign(self, input: MLOperand, *, label: str = "") -> MLOperand:
        """x / (1 + abs(x))."""
        return self._map("softsign", input, label)

    def elu(self, input: MLOperand, alpha: float = 1.0, *, label: str = "") -> MLOperand:
        """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
        return self._map("elu", input, label, alpha=alpha)

    def leaky_relu(self, input: MLOperand, alpha: float = 0.01, *, label: str = "") -> MLOperand:
        """x where it is positive, and alpha * x elsewhere."""
        return self._map("leakyRelu", input, label, alpha=alpha)

    def linear(
        self, input: MLOperand, alpha: float = 1.0, beta: float = 0.0, *, label: str = ""
    ) -> MLOperand:
        """alpha * x + beta."""
        return self._map("linear", input, label, alpha=alpha, beta=beta)

    def hard_sigmoid(
        self, input: MLOperand, alpha: float = 0.2, beta: float = 0.5, *, label: str = ""
    ) -> MLOperand:
        """alpha * x + beta, clamped between 0 and 1."""
        return self._map("hardSigmoid", input, label, alpha=alpha, beta=beta)

    def hard_swish(
        self, input: MLOperand, alpha: float = 1 / 6, beta: float = 0.5, *, label: str = ""
    ) -> MLOperand:
        """x * hard_sigmoid(x, alpha, beta). The specification has only the default factors."""
        with self._call("hardSwish", label) as call:
            x = call.operand("input", input)
            factors = finite("alpha", alpha), finite("beta", beta)
            if math.isclose(factors[0], 1 / 6, rel_tol=1e-7) and factors[1] == 0.5:
                return call.result([x], x.shape)
        return self.mul(input, self.hard_sigmoid(input, alpha, beta, label=label), label=label)

    def clamp(
        self,
        input: MLOperand,
        min_value: float | None = None,
        max_value: float | None = None,
        *,
        label: str = "",
    ) -> MLOperand:
        """x, held within bounds that are cast to its type. None or NaN leaves a side open."""
        with self._call("clamp", label) as call:
            x = call.operand("input", input)
            least = number_like("min_value", _bound("min_value", min_value, -math.inf), x)
            most = number_like("max_value", _bound("max_value", max_value, math.inf), x)
            require(least <= most, f"min_value {least} is greater than max_value {most}")
            return call.result([x], x.shape, min_value=least, max_value=most)

    def prelu(self, input: MLOperand, slope: MLOperand, *, label: str = "") -> MLOperand:
        """x where it is positive, and slope * x elsewhere. The two broadcast."""
        with self._call("prelu", label) as call:
            x = call.operand("input", input)
            factor = call.operand("slope", slope, like=x)
            return call.result([x, factor], broadcast(x.shape, factor.shape))

    @also_spelt(input="x")
    def softmax(self, x: MLOperand, axis: int, *, label: str = "") -> MLOperand:
        """exp(x), divided by its sum along `axis`."""
        with self._call("softmax", label) as call:
            value = call.operand("input", x)
            return call.result([value], value.shape, axis=axis_of(value, axis))


def _bound(name: str, given: float | None, unbounded: float) -> float:
    bound = unbounded if given is None else number(name, given)
    return unbounded if isinstance(bound, float) and math.isnan(bound) else bound
