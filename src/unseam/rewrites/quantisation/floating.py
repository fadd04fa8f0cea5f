"""The float form of a quantised op."""

import math

import numpy as np

from unseam.ir import Builder, DType, Op, Quantization, Tensor, opset, same_quantization
from unseam.ir.open_size import is_open
from unseam.ir.ranges import Interval, type_range, value_range
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import need, require

ARITHMETIC = opset.names(
    """ABS ADD AVERAGE_POOL_2D BATCH_MATMUL DIV ELU EXP GELU HARD_SWISH LEAKY_RELU LOG LOG_SOFTMAX
    LOGISTIC MEAN MUL PRELU RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RSQRT SOFTMAX SQRT
    SQUARED_DIFFERENCE SUB SUM TANH"""
)
MOVES = opset.RESHAPES | opset.names("DEPTH_TO_SPACE SLICE SPACE_TO_DEPTH STRIDED_SLICE TRANSPOSE")
SELECTIONS = opset.names("MAX_POOL_2D MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN")

_UNBOUNDED = opset.names("DIV EXP LOG RSQRT")
_SAFE_STEPS = 2**30  # LiteRT's QUANTIZE converts to int32 before it clamps


def is_plain_bytes(tensor: Tensor) -> bool:
    """Whether the tensor is 8-bit, with one usable scale."""
    quantization = tensor.quantization
    is_bytes = tensor.dtype in (DType.INT8, DType.UINT8)
    return bool(is_bytes and quantization and quantization.per_tensor and quantization.scale > 0)


def step(tensor: Tensor) -> float:
    """The real distance between two neighbouring values of a per-tensor quantised tensor."""
    return float(need(tensor.quantization, "it is not quantised").scale[0])


def clamped(b: Builder, x: Tensor, limits: Interval) -> Tensor:
    """`x` held within `limits`. A side that `x` cannot pass needs no op."""
    low, high = value_range(x)
    if low < limits[0]:
        x = b.op("MAXIMUM", x, float(limits[0]))
    if high > limits[1]:
        x = b.op("MINIMUM", x, float(limits[1]))
    return x


def only_selects(op: Op) -> bool:
    """Whether each result is one of the operands' values, which the float form gives back too."""
    return op.type in MOVES | SELECTIONS


def in_float(op: Op, b: Builder) -> Tensor:
    """What a quantised op computes, by way of DEQUANTIZE, the float op and QUANTIZE."""
    data = [t for t in op.inputs if t.quantization and t.dtype is op.data.dtype]
    varying = [op.data, op.output, *(t for t in data if not t.is_constant)]
    require(all(map(is_plain_bytes, varying)), "its data is not 8-bit with a single scale")
    if op.type in MOVES | SELECTIONS | {"AVERAGE_POOL_2D"}:
        # LiteRT's kernels for these work on the stored integers, whatever the scales say.
        alike = all(same_quantization(t.quantization, op.output.quantization) for t in data)
        require(alike, "its input and output are quantised differently")
    if op.type in opset.LAYERS:
        operands = _layer_operands(op, b)
    else:
        real = {tensor: _real(b, tensor) for tensor in dict.fromkeys(data)}
        operands = [real.get(tensor, tensor) for tensor in op.inputs]
    result = Tensor("", DType.FLOAT32, op.output.shape)
    b.op(op.type, *operands, out=result, **op.options)
    if _largest_result(op, data) > _SAFE_STEPS * step(op.output):
        result = clamped(b, result, type_range(op.output))
    return b.quantize(result, op.output)


def _real(b: Builder, x: Tensor) -> Tensor:
    if not x.is_constant:
        return b.dequantize(x)
    return b.constant(need(real_value(x), "a constant cannot be read"), DType.FLOAT32)


def _layer_operands(layer: Op, b: Builder) -> list[Tensor]:
    x, weights = layer.data, layer.weights
    real_weights = widened_weights(layer, b)
    bias = layer.bias
    if bias is None:
        real_bias = np.zeros(layer.output.shape[-1])
    else:
        # The kernel adds the stored bias to the sum of products, whatever scale it declares.
        scale = step(x) * need(weights.quantization, "the weights have no scale").scale
        real_bias = need(bias.value, "the bias is computed at run time").ravel() * scale
    stored = b.constant(real_bias, DType.FLOAT32)
    return layer.inputs_with(data=_real_input(b, x), weights=real_weights, bias=stored)


def _real_input(b: Builder, x: Tensor) -> Tensor:
    """Padding stays next to the layer, where XNNPACK folds it in."""
    pad = x.producer
    if pad and pad.type == "PAD" and pad["paddings"].is_constant and len(x.consumers) == 1:
        source = pad.inputs[0]
        if same_quantization(source.quantization, x.quantization) and not source.is_dynamic:
            return b.op("PAD", b.dequantize(source), pad["paddings"])
    return b.dequantize(x)


def widened_weights(layer: Op, b: Builder) -> Tensor:
    """A layer's 8-bit weights as floats. They stay 8-bit in the file."""
    weights = layer.weights
    quantization = need(weights.quantization, "the weights are not quantised")
    is_dense = layer.options.get("weights_format", "DEFAULT") == "DEFAULT"
    is_bytes = weights.dtype in (DType.INT8, DType.UINT8)
    require(is_bytes and is_dense and not quantization.scheme, "the weights are in a packed form")
    stored = need(weights.value, "the weights are computed at run time")
    if weights.dtype is DType.UINT8:  # XNNPACK widens only signed weights as it loads a model
        shifted = Quantization(quantization.scale, quantization.zero_point - 128, quantization.axis)
        weights = b.constant((stored ^ np.uint8(128)).view(np.int8), DType.INT8, shifted)
    return b.dequantize(weights)


def _largest_result(op: Op, data: list[Tensor]) -> float:
    """A generous bound on the size of the op's real result."""
    if op.type in _UNBOUNDED:
        return math.inf
    sizes = [max(map(abs, value_range(tensor))) for tensor in data]
    counts = (math.inf if is_open(tensor.size) else tensor.size for tensor in data)
    terms = 1 if op.type in opset.ELEMENTWISE else max(counts)
    if op.type in opset.LAYERS:
        terms = op.weights.size // op.output.shape[-1]
    if op.type in opset.LAYERS or op.type in ("BATCH_MATMUL", "MUL"):
        return math.prod(sizes) * terms
    return max(sum(sizes), sum(sizes) ** 2, 1) * terms
