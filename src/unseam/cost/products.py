"""The work of XNNPACK's convolutions and matrix products, which pad it to whole tiles."""

import math
from typing import NamedTuple

from unseam.cost.arm import Kind, Work, priced
from unseam.cost.work import multiply_adds, whole_tiles
from unseam.ir import DType, Op

# Nanoseconds on x86. One step is a multiply-add in every lane of one output channel.
FLOAT_STEP, _SIGNED_STEP, _UNSIGNED_STEP = 0.0205, 0.019, 0.035
_FLOAT_OUTPUT, _QUANTISED_OUTPUT, _QUANTISED_TAP = 0.08, 0.4, 0.1
_DEPTHWISE_STEPS = {DType.INT8: 0.066, DType.UINT8: 0.082}
_FLOAT_DEPTHWISE_STEP = 0.055
_PACKING = 0.15  # per element of a matrix that is not constant
_ROW_QUANTISATION = 22  # of a float row, for integer weights

_DEPTHWISE_TAPS = (3, 4, 9, 25)  # the kernels that exist; more taps fall to a grouped product
_DEPTHWISE_LANES = (4, 8, 16)  # x86 always takes the most


class _Tile(NamedTuple):
    """What a kernel takes at once. Less costs as much."""

    rows: tuple[int, ...]  # there is a kernel for each
    channels: int
    depth: int = 1  # how many products one instruction adds up
    lone_row: float = 1  # it has a kernel of its own


# For each core. On Arm, int8 has dot products from the A76 on, and uint8 never uses them.
_FLOAT = _Tile((6,), 16, lone_row=3.5), _Tile((4, 6), 8), _Tile((4, 6), 8), _Tile((4, 6, 7), 8)
_SIGNED = _Tile((1,), 8, 8), _Tile((4,), 16), _Tile((4,), 16, 4), _Tile((4,), 16, 8)
_UNSIGNED = *_SIGNED[:2], _SIGNED[1], _SIGNED[1]
_HYBRID_DENSE = *_SIGNED[:2], _Tile((4,), 4, 32), _Tile((4,), 4, 32)  # KleidiAI's kernels
_NARROW_ON_X86, _NARROW_ON_ARM = _FLOAT[0]._replace(channels=10), _Tile((4,), 2)


class _Matrices(NamedTuple):
    form: str
    many: int
    rows: int
    taps: float
    depth: int
    channels: int


def product(op: Op) -> Work:
    x, weights, y = op.data, op.inputs[1], op.output
    channels = y.shape[-1]
    if op.type == "BATCH_MATMUL":
        many, depth = math.prod(y.shape[:-2]), multiply_adds(op) // y.size
        return _work(op, _Matrices("batched", many, y.shape[-2], 1, depth, channels))
    rows, taps = y.size // channels, math.prod(weights.shape[1:-1])
    phases = 1 if op.type == "FULLY_CONNECTED" else op.options["stride_h"] * op.options["stride_w"]
    is_transposed = op.type == "TRANSPOSE_CONV"
    if is_transposed and phases > 1:  # it works one pixel at a time
        return _work(op, _Matrices("transposed", rows, 1, taps / phases, x.shape[-1], channels))
    depth = 1 if op.type == "DEPTHWISE_CONV_2D" else weights.shape[-1]
    groups = 1 if op.type == "FULLY_CONNECTED" else x.shape[-1] // depth
    if depth == 1 and channels == groups and taps <= _DEPTHWISE_TAPS[-1]:
        steps = next(size for size in _DEPTHWISE_TAPS if size >= taps)
        lanes = [rows * whole_tiles(channels, count) for count in _DEPTHWISE_LANES]
        nanoseconds = lanes[-1] * steps * _DEPTHWISE_STEPS.get(x.dtype, _FLOAT_DEPTHWISE_STEP)
        kind = Kind("depthwise", weights.dtype, f"of {steps} taps")
        return Work(nanoseconds, kind, [(1, math.prod(y.shape[:-2]), rows, *lanes)])
    form = "dense" if taps == phases == groups == 1 and not is_transposed else "windowed"
    return _work(op, _Matrices(form, groups, rows, taps, depth, channels // groups))


def _work(op: Op, size: _Matrices) -> Work:
    x, weights = op.data, op.inputs[1]
    path, tiles = _kernels(x.dtype, weights.dtype, size)
    packed = weights.size if size.form == "batched" and not weights.is_constant else 0
    amounts = []
    for tile in tiles:
        tall = min(whole_tiles(size.rows, n) for n in tile.rows) if size.rows > 1 else tile.lone_row
        rows = size.many * tall
        outputs = rows * whole_tiles(size.channels, tile.channels)
        steps = outputs * size.taps * whole_tiles(size.depth, tile.depth)
        amounts.append((1, size.many, packed, x.size, rows, outputs, outputs * size.taps, steps))
    if size.rows == 1 and size.form != "transposed":
        path = f"{path} row".lstrip()
    rates = 0, 0, _PACKING, 0, *_x86_rates(x.dtype, weights.dtype, size)
    return Work(priced(amounts[0], rates), Kind(size.form, x.dtype, path), amounts[1:])


def _kernels(data: DType, weights: DType, size: _Matrices) -> tuple[str, tuple[_Tile, ...]]:
    if weights is DType.UINT8:
        return "", _UNSIGNED
    if not weights.is_float:
        is_dense = data.is_float and size.form == "dense"
        return "hybrid" * data.is_float, _HYBRID_DENSE if is_dense else _SIGNED
    on_x86 = _NARROW_ON_X86 if size.channels <= 8 else _FLOAT[0]
    # A dense layer takes the narrow kernel to save as little as 1% of padding, slower though it is.
    spare = -size.channels % _FLOAT[1].channels
    is_ragged = size.form == "dense" and spare > 1 and spare * 100 > size.channels
    if is_ragged or (size.channels < _FLOAT[1].channels and size.form != "batched"):
        return "narrow", (on_x86, _NARROW_ON_ARM, _NARROW_ON_ARM, _NARROW_ON_ARM)
    return "", (on_x86, *_FLOAT[1:])


def _x86_rates(data: DType, weights: DType, size: _Matrices) -> tuple[float, ...]:
    """For a row, an output, a tap of one and a step."""
    # Each group strides through the whole input.
    slowdown = 2 if size.form == "windowed" and size.many > 1 else 1
    if weights.is_float:
        return 0, _FLOAT_OUTPUT, 0, FLOAT_STEP * slowdown
    taps = size.taps * slowdown
    step = _UNSIGNED_STEP if weights is DType.UINT8 and taps == 1 else _SIGNED_STEP
    per_tap = _QUANTISED_TAP * (taps > 1) * slowdown
    return _ROW_QUANTISATION * data.is_float, _QUANTISED_OUTPUT, per_tap, step * slowdown
