"""Sums that are right in float32, and too large for float16."""

import math
from collections.abc import Iterator

import numpy as np

from unseam.ir import DType, Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.ranges import value_range
from unseam.ir.values import real_value
from unseam.targets.rule import Effect, Example, rule

_MOVES, _MOST_MOVES = opset.RESHAPES | {"TRANSPOSE"}, 4


@rule(
    "HAZ190",
    "sum may overflow float16",
    Effect.RISK,
    example=Example(
        "gpu",
        "MEAN(SQUARE(f32[1, 96, 96, 8]), [1, 2, 3])",
        "MUL(SUM(SQUARE(f32[1, 96, 96, 8]), [1, 2, 3]), 1e-3)",
        ([1, -2],),
    ),
)
def overflowing_sum(op: Op) -> Iterator[str]:
    """An accelerator stores tensors as float16, and that ends at 65,504.

    This sum passes that if its terms reach their bound, which is taken to be 1 where the graph
    shows none. Whether they do depends on the data. Where the sum is only scaled down again, as in
    a norm, a MEAN does the same and stays small. Otherwise run the model in float32.
    """
    x = op.data
    is_capped = {reader.type for reader in op.output.consumers} == {"MINIMUM"}
    if x.dtype is DType.FLOAT32 and op.output.size and not is_capped:
        count = x.size // op.output.size
        if count * _term_size(x) > HALF.largest:
            yield f"a sum of {count:,} terms can pass the 65,504 of float16"


def _term_size(x: Tensor) -> float:
    if math.isfinite(bound := max(map(abs, value_range(x)))):
        return bound
    for _ in range(_MOST_MOVES):
        if x.producer and x.producer.type in _MOVES:
            x = x.producer.inputs[0]
    factors = map(real_value, x.producer.inputs) if x.producer and x.producer.type == "MUL" else ()
    return math.prod(float(np.abs(each).max(initial=0)) for each in factors if each is not None)
