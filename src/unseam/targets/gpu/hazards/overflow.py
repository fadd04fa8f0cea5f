"""Numbers that are too large for the GPU, mostly because it stores them as float16."""

import math
from collections.abc import Iterator
from itertools import islice

from unseam.ir import Op, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import beside_scalar, is_real, made_by
from unseam.ir.ranges import value_range
from unseam.targets import float16
from unseam.targets.float16 import guards, masks, norms
from unseam.targets.gpu import merging, view
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.target import EVERYTHING

LONGEST_SUM = 1024

_FIRST_ENTRIES = 4
_MOST_FOLLOWED = 16
_COVERING_GUARD = 0.99e-4
_PASSING = masks.MOVES | opset.names("ABS RELU SELECT_V2")
_PRODUCT = "BATCH_MATMUL(f32[1, 4, {0}], f32[1, {0}, 4])"
_NORM = """y = f32[1, 4, 32]; x = {}
d = SUB(x, MEAN(x, [2], keep_dims=True))
MUL(d, RSQRT(ADD(MEAN(SQUARE(d), [2], keep_dims=True), 1e-5)))"""
_MASKED = "SOFTMAX(ADD(f32[1, 1, 2, 8], SELECT_V2(bool[1, 1, 1, 8], 0.0, {})))"


@rule(
    "HAZ191",
    "softmax of a row that starts with minus infinity",
    Effect.HAZARD,
    example=Example(
        "gpu", _MASKED.format("-1e4"), _MASKED.format("-1e999"), ([1, 2, 3], [0] * 5 + [1] * 3)
    ),
)
def infinite_mask(op: Op) -> Iterator[str]:
    """SOFTMAX on the GPU gives NaN for a row whose first four entries are minus infinity.

    It does so in float32 too. PyTorch's attention masks meet this with any input that is padded on
    the left, and with a sliding window. Hold the masked scores at the lowest finite number.
    """
    mask = masks.mask_in(op.data)
    if mask and -math.inf in mask.constants and masks.is_exposed(mask, _FIRST_ENTRIES):
        yield "its mask can put minus infinity at the start of a row"


def summed_axes(op: Op) -> list[int] | None:
    """Of each operand of a BATCH_MATMUL, or of the first of a CUMSUM."""
    x, y = op.inputs[:2]
    if op.type == "CUMSUM":
        return [axis % x.rank for axis in y.ints() or ()] or None if x.rank else None
    return [x.rank - 1 - op.options["adj_x"], y.rank - 2 + op.options["adj_y"]]


@rule(
    "HALF104",
    "long sum of like terms",
    Effect.RISK,
    example=Example("gpu", _PRODUCT.format(512), _PRODUCT.format(4096), ([1], [1])),
)
def long_sum(op: Op) -> Iterator[str]:
    """The GPU keeps this op's running total in float16, where 2,048 + 1 is 2,048.

    Past 1,024 terms of one sign, as in a Gram matrix, it can fall short by a tenth or more. The
    weights of a layer have both signs, and those of attention add up to 1, so neither is flagged.
    Sum in parts.
    """
    x, axes = op.inputs[0], summed_axes(op) if is_real(op.inputs[0]) else None
    if not axes or x.rank <= axes[0] or x.shape[axes[0]] <= LONGEST_SUM:
        return
    attending = op.inputs if op.options.get("adj_y") else [x]
    is_weighted = any(map(view.is_stored, op.inputs)) or any(
        made_by(each, "SOFTMAX") for each in attending
    )
    if op.type == "CUMSUM" or (is_real(op.inputs[1]) and not is_weighted):
        yield f"a total of {x.shape[axes[0]]:,} terms loses the later ones in float16"


@rule(
    "HAZ192",
    "variance taken in one pass",
    Effect.RISK,
    example=Example(
        "gpu",
        _NORM.format("SUB(y, MEAN(y, [2], keep_dims=True))"),
        _NORM.format("y"),
        ([1000, 1000.5],),
    ),
)
def one_pass_variance(op: Op) -> Iterator[str]:
    """The GPU merges this layer norm into one kernel, which subtracts the square of the mean.

    In float32 too, that loses the variance of a row whose mean is a thousand times its deviation.
    Take the mean away first.
    """
    if (
        _is_in_merged_norm(op)
        and not norms.is_measured(op)
        and (squares := norms.squares_under(op))
    ):
        difference = made_by(squares.x, "SUB")
        if not (difference and made_by(difference.inputs[1], "MEAN")):
            yield "the merged layer norm loses a small variance beside a large mean"


@rule(
    "HALF105",
    "small sigmoid ahead of a pole",
    Effect.RISK,
    example=Example(
        "gpu", "LOG(ADD(LOGISTIC(f32[1, 8]), 1e-3))", "LOG(LOGISTIC(f32[1, 8]))", ([-12, 0, 3],)
    ),
)
def lost_tail(op: Op) -> Iterator[str]:
    """In float16 the GPU's LOGISTIC is zero below -11, where it should be 0.00002.

    A logarithm, a root or a quotient after it shows that, unless a guard of 0.0001 or more lies
    between. Take the small values from an exponential.
    """
    x = op.inputs[0]
    reached = [op.output] if is_real(x) and value_range(x)[0] < -math.log(HALF.largest) else []
    for tensor in islice(reached, _MOST_FOLLOWED):
        for reader in islice(tensor.consumers, _MOST_FOLLOWED):
            if reader.type in guards.OP_TYPES and reader.inputs[reader.type == "DIV"] is tensor:
                if (guards.power_of(reader) or 1) < 1:
                    yield f"it is zero below -11 in float16, ahead of {reader.type}"
                    return
            elif _keeps_small_values(reader):
                reached.append(reader.output)


def _keeps_small_values(op: Op) -> bool:
    _, number = beside_scalar(op) or (None, math.nan)
    if op.type in ("ADD", "MAXIMUM"):
        return 0 <= number < _COVERING_GUARD
    return op.type in _PASSING or (op.type in ("DIV", "MINIMUM", "MUL") and number > 0)


def _is_in_merged_norm(op: Op) -> bool:
    """The GPU's one kernel for a layer norm computes in float32, whatever the precision."""
    return op.output.rank > 1 and merging.is_inside_normalisation(op, EVERYTHING)


CHECKS = [
    infinite_mask.on("SOFTMAX"),
    long_sum.on("BATCH_MATMUL CUMSUM"),
    one_pass_variance.on("RSQRT"),
    lost_tail.on("LOGISTIC"),
    *float16.checks(_FIRST_ENTRIES, _is_in_merged_norm),
]
