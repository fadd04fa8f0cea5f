"""Exponentials that overflow on the way to a moderate result."""

import math
from collections.abc import Iterator

from unseam.ir import Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import is_real, made_by, unshaped
from unseam.ir.ranges import value_range
from unseam.targets.rule import Effect, Example, rule

_GROWING = opset.RESHAPES | opset.names("ADD BROADCAST_TO MEAN MUL SUB SUM TILE TRANSPOSE")
_MAXIMA = opset.names("MAXIMUM MAX_POOL_2D REDUCE_MAX")
_REACH = 5


def _is_shifted(x: Tensor) -> bool:
    """Whether a maximum has been taken off it."""
    difference = made_by(x, "SUB")
    op = difference and unshaped(difference["right"]).producer
    for _ in range(_REACH):
        if op is None or op.type in _MAXIMA:
            break
        op = op.inputs[-1 if op.type.startswith("SELECT") else 0].producer if op.inputs else None
    return op is not None and op.type in _MAXIMA


def _is_undone(exponential: Tensor) -> bool:
    """Whether a logarithm, or a quotient of two such terms, brings it back down."""
    grown = layer = {exponential}
    for _ in range(_REACH):
        layer = {op.output for x in layer for op in x.consumers if op.type in _GROWING}
        grown = grown | layer
    return any(
        op.type == "LOG" or (op.type == "DIV" and grown.issuperset(op.inputs))
        for x in grown
        for op in x.consumers
    )


@rule(
    "HALF007",
    "exponential may overflow float16",
    Effect.RISK,
    example=Example(
        "gpu",
        "LOG(ADD(EXP(MINIMUM(f32[1, 8], 10.0)), 1.0))",
        "LOG(ADD(EXP(f32[1, 8]), 1.0))",
        ([-3, 0, 12, 40],),
    ),
)
def unbounded_exponential(op: Op) -> Iterator[str]:
    """EXP overflows float16 past 11, though the logarithm or the quotient after it would fit.

    Softplus, Mish and a softmax that is written out meet this. Each has a form whose exponent is
    bounded.
    """
    x = op.inputs[0]
    matters = is_real(x) and _is_undone(op.output) and not _is_shifted(x)
    if matters and value_range(x)[1] > math.log(HALF.largest):
        yield "it overflows float16 past 11"
