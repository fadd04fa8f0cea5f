"""Comparisons and logic. Their uint8 results stay booleans until something needs numbers."""

import math

from unseam.ir import DType
from unseam.lowering.terms import Term
from unseam.webnn.lowering.data_types import is_float
from unseam.webnn.lowering.held import Held
from unseam.webnn.lowering.integers import ordered
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node, Value

_COMPARISONS = {
    "equal": "EQUAL",
    "greater": "GREATER",
    "greaterOrEqual": "GREATER_EQUAL",
    "lesser": "LESS",
    "lesserOrEqual": "LESS_EQUAL",
    "notEqual": "NOT_EQUAL",
}
_CONNECTIVES = {
    "logicalAnd": "LOGICAL_AND",
    "logicalNot": "LOGICAL_NOT",
    "logicalOr": "LOGICAL_OR",
    "logicalXor": "NOT_EQUAL",
}


def _truth(scope: Scope, value: Value) -> Held:
    x, order = scope.held(value)
    known = x.value
    return Held(
        scope.b.cast(x, DType.BOOL) if known is None else scope.b.constant(known != 0), order
    )


@lowers(*_COMPARISONS)
def compare(node: Node, scope: Scope) -> Held:
    terms, order = scope.aligned([scope.rounded(value) for value in node.inputs])
    x, y = (ordered(term, node.inputs[0].data_type) for term in terms)
    return Held(x.op(_COMPARISONS[node.op], y).tensor, order)


@lowers(*_CONNECTIVES)
def connect(node: Node, scope: Scope) -> Held:
    (x, *others), order = scope.aligned([_truth(scope, value) for value in node.inputs])
    return Held(x.op(_CONNECTIVES[node.op], *others).tensor, order)


@lowers("isNaN", "isInfinite")
def classify(node: Node, scope: Scope) -> Held:
    tensor, order = scope.rounded(node.inputs[0])
    x = Term(scope.b, tensor)
    if not is_float(node.inputs[0].data_type):
        return Held(x.op("NOT_EQUAL", x).tensor, order)
    if node.op == "isNaN":
        return Held(x.op("LESS_EQUAL", math.inf).op("LOGICAL_NOT").tensor, order)
    return Held(abs(x).op("EQUAL", math.inf).tensor, order)


@lowers("where")
def where(node: Node, scope: Scope) -> Held:
    operands = [_truth(scope, node.inputs[0]), *map(scope.as_held, node.inputs[1:])]
    (condition, chosen, otherwise), order = scope.aligned(operands)
    return Held(chosen.where(condition, otherwise).tensor, order)
