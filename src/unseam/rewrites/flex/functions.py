"""TensorFlow's element-wise functions that LiteRT lacks."""

import math
from collections.abc import Callable

from unseam.ir import Builder, Tensor
from unseam.lowering.functions import (
    acosh,
    asinh,
    cosh,
    expm1,
    log1p,
    selu,
    softplus,
    softsign,
    tangent,
)
from unseam.lowering.terms import Term
from unseam.rewrites.flex.node import Node, flex_rewrite
from unseam.rewrites.rewrite import Exactness, Example, require


def _other_leg(x: Term) -> Term:
    return ((1 - x) * (x + 1)).op("SQRT")


def _unless_zero(result: Term, guard: Term) -> Term:
    return result.where(guard.op("NOT_EQUAL", 0), 0)


_FORMULAS: dict[str, Callable[..., Term]] = {
    "Acos": lambda x: _other_leg(x).op("ATAN2", x),
    "Acosh": acosh,
    "Asin": lambda x: x.op("ATAN2", _other_leg(x)),
    "Asinh": asinh,
    "Atan": lambda x: x.op("ATAN2", x.clipped(1, 1)),  # ATAN2 does not broadcast
    "Atanh": lambda x: (log1p(x) - log1p(-x)) * 0.5,
    "ClipByValue": Term.clipped,
    "Cosh": cosh,
    "DivNoNan": lambda x, y: _unless_zero(x / y, y),
    "Expm1": expm1,
    "Inv": lambda x: 1 / x,
    "IsFinite": lambda x: abs(x).op("LESS", math.inf),
    "IsInf": lambda x: abs(x).op("EQUAL", math.inf),
    "IsNan": lambda x: abs(x).op("GREATER_EQUAL", 0).op("LOGICAL_NOT"),
    "Log1p": log1p,
    "MulNoNan": lambda x, y: _unless_zero(x * y, y),
    "Reciprocal": lambda x: 1 / x,
    "Selu": selu,
    "Sinh": lambda x: x.op("TANH") * cosh(x),
    "Softplus": lambda x: softplus(x),
    "Softsign": softsign,
    "Tan": tangent,
    "Xdivy": lambda x, y: _unless_zero(x / y, x),
    "Xlog1py": lambda x, y: _unless_zero(x * log1p(y), x),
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
