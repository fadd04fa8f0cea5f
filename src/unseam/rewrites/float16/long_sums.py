from functools import reduce

from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.gpu.hazards.overflow import LONGEST_SUM, summed_axes

_MOST_PARTS = 32


@rewrite(
    "sum-in-parts",
    Exactness.ROUNDING,
    on="BATCH_MATMUL CUMSUM",
    clears="HALF104",
    order=60,
    examples=[
        Example("gpu", "BATCH_MATMUL(f32[1, 1, 4, 1500], f32[1, 1, 1500, 4])"),
        Example("gpu", "CUMSUM(f32[1, 1, 2, 1500], 3)"),
    ],
)
def sum_in_parts(op: Op, b: Builder, context: Context) -> Tensor:
    """Cut a long sum into parts of about 512 terms, and add their results.

    BATCH_MATMUL(x, y)  ->  BATCH_MATMUL(x[.., :512], y[:512]) + ...
    CUMSUM(x)           ->  CONCATENATION(c = CUMSUM(x[:512]), CUMSUM(x[512:]) + c[-1], ...)
    """
    axes = need(summed_axes(op), "its axis is computed")
    length = op.inputs[0].shape[axes[0]]
    require(length <= _MOST_PARTS * LONGEST_SUM, "it is too long")
    size = max(LONGEST_SUM // 2, -(-length // _MOST_PARTS))
    parts = [
        [
            b.narrow(x, axis, start, min(size, length - start))
            for x, axis in zip(op.inputs, axes, strict=False)
        ]
        for start in range(0, length, size)
    ]
    if op.type == "BATCH_MATMUL":
        return reduce(lambda x, y: b.op("ADD", x, y), [b.again(op, *each) for each in parts])
    require(
        not (op.options["exclusive"] or op.options["reverse"]), "it is not forward and inclusive"
    )
    sums: list[Tensor] = []
    for (x,) in parts:
        y = b.again(op, x, op.inputs[1])
        sums.append(b.op("ADD", y, b.narrow(sums[-1], axes[0], size - 1, 1)) if sums else y)
    return b.op("CONCATENATION", *sums, axis=axes[0])
