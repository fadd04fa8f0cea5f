from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.ranges import type_range, value_range, within
from unseam.rewrites.rewrite import Context, Exactness, Example, produced_by, require, rewrite

_EXACT_INTEGERS = {DType.FLOAT16: 2**11, DType.FLOAT32: 2**24, DType.FLOAT64: 2**53}


@rewrite(
    "merge-casts",
    Exactness.EXACT,
    on="CAST",
    clears="TYPE",
    always=True,
    order=3,
    examples=[
        Example("gpu", "CAST(CAST(i32[1, 2, 3, 4], out_data_type=i64), out_data_type=f32)"),
    ],
)
def merge_casts(op: Op, b: Builder, context: Context) -> Tensor:
    """Skip a cast to a type that holds every value of its input.

    CAST(CAST(x, int64), float32)  ->  CAST(x, float32)
    """
    middle = op.inputs[0]
    x = produced_by(middle, "CAST").inputs[0]
    plain = not (x.quantization or middle.quantization)
    require(plain and _holds(middle, x), "the first cast can change a value")
    # A float saturates where an integer wraps.
    if middle.dtype.is_float and op.output.dtype.is_integer and not x.dtype.is_float:
        require(within(value_range(x), op.output.dtype.limits), "the second cast can saturate")
    return b.cast(x, op.output.dtype)


def _holds(wide: Tensor, x: Tensor) -> bool:
    if x.dtype.is_float:
        return wide.dtype in _EXACT_INTEGERS and wide.dtype.bits > x.dtype.bits
    if not (x.dtype.is_integer or x.dtype is DType.BOOL):
        return False
    limit = _EXACT_INTEGERS.get(wide.dtype, 0)
    return within(value_range(x), (-limit, limit) if wide.dtype.is_float else type_range(wide))
