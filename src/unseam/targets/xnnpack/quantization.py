"""The quantisation that XNNPACK's kernels can work with."""

import math
from collections.abc import Iterator

from unseam.ir import DType, Op, Tensor, opset
from unseam.ir.floats import SINGLE
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.xnnpack import kernels
from unseam.targets.xnnpack.kernels import BYTES, data_tensors, is_hybrid
from unseam.targets.xnnpack.weights import unpacks_weights

_BLOCK_MULTIPLE = 32
_LARGEST_MULTIPLIER = 256
_LIMITS = {dtype: dtype.limits for dtype in BYTES | kernels.SIGNED_WEIGHTS}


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
        return "no scale"
    if quantization.scheme:
        return "a scale per block, or along several axes"
    if quantization.per_axis and channel_axis is None:
        return "a scale per channel, not one for all"
    if (quantization.per_axis or channel_axis is None) and quantization.axis != (channel_axis or 0):
        return f"scales along axis {quantization.axis}, not {channel_axis or 0}"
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
            yield f"{tensor.dtype} data with {problem}"


def _channel_axis(op: Op) -> int | None:
    """The axis along which the weights may have a scale each."""
    weights = op.weights
    if weights.dtype is DType.UINT8:
        return None
    if op.type == "BATCH_MATMUL":
        return weights.rank - (2 if op.options["adj_y"] else 1) if is_hybrid(op) else None
    return 3 if op.type == "DEPTHWISE_CONV_2D" else 0


def _unusable_scales(tensor: Tensor) -> Iterator[str]:
    if tensor.quantization and not tensor.quantization.scheme:
        scales = tensor.quantization.scale.tolist()
        for scale in min(scales), max(scales):
            if not SINGLE.least_normal <= scale < math.inf:
                yield f"a scale of {scale:g}"


def _is_per_axis(tensor: Tensor) -> bool:
    return tensor.quantization is not None and tensor.quantization.per_axis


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

    A scale of 0, which some converters give to a channel of zeros, is refused too.
    """
    weights, bias = op.weights, op.bias
    if weights.dtype in BYTES or weights.dtype in kernels.SIGNED_WEIGHTS:
        yield from (f"the weights have {problem}" for problem in _weight_problems(op))
    if bias and bias.dtype is DType.INT32:
        if problem := _scheme_problem(bias, channel_axis=0):
            yield f"the bias has {problem}"
        elif not _is_per_axis(bias) and _is_offset(bias):
            yield "the bias has a zero point other than 0"
        yield from (f"the bias has {problem}" for problem in _unusable_scales(bias))


def _weight_problems(op: Op) -> Iterator[str]:
    weights = op.weights
    quantization, is_dense_layer = weights.quantization, op.type == "FULLY_CONNECTED"
    if is_dense_layer and quantization and (block := quantization.details.get("block_size")):
        if block % _BLOCK_MULTIPLE:
            yield f"blocks of {block}, not of a multiple of {_BLOCK_MULTIPLE}"
        return
    if problem := _scheme_problem(weights, _channel_axis(op)):
        yield problem
    if weights.dtype is DType.INT2 and not _is_per_axis(weights) and weights.shape[0] > 1:
        yield "one scale, but int2 needs one per channel"
    if not is_dense_layer:
        yield from _unusable_scales(weights)
    if weights.dtype is DType.INT8 and _is_offset(weights):
        is_integer_product = op.type not in opset.CONVOLUTIONS and not is_hybrid(op)
        if not is_dense_layer if _is_per_axis(weights) else is_integer_product:
            yield "a zero point other than 0"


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
    if op.type != "CONCATENATION" or op.output.dtype is DType.INT8:
        yield from _rescales(op)


@rule(
    "QUANT206",
    "unusable scale or zero point",
    Effect.BREAKS,
    example=Example("xnnpack", "RESHAPE(i8[4](0.1), [2, 2])", "RESHAPE(i8[4](0.0), [2, 2])"),
)
def usable_parameters(op: Op) -> Iterator[str]:
    """XNNPACK accepts the op, then cannot describe one of its tensors, and the model does not load.

    A scale must be a normal, positive float32. A zero point must fit the element type. A tensor
    that was all zeros in calibration is the usual cause.
    """
    tensors = data_tensors(op)
    if op.type == "FULLY_CONNECTED":
        tensors.append(op.weights)
    for tensor in tensors:
        quantization = tensor.quantization
        if quantization is None or quantization.scheme or unpacks_weights(op):
            continue
        if tensor.dtype in BYTES:
            zero_point, (low, high) = quantization.zero_point.item(0), _LIMITS[tensor.dtype]
            if not low <= zero_point <= high:
                yield f"a zero point of {zero_point} in {tensor.dtype}"
        if tensor.dtype in _LIMITS:
            yield from _unusable_scales(tensor)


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

    Input scale times weight scale, over output scale, must be under 256. Signed weights must have
    a zero point of 0. A convolution's weights and bias must both have one scale, or both one per
    channel. Weights with a scale per block must be int4, and those of a FULLY_CONNECTED must not
    come from a DENSIFY.
    """
    x, weights, bias = op.data, op.weights, op.bias
    quantization = weights.quantization
    if quantization is None or weights.dtype not in _LIMITS:
        return
    if quantization.scheme:
        if weights.dtype is not DType.INT4:
            yield f"{weights.dtype} weights with a scale per block"
        return
    is_signed = weights.dtype in kernels.SIGNED_WEIGHTS
    if is_signed and _is_offset(weights) and _stops_at_offset(op):
        yield f"{weights.dtype} weights with a zero point other than 0"
    rebuilds_weights = op.type == "FULLY_CONNECTED" or (op.type in opset.LAYERS and is_hybrid(op))
    if rebuilds_weights and unpacks_weights(weights.producer):
        yield f"{weights.dtype} weights from a DENSIFY"
    # A product with a constant matrix becomes a fully connected layer.
    is_layer = op.type in opset.LAYERS or (weights.is_constant and weights.rank == 2)
    if is_layer and (scales := _scales(op)):
        ratio = scales[0] * float(quantization.scale.max()) / scales[1]
        name = "input scale * weight scale / output scale"
        yield from _outside(name, ratio, -math.inf, _LARGEST_MULTIPLIER, False)
    must_match = x.dtype in BYTES and (op.type in opset.CONVOLUTIONS or not is_signed)
    if must_match and bias and bias.quantization and _is_per_axis(bias) != quantization.per_axis:
        yield "only one of the weights and the bias has a scale per channel"


def _stops_at_offset(op: Op) -> bool:
    """Whether a zero point in signed weights passes the delegate's check, but not XNNPACK's."""
    weights = op.weights
    if op.type in opset.CONVOLUTIONS:
        return op.type != "TRANSPOSE_CONV" and not is_hybrid(op)
    if weights.dtype is DType.INT8:
        return is_hybrid(op) or _is_per_axis(weights)
    return weights.dtype is DType.INT4 and not _is_per_axis(weights)
