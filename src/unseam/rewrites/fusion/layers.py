"""Convolutions and matrix products with stored weights, and rebuilding them with others."""

from dataclasses import replace

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Quantization, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.shapes import same_padding
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.fusion.affine import is_static
from unseam.rewrites.fusion.regrouping import least_normal
from unseam.rewrites.rewrite import Context, need, require

FOLDABLE = opset.LAYERS | {"CONV_3D"}

_LESS_ACCURATE = "its compressed weights would lose accuracy"
_NEGLIGIBLE = 2**-10


def stored_weights(layer: Op) -> Tensor:
    """The constant behind a layer's weights, which must be dense and in the ordinary order."""
    stored = need(stored_source(layer.weights), "the weights are computed at run time")
    blockwise = stored.quantization and stored.quantization.scheme
    shuffled = layer.options.get("weights_format", "DEFAULT") != "DEFAULT"
    packed = blockwise or shuffled or stored.sparsity or stored.data is None
    require(not packed, "the weights are stored in a packed form")
    require(is_static(layer), "the layer's shape is dynamic; --allow static-shapes pins it")
    return stored


def unshared_weights(layer: Op, context: Context) -> Tensor:
    """The stored weights, which only this layer may use, or a changed copy would grow the file."""
    stored = stored_weights(layer)
    alone = len(stored.consumers) == len(layer.weights.consumers) == 1
    require(alone and stored.buffer not in context.shared_buffers, "the weights are shared")
    return stored


def as_operand(b: Builder, layer: Op, stored: Tensor) -> Tensor:
    """`stored`, in the form in which the layer reads its own weights."""
    return stored if layer.weights.is_constant else b.op("DEQUANTIZE", stored)


def require_float(layer: Op) -> None:
    # Between quantised ops values are rounded and clipped, so a fold would be another function.
    floats = layer.data.dtype is layer.output.dtype is DType.FLOAT32
    require(floats, "the layer computes in integers")


def output_axis(layer: Op) -> int:
    """The axis of the weights that runs along the output's channels."""
    return layer.weights.rank - 1 if layer.type in ("DEPTHWISE_CONV_2D", "CONV_3D") else 0


def by_output_channel(layer: Op, values: Array) -> Array:
    """One value per output channel, shaped to broadcast against the weights."""
    return values.reshape(-1, *[1] * (layer.weights.rank - 1 - output_axis(layer)))


def by_input_channel(layer: Op, values: Array) -> Array:
    """One value per input channel, shaped to broadcast against the weights."""
    shape = layer.weights.shape
    match layer.type:
        case "DEPTHWISE_CONV_2D":
            return np.repeat(values, shape[-1] // len(values))
        case "CONV_3D":
            return values[:, None]
        case "CONV_2D":
            groups = values.reshape(-1, 1, 1, shape[-1])
            return np.repeat(groups, shape[0] // len(groups), axis=0)
    require(len(values) == shape[-1], "the layer flattens its input")
    return values


def window(layer: Op) -> list[tuple[int, int, int]]:
    """The extent, stride and dilation of a convolution or pool along each spatial axis."""
    options = layer.options
    if layer.type in opset.POOLS:
        extents: tuple[int, ...] = options["filter_height"], options["filter_width"]
    else:
        extents = layer.weights.shape[:3] if layer.type == "CONV_3D" else layer.weights.shape[1:3]
    return [
        (extent, options[f"stride_{axis}"], options.get(f"dilation_{axis}_factor", 1))
        for axis, extent in zip("dhw"[-len(extents) :], extents, strict=True)
    ]


def same_pads(layer: Op, x: Tensor) -> list[tuple[int, int]]:
    """What SAME padding would put before and after each spatial axis of `x`."""
    spans = zip(x.shape[1:-1], window(layer), strict=True)
    return [same_padding(size, *span) for size, span in spans]


def reads_zeros(layer: Op) -> bool:
    """Whether some weights meet padding, or nothing, instead of the input."""
    if layer.type == "TRANSPOSE_CONV":
        return True
    padded = layer.options.get("padding") == "SAME"
    return padded and bool(np.any(same_pads(layer, layer.inputs[0])))


def bias_of(layer: Op) -> Array:
    bias = layer.bias
    if bias is None:
        return np.zeros(layer.output.shape[-1])
    return need(real_value(bias), "the bias is computed at run time").astype(np.float64).ravel()


def rebuilt(
    b: Builder, layer: Op, x: Tensor, weights: Tensor, bias: Array, activation: str
) -> Tensor:
    stored = b.constant(bias, DType.FLOAT32) if bias.any() or layer.bias else None
    inputs = layer.inputs_with(data=x, weights=weights, bias=stored)
    return b.again(layer, *inputs, fused_activation_function=activation)


def scaled_weights(layer: Op, stored: Tensor, factors: Array, context: Context) -> Tensor:
    """`stored` times `factors`, in the same type, and with no error beyond float32 rounding."""
    value = need(stored.value, "the weights cannot be read")
    _require_in_range(need(real_value(stored), _LESS_ACCURATE), factors, least_normal(context))
    if stored.quantization and stored.dtype.is_integer:
        return _rescaled(layer, stored, stored.quantization, factors, least_normal(context))
    require(stored.dtype in (DType.FLOAT32, DType.FLOAT16), _LESS_ACCURATE)
    product = value * factors.astype(np.float32)
    narrowed = product.astype(value.dtype, copy=False)
    require(narrowed is product or np.array_equal(narrowed, product), _LESS_ACCURATE)
    return Tensor.constant(narrowed, stored.dtype)


def _require_in_range(weights: Array, factors: Array, least: float) -> None:
    """No product may overflow. Those that vanish must be a negligible part of their channel."""
    sizes, factors = np.abs(weights, dtype=np.float32), np.array(factors, ndmin=weights.ndim)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = sizes * np.abs(factors).astype(np.float32)
    require(scaled.max() <= HALF.largest, "the weights would overflow float16")
    within_channel = tuple(axis for axis, size in enumerate(factors.shape) if size == 1)
    vanish = (scaled < least) & (sizes >= least) & (factors != 0)
    lost, total = sizes.sum(within_channel, where=vanish), sizes.sum(within_channel)
    require(np.all(lost <= _NEGLIGIBLE * total), "the weights would be too small to hold")


def _rescaled(
    layer: Op, stored: Tensor, quantization: Quantization, factors: Array, least: float
) -> Tensor:
    """Quantised weights keep their integers, but for the sign; their scales take the factors."""
    axis = output_axis(layer)
    spread = np.moveaxis(np.array(factors, ndmin=stored.rank), axis, 0)
    rows = spread.reshape(len(spread), -1)
    sizes, signs = np.abs(rows[:, 0]), np.sign(rows[:, 0])
    if np.all(sizes == sizes[0]):
        sizes = sizes[:1]
    has_scales = len(sizes) == 1 or (quantization.per_axis and quantization.axis == axis)
    require(has_scales and np.all(rows == rows[:, :1]), _LESS_ACCURATE)
    scale = (quantization.scale * np.where(sizes, sizes, 1)).astype(np.float32)
    require(np.all(scale >= np.minimum(quantization.scale, least)), _LESS_ACCURATE)
    result = stored.copy()
    if np.any(signs != 1):
        value = need(stored.value, "the weights cannot be read")
        symmetric = not quantization.zero_point.any() and stored.dtype.limits[0] < 0
        require(symmetric and value.min() > stored.dtype.limits[0], _LESS_ACCURATE)
        flipped = value * by_output_channel(layer, signs.astype(value.dtype))
        result = Tensor.constant(flipped, stored.dtype)
    result.name, result.quantization = "", replace(quantization, scale=scale, residue={})
    return result
