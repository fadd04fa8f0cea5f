"""Convolutions and matrix products."""

from collections.abc import Iterator

from unseam.ir import DType, Op, Tensor
from unseam.targets.qualcomm.element_types import describe, kind
from unseam.targets.qualcomm.shapes import dimensions
from unseam.targets.rule import Example, rule

_WEIGHTS = {"q8": ("q8", "qu8"), "qu8": ("q8", "qu8"), "q16": ("q8",), "qu16": ("q8", "qu8")}
_PER_AXIS = "CONV_2D(i8[1, 4, 4, 4](0.1), const(i{bits}[2, 1, 1, 4]([0.1, 0.2], axis=0)), {bias})"
_DILATED = (
    "DEPTHWISE_CONV_2D(f32[1, 8, 8, 2], const(f32[1, 3, 3, 2]), const(f32[2]), depth_multiplier=1,"
    " dilation_h_factor=2, dilation_w_factor=2, stride_h={0}, stride_w={0})"
)


def _is_per_axis(tensor: Tensor) -> bool:
    return bool(tensor.quantization and tensor.quantization.per_axis)


@rule(
    "QUANT900",
    "weights that do not suit the data",
    example=Example(
        "qualcomm",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]))",
        "FULLY_CONNECTED(f32[1, 4], const(i8[2, 4](0.1)))",
    ),
)
def weight_type(op: Op) -> Iterator[str]:
    """QNN does not combine weights of this type with data of this type.

    The usual cause is dynamic-range quantisation: integer weights for float32 data. With a
    DEQUANTIZE between the weights and the layer, the file stays as small and the layer is taken.
    """
    x, weights = op.data, op.weights
    given, stored = kind(x), kind(weights)
    is_product = op.type in ("BATCH_MATMUL", "FULLY_CONNECTED")
    fits = stored in _WEIGHTS.get(given or "", (given,))
    if given == "f16" and stored == "q8":
        fits = is_product and _is_per_axis(weights) and weights.is_constant
    elif given == stored == "q16":
        fits = op.type == "BATCH_MATMUL"
    elif weights.dtype is DType.INT2 and x.dtype.bits == 8:
        fits = False
    if not fits:
        yield f"{describe(weights)} weights with {describe(x)} data"


@rule(
    "QUANT901",
    "type of the bias",
    example=Example(
        "qualcomm",
        "FULLY_CONNECTED(i8[1, 4](0.1), const(i8[2, 4](0.1)), const(i32[2](0.01)))",
        "FULLY_CONNECTED(i8[1, 4](0.1), const(i8[2, 4](0.1)), const(i32[2]))",
    ),
)
def bias_type(op: Op) -> Iterator[str]:
    """A float layer's bias must have the data's type, and a quantised layer's must have a scale."""
    if bias := op.bias:
        x = op.data
        narrowed = bias.dtype is DType.INT64 and bias.quantization and bias.is_constant
        if narrowed and op.type in ("CONV_2D", "FULLY_CONNECTED"):
            return
        if kind(bias) != ("q32" if x.quantization else kind(x)):
            yield f"a bias of {describe(bias)} with {describe(x)} data"


@rule(
    "RANK901",
    "bias is not a vector",
    example=Example(
        "qualcomm",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), const(f32[2]))",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), const(f32[1, 2]))",
    ),
)
def bias_rank(op: Op) -> Iterator[str]:
    """LiteRT's kernels count a bias's elements and ignore its shape. QNN wants one dimension."""
    if (bias := op.bias) and bias.rank > 1:
        yield f"the bias has rank {bias.rank}"


@rule(
    "CONST900",
    "computed bias beside per-axis weights",
    example=Example(
        "qualcomm",
        _PER_AXIS.format(bits=8, bias="const(i32[2]([0.01, 0.02], axis=0))"),
        _PER_AXIS.format(bits=8, bias="i32[2]([0.01, 0.02], axis=0)"),
    ),
)
def computed_bias(op: Op) -> Iterator[str]:
    """A bias with a scale for each channel must be constant."""
    bias = op.bias
    if bias and _is_per_axis(bias) and not bias.is_constant:
        yield "the bias must be constant"


@rule(
    "QUANT902",
    "packed weights with a scale per channel",
    example=Example(
        "qualcomm", _PER_AXIS.format(bits=8, bias=None), _PER_AXIS.format(bits=4, bias=None)
    ),
)
def packed_per_axis(op: Op) -> Iterator[str]:
    """QNN takes int4 filters with one scale, and refuses those with one for each channel."""
    if op.weights.dtype.bits < 8 and _is_per_axis(op.weights):
        yield f"{op.weights.dtype} weights are quantised per axis"


@rule(
    "ATTR901",
    "dilation beside a stride",
    example=Example("qualcomm", _DILATED.format(1), _DILATED.format(2)),
)
def strided_dilation(op: Op) -> Iterator[str]:
    """A depthwise convolution can have a stride or a dilation, but seldom both.

    The exception is a quantised 3x3 filter with a stride and a dilation of 2.
    """
    strides = op.options["stride_h"], op.options["stride_w"]
    dilations = op.options["dilation_h_factor"], op.options["dilation_w_factor"]
    usual = strides == dilations == (2, 2) and op.weights.shape[1:3] == (3, 3)
    if max(strides) > 1 and max(dilations) > 1 and not (usual and op.output.quantization):
        yield "it has both a stride and a dilation"


@rule(
    "ATTR903",
    "SAME padding of a transposed convolution",
    example=Example(
        "qualcomm",
        "TRANSPOSE_CONV([1, 8, 8, 2], const(f32[2, 3, 3, 2]), f32[1, 4, 4, 2], stride_h=2,"
        " stride_w=2)",
        "TRANSPOSE_CONV([1, 6, 6, 2], const(f32[2, 3, 3, 2]), f32[1, 3, 3, 2], stride_h=2,"
        " stride_w=2)",
    ),
)
def transposed_padding(op: Op) -> Iterator[str]:
    """The plugin works SAME padding out from the input's size, where LiteRT uses the output's.

    The two agree when the stride divides both. Otherwise QNN finds that the sizes do not add up.
    """
    if op.options["padding"] != "SAME":
        return
    for axis, stride in ((1, op.options["stride_h"]), (2, op.options["stride_w"])):
        window = op.weights.shape[axis]
        sizes = (dimensions(tensor)[axis] for tensor in (op.data, op.output))
        if len({max(window - (size % stride or stride), 0) for size in sizes}) > 1:
            yield "the stride does not divide the input's size"
