from unseam.ir import Builder, Op, Tensor
from unseam.rewrites.rewrite import Context, Exactness, Example, constant_ints, require, rewrite


@rewrite(
    "plain-running-sum",
    Exactness.EXACT,
    on="CUMSUM",
    clears="HAZ118 HAZ402 HAZ904",
    examples=[Example("gpu", "CUMSUM(f32[1, 2, 5, 4], 2, reverse=True, exclusive=True)")],
)
def plain_running_sum(op: Op, b: Builder, context: Context) -> Tensor:
    """Write a backward or exclusive running sum with the forward, inclusive one.

    CUMSUM(x, reverse)    ->  REVERSE_V2(CUMSUM(REVERSE_V2(x)))
    CUMSUM(x, exclusive)  ->  CUMSUM(x shifted by one)
    """
    x, reverse = op.data, op.options["reverse"]
    (given, *_) = constant_ints(op["axis"], "axis")
    require(reverse or op.options["exclusive"] or given < 0, "it is forward and inclusive already")
    require(x.size and x.rank <= 4, "it is empty, or of a rank above 4")
    axis = given % x.rank
    y = b.op("REVERSE_V2", x, [axis]) if reverse else x
    if op.options["exclusive"]:
        shifted = b.pad(y, [(int(each == axis), 0) for each in range(x.rank)])
        y = b.narrow(shifted, axis, 0, x.shape[axis])
    y = b.op("CUMSUM", y, axis)
    return b.op("REVERSE_V2", y, [axis]) if reverse else y
