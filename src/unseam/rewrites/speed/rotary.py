import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.patterns import beside_scalar
from unseam.rewrites.rewrite import Context, Exactness, Example, need, produced_by, require, rewrite

_ROTARY = """
x, angles = TANH(f32[1, 4, 1, 16]), f32[1, 1, 16]
first, second = SLICE(x, [0, 0, 0, 0], [1, 4, 1, 8]), SLICE(x, [0, 0, 0, 8], [1, 4, 1, 8])
ADD(MUL(x, COS(angles)), MUL(CONCATENATION(NEG(second), first, axis=3), SIN(angles)))
"""
# What each half of the result takes from each half of x.
_STRAIGHT = np.array([[1, 0], [0, 1]], np.float32).reshape(1, 2, 2, 1)
_CROSSED = np.array([[0, -1], [1, 0]], np.float32).reshape(1, 2, 2, 1)


@rewrite(
    "rotate-by-table",
    Exactness.EXACT,
    on="ADD",
    examples=[Example("xnnpack", _ROTARY), Example("gpu", _ROTARY)],
)
def rotate_by_table(op: Op, b: Builder, context: Context) -> Tensor:
    """Apply the rotary embedding of one position with one product and one sum.

        x * cos + CONCATENATION(-x2, x1) * sin  ->  SUM([x1, x2] * [[cos, -sin], [sin, cos]])

    Every layer of a decoding step shares the table, and so runs two ops in the place of seven.
    """
    require(op.output.dtype is DType.FLOAT32 and op.activation == "NONE", "it is no plain sum")
    terms = [_factors(term, op.output) for term in op.inputs]
    (x, cosines), (swapped, sines) = terms[:: 1 if _is_joined(terms[1][0]) else -1]
    joined = produced_by(swapped, "CONCATENATION")
    is_in_halves = len(joined.inputs) == 2 and joined.options["axis"] % x.rank == x.rank - 1
    require(is_in_halves and joined.activation == "NONE", "it does not join two halves")
    half = x.shape[-1] // 2
    starts = _start(_negated(joined.inputs[0]), x), _start(joined.inputs[1], x)
    require(starts == (half, 0), "it does not swap the halves")
    table = b.op(
        "ADD",
        b.op("MUL", b.reshape(cosines, (1, 2, 1, half)), _STRAIGHT),
        b.op("MUL", b.reshape(sines, (1, 2, 1, half)), _CROSSED),
    )
    products = b.op("MUL", b.reshape(x, (-1, 1, 2, half)), table)
    return b.reshape(b.op("SUM", products, [2], keep_dims=True), x.shape)


def _is_joined(x: Tensor) -> bool:
    joined = x.producer
    halves = joined.inputs if joined and joined.type == "CONCATENATION" else ()
    return any(each.producer and each.producer.type in ("MUL", "NEG") for each in halves)


def _factors(term: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """One of the shape of `y`, and one that has a value for each of its channels."""
    product = produced_by(term, "MUL")
    require(product.activation == "NONE" and y.rank and y.size, "it is no plain product")
    whole, row = sorted(product.inputs, key=lambda factor: -factor.size)
    is_row = row.shape[-1:] == (row.size,) == y.shape[-1:]
    is_fixed = not (row.is_dynamic or whole.is_dynamic)
    require(whole.shape == y.shape and is_row and is_fixed, "it is not for one position")
    return whole, row


def _negated(x: Tensor) -> Tensor:
    op = produced_by(x, "MUL", "NEG")
    if op.type == "MUL":
        half, factor = need(beside_scalar(op), "it does not negate a half")
        require(factor == -1 and op.activation == "NONE", "it does not negate a half")
        return half
    return op.inputs[0]


def _start(half: Tensor, x: Tensor) -> int:
    """Where along the last axis of `x` the half was cut."""
    cut = produced_by(half, "SLICE")
    is_half = half.shape == (*x.shape[:-1], x.shape[-1] / 2)
    require(cut.data is x and is_half, "it is no half of the same tensor")
    return need(cut.inputs[1].ints(), "its start is computed at run time")[-1]
