from unseam.ir import Builder, Op, Tensor, same_quantization
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.rewrites.quantisation.floating import is_plain_bytes
from unseam.rewrites.rewrite import Context, Exactness, Example, require, rewrite


@rewrite(
    "pool-as-mean",
    Exactness.ROUNDING,
    on="AVERAGE_POOL_2D",
    clears="TYPE ATTR201 ATTR302",
    examples=[
        Example(
            "xnnpack",
            "AVERAGE_POOL_2D(i8[1, 7, 5, 64](0.1, -128), filter_height=7, filter_width=5,"
            " padding='VALID')",
        ),
    ],
)
def pool_as_mean(op: Op, b: Builder, context: Context) -> Tensor:
    """Write an average over the whole picture as MEAN, which XNNPACK has for quantised data.

    AVERAGE_POOL_2D(x[1,7,7,c], window 7x7)  ->  MEAN(x, [1, 2])
    """
    x, y = op.data, op.output
    window = op.options["filter_height"], op.options["filter_width"]
    require(window == x.shape[1:3] and y.shape[1:3] == (1, 1), "it has more than one window")
    usable = x.dtype.is_float or is_plain_bytes(x)
    require(usable and same_quantization(x.quantization, y.quantization), "it would requantise")
    require(op.activation in ACTIVATION_RANGES, f"it has a fused {op.activation}")
    return b.activate(b.op("MEAN", x, [1, 2], keep_dims=True), op.activation)
