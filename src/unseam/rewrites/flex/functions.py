"""Element-wise functions that LiteRT lacks, in forms that stay accurate near zero."""

import math
from collections.abc import Callable

from unseam.ir import Builder, Tensor
from unseam.rewrites.flex.node import Node, flex_rewrite
from unseam.rewrites.flex.terms import Term
from unseam.rewrites.rewrite import Exactness, Example, require

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_SERIES_LIMIT = 0.25
_FAR = 4096  # from here on, asinh(x) and acosh(x) round to log(2x)


def _log1p_series(x: Term, terms: int) -> Term:
    """2 atanh(s), with s = x / (x + 2). Four terms reach float32 below 1/4, and seven below 1."""
    s = x / (x + 2)
    return s * (s * s).polynomial([2 / (2 * k + 1) for k in reversed(range(terms))])


def _log1p(x: Term) -> Term:
    small = abs(x).op("LESS", _SERIES_LIMIT)
    return _log1p_series(x, 4).where(small, (x + 1).op("LOG"))


def _cosh(x: Term) -> Term:
    root = (abs(x) * 0.5).op("EXP")  # exp(x) itself would overflow before cosh(x) does
    return root * 0.5 * root + 0.5 / (root * root)


def _logarithm_when_far(near: Term, size: Term) -> Term:
    """The forms for small arguments double them, which would overflow."""
    return near.where(size.op("LESS", _FAR), size.op("LOG") + math.log(2))


def _asinh(x: Term) -> Term:
    size = abs(x)
    inverse = 1 / size  # x * x would overflow
    near = _log1p(size + size / (inverse + (inverse * inverse + 1).op("SQRT")))
    return _logarithm_when_far(near, size) * x.op("SIGN")


def _acosh(x: Term) -> Term:
    excess = x - 1
    return _logarithm_when_far(_log1p(excess + excess.op("SQRT") * (x + 1).op("SQRT")), x)


def _other_leg(x: Term) -> Term:
    return ((1 - x) * (x + 1)).op("SQRT")


def _selu(x: Term) -> Term:
    below = x.op("MINIMUM", 0).op("ELU")
    return x.op("RELU") * _SELU_SCALE + below * (_SELU_SCALE * _SELU_ALPHA)


def _unless_zero(result: Term, guard: Term) -> Term:
    return result.where(guard.op("NOT_EQUAL", 0), 0)


_FORMULAS: dict[str, Callable[..., Term]] = {
    "Acos": lambda x: _other_leg(x).op("ATAN2", x),
    "Acosh": _acosh,
    "Asin": lambda x: x.op("ATAN2", _other_leg(x)),
    "Asinh": _asinh,
    "Atan": lambda x: x.op("ATAN2", x.clipped(1, 1)),  # ATAN2 does not broadcast
    "Atanh": lambda x: (_log1p(x) - _log1p(-x)) * 0.5,
    "ClipByValue": Term.clipped,
    "Cosh": _cosh,
    "DivNoNan": lambda x, y: _unless_zero(x / y, y),
    "Expm1": Term.expm1,
    "Inv": lambda x: 1 / x,
    "IsFinite": lambda x: abs(x).op("LESS", math.inf),
    "IsInf": lambda x: abs(x).op("EQUAL", math.inf),
    "IsNan": lambda x: abs(x).op("GREATER_EQUAL", 0).op("LOGICAL_NOT"),
    "Log1p": _log1p,
    "MulNoNan": lambda x, y: _unless_zero(x * y, y),
    "Reciprocal": lambda x: 1 / x,
    "Selu": _selu,
    "Sinh": lambda x: x.op("TANH") * _cosh(x),
    "Softplus": lambda x: x.op("RELU") + _log1p_series((-abs(x)).op("EXP"), 7),
    "Softsign": lambda x: x / (abs(x) + 1),
    "Tan": lambda x: x.op("SIN") / x.op("COS"),
    "Xdivy": lambda x, y: _unless_zero(x / y, x),
    "Xlog1py": lambda x, y: _unless_zero(x * _log1p(y), x),
    "Xlogy": lambda x, y: _unless_zero(x * y.op("LOG"), x),
}


@flex_rewrite(
    "flex-function",
    Exactness.ROUNDING,
    on=_FORMULAS,
    dynamic=True,
    examples=[
        Example(target, f"CUSTOM(f32[1, 2, 3, 4], code='Flex{name}', out=f32[1, 2, 3, 4])")
        for target, name in [("xnnpack", "Softsign"), ("xnnpack", "Softplus"), ("gpu", "Asinh")]
    ],
)
def flex_function(node: Node, b: Builder) -> Tensor:
    """Write an element-wise TensorFlow function with the functions that LiteRT has.

        FlexSoftsign(x)  ->  x / (ABS(x) + 1)
        FlexExpm1(x)  ->  TANH(x / 2) * (EXP(x) + 1)

    The forms keep their relative accuracy near zero, where the textbook ones cancel.
    """
    dtype = node.inputs[0].dtype
    require(dtype.is_float or node.name == "ClipByValue", f"it has no builtin form for {dtype}")
    formula = _FORMULAS[node.name]
    require(len(node.inputs) == formula.__code__.co_argcount, "it lacks an operand or has too many")
    return formula(*(Term(b, tensor) for tensor in node.inputs)).tensor
