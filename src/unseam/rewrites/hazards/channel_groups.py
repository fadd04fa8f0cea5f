"""The GPU stores the last axis in groups of four, and some ops trip over a part-filled group."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.values import real_value
from unseam.rewrites.fusion.regrouping import require_no_pole
from unseam.rewrites.lowering.any_size import require_static_channels
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    require,
    rewrite,
)
from unseam.targets.gpu.hazards.layers import poisoned_operands

_GROUP = 4


@rewrite(
    "fill-channel-group",
    Exactness.EXACT,
    on="ARG_MAX TOPK_V2",
    clears="HAZ122 SIZE105",
    examples=[
        Example("gpu", "ARG_MAX(NEG(ABS(f32[3, 5])), [1], output_type=i32)"),
        Example("gpu", "ARG_MAX(i8[1, 2, 3, 21](0.1, 100), [3], output_type=i32)"),
        Example("gpu", "TOPK_V2(f32[1, 10], 3)"),
    ],
)
def fill_channel_group(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Pad the axis on which a winner is picked with values that never win.

    ARG_MAX(x[3,5])  ->  ARG_MAX(PAD(x)[3,8] + [0,0,0,0,0,-inf,-inf,-inf])
    """
    x, second = op.inputs
    given, *_ = constant_ints(second, "second operand")
    along_last = op.type == "TOPK_V2" or given % x.rank == x.rank - 1
    require(along_last, "it does not work along the last axis")
    require(x.shape[-1] % _GROUP, "its last axis fills its groups")
    require(x.dtype is DType.FLOAT32 or x.dtype.is_integer, f"{x.dtype} has no lowest value")
    require(x.rank <= 4, "its rank is above 4")
    missing = -x.shape[-1] % _GROUP
    pads = [[0, 0]] * (x.rank - 1) + [[0, missing]]
    if x.dtype.is_integer:
        padded = b.op("PADV2", x, pads, b.constant(x.dtype.limits[0], x.dtype, x.quantization))
    else:  # the GPU cannot pad with an infinity
        padded = b.op("ADD", b.pad(x, pads), [0.0] * x.shape[-1] + [-math.inf] * missing)
    return b.again_multi(op, padded, second)


@rewrite(
    "reverse-as-gather",
    Exactness.EXACT,
    on="REVERSE_V2",
    clears="HAZ122 OP ATTR902",
    order=55,
    examples=[Example("gpu", "REVERSE_V2(f32[1, 2, 3, 6], [3])")],
)
def reverse_as_gather(op: Op, b: Builder, context: Context) -> Tensor:
    """Reverse an axis by looking its elements up from the last to the first.

    REVERSE_V2(x[..,6], [-1])  ->  GATHER(x, [5,4,3,2,1,0], axis=-1)
    """
    x = op.data
    require(x.size, "it is empty")
    for axis in sorted({axis % x.rank for axis in constant_ints(op["axis"], "axis")}):
        x = b.op("GATHER", x, list(range(x.shape[axis]))[::-1], axis=axis)
    return x


@rewrite(
    "divide-as-product",
    Exactness.ROUNDING,
    on="DIV",
    exact_if=lambda op: _divides_by_powers_of_two(op),
    order=30,
    examples=[
        Example(
            "gpu",
            "CONV_2D(DIV(f32[1, 4, 4, 3], [0.2, 0.3, 0.4]), f32[4, 1, 1, 3], const(f32[4], 0))",
        )
    ],
)
def divide_as_product(op: Op, b: Builder, context: Context) -> Tensor:
    """Multiply by the reciprocal of a constant divisor.

        DIV(x, c)  ->  MUL(x, 1 / c)

    A GPU divides the unused places of a group of channels too, by zero. The product can differ in
    its last bit, so the quotient stays ahead of a logarithm, a root, a power or another quotient.
    """
    divisor = need(real_value(op["right"]), "the divisor is computed at run time")
    require(op.output.dtype is DType.FLOAT32, "it is not float32")
    magnitudes, smallest = np.abs(divisor), HALF.least_normal
    usable = np.all((smallest <= magnitudes) & (magnitudes <= 1 / smallest))
    require(usable, "the reciprocal would not fit float16")
    if not _divides_by_powers_of_two(op):
        require_no_pole(op.output, context)
    reciprocal = np.asarray(1 / divisor, np.float32)
    return b.op("MUL", op.inputs[0], reciprocal, fused_activation_function=op.activation)


def _divides_by_powers_of_two(op: Op) -> bool:
    divisor = real_value(op["right"])
    return divisor is not None and bool(np.all(np.abs(np.frexp(divisor)[0]) == 0.5))


@rewrite(
    "clear-unused-channels",
    Exactness.EXACT,
    on=opset.REDUCTIONS | opset.names("BATCH_MATMUL CONV_2D FULLY_CONNECTED TRANSPOSE_CONV"),
    clears="HAZ130",
    order=60,
    dynamic=True,
    examples=[Example("gpu", "SUM(LOG(ABS(f32[1, 1, 5, 6])), [3], keep_dims=True)")],
)
def clear_unused_channels(op: Op, b: Builder, context: Context) -> Tensor:
    """Copy an op's input, which writes zeros to the unused places of its last group of channels.

    SUM(LOG(x[..,3]))  ->  SUM(GATHER(LOG(x), [0,1,2], axis=-1))
    """
    copies = {}
    for x in poisoned_operands(op):
        require_static_channels(x)
        channels = list(range(x.shape[-1]))
        copies[x] = b.op("GATHER", x, channels, axis=x.rank - 1, out=x.like())
    require(copies, "the unused channels of its input are finite")
    return b.add(op.copy((copies.get(x, x) for x in op.inputs), [op.output.like()]))[0]
