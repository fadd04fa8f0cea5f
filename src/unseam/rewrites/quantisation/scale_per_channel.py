import math

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.tensor import Quantization
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


@rewrite(
    "scale-after-widening",
    Exactness.EXACT,
    on="DEQUANTIZE",
    clears="HAZ903",
    order=-1,  # before the weights can be folded into floats
    examples=[
        Example(
            "qualcomm",
            "FULLY_CONNECTED(f32[3, 4096], const(i8[2, 4096]([0.01, 0.02], axis=0)))",
        )
    ],
)
def scale_after_widening(op: Op, b: Builder, context: Context) -> Tensor:
    """Turn stored integers into floats with one scale, and give each channel its own afterwards.

        DEQUANTIZE(w, scale per channel)  ->  MUL(DEQUANTIZE(w, scale s), scales / s)

    The weights stay small in the file. `s` is a power of two near the largest scale, as the scales
    themselves can be too small for float16.
    """
    weights = op.inputs[0]
    quantization = need(weights.quantization, "it is not quantised")
    require(quantization.per_axis, "it has one scale")
    require(op.output.dtype is DType.FLOAT32, "its result is not float32")
    stored = need(weights.value, "its input is computed at run time")
    scales, zero_points = quantization.broadcast(weights.rank)
    common = 2.0 ** math.frexp(scales.max())[1]
    steps = b.dequantize(b.constant(stored, weights.dtype, Quantization.affine(common)))
    if zero_points.any():
        steps = b.op("SUB", steps, zero_points.astype(scales.dtype) * common)
    return b.op("MUL", steps, scales / common)
