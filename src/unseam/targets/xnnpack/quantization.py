"""The quantisation that XNNPACK's kernels can work with."""

import math
from collections.abc import Iterator

import numpy as np

from unseam.ir import ABSENT, DType, Op, Tensor
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.xnnpack import kernels
from unseam.targets.xnnpack.kernels import BYTES, data_tensors, is_hybrid, product_operands
from unseam.targets.xnnpack.weights import unpacks_weights

_SMALLEST_SCALE = float(np.finfo(np.float32).smallest_normal)
_BLOCK_MULTIPLE = 32
_LARGEST_MULTIPLIER = 256


def single_scale(tensor: Tensor) -> tuple[float, int] | None:
    """The scale and zero point of an 8-bit tensor that has just one of each."""
    quantization = tensor.quantization
    if tensor.dtype in BYTES and quantization and quantization.per_tensor:
        return quantization.scale.item(), quantization.zero_point.item(0)
    return None


def _scales(op: Op) -> list[float]:
    """The scales of the op's data, output last. Empty unless all are usable."""
    found = [single_scale(tensor) for tensor in data_tensors(op)]
    scales = [pair[0] for pair in found if pair and pair[0] > 0]
    return scales if len(scales) == len(found) else []


def _scheme_problem(tensor: Tensor, channel_axis: int | None = None) -> str | None:
    quantization = tensor.quantization
    if quantization is None:
        return f"{tensor.dtype} without a scale"
    if quantization.scheme:
        return "a scale per block, or along several axes"
    if quantization.per_axis and channel_axis is None:
        return "a scale per channel, where one for the tensor is needed"
    if (quantization.per_axis or channel_axis is None) and quantization.axis != (channel_axis or 0):
        return f"quantised along axis {quantization.axis}, not {channel_axis or 0}"
    return None


@rule(
    "QUANT201",
    "data without a single scale",
    example=Example("xnnpack", "RESHAPE(i8[4](0.1), [2, 2])", "RESHAPE(i8[4], [2, 2])"),
)
def data_scheme(op: Op) -> Iterator[str]:
    """To XNNPACK, 8-bit data is always quantised, with one scale for the whole tensor.

    It has no kernels for plain integers, such as raw pixels, or for a scale per channel.
    """
    for tensor in data_tensors(op):
        problem = _scheme_problem(tensor) if tensor.dtype in BYTES else None
        if problem and not unpacks_weights(op):
            yield problem


def _channel_axis(op: Op) -> int | None:
    """The axis along which the weights may have a scale each."""
    weights = op.inputs[1]
    if weights.dtype is DType.UINT8:
        return None
    if op.type == "BATCH_MATMUL":
        return weights.rank - (2 if op.options["adj_y"] else 1) if is_hybrid(op) else None
    return 3 if op.type == "DEPTHWISE_CONV_2D" else 0


def _is_offset(tensor: Tensor) -> bool:
    return tensor.quantization is not None and bool(tensor.quantization.zero_point.any())


@rule(
    "QUANT202",
    "quantisation of the weights",
    example=Example(
        "xnnpack",
        "BATCH_MATMUL(i8[2, 4](0.1), i8[4, 2](0.1))",
        "BATCH_MATMUL(i8[2, 4](0.1), i8[4, 2](0.1, 3))",
    ),
)
def weight_scheme(op: Op) -> Iterator[str]:
    """XNNPACK's integer products want symmetric weights, with one scale or one per output channel.

    The second operand of a BATCH_MATMUL counts as weights. In attention it is an activation, and
    so has a zero point; the product can then be done in float, between a DEQUANTIZE and a
    QUANTIZE. FULLY_CONNECTED also takes a scale per block of 32 weights, or a multiple of that.
    """
    x, weights, bias = product_operands(op)
    quantization = weights.quantization
    if weights.dtype not in BYTES | kernels.SIGNED_WEIGHTS:
        return
    if op.type == "FULLY_CONNECTED" and quantization and "block_size" in quantization.details:
        if (block := quantization.details["block_size"]) % _BLOCK_MULTIPLE:
            yield f"blocks of {block} weights, not a multiple of {_BLOCK_MULTIPLE}"
    elif problem := _scheme_problem(weights, _channel_axis(op)):
        yield f"the weights: {problem}"
    elif quantization and weights.dtype is not DType.UINT8:
        if weights.dtype is DType.INT2 and len(quantization.scale) != weights.shape[0]:
            yield "int2 weights need a scale per channel"
        if op.type in kernels.CONVOLUTIONS or op.type == "BATCH_MATMUL":
            must_be_symmetric = quantization.per_axis
        else:
            must_be_symmetric = False
        if op.type not in kernels.CONVOLUTIONS and x.dtype is weights.dtype:
            must_be_symmetric = must_be_symmetric or quantization.per_tensor
        if must_be_symmetric and _is_offset(weights):
            yield "the zero point of the weights must be 0"
    if bias.dtype is DType.INT32:
        if problem := _scheme_problem(bias, channel_axis=0):
            yield f"the bias: {problem}"
        elif bias.quantization and bias.quantization.per_tensor and _is_offset(bias):
            yield "the zero point of the bias must be 0"


def _outside(name: str, ratio: float, low: float, high: float, closed: bool) -> Iterator[str]:
    if ratio < low:
        yield f"{name} is {ratio:.3g}, below 1/{1 / low:g}"
    elif ratio > high or (ratio == high and not closed):
        yield f"{name} is {ratio:.3g}, limit {high:g}"


@rule(
    "QUANT203",
    "scales too far apart",
    example=Example(
        "xnnpack",
        "ADD(i8[4](0.1), i8[4](0.01), out=i8[4](0.1))",
        "ADD(i8[4](0.1), i8[4](0.00001), out=i8[4](0.1))",
    ),
)
def scale_ratio(op: Op) -> Iterator[str]:
    """XNNPACK rescales with a fixed-point multiplier, and this op's is outside its range.

    An operand that is nearly constant, such as an epsilon, or one with a huge range, such as an
    attention mask, is the usual cause. The op can be done in float, between a DEQUANTIZE and a
    QUANTIZE.
    """
    if not (scales := _scales(op)):
        return
    *inputs, output = scales
    name = "input scale / output scale"
    if op.type == "MUL":
        ratio = math.prod(inputs) / output
        yield from _outside("product of input scales / output scale", ratio, 2**-16, 256, False)
    elif op.type in ("ADD", "SUB"):
        for scale in inputs:
            yield from _outside(name, scale / output, 2**-10, 256, False)
    else:
        yield from _outside(name, inputs[0] / output, 2**-8, 128, True)
    if op.type == "LEAKY_RELU":
        slope = inputs[0] / output * op.options["alpha"]
        yield from _outside(f"alpha * {name}", abs(slope), 2**-8, 128, slope > 0)


def _rescales(op: Op) -> Iterator[str]:
    if op.outputs[0].dtype in BYTES:
        found = {pair for tensor in data_tensors(op) if (pair := single_scale(tensor))}
        if len(found) > 1:
            yield "its input and output differ in scale or zero point"


@rule(
    "QUANT204",
    "rescaling in a copy",
    example=Example(
        "xnnpack",
        "CONCATENATION(u8[4](0.1), u8[4](0.1))",
        "CONCATENATION(u8[4](0.1), u8[4](0.2))",
    ),
)
def rescaling_copy(op: Op) -> Iterator[str]:
    """XNNPACK only copies bytes here, so input and output must have the same quantisation.

    A QUANTIZE on each input that differs does the rescaling, and XNNPACK takes that.
    """
    if op.type == "RESHAPE" or op.output.dtype is DType.UINT8:
        yield from _rescales(op)


@rule(
    "QUANT205",
    "rescaling in a copy stops the load",
    Effect.BREAKS,
    example=Example(
        "xnnpack",
        "TRANSPOSE(i8[2, 4](0.1), [1, 0])",
        "TRANSPOSE(i8[2, 4](0.1), [1, 0], out=i8[4, 2](0.2))",
    ),
)
def late_rescaling_copy(op: Op) -> Iterator[str]:
    """XNNPACK accepts this op, then finds that its input and output are quantised differently.

    LiteRT's own kernel copies the bytes regardless. Give both the same scale and zero point.
    """
    yield from _rescales(op)


@rule(
    "QUANT206",
    "unusable scale or zero point",
    Effect.BREAKS,
    example=Example("xnnpack", "RESHAPE(i8[4](0.1), [2, 2])", "RESHAPE(i8[4](0.0), [2, 2])"),
)
def usable_parameters(op: Op) -> Iterator[str]:
    """XNNPACK accepts the op, then cannot describe one of its tensors, and the model does not load.

    A scale must be a normal, positive float32. A zero point must fit the element type, and be 0 if
    there is a scale per channel. A tensor that was all zeros in calibration is the usual cause.
    """
    for tensor in op.inputs + op.outputs:
        quantization = tensor.quantization
        if quantization is None or quantization.scheme or not tensor.dtype.is_integer:
            continue
        if unpacks_weights(op) or (op.type not in kernels.PRODUCTS and tensor.dtype not in BYTES):
            continue
        scales, zero_point = quantization.scale.tolist(), quantization.zero_point.item(0)
        for scale in {min(scales), max(scales)}:
            if not _SMALLEST_SCALE <= scale < math.inf:
                yield f"a scale of {scale:g}"
        low, high = tensor.dtype.limits
        if not low <= zero_point <= high:
            yield f"a zero point of {zero_point} in {tensor.dtype}"
        elif quantization.per_axis and _is_offset(tensor):
            yield "a scale per channel needs zero points of 0"


@rule(
    "QUANT207",
    "weights and bias that no kernel fits",
    Effect.BREAKS,
    example=Example(
        "xnnpack",
        "FULLY_CONNECTED(i8[1, 4](1.0), const(i8[2, 4](1.0)), out=i8[1, 2](100.0))",
        "FULLY_CONNECTED(i8[1, 4](1.0), const(i8[2, 4](1.0)), out=i8[1, 2](0.001))",
    ),
)
def layer_parameters(op: Op) -> Iterator[str]:
    """XNNPACK accepts this quantised layer, then cannot build it, and the model does not load.

    Input scale times weight scale, over output scale, must be under 256. A convolution's weights
    and bias must both have one scale, or both one per channel.
    """
    x, weights, bias = product_operands(op)
    quantization = weights.quantization
    if quantization is None or quantization.scheme:
        return
    needs_symmetry = op.type != "TRANSPOSE_CONV" and is_hybrid(op) == (op.type != "CONV_2D")
    if op.type == "DEPTHWISE_CONV_2D":
        needs_symmetry = True
    if needs_symmetry and weights.dtype is DType.INT8 and _is_offset(weights):
        yield "the zero point of int8 weights must be 0"
    if op.type in kernels.LAYERS and (scales := _scales(op)):
        ratio = scales[0] * float(quantization.scale.max()) / scales[1]
        name = "input scale * weight scale / output scale"
        yield from _outside(name, ratio, -math.inf, _LARGEST_MULTIPLIER, False)
    is_integer_convolution = op.type in kernels.CONVOLUTIONS and x.dtype in BYTES
    if is_integer_convolution and bias is not ABSENT and bias.quantization:
        if bias.quantization.per_axis != quantization.per_axis:
            yield "only one of the weights and the bias has a scale per channel"
