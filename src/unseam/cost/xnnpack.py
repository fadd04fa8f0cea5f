"""The time of XNNPACK's kernels, in nanoseconds on one x86-64 core with AVX2.

The rates are that core's. What decides most rewrites is the structure, which other CPUs share:
a call for each contiguous run, products padded to whole tiles, and the ops that fuse into others.
"""

import math

from unseam.cost.runs import runs
from unseam.cost.work import NS_PER_BYTE, by_op, elements, multiply_adds, traffic
from unseam.ir import DType, Op, Tensor, opset

_CALL = 50  # 25 in a graph so small that its ops stay in the first-level cache
_FUSED = 5  # not 0, so that a shorter graph wins a tie
_RUN = 4
_RUNS = by_op({"PAD": 12, "SOFTMAX": 25})
_RUN_OF_QUANTISED_ARITHMETIC = 10

# Per element, beyond the memory traffic, for float and for quantised data.
_ELEMENTS = by_op(
    {
        "ADD SUB": (0, 0.08),
        "MUL": (0, 0.2),
        "DIV RSQRT SQRT": (0.05, 0.05),
        "AVERAGE_POOL_2D MAX_POOL_2D": (0.04, 0.02),
        "MEAN REDUCE_MAX REDUCE_MIN SUM": (-0.02, 0.03),
        "ELU EXP TANH": (0.2, 0.12),
        "COS GELU LOG LOGISTIC SIN SOFTMAX": (0.33, 0.12),
        "RESIZE_BILINEAR": (0.15, 0.22),
    }
)

# Products. One step is a multiply-add in every lane of one output channel.
_FLOAT_STEP, _SIGNED_STEP, _UNSIGNED_STEP = 0.0205, 0.019, 0.035
_FLOAT_OUTPUT, _QUANTISED_OUTPUT, _QUANTISED_TAP = 0.08, 0.4, 0.1
_FLOAT_TILE = (6, 16)  # rows, and output channels
_LONE_FLOAT_ROW = 3.5  # it has a kernel of its own, bound by latency
_QUANTISED_LANES = 8  # input channels of one tap, and output channels
_DEPTHWISE_TAPS = (3, 4, 9, 25)  # the kernels that exist; more taps fall to a grouped product
_DEPTHWISE_LANES = 16
_DEPTHWISE_STEPS = {DType.INT8: 0.066, DType.UINT8: 0.082}
_FLOAT_DEPTHWISE_STEP = 0.055
_PACKING = 0.15  # per element of a matrix that is not constant
_ROW_QUANTISATION = 22  # of a float row, for integer weights
_CACHE_BYTES, _NS_PER_UNCACHED_BYTE = 2**23, 0.065

_WINDOWED = opset.names("CONV_2D DEPTHWISE_CONV_2D")
_PRODUCTS = _WINDOWED | opset.names("BATCH_MATMUL FULLY_CONNECTED TRANSPOSE_CONV")
_CLAMPS = opset.names("MAXIMUM MINIMUM RELU RELU6 RELU_N1_TO_1")
_CLAMPING = _CLAMPS | opset.POOLS | (_PRODUCTS - {"BATCH_MATMUL"}) | opset.names("ADD DIV MUL SUB")


def nanoseconds(op: Op) -> float:
    if _is_fused(op):
        return _FUSED
    if op.type in opset.RESHAPES:
        return _CALL / 3 + (0 if _is_in_place(op) else traffic(op) * NS_PER_BYTE)
    if op.type in _PRODUCTS:
        data = sum(t.nbytes for t in op.tensors if t is not op.inputs[1])
        return _CALL + max(_product(op), _streaming(op.inputs[1])) + data * NS_PER_BYTE / 2
    quantised = bool(op.outputs and op.output.quantization)
    per_run = _RUNS.get(op.type, _RUN)
    if quantised and op.type in opset.BINARY:
        per_run = _RUN_OF_QUANTISED_ARITHMETIC
    per_element = _ELEMENTS.get(op.type, (0, 0))[quantised]
    calls = len(op.inputs) if op.type == "CONCATENATION" else len(op.outputs)
    work = runs(op) * per_run + elements(op) * per_element + multiply_adds(op) * _FLOAT_STEP
    return _CALL * max(calls, 1) + work + traffic(op) * NS_PER_BYTE


def _streaming(weights: Tensor) -> float:
    """Each op packs its own copy, so the steps of an unrolled loop can outgrow the cache."""
    readers = len(weights.consumers)
    uncached = readers > 1 and readers * weights.nbytes > _CACHE_BYTES
    return weights.nbytes * _NS_PER_UNCACHED_BYTE * uncached


def _sole_reader(tensor: Tensor) -> Op | None:
    reader = next(iter(tensor.consumers)) if len(tensor.consumers) == 1 else None
    return reader if reader and not (reader.graph and tensor in reader.graph.outputs) else None


def _is_fused(op: Op) -> bool:
    """Whether XNNPACK folds the op into its neighbour as it loads the model."""
    if op.type in opset.UNARY and _is_between_conversions(op):
        return True  # the three become one look-up table
    if op.type in _CLAMPS:
        x = op.inputs[0]
        by_scalar = all(limit.size == 1 and limit.is_constant for limit in op.inputs[1:])
        return bool(by_scalar and x.producer and x.producer.type in _CLAMPING and _sole_reader(x))
    if op.type == "PAD" and (reader := _sole_reader(op.output)) and reader.type in _WINDOWED:
        is_spatial = op.inputs[0].shape[::3] == op.output.shape[::3]
        return is_spatial and reader.options["padding"] == "VALID"
    if op.type == "SQUARE" or (op.type == "MUL" and op.inputs[0] is op.inputs[1]):
        return (reader := _sole_reader(op.output)) is not None and reader.type in ("MEAN", "SUM")
    return False


def _is_between_conversions(op: Op) -> bool:
    before, after = op.inputs[0].producer, _sole_reader(op.output)
    is_wrapped = before and after and (before.type, after.type) == ("DEQUANTIZE", "QUANTIZE")
    return bool(is_wrapped and _sole_reader(op.inputs[0]))


def _is_in_place(op: Op) -> bool:
    x = op.inputs[0]
    return bool(x.producer and _sole_reader(x) and _sole_reader(op.output))


def _whole_tiles(count: int, tile: int) -> int:
    return -(-count // tile) * tile


def _product(op: Op) -> float:
    x, weights, y = op.inputs[2 if op.type == "TRANSPOSE_CONV" else 0], op.inputs[1], op.output
    channels = y.shape[-1]
    if op.type == "BATCH_MATMUL":
        rows, depth = y.shape[-2], multiply_adds(op) // y.size
        each = _matrix(x, weights, rows, 1, depth, channels)
        return each * math.prod(y.shape[:-2]) + weights.size * _PACKING * (not weights.is_constant)
    rows, taps = y.size // channels, math.prod(weights.shape[1:-1])
    if (
        op.type == "TRANSPOSE_CONV"
        and (phases := op.options["stride_h"] * op.options["stride_w"]) > 1
    ):
        # It works one pixel at a time.
        return rows * _matrix(x, weights, 1, taps / phases, x.shape[-1], channels)
    depth = 1 if op.type == "DEPTHWISE_CONV_2D" else weights.shape[-1]
    groups = x.shape[-1] // depth if op.type in _WINDOWED else 1
    if depth == 1 and channels == groups and taps <= _DEPTHWISE_TAPS[-1]:
        steps = next(size for size in _DEPTHWISE_TAPS if size >= taps)
        rate = _DEPTHWISE_STEPS.get(x.dtype, _FLOAT_DEPTHWISE_STEP)
        return rows * _whole_tiles(channels, _DEPTHWISE_LANES) * steps * rate
    if groups > 1:
        taps *= 2  # each group strides through the whole input
    return groups * _matrix(x, weights, rows, taps, depth, channels // groups)


def _matrix(x: Tensor, weights: Tensor, rows: int, taps: float, depth: int, channels: int) -> float:
    if weights.dtype.is_float:
        tall = _LONE_FLOAT_ROW if rows == 1 else _whole_tiles(rows, _FLOAT_TILE[0])
        wide = _whole_tiles(channels, _FLOAT_TILE[1]) if channels > 8 else 10
        return tall * wide * (taps * depth * _FLOAT_STEP + _FLOAT_OUTPUT)
    step = _UNSIGNED_STEP if weights.dtype is DType.UINT8 and taps == 1 else _SIGNED_STEP
    per_tap = _whole_tiles(depth, _QUANTISED_LANES) * step + _QUANTISED_TAP * (taps > 1)
    outputs = rows * _whole_tiles(channels, _QUANTISED_LANES)
    quantising = rows * _ROW_QUANTISATION if x.dtype.is_float else 0
    return outputs * (taps * per_tap + _QUANTISED_OUTPUT) + quantising
