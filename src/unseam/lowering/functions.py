"""Element-wise functions that an engine lacks, in forms that stay accurate near zero."""

import math
from collections.abc import Callable

from unseam.ir import Builder, Tensor
from unseam.lowering.terms import Term

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_SERIES_LIMIT = 0.25
_FAR = 4096  # from here on, asinh(x) and acosh(x) round to log(2x)

# Minimax fits of the relative error, which is 3e-7 in float32. Beyond 4, erf rounds to 1.
# erf(4t) = t P(t²) / Q(t²) for |t| <= 1
_ERF_P = (8.33316095, 74.5976191, 63.6254238, 54.3763237, 12.3869453, 4.51351656)
_ERF_Q = (39.2379558, 77.6983445, 62.2892522, 29.529703, 8.077732, 1.0)
# erfc(a) = exp(-a²) t P(t) for t = 2 / (a + 2), 0 <= a <= 10
_ERFC_P = (
    -0.0590689949, 0.284575149, -0.487200314, 0.278067663, -0.0266260277, 0.202687027,
    0.243103722, 0.282375314, 0.282086418,
)  # fmt: skip

# GELU(x) = x * LOGISTIC(t * P(t²)), where t is x / 6 clipped to [-1, 1].
_GELU_REACH = 6
_GELU_FAR = 1000  # down to minus this, x times the least LOGISTIC is still within the error
_GELU_EXACT = (23.64929, -17.878163, -1.7781534, 15.741788, 9.5742243)  # minimax, to 4e-6
_GELU_TANH = tuple(math.sqrt(8 / math.pi) * c for c in (0.044715 * _GELU_REACH**3, _GELU_REACH))


def times(b: Builder, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else b.op("MUL", x, float(factor))


def unless_zero(b: Builder, tested: Tensor, value: Tensor, otherwise: float) -> Tensor:
    return b.op("SELECT_V2", b.op("EQUAL", tested, 0.0), otherwise, value)


def expm1(x: Term) -> Term:
    return (x * 0.5).op("TANH") * (x.op("EXP") + 1)


def log1p_series(x: Term, terms: int) -> Term:
    """2 atanh(s), with s = x / (x + 2). Four terms reach float32 below 1/4, and seven below 1."""
    s = x / (x + 2)
    return s * (s * s).polynomial([2 / (2 * k + 1) for k in reversed(range(terms))])


def log1p(x: Term) -> Term:
    small = abs(x).op("LESS", _SERIES_LIMIT)
    return log1p_series(x, 4).where(small, (x + 1).op("LOG"))


def cosh(x: Term) -> Term:
    root = (abs(x) * 0.5).op("EXP")  # exp(x) itself would overflow before cosh(x) does
    return root * 0.5 * root + 0.5 / (root * root)


def _logarithm_when_far(near: Term, size: Term) -> Term:
    """The forms for small arguments double them, which would overflow."""
    return near.where(size.op("LESS", _FAR), size.op("LOG") + math.log(2))


def asinh(x: Term) -> Term:
    size = abs(x)
    inverse = 1 / size  # x * x would overflow
    near = log1p(size + size / (inverse + (inverse * inverse + 1).op("SQRT")))
    return _logarithm_when_far(near, size) * x.op("SIGN")


def acosh(x: Term) -> Term:
    excess = x - 1
    return _logarithm_when_far(log1p(excess + excess.op("SQRT") * (x + 1).op("SQRT")), x)


def selu(x: Term) -> Term:
    below = x.op("MINIMUM", 0).op("ELU")
    return x.op("RELU") * _SELU_SCALE + below * (_SELU_SCALE * _SELU_ALPHA)


def tangent(x: Term) -> Term:
    return x.op("SIN") / x.op("COS")


def softsign(x: Term) -> Term:
    return x / (abs(x) + 1)


def softplus(x: Term, decay: Callable[[Term], Term] = lambda size: (-size).op("EXP")) -> Term:
    """max(x, 0) + log(1 + exp(-|x|)), by a series, as LOG would lose a small term beside the 1."""
    return x.op("RELU") + log1p_series(decay(abs(x)), 7)


def parity(x: Term) -> Term:
    """1 for an odd float, and 0 for an even one."""
    return x - (x * 0.5).op("FLOOR") * 2


def erf(x: Term) -> Term:
    t = x.op("MUL", 0.25, fused_activation_function="RELU_N1_TO_1")
    square = t * t
    ratio = square.polynomial(_ERF_P) / square.polynomial(_ERF_Q)
    return ratio.op("MUL", t, fused_activation_function="RELU_N1_TO_1")


def erfc(x: Term) -> Term:
    t = 2 / (abs(x) + 2)
    tail = (-(x * x)).op("EXP") * t * t.polynomial(_ERFC_P)
    return (2 - tail).where(x.op("LESS", 0), tail)


def gelu(x: Term, approximate: bool, least: float) -> Term:
    """`least` is a bound on `x`."""
    t = x.op("MUL", 1 / _GELU_REACH, fused_activation_function="RELU_N1_TO_1")
    logit = (t * t).polynomial(_GELU_TANH if approximate else _GELU_EXACT) * t
    if least < -_GELU_FAR:
        x = x.op("RELU") - x.op("MUL", -1, fused_activation_function="RELU6")
    return logit.op("LOGISTIC") * x
