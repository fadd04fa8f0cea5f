"""Float ops that stand alone between integer ones, because a quantiser did not know them."""

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Quantization, Tensor, opset, same_quantization
from unseam.ir.ranges import value_range, within
from unseam.ir.values import quantize, real_value
from unseam.rewrites.quantisation.floating import is_plain_bytes, step
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    need,
    produced_by,
    require,
    rewrite,
)

_FUNCTIONS = opset.names("ABS ELU EXP LEAKY_RELU PRELU RELU6 RELU_0_TO_1 RELU_N1_TO_1")
# Each output is one of the inputs, so these need no scale of their own.
_SELECTIONS = opset.names("DEPTH_TO_SPACE EXPAND_DIMS REDUCE_MAX REVERSE_V2 SQUEEZE TILE")
_CAST_TYPES = (DType.INT8, DType.UINT8, DType.INT16, DType.INT32)
_Q8 = "i8[1, 4, 4, 8]"


def stored_operand(real: Tensor) -> Tensor:
    """The int8 tensor that `real` is, or was dequantised from."""
    x = real if real.quantization else produced_by(real, "DEQUANTIZE").inputs[0]
    is_plain = x.dtype is DType.INT8 and x.quantization and x.quantization.per_tensor
    require(is_plain and not x.is_dynamic, "its data is not int8 with a single scale")
    return x


@rewrite(
    "compute-in-integers",
    Exactness.ROUNDING,
    on="QUANTIZE",
    clears="TYPE801",
    examples=[
        Example("ethos-u55", f"QUANTIZE({op}, out={_Q8}(0.03, -50))")
        for op in (
            f"LEAKY_RELU(DEQUANTIZE({_Q8}(0.05)), alpha=0.2)",
            f"PRELU(DEQUANTIZE({_Q8}(0.02)), const(f32[8]))",
            "TILE(DEQUANTIZE(i8[1, 2, 4, 8](0.05)), [1, 2, 1, 1])",
        )
    ],
)
def compute_in_integers(op: Op, b: Builder, context: Context) -> Tensor:
    """Use an op's int8 kernel where it stands alone between two conversions.

    QUANTIZE(PRELU(DEQUANTIZE(x), slopes))  ->  PRELU(x, int8 slopes)
    """
    inner, y = need(op.inputs[0].producer, "it converts an input of the model"), op.output
    is_known = inner.type in _FUNCTIONS | _SELECTIONS and inner.output.dtype is DType.FLOAT32
    require(is_known, "it does not follow a float op that has an int8 kernel")
    x, rest = stored_operand(inner.inputs[0]), inner.inputs[1:]
    stored_operand(y)
    if inner.type in _SELECTIONS:
        moved = b.op(inner.type, x, *rest, out=x.like(y.shape), **inner.options)
        return moved if same_quantization(x.quantization, y.quantization) else b.quantize(moved, y)
    if inner.type == "PRELU":
        rest = (_near_slopes(rest[0], x, y),)
    return b.op(inner.type, x, *rest, out=y.like(), **inner.options)


def int8_slopes(values: Array) -> Tensor:
    """Symmetric, so that slopes which were rounded once are not moved again."""
    scheme = Quantization.affine(np.abs(values).max() / 127 or 1.0)
    return Tensor.constant(quantize(values, DType.INT8, scheme), DType.INT8, scheme)


def _near_slopes(slopes: Tensor, x: Tensor, y: Tensor) -> Tensor:
    values = need(real_value(slopes), "the slopes are computed at run time")
    require(values.size and np.isfinite(values).all(), "a slope is not finite")
    stored = int8_slopes(values)
    error = np.abs(values - real_value(stored)).max() * -min(value_range(x)[0], 0)
    require(error < step(y), "int8 slopes would be off by more than a step")
    return stored


@rewrite(
    "quantise-integers",
    Exactness.ROUNDING,
    on="QUANTIZE",
    clears="TYPE801",
    exact_if=lambda op: is_plain_bytes(op.output) and step(op.output) == 1,
    examples=[
        Example(
            "ethos-u55", f"QUANTIZE(CAST(u8[1, 4, 4, 8], out_data_type=f32), out={_Q8}(1.0, -128))"
        ),
        Example(
            "ethos-u85",
            """
            index = ARG_MAX(i8[4, 20](0.1), 1, output_type=i32)
            QUANTIZE(CAST(index, out_data_type=f32), out=i8[4](0.1, -128))
            """,
        ),
    ],
)
def quantise_integers(op: Op, b: Builder, context: Context) -> Tensor:
    """Give plain integers a scale of 1 and requantise them, instead of passing through float.

        QUANTIZE(CAST(x) to float)  ->  QUANTIZE(x with scale 1)

    A TRANSPOSE that moves nothing carries the scale, as Vela takes that op without one. For int32,
    a CAST to int16 does.
    """
    x, y = produced_by(op.inputs[0], "CAST").inputs[0], stored_operand(op.output)
    require(x.dtype in _CAST_TYPES and not x.quantization, "it does not cast plain integers")
    require(1 <= x.rank <= 4 and not x.is_dynamic, "its rank is not between 1 and 4")
    require(within(value_range(x), DType.INT16.limits), "its values are not proved to fit int16")
    # The kernel shifts left before it multiplies.
    require(2**16 / step(y) < 2**31, "its output is too fine to rescale to in int32")
    dtype = DType.INT16 if x.dtype is DType.INT32 else x.dtype
    scaled = Tensor("", dtype, x.shape, Quantization.affine(1.0))
    if dtype is x.dtype:
        return b.quantize(b.op("TRANSPOSE", x, list(range(x.rank)), out=scaled), y)
    return b.quantize(b.op("CAST", x, out=scaled, in_data_type=x.dtype, out_data_type=dtype), y)
