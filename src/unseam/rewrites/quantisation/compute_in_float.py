from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.rewrites.quantisation.floating import (
    ARITHMETIC,
    MOVES,
    SELECTIONS,
    in_float,
    only_selects,
    widened_weights,
)
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite


@rewrite(
    "compute-in-float",
    Exactness.ROUNDING,
    on=ARITHMETIC | opset.LAYERS | SELECTIONS,
    clears="TYPE QUANT HAZ140 VER701",
    exact_if=only_selects,
    order=60,
    examples=[
        Example("xnnpack", "HARD_SWISH(i8[1, 8, 8, 16](0.04, 7), out=i8[1, 8, 8, 16](0.02, -109))"),
        Example("xnnpack", "RSQRT(i8[4, 100](0.05, -128), out=i8[4, 100](0.02, -128))"),
        Example(
            "xnnpack",
            "BATCH_MATMUL(i8[2, 8, 16](0.01, 1), i8[2, 16, 8](0.01, -3), out=i8[2, 8, 8](0.1, 5))",
        ),
        Example("xnnpack", "ADD(i8[8, 32](0.1), i8[8, 32](0.00001), out=i8[8, 32](0.1))"),
    ],
)
def compute_in_float(op: Op, b: Builder, context: Context) -> Tensor:
    """Do a quantised op in float, where the target has no integer kernel that fits.

        op(int8)  ->  QUANTIZE(op(DEQUANTIZE(int8)))

    The result keeps its scale and zero point, and weights stay 8-bit in the file. On a CPU the
    three ops are often many times faster than the portable integer kernel that they replace.
    """
    return in_float(op, b)


@rewrite(
    "stay-in-float",
    Exactness.ROUNDING,
    on=(ARITHMETIC - {"BATCH_MATMUL"}) | MOVES | SELECTIONS,
    order=70,
    exact_if=only_selects,
    examples=[
        Example(
            "xnnpack",
            """
            x = QUANTIZE(TANH(f32[16, 64]), out=i8[16, 64](0.008))
            DEQUANTIZE(MUL(x, x, out=i8[16, 64](0.004, -128)))
            """,
        ),
    ],
)
def stay_in_float(op: Op, b: Builder, context: Context) -> Tensor:
    """Do a quantised op in float when it lies between float ops, so that conversions cancel.

        DEQUANTIZE(op(QUANTIZE(x)))  ->  op(x)

    Convolutions and matrix products stay in integers, which many CPUs multiply faster.
    """
    before = any(t.producer and _leaves_float(t.producer) for t in op.inputs)
    after = any(reader.type == "DEQUANTIZE" for reader in op.output.consumers)
    require(before or after, "its neighbours are not float")
    return in_float(op, b)


def _leaves_float(op: Op) -> bool:
    return op.type == "QUANTIZE" and op.inputs[0].dtype is DType.FLOAT32


@rewrite(
    "dequantise-weights",
    Exactness.ROUNDING,
    on=opset.LAYERS,
    clears="TYPE001 TYPE201 TYPE302 QUANT103 QUANT202 QUANT207 VER001 QUANT900",
    dynamic=True,
    order=60,
    examples=[
        Example(
            "xnnpack",
            "DEPTHWISE_CONV_2D(f32[1, 8, 8, 4], const(i8[1, 3, 3, 4]([0.01, 0.02, 0.01, 0.02],"
            " axis=3)), const(f32[4]))",
        ),
    ],
)
def dequantise_weights(op: Op, b: Builder, context: Context) -> Tensor:
    """Give a layer with float data its integer weights through a DEQUANTIZE.

        layer(x, int8 weights)  ->  layer(x, DEQUANTIZE(int8 weights))

    The file keeps its size. The layer stops rounding `x` to 8 bits, so it is a little more
    accurate.
    """
    return with_float_weights(op, b)


def with_float_weights(layer: Op, b: Builder) -> Tensor:
    require(layer.data.dtype is DType.FLOAT32, "its data is not float")
    require(layer.weights.dtype is DType.INT8, "its weights are not int8")
    if layer.type == "DEPTHWISE_CONV_2D":  # LiteRT's kernel reads one scale for each regardless
        scales = need(layer.weights.quantization, "its weights have no scale").scale
        require(len(scales) == layer.output.shape[-1], "its weights lack a scale per channel")
    operands = layer.inputs_with(weights=widened_weights(layer, b))
    return b.op(layer.type, *operands, out=layer.output.like(), **layer.options)
