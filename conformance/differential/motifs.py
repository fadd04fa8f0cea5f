"""The few ops at a time that models are made of, favouring those on which rewrites go wrong.

A motif takes a float tensor and gives one. It raises `ValueError` if the shape does not suit it.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from conformance.cases.sketch import BOOL, F32, I32, I64, Element, Source, Value
from conformance.differential.net import MASK, Net
from unseam.ir import opset

Motif: TypeAlias = Callable[[Net, Value], Value]

MOTIFS: list[Motif] = []
"""Each as often as its weight."""

_GUARDS = (1e-2, 1e-3, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10, 1e-12)
_FACTORS = (0.5, 2.0, -1.0, 0.1, 3.0, 255.0, 127.5, 256.0, 41.0, 0.017, 1000.0, -0.3, 6.0, 1.702)
_CURVES = sorted(
    opset.UNARY - opset.names("CEIL FLOOR LOG LOGICAL_NOT ROUND RSQRT SIGN SQRT") | {"PRELU"}
)
_OFFSETS = (1.0, -1.0, 0.5, 3.0, 127.5, 128.0, 0.45, 1000.0, -2.5)


def motif(weight: int) -> Callable[[Motif], Motif]:
    def register(function: Motif) -> Motif:
        MOTIFS.extend([function] * weight)
        return function

    return register


def _need(condition: object) -> None:
    if not condition:
        raise ValueError("the shape does not suit")


def _channels(x: Value) -> int:
    _need(x.shape and x.shape[-1] > 0)
    return x.shape[-1]


def _axis(n: Net, x: Value) -> int:
    _need(x.shape)
    return len(x.shape) - 1 if n.chance(0.55) else n.between(0, len(x.shape) - 1)


def _either_way(n: Net, op_type: str, x: Value, other: Any) -> Value:
    return n(op_type, *((other, x) if n.chance(0.25) else (x, other)))


def _other(n: Net, x: Value) -> Value:
    """An earlier result of the same shape, or a new input."""
    alike = [y for y in n.made if y.element == F32 and y.shape == x.shape]
    if alike and n.chance(0.6):
        return n.pick(*alike)
    return n.input(F32, x.shape if -1 in x.shape else n.broadcastable(x.shape))


def _guarded(n: Net, x: Value) -> Value:
    """Positive, or at least not negative."""
    match n.pick("ABS", "ABS", "SQUARE", "RELU", "LOGISTIC", "SOFTMAX", "rest", "clip", "clip"):
        case "rest":
            top = n.pick(1.0, 255.0, 256.0)
            share = n("LOGISTIC", x) if top == 1 else n("DIV", n("MINIMUM", x, top), top)
            x = n("SUB", 1.0, share)
        case "clip":
            guard = n.pick(*_GUARDS)
            x = _either_way(n, "MAXIMUM", x, guard)
            return n("MINIMUM", x, n.pick(1.0, 1 - guard, 6.0, 1e4)) if n.chance(0.5) else x
        case op_type:
            _need(x.shape)
            x = n(op_type, x, **({"beta": 1.0} if op_type == "SOFTMAX" else {}))
    if n.chance(0.15):
        return x
    x = _either_way(n, n.pick("ADD", "ADD", "MAXIMUM"), x, n.pick(*_GUARDS))
    return n("MUL", x, abs(n.pick(*_FACTORS))) if n.chance(0.15) else x


@motif(6)
def pole(n: Net, x: Value) -> Value:
    y = _guarded(n, x)
    match n.pick("LOG", "LOG", "SQRT", "RSQRT", "DIV", "DIV", "POW", "entropy"):
        case "DIV":
            return n("DIV", n.pick(x, x, 1.0), y)
        case "POW":
            return n("POW", y, n.pick(-0.5, 0.5, -1.0, -2.0, 0.3, 2.2, -0.75, 1.5))
        case "entropy":
            return n("MUL", y, n("LOG", y))
        case op_type:
            return n(op_type, y)


@motif(2)
def tamed_pole(n: Net, x: Value) -> Value:
    """An infinity that a later op makes finite again, or that is not chosen."""
    size = n("ABS", x)
    y = n(*n.pick(("LOG", size), ("RSQRT", size), ("DIV", 1.0, size), ("POW", size, -0.5)))
    match n.pick("select", "clip", "LOGISTIC", "TANH"):
        case "select":
            return n("SELECT_V2", n("GREATER", size, 0.0), y, n.pick(0.0, x))
        case "clip":
            return n("MAXIMUM", n("MINIMUM", y, 100.0), -100.0)
        case op_type:
            return n(op_type, y)


@motif(6)
def scaled(n: Net, x: Value) -> Value:
    for _ in range(n.between(1, 3)):
        op_type = n.pick("MUL", "MUL", "DIV", "ADD", "SUB")
        constant: Any = n.pick(*(_FACTORS if op_type in ("MUL", "DIV") else _OFFSETS))
        if n.chance(0.35):
            constant = n.constant(
                F32, [_channels(x)], (constant / 2, constant)[:: int(np.sign(constant))]
            )
        x = n(op_type, x, constant) if op_type == "DIV" else _either_way(n, op_type, x, constant)
    return x


@motif(4)
def step(n: Net, x: Value) -> Value:
    x = scaled(n, x) if n.chance(0.7) else x
    match n.pick("FLOOR", "CEIL", "ROUND", "SIGN", "cast", "compare", "FLOOR_DIV", "FLOOR_MOD"):
        case "cast":
            bounded = n("MINIMUM", n("MAXIMUM", x, n.pick(0.0, -1000.0)), n.pick(255.0, 2000.0))
            return n.cast(n.cast(bounded, n.pick(I32, I32, I64, Element("u8"))), F32)
        case "compare":
            test = n(n.pick("GREATER", "GREATER_EQUAL", "LESS", "EQUAL"), x, n.pick(0.0, 1.0, 3.0))
            return (
                n.cast(test, F32) if n.chance(0.5) else n("SELECT_V2", test, x, n.pick(0.0, -1.0))
            )
        case "FLOOR_DIV" | "FLOOR_MOD" as op_type:
            return n(op_type, x, n.pick(2.0, 7.0, 41.0, -3.0, 0.25, 0.1))
        case op_type:
            return n(op_type, x)


@motif(4)
def curve(n: Net, x: Value) -> Value:
    match n.pick(*["one op"] * 5, "swish", "hard", "softplus", "sigmoid", "gelu", "clip", "power"):
        case "swish":
            return n("MUL", x, n("LOGISTIC", x))
        case "hard":
            gate = n("RELU6", n("ADD", x, 3.0))
            return n(*n.pick(("DIV", n.pick(gate, n("MUL", x, gate)), 6.0), ("MUL", gate, 0.16667)))
        case "softplus":
            y = n("LOG", n("ADD", n("EXP", x), 1.0))
            return n("MUL", x, n("TANH", y)) if n.chance(0.4) else y
        case "sigmoid":
            return n("DIV", 1.0, n("ADD", n("EXP", n("NEG", x)), n.pick(1.0, 1.0, 1.000001)))
        case "gelu":
            inner = n("MUL", n("ADD", x, n("MUL", n("POW", x, 3.0), 0.044715)), 0.7978846)
            return n("MUL", n("MUL", x, 0.5), n("ADD", n("TANH", inner), 1.0))
        case "clip":
            low, high = n.pick((0.0, 6.0), (-1.0, 1.0), (0.0, 1.0), (1e-7, 6.0), (0.0, 5.9999))
            return n("MINIMUM", n("MAXIMUM", x, low), high)
        case "power":
            return n("POW", x, n.pick(2.0, 3.0, 4.0, 1.0, 0.0, 5.0))
    match n.pick(*_CURVES):
        case "PRELU":
            return n("PRELU", x, n.weights(n.pick(1, _channels(x))))
        case "LEAKY_RELU":
            return n("LEAKY_RELU", x, alpha=n.pick(0.2, 0.01, 1.5, -0.5))
        case op_type:
            return n(op_type, x)


@motif(3)
def joined(n: Net, x: Value) -> Value:
    other = _other(n, x)
    match n.pick("ADD", "ADD", "SUB", "MUL", "MAXIMUM", "SQUARED_DIFFERENCE", "concat", "ratio"):
        case "concat":
            _need(other.shape == x.shape)
            return n("CONCATENATION", x, other, axis=_axis(n, x))
        case "ratio":
            return n("DIV", x, _guarded(n, other))
        case "ADD" | "SUB" | "MUL" as op_type:
            return n(op_type, x, other, fused_activation_function=n.pick("NONE", "NONE", "RELU"))
        case op_type:
            return n(op_type, x, other)


@motif(4)
def softmax(n: Net, x: Value) -> Value:
    if n.chance(0.6):
        shape, low = (*[1] * (len(x.shape) - 1), _channels(x)), n.pick(-1e9, -1e4, -3.4e38, -1e30)
        match n.pick("product", "select", "added"):
            case "product":
                x = n("ADD", x, n("MUL", n("SUB", 1.0, n.input(F32, shape, MASK)), low))
            case "select":
                x = n("SELECT_V2", n.input(BOOL, shape, MASK), x, low)
            case _:
                kept = n.cast(n.input(I32, shape, MASK), BOOL)
                x = n("ADD", x, n("SELECT_V2", kept, 0.0, low))
    axis = [_axis(n, x)]
    match n.pick("SOFTMAX", "SOFTMAX", "LOG_SOFTMAX", "spelt", "log of sum"):
        case "SOFTMAX":
            return n("SOFTMAX", x, beta=n.pick(1.0, 1.0, 1.0, 0.5, 10.0))
        case "LOG_SOFTMAX":
            return n("LOG_SOFTMAX", x)
        case spelling:
            x = n("SUB", x, n("REDUCE_MAX", x, axis, keep_dims=True)) if n.chance(0.75) else x
            powers = n("EXP", x)
            total = n("SUM", powers, axis, keep_dims=True)
            total = n("ADD", total, n.pick(1.0, *_GUARDS)) if n.chance(0.25) else total
            return n("DIV", powers, total) if spelling == "spelt" else n("SUB", x, n("LOG", total))


@motif(5)
def norm(n: Net, x: Value) -> Value:
    axes, guard = sorted({_axis(n, x), _axis(n, x)}), n.pick(*_GUARDS)
    if n.chance(0.15):
        return n("L2_NORMALIZATION", x)
    centred = n.chance(0.5)
    mean = n("MEAN", x, axes, keep_dims=True) if centred else None
    y = n("SUB", x, mean) if mean else x
    spellings = [("SQUARE", y), ("MUL", y, y), ("POW", y, 2.0)]
    squares = n(*n.pick(*spellings, *[("SQUARED_DIFFERENCE", x, mean)] * 2 * centred))
    total = n(n.pick("MEAN", "MEAN", "SUM"), squares, axes, keep_dims=True)
    if n.chance(0.2):
        y = n("DIV", y, n(n.pick("ADD", "MAXIMUM"), n("SQRT", total), guard))
    else:
        total = n(n.pick("ADD", "ADD", "MAXIMUM"), total, guard)
        op_type, *root = n.pick(
            ("MUL", "RSQRT", total), ("DIV", "SQRT", total), ("MUL", "POW", total, -0.5)
        )
        y = n(op_type, y, n(*root))
    if n.chance(0.4):
        y = n("ADD", n("MUL", y, n.weights(_channels(x))), n.weights(_channels(x)))
    return y


@motif(7)
def layer(n: Net, x: Value) -> Value:
    depth, units = _channels(x), n.pick(1, 2, 3, 4, 5, 8, 16)
    x = scaled(n, x) if n.chance(0.3) else x
    fused = {"fused_activation_function": n.pick("NONE", "NONE", "NONE", "RELU", "RELU6")}
    if len(x.shape) == 4 and n.chance(0.75):
        y = _windows(n, x, units, fused)
    elif len(x.shape) > 1 and n.chance(0.35):
        other = n.pick(x, n.weights(units, depth))
        y = n("BATCH_MATMUL", x, other, adj_y=True)
    else:
        bias = n.weights(units) if n.chance(0.7) else None
        y = n("FULLY_CONNECTED", x, n.weights(units, depth), bias, keep_num_dims=True, **fused)
    return scaled(n, y) if n.chance(0.3) else y


def _windows(n: Net, x: Value, units: int, fused: dict[str, Any]) -> Value:
    depth, size, stride = x.shape[3], n.pick(1, 2, 3, 3, 5), n.pick(1, 1, 2, 2, 3)
    options = fused | {"stride_h": stride, "stride_w": stride, "padding": n.pick("SAME", "VALID")}
    if n.chance(0.5):
        edges = n.pick([size // 2] * 2, [0, 1], [1, 1], [n.between(0, 2), n.between(0, 2)])
        pads = [[0, 0], edges, edges, [0, 0]]
        x = n("PAD", x, pads) if n.chance(0.8) else n("PADV2", x, pads, n.pick(-3.4e38, 1.0))
        options["padding"] = n.pick("VALID", "VALID", "VALID", "SAME")
    elif n.chance(0.2) and -1 not in x.shape:
        resize = n.pick("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR")
        x = n(resize, x, [2 * x.shape[1], 2 * x.shape[2]], half_pixel_centers=n.chance(0.5))
    match n.pick("CONV_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D"):
        case "CONV_2D":
            return n("CONV_2D", x, n.weights(units, size, size, depth), n.weights(units), **options)
        case "DEPTHWISE_CONV_2D" as op_type:
            filters = n.weights(1, size, size, depth), n.weights(depth)
            return n(op_type, x, *filters, depth_multiplier=1, **options)
        case op_type:
            return n(op_type, x, filter_height=size, filter_width=size, **options)


@motif(5)
def sliced(n: Net, x: Value) -> Value:
    rank = len(x.shape)
    axis = x.shape.index(-1) if -1 in x.shape and n.chance(0.8) else _axis(n, x)
    reach = n.pick(1, 2, 3, 16, 128) if x.shape[axis] < 0 else n.between(1, x.shape[axis])
    begin, end, strides = [0] * rank, [0] * rank, [1] * rank
    masks = {"begin_mask": 2**rank - 1, "end_mask": 2**rank - 1}
    match n.pick("head", "tail", "rest", "but last", "every other", "one", "SLICE", "reversed"):
        case "head" | "but last" as part:
            end[axis] = reach if part == "head" else -reach
            masks["end_mask"] -= 2**axis
        case "tail" | "rest" as part:
            begin[axis] = -reach if part == "tail" else reach
            masks["begin_mask"] -= 2**axis
        case "every other":
            strides[axis] = 2
        case "one":
            begin[axis] = n.pick(0, -1)
            end[axis] = begin[axis] + 1
            masks = {name: mask - 2**axis for name, mask in masks.items()}
            masks["shrink_axis_mask"] = 2**axis
        case "SLICE":
            sizes = [-1] * rank
            begin[axis], sizes[axis] = n.pick((0, reach), (reach - 1, -1), (reach - 1, 1))
            return n("SLICE", x, begin, sizes)
        case _:
            return n("REVERSE_V2", x, [axis])
    _need(rank <= 5)
    return n("STRIDED_SLICE", x, begin, end, strides, **masks)


@motif(5)
def moved(n: Net, x: Value) -> Value:
    rank, axis = len(x.shape), _axis(n, x)
    match n.pick(
        "TRANSPOSE", "TRANSPOSE", "RESHAPE", "RESHAPE", "unit", "PAD", "TILE", "GATHER", "SPLIT"
    ):
        case "TRANSPOSE":
            return n("TRANSPOSE", x, n.rng.sample(range(rank), rank))
        case "RESHAPE":
            _need(x.shape.count(-1) <= 1)
            cut, (*outer, size) = n.pick(2, 3, 4), x.shape[: axis + 1]
            if size % cut == 0 and size > 0 and rank < 6:
                return n("RESHAPE", x, [*outer, size // cut, cut, *x.shape[axis + 1 :]])
            merged = math.prod(x.shape[max(axis - 1, 0) : axis + 1])
            return n("RESHAPE", x, [*outer[:-1], max(merged, -1), *x.shape[axis + 1 :]])
        case "unit":
            _need(rank < 6)
            return n("EXPAND_DIMS", x, n.between(0, rank))
        case "PAD":
            pads = [
                [n.between(0, 2), n.between(0, 1)] if each == axis else [0, 0]
                for each in range(rank)
            ]
            return (
                n("PAD", x, pads) if n.chance(0.7) else n("MIRROR_PAD", x, pads, mode="SYMMETRIC")
            )
        case "TILE":
            return n("TILE", x, [n.pick(2, 3) if each == axis else 1 for each in range(rank)])
        case "GATHER":
            last = max(x.shape[axis], 1) - 1
            return n("GATHER", x, [n.between(0, last) for _ in range(n.size())], axis=axis)
    _need(x.shape[axis] % 2 == 0)
    first, second = n.several("SPLIT", axis, x, num_splits=2)
    return n(n.pick("MUL", "SUB"), curve(n, first), second)


@motif(3)
def reduced(n: Net, x: Value) -> Value:
    if n.chance(0.15):
        return n("CUMSUM", x, _axis(n, x), exclusive=n.chance(0.3), reverse=n.chance(0.3))
    op_type = n.pick("SUM", "MEAN", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
    return n(op_type, x, sorted({_axis(n, x), _axis(n, x)}), keep_dims=n.chance(0.6))


@motif(4)
def chosen(n: Net, x: Value) -> Value:
    """A position, with arithmetic after it."""
    axis, kind = _axis(n, x), n.pick(I32, I32, I64)
    if n.chance(0.3):
        values, index = n.several("TOPK_V2", x, n.between(1, min(_channels(x), 3)))
        if n.chance(0.4):
            return values
    else:
        index = n(n.pick("ARG_MAX", "ARG_MAX", "ARG_MIN"), x, axis, output_type=kind)
    whole = n.constant(index.element, (), (2, 9))
    match n.pick("cast", "FLOOR_DIV", "FLOOR_MOD", "MUL", "in float", "GATHER", "ONE_HOT"):
        case "FLOOR_DIV" | "FLOOR_MOD" | "MUL" as op_type:
            index = n(op_type, index, whole)
        case "in float":
            return n("FLOOR", n("DIV", n.cast(index, F32), n.pick(3.0, 7.0, 41.0)))
        case "GATHER":
            _need(-1 not in x.shape and len(index.shape) < 5)
            return n("GATHER", n.weights(max(x.shape), 3), index)
        case "ONE_HOT":
            _need(len(index.shape) < 5)
            return n("ONE_HOT", index, n.size(), 1.0, 0.0, axis=-1)
    return n.cast(index, F32)


@motif(3)
def refused(n: Net, x: Value) -> Value:
    """Ops that the GPU refuses, which strand the others on the CPU until they are rewritten."""
    match n.pick(
        "rank", "ADD_N", "BROADCAST_TO", "ATAN2", "LRN", "FAKE_QUANT", "L2_POOL_2D", "PACK"
    ):
        case "rank":
            _need(x.shape.count(-1) <= 1 and x.shape)
            higher = n("RESHAPE", x, [*x.shape[:-1], *[1] * max(5 - len(x.shape), 0), x.shape[-1]])
            return n("RESHAPE", n.pick(curve, pole, scaled)(n, higher), list(x.shape))
        case "ADD_N":
            return n("ADD_N", x, curve(n, x), x)
        case "BROADCAST_TO":
            _need(-1 not in x.shape and 0 < len(x.shape) < 6)
            return n("BROADCAST_TO", x, [2, *x.shape])
        case "ATAN2":
            return n("ATAN2", x, n("COS", x))
        case "FAKE_QUANT":
            return n("FAKE_QUANT", x, min=n.pick(0.0, -6.0), max=6.0, num_bits=8)
        case "PACK":
            _need(len(x.shape) < 6)
            return n("PACK", x, curve(n, x), axis=n.between(0, len(x.shape)), values_count=2)
        case op_type:
            _need(len(x.shape) == 4)
            if op_type == "LRN":
                options = {"radius": 2, "bias": n.pick(1.0, 1e-4), "alpha": 1e-2, "beta": 0.75}
                return n("LOCAL_RESPONSE_NORMALIZATION", x, **options)
            return n(op_type, x, filter_height=2, filter_width=2, stride_h=1, stride_w=1)


@motif(3)
def quantised(n: Net, x: Value) -> Value:
    element = n.element("qi8 qu8", n.pick((-2, 2), (0, 6), (-40, 40), (0, 255)))
    y = n("QUANTIZE", x, to=element)
    for _ in range(n.between(0, 3)):
        out = n.rescaled(element, n.pick((-2, 2), (0, 6), (-40, 40)))
        match n.pick("ADD", "MUL", "LOGISTIC", "layer", "MEAN", "float", "HARD_SWISH", "move"):
            case "ADD" | "MUL" as op_type:
                y = n(op_type, y, n.pick(y, n.constant(element, [_channels(y)])), to=out)
            case "LOGISTIC":
                y = n("LOGISTIC", y, to=element.with_scale(1 / 256, -128))
            case "layer":
                stored = Element(element.name, (1 / 128,), 128 * (element.name == "u8"))
                weights = n.constant(stored, (n.size(), _channels(y)))
                y = n("FULLY_CONNECTED", y, weights, None, keep_num_dims=True, to=out)
            case "MEAN":
                y = n("MEAN", y, [_axis(n, y)], keep_dims=True, to=out)
            case "float":
                y = n("QUANTIZE", n.pick(curve, pole)(n, n("DEQUANTIZE", y)), to=out)
            case "move":
                y = sliced(n, y)
            case op_type:
                y = n(op_type, y, to=out)
    return n("DEQUANTIZE", y)


@motif(1)
def remembered(n: Net, x: Value) -> Value:
    """A running mean, or the call before, in a resource variable."""
    _need(-1 not in x.shape and not any("VAR_HANDLE" in line for line in n.lines))
    resource = [(Element("resource"), ())]
    with n.subgraph("setup") as (setup, _):
        (handle,) = n.declared_op([], resource, "VAR_HANDLE", shared_name="v")
        zeros = Value(f"const({F32.text(x.shape)}, 0)", F32, x.shape)
        n.declared_op([handle, zeros], [], "ASSIGN_VARIABLE")
    n.declared_op([], [], "CALL_ONCE", init_subgraph_index=Source(setup))
    (handle,) = n.declared_op([], resource, "VAR_HANDLE", shared_name="v")
    (old,) = n.declared_op([handle], [(F32, x.shape)], "READ_VARIABLE")
    new = n("ADD", n("MUL", old, 0.5), x) if n.chance(0.6) else x
    n.declared_op([handle, new], [], "ASSIGN_VARIABLE")
    return n("SUB", x, old)
