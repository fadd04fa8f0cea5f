"""Narrow element types that a target has in some ops and lacks in others."""

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.lowering.conversions import as_int32
from unseam.rewrites.lowering.any_size import any_size
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite

_SMALL_INTEGERS = (DType.INT8, DType.UINT8, DType.INT16, DType.UINT16)

_MOVES = opset.names(
    """BROADCAST_TO CONCATENATION GATHER MIRROR_PAD PACK PAD PADV2 REVERSE_V2 SELECT_V2 SLICE SPLIT
    SPLIT_V STRIDED_SLICE TILE TRANSPOSE UNPACK"""
)
# Results that are bool or no larger than an operand, so that narrowing them loses nothing.
_IN_RANGE = opset.COMPARISONS | opset.names("FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM RIGHT_SHIFT")


@rewrite(
    "compute-in-int32",
    Exactness.EXACT,
    on=_MOVES | _IN_RANGE,
    clears="TYPE VER HAZ137",
    order=62,
    dynamic=True,
    examples=[
        Example("gpu", "TILE(bool[1, 2, 1, 4], [1, 1, 3, 1])"),
        Example("gpu", "GREATER(CAST(i32[1, 2, 3, 4], out_data_type=i16), const(i16[()], 0))"),
    ],
)
@any_size
def compute_in_int32(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Do in int32 an op on booleans or small plain integers.

    TILE(x: bool)  ->  CAST(TILE(CAST(x, int32)), bool)
    """
    x = op.data
    require(x.dtype in (DType.BOOL, *_SMALL_INTEGERS), "its data is not bool or a small integer")
    require(not any(tensor.quantization for tensor in op.tensors), "it is quantised")
    first = int(op.type == "SELECT_V2")  # the condition stays bool
    wide = {t: as_int32(b, t) for t in dict.fromkeys(op.inputs[first:]) if t.dtype is x.dtype}
    inputs = [*op.inputs[:first], *(wide.get(t, t) for t in op.inputs[first:])]
    if op.type == "RIGHT_SHIFT" and x.dtype.limits[0] == 0:  # the kernel keeps the top bit
        inputs[1] = b.op("MINIMUM", inputs[1], x.dtype.bits - 1)
    dtype = DType.BOOL if op.type in opset.COMPARISONS else DType.INT32
    out = [Tensor("", dtype, y.shape) for y in op.outputs]
    results = b.multi(op.type, *inputs, out=out, **op.options)
    return [b.cast(new, old.dtype) for new, old in zip(results, op.outputs, strict=True)]


@rewrite(
    "dequantize-as-cast",
    Exactness.EXACT,
    on="DEQUANTIZE",
    clears="QUANT102",
    dynamic=True,
    examples=[Example("gpu", "TANH(DEQUANTIZE(f16[1, 2, 3, 4]))")],
)
@any_size
def dequantize_as_cast(op: Op, b: Builder, context: Context) -> Tensor:
    """Widen computed float16 values with a CAST.

    DEQUANTIZE(x: float16)  ->  CAST(x, float32)
    """
    x = op.inputs[0]
    require(x.dtype is DType.FLOAT16, "its input is not float16")
    require(not (x.producer and x.producer.type == "DENSIFY"), "its input is stored weights")
    return b.cast(x, op.output.dtype)
