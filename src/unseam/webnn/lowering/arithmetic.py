"""Elementwise arithmetic."""

from collections.abc import Callable

import numpy as np

from unseam.ir.floats import SINGLE
from unseam.ir.ranges import value_range
from unseam.lowering import functions
from unseam.lowering.terms import Term
from unseam.webnn.lowering import integers
from unseam.webnn.lowering.data_types import is_float
from unseam.webnn.lowering.integers import ordered, wrapped
from unseam.webnn.lowering.scope import formula
from unseam.webnn.nodes import Node

_BUILTINS = {
    "add": "ADD",
    "ceil": "CEIL",
    "cos": "COS",
    "floor": "FLOOR",
    "mul": "MUL",
    "neg": "NEG",
    "roundEven": "ROUND",
    "sin": "SIN",
    "sub": "SUB",
}
_FUNCTIONS: dict[str, Callable[[Term], Term]] = {
    "erf": functions.erf,
    "reciprocal": lambda x: 1 / x,
    "softsign": functions.softsign,
    "tan": functions.tangent,
}


def _type(node: Node) -> str:
    return node.inputs[0].data_type


@formula(*_BUILTINS)
def builtin(node: Node, x: Term, *others: Term) -> Term:
    return wrapped(x.op(_BUILTINS[node.op], *others), _type(node))


@formula("div")
def divide(node: Node, x: Term, y: Term) -> Term:
    if is_float(_type(node)):
        return x / y
    return wrapped(integers.quotient(x, y, _type(node)), _type(node))


@formula("max", "min")
def extreme(node: Node, x: Term, y: Term) -> Term:
    x, y = ordered(x, _type(node)), ordered(y, _type(node))
    return ordered(x.op("MAXIMUM" if node.op == "max" else "MINIMUM", y), _type(node))


@formula("pow")
def power(node: Node, x: Term, y: Term) -> Term:
    known = y.tensor.value
    exponent = known.item() if known is not None and y.tensor.rank == 0 else None
    if exponent == 2:  # XNNPACK has no POW
        return wrapped(x * x, _type(node))
    if exponent == 3:
        return wrapped(x * x * x, _type(node))
    if is_float(_type(node)):
        return _real_power(x, y)
    return wrapped(integers.power(x, y, _type(node)), _type(node))


def _real_power(x: Term, y: Term) -> Term:
    """The GPU's POW gives NaN for a negative base, so the sign is worked out apart."""
    exponents = y.tensor.value
    never_whole = exponents is not None and np.isfinite(exponents).all() and (exponents % 1).all()
    if never_whole or value_range(x.tensor)[0] >= 0:
        return x.op("POW", y)
    size = abs(x).op("POW", y)
    odd = functions.parity(y).op("EQUAL", 1)
    not_a_number = x.op("SQRT")
    of_negative = (-size).where(odd, size).where(y.op("FLOOR").op("EQUAL", y), not_a_number)
    return of_negative.where(x.op("LESS", 0), size)


@formula("abs")
def absolute(node: Node, x: Term) -> Term:
    return wrapped(integers.magnitude(x, _type(node)), _type(node))


@formula("sign")
def sign(node: Node, x: Term) -> Term:
    return x.op("SIGN") if is_float(_type(node)) else x.clipped(-1, 1)


@formula(*_FUNCTIONS)
def function(node: Node, x: Term) -> Term:
    return _FUNCTIONS[node.op](x)


@formula("exp")
def exponential(node: Node, x: Term) -> Term:
    # XNNPACK's EXP turns NaN into 0. MAXIMUM brings it back, and changes nothing else.
    return x.op("EXP").op("MAXIMUM", x)


@formula("log")
def log(node: Node, x: Term) -> Term:
    return logarithm(x)


def logarithm(x: Term) -> Term:
    """Without AVX-512, XNNPACK's LOG of infinity or NaN is about 88, so they are added back."""
    return x.op("LOG") + (x - x.op("MINIMUM", SINGLE.largest))


@formula("sqrt")
def square_root(node: Node, x: Term) -> Term:
    """XNNPACK's SQRT is off by up to 2 ULP, and WebNN allows 1, so a Newton step follows."""
    root = x.op("SQRT")
    if _type(node) == "float16":
        return root
    # Infinity is kept out of the step, and zero out of its divisor.
    finite = root.op("MINIMUM", 2.0**63)
    residual = x.op("MINIMUM", 2.0**126) - finite * finite
    is_zero = 1 - root.op("MINIMUM", 1).op("CEIL")
    return root + residual * 0.5 / (root + is_zero)
