import math
from collections.abc import Sequence

from unseam.ir import Builder, Op, Tensor
from unseam.ir.patterns import made_by, unshaped
from unseam.lowering.functions import times, unless_zero
from unseam.rewrites.float16 import rows
from unseam.rewrites.float16.norms import CODE, HEADROOM, as_shape_of, scaled
from unseam.rewrites.lowering.any_size import keeps_open_axes
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.float16 import norms
from unseam.targets.float16.norms import Adjusted, Squares

_OTHER_FORM = "it is not a dot product over two lengths"
_SUMS = "a, b = f32[4, 16], f32[4, 16]; p, q = SUM(SQUARE(a), [1]), SUM(SQUARE(b), [1]); "


@rewrite(
    "rescale-cosine",
    Exactness.ROUNDING,
    on="DIV",
    clears=CODE,
    always=True,
    dynamic=True,
    early=True,
    order=27,
    examples=[
        Example("gpu", _SUMS + "DIV(SUM(MUL(a, b), [1]), MAXIMUM(MUL(SQRT(p), SQRT(q)), 1e-8))"),
        Example("gpu", _SUMS + "DIV(SUM(MUL(a, b), [1]), SQRT(ADD(MUL(p, q), 1e-12)))"),
    ],
)
@keeps_open_axes
def rescale_cosine(op: Op, b: Builder, context: Context) -> Tensor:
    """Take a cosine similarity of rows that are scaled to fit float16.

        SUM(a * b) / (length(a) * length(b) + e)  ->  the same of a / m and b / n, with e / (m * n)

    `m` and `n` are as in `rescale-norm`, which itself cures a cosine that normalises first.
    """
    dot = need(made_by(op.inputs[0], "MEAN", "SUM"), _OTHER_FORM)
    product = need(made_by(dot.inputs[0], "MUL"), _OTHER_FORM)
    outer = norms.adjusted(op["right"])
    roots, pair, under = _lengths(outer.inner)
    require(any(context.finds(root, CODE) for root in roots), "it is safe in float16")
    _require_same_rows(op, dot, product, pair)
    axes = norms.reduced_axes(dot)
    factor = math.sqrt(under.factor * pair[0].factor * pair[1].factor)
    squared = [(kind, math.sqrt(e * under.factor) / factor) for kind, e in under.epsilons]
    plain = [(kind, e / factor) for kind, e in outer.epsilons]
    require(all(size <= 1 for _, size in squared + plain), "its epsilon is not small")
    first, second = (scaled(b, each.x, axes, 1.0, each.epsilons) for each in pair)

    def relative(size: float) -> Tensor:
        return b.op("MUL", *(b.op("DIV", math.sqrt(size), row.scale) for row in (first, second)))

    divisor = b.op("MUL", first.length(b), second.length(b))
    for kind, size in squared:
        terms = (b.op("SQUARE", times(b, x, 1 / HEADROOM)) for x in (divisor, relative(size)))
        divisor = times(b, b.op("SQRT", b.op(kind, *terms)), HEADROOM)
    for kind, size in plain:
        divisor = b.op(kind, divisor, relative(size))
    if squared or plain or first.faint or second.faint:
        divisor = unless_zero(b, divisor, divisor, 1.0)
    mean = b.op("MEAN", b.op("MUL", first.values, second.values), axes, keep_dims=True)
    count = need(norms.terms_in(dot), _OTHER_FORM)
    gain = count / factor / outer.factor
    y = times(b, b.op("DIV", mean, divisor), 1 if math.isclose(gain, 1) else gain)
    return b.activate(as_shape_of(b, y, op.output), op.activation)


def _lengths(divisor: Tensor) -> tuple[list[Op], list[Squares], Adjusted]:
    """The roots, the two sums of squares, and what is done to their product under a root."""
    op = need(made_by(divisor, "MUL", "POW", "SQRT"), _OTHER_FORM)
    if op.type == "MUL":
        roots = [need(unshaped(x).producer, _OTHER_FORM) for x in op.inputs]
        pair = [need(norms.squares_under(root), _OTHER_FORM) for root in roots]
        under = Adjusted(divisor)
    else:
        roots, pair = [op], norms.squares_in_product(op.inputs[0])
        under = norms.adjusted(op.inputs[0])
    require(pair and all(norms.root_power(root) == 0.5 for root in roots), _OTHER_FORM)
    return roots, pair, under


def _require_same_rows(op: Op, dot: Op, product: Op, pair: Sequence[Squares]) -> None:
    """Each vector is the dot product's own. One of the two may be a single row."""
    require(dot.inputs[0] is product.output and dot.output.size == op.output.size, _OTHER_FORM)
    require(op["right"].size == op.output.size, _OTHER_FORM)
    require({each.x for each in pair} == set(product.inputs), _OTHER_FORM)
    for each in pair:
        summed, shape = each.reduction.inputs[0], rows.sizes(product.output)
        axes = norms.reduced_axes(dot)
        row = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
        plain = each.centre is None and not each.recentred and summed.shape == each.x.shape
        require(plain and norms.reduced_axes(each.reduction) == axes, _OTHER_FORM)
        require(rows.sizes(summed) in (shape, row), _OTHER_FORM)
