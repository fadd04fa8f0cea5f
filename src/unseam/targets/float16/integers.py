"""Integers that pass through floats."""

from collections.abc import Iterator

from unseam.ir import Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import is_real
from unseam.ir.ranges import value_range, within
from unseam.ir.steps import is_plain
from unseam.targets.rule import Effect, Example, rule

_ROUNDINGS = opset.names("CEIL FLOOR FLOOR_DIV FLOOR_MOD ROUND")
_REACH = 8


def _is_plain_integer(x: Tensor) -> bool:
    return x.dtype.is_integer and not x.quantization


def _is_exact(x: Tensor) -> bool:
    return within(value_range(x), (-HALF.largest_whole, HALF.largest_whole))


def _holds_large_integers(x: Tensor) -> bool:
    """Whether plain arithmetic leads to it from integers that float16 may not hold."""
    layer = {x}
    for _ in range(_REACH):
        ops = {t.producer for t in layer if t.producer and is_real(t)}
        for op in ops:
            if op.type == "CAST" and _is_plain_integer(op.inputs[0]) and not _is_exact(op.output):
                return True
        layer = {t for op in ops if is_plain(op) or op.type in _ROUNDINGS for t in op.inputs}
    return False


@rule(
    "HALF009",
    "integers pass through floats",
    Effect.RISK,
    example=Example(
        "gpu",
        "CAST(ADD(CAST(FLOOR_MOD(i32[1, 8], 100), out=f32[1, 8]), 2.0), out=i32[1, 8])",
        "CAST(ADD(CAST(MINIMUM(MAXIMUM(i32[1, 8], 0), 9999), out=f32[1, 8]), 2.0), out=i32[1, 8])",
        ([7, 2049, 5001],),
    ),
)
def rounded_integers(op: Op) -> Iterator[str]:
    """Integers are cast to floats and back, and float16 holds them exactly only up to 2,048.

    Larger ids and positions come back changed. Do the arithmetic in int32, which stays exact.
    """
    if _is_plain_integer(op.output) and _holds_large_integers(op.inputs[0]):
        yield "integers above 2,048 lose digits on the way"
