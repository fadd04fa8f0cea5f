"""Cures for ops that the GPU computes differently on some values."""

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.ranges import ACTIVATION_RANGES, value_range, within
from unseam.ir.shapes import same_padding
from unseam.ir.values import real_value
from unseam.lowering.conversions import as_int32
from unseam.lowering.movement import combined, take
from unseam.lowering.terms import Term
from unseam.rewrites.float16.masks import made_finite
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite
from unseam.targets.gpu.hazards.edges import LARGEST_SHIFT, NARROW_INTEGERS, leading_digits

_MOST_TAPS = 32  # along one axis


@rewrite(
    "fit-in-int32",
    Exactness.EXACT,
    on="ABS ADD CAST MUL NEG",
    clears="HAZ135",
    dynamic=True,
    examples=[
        Example("gpu", "CAST(CAST(MUL(f32[1, 8], 300.0), out_data_type=u8), out_data_type=f32)"),
        Example("gpu", "CAST(MUL(i32[1, 8], 1000), out_data_type=i8)"),
        Example("gpu", "MUL(i16[1, 8], i16[1, 8])"),
    ],
)
@any_size
def fit_in_int32(op: Op, b: Builder, context: Context) -> Tensor:
    """Bring a value into the range of a small integer as the CPU does, before it is cast to one.

    CAST(x: float32, uint8)  ->  CAST(MINIMUM(MAXIMUM(x, 0), 255), uint8)
    CAST(x: int32, uint8)    ->  CAST(FLOOR_MOD(x, 256), uint8)
    """
    x, dtype = op.inputs[0], op.output.dtype
    plain = not any(tensor.quantization for tensor in op.tensors)
    require(plain and dtype in NARROW_INTEGERS, "its result is not a small plain integer")
    low, high = dtype.limits
    if op.type != "CAST":
        wraps = op.type == "NEG" or (dtype is DType.INT16 and op.activation == "NONE")
        require(wraps, "LiteRT's kernel for it is not plain integer arithmetic")
        x = b.op(op.type, *(as_int32(b, operand) for operand in op.inputs), **op.options)
    elif x.dtype in (DType.FLOAT16, DType.FLOAT32):
        require(not within(value_range(x), dtype.limits), "its values fit")
        fitting = Term(b, b.cast(x, DType.FLOAT32)).clipped(low, high)
        if dtype.bits > 8:  # float16 rounds the upper limit up
            fitting = fitting.cast(DType.INT32).op("MINIMUM", high)
        return b.cast(fitting.tensor, dtype)
    require(x.dtype.is_integer, "it casts a type that the GPU lacks")
    wide, count = Term(b, as_int32(b, x)), high - low + 1
    wrapped = wide.op("FLOOR_MOD", count)
    return b.cast(((wrapped - low).op("FLOOR_MOD", count) + low if low else wrapped).tensor, dtype)


@rewrite(
    "angle-off-the-origin",
    Exactness.EXACT,
    on="ATAN2",
    clears="HAZ136",
    dynamic=True,
    examples=[Example("gpu", "ATAN2(RELU(f32[1, 8]), RELU(f32[1, 8]))")],
)
@any_size
def angle_off_the_origin(op: Op, b: Builder, context: Context) -> Tensor:
    """Move the origin to a point on the axis that has the same angle.

        ATAN2(y, x)  ->  ATAN2(y, x or, where both are zero, 1)

    A negative zero moves to -1, as the CPU gives it the angle pi.
    """
    require(op.output.dtype is DType.FLOAT32, "it is not float32")
    y, x = (Term(b, operand) for operand in op.inputs)
    at_origin = abs(x).op("MAXIMUM", abs(y)).op("EQUAL", 0)
    return y.op("ATAN2", (1 / x).op("SIGN").where(at_origin, x)).tensor


@rewrite(
    "clamp-start-or-shift",
    Exactness.EXACT,
    on="DYNAMIC_UPDATE_SLICE RIGHT_SHIFT",
    clears="HAZ137",
    order=40,
    dynamic=True,
    examples=[
        Example("gpu", "RIGHT_SHIFT(i32[1, 8], MUL(i32[1, 8], 9))"),
        Example("gpu", "DYNAMIC_UPDATE_SLICE(f32[1, 6, 2, 4], f32[1, 2, 2, 4], SUB(i32[4], 2))"),
    ],
)
@any_size
def clamp_start_or_shift(op: Op, b: Builder, context: Context) -> Tensor:
    """Clamp an operand as the CPU's kernel does.

    DYNAMIC_UPDATE_SLICE(x, part, start)  ->  DYNAMIC_UPDATE_SLICE(x, part, MAXIMUM(start, 0))
    RIGHT_SHIFT(x, n)                     ->  RIGHT_SHIFT(x, MINIMUM(MAXIMUM(n, 0), 31))
    """
    *others, amount = op.inputs
    require(amount.dtype is DType.INT32, "the operand is not int32")
    clamped = Term(b, amount).op("MAXIMUM", 0)
    if op.type == "RIGHT_SHIFT":
        clamped = clamped.op("MINIMUM", LARGEST_SHIFT)
    return b.again(op, *others, clamped.tensor)


@rewrite(
    "max-pool-as-maxima",
    Exactness.EXACT,
    on="MAX_POOL_2D",
    clears="HAZ138",
    examples=[
        Example("gpu", "NEG(MAX_POOL_2D(NEG(f32[1, 5, 6, 4]), filter_height=3, filter_width=2))")
    ],
)
def max_pool_as_maxima(op: Op, b: Builder, context: Context) -> Tensor:
    """Take the greatest of shifted copies, along the height and then along the width.

        MAX_POOL_2D(x, window 1x3)  ->  MAXIMUM(MAXIMUM(x[i - 1], x[i]), x[i + 1])

    A place beyond the edge repeats the one at the edge, which is in the same window.
    """
    x, options = op.data, op.options
    require(x.dtype is DType.FLOAT32 and op.output.size, "it is empty, or not float32")
    require(op.activation in ACTIVATION_RANGES, f"it has a fused {op.activation}")
    for axis, name in ((1, "height"), (2, "width")):
        size, window, stride = (
            x.shape[axis],
            options[f"filter_{name}"],
            options[f"stride_{name[0]}"],
        )
        before = same_padding(size, window, stride)[0] if options["padding"] == "SAME" else 0
        starts = np.arange(op.output.shape[axis]) * stride - before
        if len(starts) == 1 and window - before >= size > 1:
            x = b.op("REDUCE_MAX", x, [axis], keep_dims=True)
            continue
        require(window <= _MOST_TAPS, f"its window has a {name} of {window}")
        copies = [take(b, x, axis, np.clip(starts + tap, 0, size - 1)) for tap in range(window)]
        x = combined(b, "MAXIMUM", dict.fromkeys(copies))
    return b.activate(x, op.activation)


@rewrite(
    "lift-lowest-entries",
    Exactness.ROUNDING,
    on="TOPK_V2",
    clears="HAZ144",
    order=45,
    dynamic=True,
    examples=[Example("gpu", "TOPK_V2(SELECT_V2(bool[2, 8], f32[2, 8], -1e999), 3)")],
)
@any_size
def lift_lowest_entries(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Lift minus infinity to just above the lowest number of the precision in use.

        TOPK_V2(x)  ->  m = MAXIMUM(x, -3.4e38);  TOPK_V2(-64000 where m - 64 is infinite, else m)

    Only float16 makes that difference infinite, so float32 keeps every other value.
    """
    require(op.data.dtype is DType.FLOAT32, "it is not float32")
    require(op["count"].is_constant, "its count is computed at run time")
    return b.again_multi(op, made_finite(b, op.data), op["count"])


@rewrite(
    "floor-by-exact-remainder",
    Exactness.ROUNDING,
    on="FLOOR_DIV FLOOR_MOD",
    clears="HAZ139",
    dynamic=True,
    examples=[
        Example("gpu", "FLOOR_DIV(ROUND(f32[1, 64]), 0.1)"),
        Example("gpu", "FLOOR_MOD(ROUND(f32[1, 64]), -0.1)"),
    ],
)
@any_size
def floor_by_exact_remainder(op: Op, b: Builder, context: Context) -> Tensor:
    """Take the floor of the rounded quotient, and step back where the remainder is negative.

        FLOOR_DIV(x, c)  ->  q = FLOOR(x / c);  q - 1 where x - q * c is negative, else q

    `q` and `c` are multiplied in halves, which makes the remainder exact while `q` is below 2^24.
    """
    require(op.output.dtype is DType.FLOAT32, "it is not float32")
    divisor = need(real_value(op["right"]), "the divisor is computed at run time")
    require(divisor.all() and np.isfinite(divisor).all(), "the divisor is zero or infinite")
    x, head = Term(b, op.inputs[0]), leading_digits(divisor)
    quotient = x.op("DIV", divisor).op("FLOOR")
    high = (quotient * 2.0**-12).op("ROUND") * 2.0**12
    low, tail = quotient - high, divisor - head
    remainder = x - high * head - low * head - high * tail - low * tail
    back = (remainder.op("SIGN") * np.sign(divisor)).op("MINIMUM", 0)
    if op.type == "FLOOR_DIV":
        return (quotient + back).tensor
    # In float16 a large quotient is not exact, and the remainder must still lie in its range.
    wrapped = remainder - back * divisor
    return wrapped.clipped(np.minimum(divisor, 0), np.maximum(divisor, 0)).tensor
