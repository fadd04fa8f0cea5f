import numpy as np

from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.fusion.layers import as_operand, unshared_weights
from unseam.rewrites.layout.shuffles import Shuffle, by_axis, chains, shuffle_of
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_CLASSIFIER = """
x = RESHAPE(TRANSPOSE(f32[1, 3, 3, 8], [0, 3, 1, 2]), [1, 72])
FULLY_CONNECTED(x, const(f32[12, 72]), const(f32[12]))
"""


@rewrite(
    "fold-transpose",
    Exactness.ROUNDING,
    on="FULLY_CONNECTED",
    order=60,
    exact_if=lambda op: op.inputs[0].dtype.is_integer,  # floats are added in another order
    examples=[Example("xnnpack", _CLASSIFIER), Example("gpu", _CLASSIFIER)],
)
def fold_transpose(op: Op, b: Builder, context: Context) -> Tensor:
    """Reorder the columns of a FULLY_CONNECTED's weights instead of the elements of its input.

        FULLY_CONNECTED(flatten(TRANSPOSE(x, NCHW)), w)  ->  FULLY_CONNECTED(flatten(x), w[:, p])

    This is how PyTorch's classifiers end. The weights keep their type and their scales.
    """
    x, depth = op.data, op.weights.shape[-1]
    found = (
        (chain[0].inputs[0], row)
        for chain in chains(x)
        if (row := _within_rows(shuffle_of(chain), x.size // depth, depth))
    )
    source, row = need(next(found, None), "it does not follow a transpose within its rows")
    stored = unshared_weights(op, context)
    quantization = stored.quantization
    by_column = quantization and quantization.per_axis and quantization.axis != 0
    require(not by_column, "each column of the weights has its own scale")
    # The row is a transpose of its source, so the weights take the opposite one.
    columns = need(stored.value, "the weights cannot be read").reshape(-1, *(n for n, _ in row))
    outermost_first = np.argsort([-loop.stride for loop in row])
    reordered = columns.transpose(0, *outermost_first + 1).reshape(stored.shape)
    weights = as_operand(b, op, b.constant(reordered, stored.dtype, quantization))
    return b.again(op, *op.inputs_with(data=b.reshape(source, x.shape), weights=weights))


def _within_rows(shuffle: Shuffle | None, rows: int, depth: int) -> Shuffle | None:
    """What a shuffle does to each row, if it reorders them within and leaves them in place."""
    axes = by_axis(shuffle, (rows, depth)) if shuffle else None
    if axes is None:
        return None
    across, within = axes
    return within if across in ([], [(rows, depth)]) and len(within) > 1 else None
