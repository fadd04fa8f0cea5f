from unseam.ir import Builder, Op, Tensor
from unseam.lowering.axes import around, position_in_view
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite


@rewrite(
    "cumsum-by-doubling",
    Exactness.ROUNDING,
    on="CUMSUM",
    clears="OP TYPE",
    order=55,
    exact_if=lambda op: op.output.dtype.is_integer,
    examples=[
        Example("gpu", "CUMSUM(i32[2, 11], 1)"),
        Example("gpu", "CUMSUM(i32[2, 5, 3], -2, exclusive=True, reverse=True)"),
    ],
)
def cumsum_by_doubling(op: Op, b: Builder, context: Context) -> Tensor:
    """Add a tensor to itself, shifted by 1, 2, 4 and so on.

        CUMSUM(x[4])  ->  y = x + shift(x, 1); y + shift(y, 2)

    Language models number their tokens this way. It stays in int32, since float16 cannot count
    beyond 2048.
    """
    x = op.data
    require(x.size and not x.quantization, "it is empty or quantised")
    (axis,) = constant_ints(op["axis"], "axis")
    along, count = position_in_view(x.rank, axis), x.shape[axis]

    def shifted(y: Tensor, by: int) -> Tensor:
        pads = [(0, 0)] * y.rank
        pads[along] = (0, by) if op.options["reverse"] else (by, 0)
        return b.narrow(b.pad(y, pads), along, pads[along][1], count)

    total = b.reshape(x, around(x.shape, axis))
    if op.options["exclusive"]:
        total = shifted(total, 1)
    for power in range((count - 1).bit_length()):
        total = b.op("ADD", total, shifted(total, 2**power))
    return b.reshape(total, x.shape)
