import math

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.rewrites.quantisation.compute_in_float import with_float_weights
from unseam.rewrites.quantisation.floating import in_float
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite

_MOST_THIN_CHANNELS = 8
_MOST_DEPTHWISE_TAPS = 25


@rewrite(
    "wasteful-layer-in-float",
    Exactness.ROUNDING,
    on=opset.LAYERS,
    order=65,
    examples=[
        Example(
            "xnnpack",
            "DEPTHWISE_CONV_2D(i8[1, 16, 16, 32](0.01), const(i8[1, 7, 7, 32](0.01)),"
            " const(i32[32](0.0001)), out=i8[1, 16, 16, 32](0.1))",
        ),
        Example(
            "xnnpack",
            "CONV_2D(u8[1, 32, 32, 1](0.01), const(u8[8, 3, 3, 1](0.001, 130)),"
            " const(i32[8](0.00001)), out=u8[1, 32, 32, 8](0.02, 128))",
        ),
        Example(
            "xnnpack", "CONV_2D(f32[1, 32, 32, 1], const(i8[2, 5, 5, 1](0.01)), const(f32[2]))"
        ),
    ],
)
def wasteful_layer_in_float(op: Op, b: Builder, context: Context) -> Tensor:
    """Do a quantised layer in float where a CPU's integer kernels fit it badly.

        CONV_2D(int8)  ->  QUANTIZE(CONV_2D(DEQUANTIZE(int8), DEQUANTIZE(weights)))

    Integer kernels pad a layer with few channels to whole tiles, uint8 ones cannot use dot-product
    instructions, and large depthwise filters can be split only in float. Most such layers gain on
    x86 alone, and change only with `--tune`. Other int8 layers stay as they are. Weights stay 8-bit
    in the file, but take four times the memory once loaded.
    """
    x, weights = op.data, op.weights
    require(weights.quantization and weights.dtype.is_integer, "its weights are float")
    if op.type == "DEPTHWISE_CONV_2D":
        fits_badly = math.prod(weights.shape[1:3]) > _MOST_DEPTHWISE_TAPS
    else:
        fits_badly = weights.shape[-1] <= _MOST_THIN_CHANNELS
    require(fits_badly or weights.dtype is DType.UINT8, "integer kernels fit it well")
    return with_float_weights(op, b) if x.dtype is DType.FLOAT32 else in_float(op, b)
