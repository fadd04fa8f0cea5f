import math
from collections.abc import Sequence
from typing import NamedTuple

from unseam.ir import Builder, Op, Shape, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import unshaped
from unseam.ir.shapes import padded_to_rank
from unseam.lowering.axes import RANK
from unseam.lowering.functions import times, unless_zero
from unseam.lowering.movement import combined
from unseam.lowering.norms import centred, normalised
from unseam.lowering.terms import Term
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.float16 import rows
from unseam.rewrites.float16.exponents import MARGIN
from unseam.rewrites.float16.normalisations import (
    Norm,
    Placed,
    Product,
    is_centred,
    norm_ending_at,
    only_serves_norm,
    roots_before,
)
from unseam.rewrites.lowering.any_size import keeps_open_axes
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.float16.norms import (
    MEASURED_MARK,
    OP_TYPES,
    Epsilon,
    Squares,
    reduced_axes,
    root_power,
    squares_under,
)

CODE = "HALF006"
_ONE_PASS = "HAZ192"

HEADROOM = 16  # the largest element of a scaled row, so that small ones keep their squares
_WIDE_HEADROOM = 128
_MOST_MEAN = 32  # in deviations; a variance that is taken in one pass is lost at a thousand
_LEAST_ROOT_SEEN = 4 * math.sqrt(HALF.least_normal)
_LEAST_ROOT = 2.0**-12  # of the least number that float16 holds

_LAYER_NORM = """
x = f32[1, 4, 16]
mean = MEAN(x, [2], keep_dims=True)
variance = MEAN(SQUARED_DIFFERENCE(x, mean), [2], keep_dims=True)
scale = MUL(RSQRT(ADD(variance, 1e-12)), const(f32[16]))
ADD(MUL(x, scale), SUB(const(f32[16]), MUL(mean, scale)))
"""
_RMS_NORM = "x = f32[1, 4, 16]; MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [2], keep_dims=True), 1e-6)))"
_L2_NORM = "x = f32[4, 16]; DIV(x, MAXIMUM(SQRT(SUM(MUL(x, x), [1], keep_dims=True)), 1e-12))"


@rewrite(
    "rescale-norm",
    Exactness.ROUNDING,
    on=opset.ARITHMETIC,
    clears=f"{CODE} {_ONE_PASS}",
    always=True,
    dynamic=True,
    early=True,
    order=28,
    examples=[Example("gpu", graph) for graph in (_RMS_NORM, _L2_NORM, _LAYER_NORM)],
)
@keeps_open_axes
def rescale_norm(op: Op, b: Builder, context: Context) -> Tensor:
    """Write a layer, RMS, group, instance or L2 norm so that it is right for any float16 input.

        x * RSQRT(MEAN(x * x) + e)  ->  u * RSQRT(MEAN(u * u) + e / (m * m)),  where u = x / m

    Here `m` follows the row's largest magnitude, down to a floor at which the epsilon still fits.
    The norm does not depend on `m`, so no answer changes. A norm that subtracts the mean does so on
    `x / 2`, where that cannot overflow. The GPU accelerator has a float32 kernel for such a norm
    along the last axis, and there it is written in the form that this kernel takes.

    With `--samples`, `m` is a constant, or is left out, if the rows could then be 16 times as large
    as the largest that was measured, and a quarter of the smallest.
    """
    require(context.may_use_float16, "no target is an accelerator")
    codes = CODE, _ONE_PASS
    roots = (root for root in roots_before(op) if any(context.finds(root, c) for c in codes))
    ends = ((root, norm) for root in roots if (norm := norm_ending_at(op, root)))
    root, norm = need(next(ends, None), "it does not end a norm")
    squares = norm.squares
    merged = _has_kernel(norm, context)
    x, axes = viewed(b, squares.x, squares, op.output, last_axis=merged)
    after = [Epsilon(kind, value / math.sqrt(squares.factor)) for kind, value in norm.epsilons]
    measured = _measured_unit(norm, root, merged, context)
    if measured:
        x, unit = times(b, x, measured), measured
    else:
        x, unit = _centred(b, x, axes) if norm.centred else (x, 1.0)
    if merged:
        y = _layer_norm(b, x, squares.epsilons[0].value * unit**2)
    elif measured:
        x = centred(Term(b, x), axes).tensor if norm.centred else x
        y = _normalised(b, _as_they_are(b, x, axes, unit, squares.epsilons, after))
    else:
        y = _normalised(b, scaled(b, x, axes, unit, squares.epsilons, after))
    for each in filter(root_power, b.ops) if measured else ():
        each.output.name = f"{root.output.name}{MEASURED_MARK}"
    gain = norm.gain._replace(number=norm.gain.number / math.sqrt(squares.factor))
    y = _product(b, gain, op.output, b.reshape(y, op.output.shape))
    for offset in norm.offsets:
        y = b.op("ADD", y, _product(b, offset, op.output))
    return b.activate(y, op.activation)


@rewrite(
    "rescale-length",
    Exactness.ROUNDING,
    on=OP_TYPES,
    clears=CODE,
    dynamic=True,
    order=28,
    examples=[
        Example("gpu", "SQRT(SUM(SQUARED_DIFFERENCE(f32[4, 16], f32[4, 16]), [1]))"),
        Example("gpu", "RSQRT(ADD(MEAN(SQUARE(f32[4, 16]), [1]), 1e-12))"),
    ],
)
@keeps_open_axes
def rescale_length(op: Op, b: Builder, context: Context) -> Tensor:
    """Take a length, a distance or a standard deviation of rows that are scaled to fit float16.

        SQRT(SUM(x * x))  ->  SQRT(MEAN(u * u)) * sqrt(n) * m,  where u = x / m

    The answer is then right wherever it fits float16 itself. `m` is as in `rescale-norm`.
    """
    squares = need(squares_under(op), "it is not the root of a sum of squares")
    # Ahead of a step, the plain ops after the root must stay as they are.
    alone = op.output in context.before_steps or not only_serves_norm(op)
    require(alone, "it is part of a norm, which is rewritten as a whole")
    about_mean, x = is_centred(squares), squares.x
    if squares.centre and not about_mean:
        x = b.op("SUB", x, squares.centre)
    x, axes = viewed(b, x, squares, squares.reduction.inputs[0])
    x, unit = _centred(b, x, axes) if about_mean or squares.recentred else (x, 1.0)
    row = scaled(b, x, axes, unit, squares.epsilons)
    factor = math.sqrt(squares.factor) / unit
    if root_power(op) == 0.5:
        y = b.op("MUL", times(b, row.length(b), factor), row.scale)
    else:
        y = b.op("DIV", times(b, b.op("RSQRT", row.mean_square), 1 / factor), row.scale)
        least = max((math.sqrt(value) * unit for _, value in squares.epsilons), default=1.0)
        if least < HALF.least_normal:  # one over it may not fit
            y = b.op("SELECT_V2", b.op("EQUAL", y, math.inf), HALF.largest, y)
    return as_shape_of(b, y, op.output)


class Scaled(NamedTuple):
    """Rows that have been divided by `scale`, with their epsilons in the same unit."""

    values: Tensor
    scale: Tensor
    mean_square: Tensor
    after_root: list[tuple[str, Tensor]]
    faint: bool  # whether float16 may lose the epsilons even so

    def length(self, b: Builder) -> Tensor:
        length = b.op("SQRT", self.mean_square)
        for op_type, epsilon in self.after_root:
            length = b.op(op_type, length, epsilon)
        return length


def scaled(
    b: Builder,
    x: Tensor,
    axes: list[int],
    unit: float,
    under_root: Sequence[Epsilon],
    after_root: Sequence[Epsilon] = (),
) -> Scaled:
    """`x` is `unit` times the data that the epsilons are meant for."""
    under = [(kind, math.sqrt(value) * unit) for kind, value in under_root]
    after = [(kind, value * unit) for kind, value in after_root]
    largest = max((size for _, size in under + after), default=0.0)
    require(largest <= HALF.largest, "its epsilon does not fit float16")
    peak = b.op("REDUCE_MAX", b.op("ABS", x), axes, keep_dims=True)
    floor = None if after else _floor_for_a_fixed_epsilon(x, axes, largest)
    shrunk = times(b, peak, 1 / (_WIDE_HEADROOM if floor else HEADROOM))
    scale = b.op("MAXIMUM", shrunk, floor or max(largest, HALF.least_normal))
    values = b.op("DIV", x, scale)
    mean_square = b.op("MEAN", b.op("SQUARE", values), axes, keep_dims=True)
    for kind, size in under:
        epsilon = (size / floor) ** 2 if floor else b.op("SQUARE", b.op("DIV", size, scale))
        mean_square = b.op(kind, mean_square, epsilon)
    epsilons = [(kind, b.op("DIV", size, scale)) for kind, size in after]
    is_faint = not floor and 0 < largest < HALF.least_normal
    return Scaled(values, scale, mean_square, epsilons, is_faint)


def _floor_for_a_fixed_epsilon(x: Tensor, axes: list[int], root_of_epsilon: float) -> float | None:
    """A least scale with which the epsilon need not follow the scale, which saves two ops.

    At that scale the epsilon is exact. Above it, a row of n has a mean square of 128 ** 2 / n or
    more, so an epsilon of up to 1 / 4n moves the root by less than a sum of n terms may round.
    """
    count = math.prod(rows.sizes(x)[axis] for axis in axes)
    epsilon = min(2.0**-10, 1 / (4 * count), (root_of_epsilon / HALF.least_normal) ** 2)
    floor = root_of_epsilon / math.sqrt(epsilon) if epsilon >= HALF.least_normal else None
    return floor if floor and floor <= HALF.largest / _WIDE_HEADROOM else None


def _measured_unit(norm: Norm, root: Op, merged: bool, context: Context) -> float | None:
    """A factor with which the user's samples show the plain norm to be safe, by a wide margin."""
    squares = norm.squares
    x, total = (context.extents.get(each) for each in (squares.x, root.inputs[0]))
    if not (x and total and x.is_sampled and 0 < x.peak * MARGIN <= HALF.largest and total.low > 0):
        return None
    least = math.sqrt(total.low / squares.factor)
    if merged:
        mean = context.extents.get(squares.centre, x) if squares.centre else x
        return 1.0 if mean.peak <= _MOST_MEAN * least else None
    most = math.sqrt(HALF.largest) / (MARGIN * x.peak * (1 + norm.centred))
    units = (each for each in (1.0, 2.0 ** math.floor(math.log2(most))) if each <= most)
    return next((u for u in units if least * u >= _LEAST_ROOT_SEEN and u <= HALF.largest), None)


def _as_they_are(
    b: Builder,
    x: Tensor,
    axes: list[int],
    unit: float,
    under_root: Sequence[Epsilon],
    after_root: Sequence[Epsilon],
) -> Scaled:
    """No sample rules out a row of zeros, so its epsilon is looked after all the same."""
    under = [(kind, value * unit**2) for kind, value in under_root]
    after = [(kind, value * unit) for kind, value in after_root]
    mean_square = b.op("MEAN", b.op("SQUARE", x), axes, keep_dims=True)
    for kind, size in under:
        mean_square = b.op(kind, mean_square, size)
    is_faint = 0 < max((size for _, size in under + after), default=0.0) < HALF.least_normal
    epsilons = [(kind, b.constant(size)) for kind, size in after]
    return Scaled(x, b.constant(1.0), mean_square, epsilons, is_faint)


def _normalised(b: Builder, row: Scaled) -> Tensor:
    if row.after_root:
        inverse = b.op("DIV", 1.0, row.length(b))
        if row.faint:  # an epsilon that float16 still holds can have an inverse that it does not
            inverse = b.op("SELECT_V2", b.op("EQUAL", inverse, math.inf), 1 / _LEAST_ROOT, inverse)
    else:
        inverse = b.op("RSQRT", row.mean_square)
        if row.faint:
            inverse = unless_zero(b, row.mean_square, inverse, 1 / _LEAST_ROOT)
    return b.op("MUL", row.values, inverse)


def _centred(b: Builder, x: Tensor, axes: list[int]) -> tuple[Tensor, float]:
    return centred(Term(b, x) * 0.5, axes).tensor, 0.5


def _has_kernel(norm: Norm, context: Context) -> bool:
    """Whether each target that needs a cure does this norm in float32, once it is in that form."""
    checks = (check for target in context.targets for check in target.checks_for("RSQRT"))
    if not all(check.limits["in_float32"] for check in checks if check.rule.code == CODE):
        return False
    plain = [kind for kind, _ in norm.squares.epsilons] == ["ADD"] and not norm.epsilons
    varying = [varies for _, varies in rows.reduced_by(norm.squares.reduction)]
    return norm.centred and plain and varying in ([True, False], [False])


def _layer_norm(b: Builder, x: Tensor, epsilon: float) -> Tensor:
    """The kernel takes the variance in one pass, which is accurate only as `x` is centred."""
    y = centred(Term(b, x), [x.rank - 1])
    return normalised(y, y.op("SQUARE"), [x.rank - 1], epsilon).tensor


def viewed(
    b: Builder, x: Tensor, squares: Squares, preferred: Tensor, last_axis: bool = False
) -> tuple[Tensor, list[int]]:
    """`x` in a shape of low rank whose axes are each reduced or not, and the reduced ones."""
    reduced = rows.reduced_by(squares.reduction)
    for like in (preferred, squares.reduction.inputs[0]):
        varying = rows.varying_axes(reduced, like) or []
        axes = [axis for axis, varies in enumerate(varying) if not varies]
        if axes and 1 < like.rank <= RANK and (not last_axis or axes == [like.rank - 1]):
            if like.shape == squares.reduction.inputs[0].shape and not last_axis:
                axes = reduced_axes(squares.reduction)  # an app can grow those of size 1
            same = [each for each in (x, unshaped(x)) if each.shape == like.shape]
            return (same[0] if same else b.reshape(unshaped(x), like.shape)), axes
    require(not x.is_dynamic, DYNAMIC)
    if all(varies for _, varies in reduced):
        reduced += ((1, False),)  # rows of one element
    padded = [(1, True)] * (RANK - len(reduced)) + list(reduced)
    axes = [axis for axis, (_, varies) in enumerate(padded) if not varies]
    return b.reshape(unshaped(x), [size for size, _ in padded]), axes


def as_shape_of(b: Builder, y: Tensor, like: Tensor) -> Tensor:
    if y.shape == like.shape or not like.is_dynamic:
        return b.reshape(y, like.shape)
    require(like.signature and like.signature.count(-1) == 1, DYNAMIC)
    return b.op("RESHAPE", y, like.signature, out=like.like())


def _product(b: Builder, term: Product, like: Tensor, first: Tensor | None = None) -> Tensor:
    factors = [_placed(b, other, like) for other in term.others]
    if first is None and not factors:
        return b.constant(float(term.number))
    start, *rest = [first, *factors] if first else factors
    return combined(b, "MUL", [times(b, start, term.number), *rest])


def _placed(b: Builder, other: Placed, like: Tensor) -> Tensor:
    varying = need(rows.varying_axes(other.rows, like), "a gain does not follow the result's axes")
    shape: Shape = tuple(
        size if varies else 1 for size, varies in zip(like.shape, varying, strict=True)
    )
    x = other.tensor
    return (
        x
        if x.rank <= like.rank and padded_to_rank(x.shape, like.rank) == shape
        else b.reshape(x, shape)
    )
