"""Roots of sums of squares: the heart of every norm, length and cosine."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from unseam.ir import Op, Tensor, opset
from unseam.ir.patterns import beside_scalar, is_real, made_by, scalar, unshaped
from unseam.ir.values import stored_source
from unseam.targets.rule import Effect, Example, rule

OP_TYPES = opset.names("POW RSQRT SQRT")
REPEATS = ("BROADCAST_TO", "TILE")
MEASURED_MARK = "/unseam:range measured"
"""In the name of a root whose squares were found to fit float16, on the user's own samples."""

_REACH = 6
_NORM = "x = {}; MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [2], keep_dims=True), 1e-5)))"
_SCALED = """
x = f32[1, 2, 8]
u = DIV(x, MAXIMUM(REDUCE_MAX(ABS(x), [2], keep_dims=True), 1.0))
MUL(u, RSQRT(ADD(MEAN(SQUARE(u), [2], keep_dims=True), 1e-3)))
"""


class Epsilon(NamedTuple):
    op_type: str  # ADD or MAXIMUM
    value: float


class Adjusted(NamedTuple):
    """`factor` times what the `epsilons`, in turn, make of `inner`. It is never negative."""

    inner: Tensor
    factor: float = 1.0
    epsilons: tuple[Epsilon, ...] = ()


@dataclass(frozen=True)
class Squares:
    """`factor` times what the `epsilons` make of the mean of `(x - centre) ** 2`."""

    x: Tensor
    centre: Tensor | None
    reduction: Op
    recentred: bool  # whether the square of the mean is taken off, which leaves the variance
    factor: float
    epsilons: tuple[Epsilon, ...]


def adjusted(x: Tensor, reach: int = _REACH) -> Adjusted:
    """Look through reshapes, positive factors and epsilons, on a value that is not negative."""
    x = unshaped(x)
    op = x.producer
    if op is None or not reach or op.activation not in ("NONE", "RELU"):
        return Adjusted(x)
    if op.type == "RELU":
        return adjusted(op.inputs[0], reach - 1)
    operand, number = beside_scalar(op) or (x, math.nan)
    if (op.type, number) in (("MINIMUM", math.inf), ("MAXIMUM", 0), ("ADD", 0)):
        return adjusted(operand, reach - 1)
    if op.type not in ("ADD", "DIV", "MAXIMUM", "MUL") or not 0 < number < math.inf:
        return Adjusted(x)
    inner, factor, epsilons = adjusted(operand, reach - 1)
    if op.type in ("DIV", "MUL"):
        return Adjusted(inner, factor * number if op.type == "MUL" else factor / number, epsilons)
    return Adjusted(inner, factor, (*epsilons, Epsilon(op.type, number / factor)))


def reduced_axes(reduction: Op) -> list[int]:
    rank = reduction.inputs[0].rank
    return sorted({axis % rank for axis in reduction["axis"].ints() or ()}) if rank else []


def terms_in(reduction: Op) -> int | None:
    """How many times its mean a MEAN or SUM is. None if that is not fixed."""
    x, axes = reduction.inputs[0], reduced_axes(reduction)
    sizes = [(x.signature or x.shape)[axis] for axis in axes]
    if not (axes and x.size and is_real(x)) or (reduction.type == "SUM" and -1 in sizes):
        return None
    return math.prod(sizes) if reduction.type == "SUM" else 1


def squares_in(total: Tensor) -> Squares | None:
    inner, factor, epsilons = adjusted(total)
    op = inner.producer
    if op and op.type == "SUB" and op.activation in ("NONE", "RELU"):
        variance = _variance(op)
        return variance and replace(variance, factor=factor, epsilons=epsilons)
    count = terms_in(op) if op and op.type in ("MEAN", "SUM") else None
    if op is None or count is None or not (operands := _squared(op.inputs[0])):
        return None
    epsilons = tuple(Epsilon(kind, value / count) for kind, value in epsilons)
    return Squares(*operands, op, False, factor * count, epsilons)


def _squared(square: Tensor) -> tuple[Tensor, Tensor | None] | None:
    """The tensor that is squared, and what is subtracted from it first."""
    op = made_by(square, "MUL", "POW", "SQUARE", "SQUARED_DIFFERENCE")
    if op is None or (op.type == "POW" and scalar(op["right"]) != 2):
        return None
    x = op.inputs[0]
    if op.type == "SQUARED_DIFFERENCE":
        return x, op["right"]
    if op.type == "MUL" and (unshaped(x) is not unshaped(op["right"]) or x.size != square.size):
        return None
    return _difference(absolute.inputs[0] if (absolute := made_by(x, "ABS")) else x)


def _difference(x: Tensor) -> tuple[Tensor, Tensor | None]:
    op = made_by(x, "SUB")
    return (op["left"], op["right"]) if op else (x, None)


def _variance(difference: Op) -> Squares | None:
    """MEAN(d * d) - MEAN(d) ** 2, as Keras and Flax write it."""
    first, second = difference.inputs
    squares = squares_in(first) if made_by(first, "MEAN") else None
    root = _squared(second)
    mean = root and root[1] is None and made_by(root[0], "MEAN")
    if not (squares and mean and first.size == second.size == difference.output.size):
        return None
    x, centre = _difference(mean.inputs[0])
    alike = (
        unshaped(x) is unshaped(squares.x)
        and centre is squares.centre
        and mean.inputs[0].shape == squares.reduction.inputs[0].shape
        and reduced_axes(mean) == reduced_axes(squares.reduction)
    )
    return replace(squares, recentred=True) if alike else None


def root_power(op: Op | None) -> float | None:
    """One half, or minus one half, for an op that takes such a power of its first operand."""
    if op is None or op.type not in OP_TYPES or not is_real(op.output):
        return None
    power = {"SQRT": 0.5, "RSQRT": -0.5}.get(op.type) or scalar(op["right"])
    return power if power in (0.5, -0.5) else None


def squares_under(root: Op | None) -> Squares | None:
    return squares_in(root.inputs[0]) if root and root_power(root) else None


def squares_in_product(x: Tensor) -> list[Squares]:
    """The two sums of squares that are multiplied to give `x`, as in a cosine; else none."""
    product = made_by(adjusted(x).inner, "MUL")
    found = [squares_in(factor) for factor in product.inputs] if product else []
    return list(filter(None, found)) if all(found) else []


def _all_squares_under(root: Op | None) -> list[Squares]:
    if root is None or not root_power(root):
        return []
    return [one] if (one := squares_under(root)) else squares_in_product(root.inputs[0])


def is_part_of_norm(op: Op) -> bool:
    """Whether the op takes the root of squares that are not scaled yet, or divides by one."""
    if op.type != "DIV":
        return _has_unscaled_squares(op)
    divisor = op["right"]
    while repeat := made_by(divisor, *REPEATS):
        divisor = repeat.inputs[0]
    return _has_unscaled_squares(adjusted(divisor).inner.producer)


def _has_unscaled_squares(root: Op | None) -> bool:
    return not all(is_rescaled(squares.x) for squares in _all_squares_under(root))


def is_measured(root: Op) -> bool:
    return MEASURED_MARK in root.output.name


def is_rescaled(x: Tensor) -> bool:
    """Whether it has been divided by its own largest element, or something near that."""
    division = adjusted(x).inner.producer
    if division is None or division.type != "DIV":
        return False
    op = division["right"].producer
    for _ in range(_REACH):
        if op is None or op.type == "REDUCE_MAX":
            break
        op = next((t.producer for t in op.inputs if not stored_source(t)), None)
    return op is not None and op.type == "REDUCE_MAX"


@rule(
    "HALF006",
    "norm squares its input",
    Effect.RISK,
    example=Example("gpu", _SCALED, _NORM.format("f32[1, 2, 8]"), ([300, -2, 1, 40],)),
)
def unscaled_squares(op: Op, *, in_float32: Callable[[Op], bool] | None) -> Iterator[str]:
    """A norm, or a length, squares its input. In float16 that overflows past 256.

    Language models reach a hundred times as much, and the norm then gives zeros. At the other end,
    squares of small values vanish, as does an epsilon of 1e-12, so that a row of zeros gives NaN.
    Divide each row by its largest element first.
    """
    if _has_unscaled_squares(op) and not (is_measured(op) or (in_float32 and in_float32(op))):
        yield "the squares under it overflow float16 past 256, and vanish near zero"
