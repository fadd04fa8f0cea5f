"""The work of XNNPACK's kernels. The rates here are nanoseconds on one x86-64 core with AVX2.

What decides most rewrites is the structure, which all cores share: a call for each contiguous run,
products padded to whole tiles, and the ops that fuse into others.
"""

from unseam.cost.arm import Kind, Work
from unseam.cost.products import FLOAT_STEP, product
from unseam.cost.runs import loops
from unseam.cost.work import NS_PER_BYTE, by_op, multiply_adds
from unseam.ir import DType, Op, Tensor, opset
from unseam.ir.values import stored_source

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

_CACHE_BYTES, _NS_PER_UNCACHED_BYTE = 2**23, 0.065
_OWN_CACHE_BYTES = 2**20  # of one core

_WINDOWED = opset.names("CONV_2D DEPTHWISE_CONV_2D")
_PRODUCTS = _WINDOWED | opset.names("BATCH_MATMUL FULLY_CONNECTED TRANSPOSE_CONV")
_CLAMPS = opset.names("MAXIMUM MINIMUM RELU RELU6 RELU_N1_TO_1")
_CLAMPING = _CLAMPS | opset.POOLS | (_PRODUCTS - {"BATCH_MATMUL"}) | opset.names("ADD DIV MUL SUB")


def work(op: Op) -> Work:
    if _is_fused(op):
        return Work(_FUSED)
    if op.type in _PRODUCTS:
        arithmetic = product(op)
        bound = max(arithmetic.x86_nanoseconds, _streaming(op.inputs[1]))
        data = sum(t.nbytes for t in op.tensors if t is not op.inputs[1])
        busy = _CALL + bound + data * NS_PER_BYTE / 2
        return arithmetic._replace(x86_nanoseconds=busy, waiting=_repacking(op))
    path, counts = loops(op)
    kind = Kind(op.type, op.data.dtype, path) if op.inputs else None
    if _is_between_conversions(op):  # the three become one look-up table, as TANH is
        return Work(_FUSED, Kind("TANH", DType.INT8) if _is_table(op) else kind, [counts])
    if op.type in opset.RESHAPES:
        if _is_in_place(op):
            return Work(_CALL / 3)
        return Work(_CALL / 3 + counts.bytes * NS_PER_BYTE, kind, [counts])
    quantised = bool(op.outputs and op.output.quantization)
    per_run = _RUNS.get(op.type, _RUN)
    if quantised and op.type in opset.BINARY:
        per_run = _RUN_OF_QUANTISED_ARITHMETIC
    per_element = _ELEMENTS.get(op.type, (0, 0))[quantised]
    calls = len(op.inputs) if op.type == "CONCATENATION" else len(op.outputs)
    inside = counts.runs * per_run + counts.elements * per_element + multiply_adds(op) * FLOAT_STEP
    nanoseconds = _CALL * max(calls, 1) + inside + counts.bytes * NS_PER_BYTE
    # On x86, the two conversions stand for the table's time.
    return Work(nanoseconds, kind, [() if _is_end_of_table(op) else counts])


def _streaming(weights: Tensor) -> float:
    """Each op packs its own copy, so the steps of an unrolled loop can outgrow the cache."""
    readers = len(weights.consumers)
    uncached = readers > 1 and readers * weights.nbytes > _CACHE_BYTES
    return weights.nbytes * _NS_PER_UNCACHED_BYTE * uncached


def _repacking(op: Op) -> float:
    """A computed right side is copied whole before it is read, so a large copy leaves the cache."""
    right = op.inputs[1]
    spills = op.type == "BATCH_MATMUL" and right.nbytes > _OWN_CACHE_BYTES
    return right.nbytes * _NS_PER_UNCACHED_BYTE * (spills and not stored_source(right))


def _sole_reader(tensor: Tensor) -> Op | None:
    reader = next(iter(tensor.consumers)) if len(tensor.consumers) == 1 else None
    return reader if reader and not (reader.graph and tensor in reader.graph.outputs) else None


def _is_fused(op: Op) -> bool:
    """Whether XNNPACK folds the op into its neighbour as it loads the model."""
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
    if op.type not in opset.UNARY:
        return False
    before, after = op.inputs[0].producer, _sole_reader(op.output)
    is_wrapped = before and after and (before.type, after.type) == ("DEQUANTIZE", "QUANTIZE")
    return bool(is_wrapped and _sole_reader(op.inputs[0]))


def _is_table(op: Op | None) -> bool:
    if op is None or not _is_between_conversions(op):
        return False
    conversions = op.inputs[0].producer, *op.output.consumers
    return all(any(t.dtype.bits == 8 for t in each.tensors) for each in conversions if each)


def _is_end_of_table(op: Op) -> bool:
    if op.type == "DEQUANTIZE":
        return _is_table(_sole_reader(op.output))
    return op.type == "QUANTIZE" and _is_table(op.inputs[0].producer)


def _is_in_place(op: Op) -> bool:
    x = op.inputs[0]
    return bool(x.producer and _sole_reader(x) and _sole_reader(op.output))
