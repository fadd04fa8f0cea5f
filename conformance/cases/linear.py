"""Convolutions and matrix products, in every scheme of quantisation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from conformance.cases.sketch import F16, F32, Element, Sketch, Value, generates
from unseam.ir.shapes import window_count


class Layer(NamedTuple):
    """Operands and a result type that suit each other."""

    x: Value
    weights: Value
    bias: Value
    out: Element


def _symmetric(name: str) -> Element:
    return Element(name, ({"i8": 0.008, "i4": 0.14, "i2": 0.5}[name],))


def _layer(
    s: Sketch, shape: Sequence[int], filters: Sequence[int], axis: int, schemes: str
) -> Layer:
    """A scheme is an input type and a weight type; `~` marks weights behind a DEQUANTIZE."""
    kind, stored = (s.pick(*schemes.split()) if s.chance(0.6) else "f32/f32").split("/")
    x, units = s.operand(s.element(kind), shape, constant=0.02), filters[axis]
    name = stored.removeprefix("~")
    element = Element(name)
    if name == "u8":
        element = s.element("qu8", (-1, 1))
    elif element.dtype.is_integer:
        element = _symmetric(name)
        element = s.per_axis(element, axis, units) if s.chance(0.6) else element
    if stored.startswith("~"):
        weights = s.widened(s.constant(element, filters))
    elif stored == "f32" and s.chance(0.04):
        weights = Value(f"DENSIFY(sparse({element.text(filters)}))", element, tuple(filters))
    else:
        weights = s.operand(element, filters, constant=0.88 if element.dtype.bits >= 8 else 1)
    if x.element.scales:
        scales = tuple(float(f"{x.element.scales[0] * w:.7g}") for w in element.scales)
        wide = x.element.name == "i16" and (s.op_type == "DEPTHWISE_CONV_2D" or s.chance(0.6))
        bias = s.operand(Element("i64" if wide else "i32", scales), [units], (-1, 1), 0.92)
    elif element == F16:
        bias = s.widened(s.constant(F16, [units]))
    else:
        bias = s.operand(x.element, [units], constant=0.92)
    reach = 1 + 2 * math.sqrt(math.prod(filters) / units)
    return Layer(x, weights, bias, s.rescaled(x.element, (-reach, reach)))


def _bias(s: Sketch, layer: Layer, left_out: float) -> list[Value | None]:
    absent: list[Value | None] = [None] * (s.op_type != "DEPTHWISE_CONV_2D" and s.chance(0.7))
    is_input = layer.bias.text.isidentifier()
    return absent if s.chance(left_out) and not is_input else [layer.bias]


def _fused(s: Sketch, layer: Layer, has_bias_type: bool = True) -> dict[str, Any]:
    options: dict[str, Any] = {"fused_activation_function": s.activation()}
    if s.op_type == "FULLY_CONNECTED" and "TANH" in options.values():
        options.clear()
    if has_bias_type and layer.out.name == "i16" and layer.bias.element.name == "i32":
        options["quantized_bias_type"] = replace(layer.bias.element, scales=())
    return options


def _windows(s: Sketch, axes: str, dilated: float) -> tuple[list[int], list[int], dict[str, Any]]:
    """The sizes of an input and of a filter that fits in it, and the options that move it."""
    options: dict[str, Any] = {"padding": s.pick("SAME", "VALID")}
    square, dilate = s.chance(0.7), s.chance(dilated)
    sizes: list[int] = []
    extents: list[int] = []
    for axis in axes:
        if not (square and extents):
            extent, stride = s.pick(1, 1, 2, 3, 3, 3, 5), s.pick(1, 1, 1, 1, 2, 2, 3)
            dilation = s.pick(1, 2, 2, 3) if dilate else 1
        extents.append(extent)
        sizes.append((extent - 1) * dilation + s.between(1, 6))
        options[f"stride_{axis}"] = stride
        if dilated:
            options[f"dilation_{axis}_factor"] = dilation
    return sizes, extents, options


_COMMON = "f32/~f16 f32/~f16 f32/~i8 f32/i8 f32/i8 qi8/i8 qi8/i8 qi8/i8 qu8/u8 qu8/u8 qi16/i8"


@generates("CONV_2D", weight=16)
def conv_2d(s: Sketch) -> None:
    sizes, extents, options = _windows(s, "hw", 0.2)
    groups, depth = s.pick(*[1] * 8, 2, 3), s.size()
    filters = groups * s.size(), *extents, depth
    layer = _layer(s, (s.batch(), *sizes, groups * depth), filters, 0, f"{_COMMON} qi8/i4")
    bias = _bias(s, layer, 0.03)
    s.op(layer.x, layer.weights, *bias, element=layer.out, **options, **_fused(s, layer))


@generates("DEPTHWISE_CONV_2D", weight=10)
def depthwise_conv_2d(s: Sketch) -> None:
    sizes, extents, options = _windows(s, "hw", 0.2)
    multiplier, depth = s.pick(1, 1, 1, 1, 2, 3, 4), s.size()
    filters = 1, *extents, depth * multiplier
    layer = _layer(s, (s.batch(), *sizes, depth), filters, 3, f"{_COMMON} qi8/i4")
    options |= _fused(s, layer, has_bias_type=False) | {"depth_multiplier": multiplier}
    s.op(layer.x, layer.weights, *_bias(s, layer, 0.05), element=layer.out, **options)


def _reduced(sizes: list[int], extents: list[int], options: dict[str, Any]) -> list[int]:
    """The input sizes of a transposed convolution whose output has these `sizes`."""
    return [
        window_count(size, extent, options[f"stride_{axis}"], options["padding"])
        for axis, size, extent in zip("dhw"[-len(sizes) :], sizes, extents, strict=True)
    ]


@generates("TRANSPOSE_CONV", weight=8)
def transpose_conv(s: Sketch) -> None:
    sizes, extents, options = _windows(s, "hw", 0)
    if s.chance(0.7):
        for i, axis in enumerate("hw"):
            stride = options[f"stride_{axis}"]
            spare = stride if options["padding"] == "SAME" else extents[i]
            sizes[i] = s.between(0, 3) * stride + spare
    batch, depth, units = s.batch(), s.size(), s.size()
    shape = batch, *_reduced(sizes, extents, options), depth
    layer = _layer(s, shape, (units, *extents, depth), 0, _COMMON)
    operands = s.setting([batch, *sizes, units]), layer.weights, layer.x, *_bias(s, layer, 0.4)
    s.op(*operands, element=layer.out, **options, **_fused(s, layer))


@generates("CONV_3D CONV_3D_TRANSPOSE", weight=2)
def conv_3d(s: Sketch) -> None:
    sizes, extents, options = _windows(s, "dhw", 0.15 if s.op_type == "CONV_3D" else 0)
    batch, depth, units = s.batch(), s.between(1, 4), s.between(1, 4)
    options["fused_activation_function"] = s.activation()
    if s.op_type == "CONV_3D":
        layer = _layer(s, (batch, *sizes, depth), (*extents, depth, units), 4, "f32/f32 f32/~f16")
        s.op(layer.x, layer.weights, *_bias(s, layer, 0.3), **options)
    else:
        shape = batch, *_reduced(sizes, extents, options), depth
        layer = _layer(s, shape, (*extents, units, depth), 3, "f32/f32")
        result = s.setting([batch, *sizes, units])
        s.op(result, layer.weights, layer.x, *_bias(s, layer, 0.3), **options)


@generates("FULLY_CONNECTED", weight=16)
def fully_connected(s: Sketch) -> None:
    shape = (*s.shape(0, 4)[: s.pick(1, 1, 2, 2, 3, 4)], s.pick(2, 3, 4, 6, 8, 16, 32))
    flattens = len(shape) > 2 and s.chance(0.2)
    depth = math.prod(shape[s.between(1, len(shape) - 2) :]) if flattens else shape[-1]
    layer = _layer(s, shape, (s.size(), depth), 0, f"{_COMMON} qi8/i4 f32/i4")
    options = _fused(s, layer)
    options["keep_num_dims"] = not flattens and s.chance(0.5)
    hybrid = layer.x.element == F32 and bool(layer.weights.element.scales)
    options["asymmetric_quantize_inputs"] = hybrid and s.chance(0.6)
    s.op(layer.x, layer.weights, *_bias(s, layer, 0.3), element=layer.out, **options)


@generates("BATCH_MATMUL", weight=10)
def batch_matmul(s: Sketch) -> None:
    element, (*batch, rows, depth) = s.element("f32 f32 qi8 qi16"), s.shape(2, 5)
    adj_x, adj_y, columns = s.chance(0.2), s.chance(0.35), s.size()
    batches = [tuple(batch), s.broadcastable(tuple(batch)) if s.chance(0.6) else tuple(batch)]
    if s.chance(0.15):
        batches.reverse()
    left = *batches[0], *((depth, rows) if adj_x else (rows, depth))
    right = *batches[1], *((columns, depth) if adj_y else (depth, columns))
    hybrid = element == F32 and s.chance(0.15)
    a = s.operand(element, left, constant=0.08)
    if hybrid:
        b = s.constant(_symmetric("i8"), right)
    else:
        b = s.operand(s.rescaled(element), right, constant=0.35)
    out = s.rescaled(element, (-4 * math.sqrt(depth), 4 * math.sqrt(depth)))
    asymmetric = hybrid and s.chance(0.5)
    s.op(a, b, element=out, adj_x=adj_x, adj_y=adj_y, asymmetric_quantize_inputs=asymmetric)
