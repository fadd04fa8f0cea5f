"""The ops that OpenVINO does not read, or computes differently from LiteRT.

All of it is measured, on OpenVINO 2026.5: `python -m conformance.openvino` does that again.
"""

from collections.abc import Callable, Iterator

from unseam.ir import ABSENT, DType, Graph, Op, Tensor, opset
from unseam.ir.graph import called_graphs
from unseam.ir.index_ranges import index_range
from unseam.ir.ranges import Interval, value_range, within

_MOVES = opset.RESHAPES | opset.names(
    """BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DENSIFY DEPTH_TO_SPACE EMBEDDING_LOOKUP FILL
    GATHER GATHER_ND MIRROR_PAD PACK PAD PADV2 RANK REVERSE_SEQUENCE REVERSE_V2 SELECT SELECT_V2
    SHAPE SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V STRIDED_SLICE TILE TRANSPOSE UNPACK
    ZEROS_LIKE"""
)
_WEIGHTED = opset.LAYERS | {"BATCH_MATMUL"}
_OTHERS = opset.names(
    """ABS ADD ADD_N ARG_MAX ARG_MIN AVERAGE_POOL_2D BROADCAST_ARGS CEIL CONV_3D COS CUMSUM DIV ELU
    EXP FLOOR FLOOR_DIV FLOOR_MOD GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG LOGICAL_AND
    LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX MATRIX_DIAG MAXIMUM MAX_POOL_2D MINIMUM MUL NEG
    ONE_HOT POW PRELU RANGE RELU RELU6 RELU_0_TO_1 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR ROUND
    RSQRT SCATTER_ND SEGMENT_SUM SIGN SIN SOFTMAX SQRT SQUARE SQUARED_DIFFERENCE STABLEHLO_COMPOSITE
    SUB TANH TOPK_V2 UNIQUE WHERE WHILE"""
)
_READ = _MOVES | _WEIGHTED | _OTHERS | opset.COMPARISONS | opset.CONVERSIONS | opset.REDUCTIONS

_SMALL_INTEGERS = (DType.INT8, DType.UINT8, DType.INT16)
_TYPES = (DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL, *_SMALL_INTEGERS)
_STORED_TYPES = (*_TYPES, DType.FLOAT16, DType.INT4)

_INT32: Interval = DType.INT32.limits
_EXACT_IN_FLOAT32: Interval = (1 - 2**24, 2**24 - 1)
_KEEPS_INT32 = (
    _MOVES
    | opset.CONVERSIONS
    | opset.names(
        """ABS ADD ADD_N BROADCAST_ARGS CUMSUM MAXIMUM MINIMUM MUL NEG ONE_HOT RANGE SIGN
        STABLEHLO_COMPOSITE SUB TOPK_V2 WHERE WHILE"""
    )
)
_WRONG_IF_QUANTISED = opset.COMPARISONS | opset.names(
    "MATRIX_DIAG REDUCE_MAX REDUCE_MIN RELU_0_TO_1 SPACE_TO_BATCH_ND"
)
_MUST_BE_STORED = {
    **dict.fromkeys(opset.REDUCTIONS | opset.ARG_EXTREMES | {"EXPAND_DIMS", "REVERSE_V2"}, "axis"),
    "PADV2": "value",
    "TRANSPOSE_CONV": "shape",
}


def refusals(graph: Graph) -> dict[int, str]:
    reasons = {index: _refusal(op) for index, op in enumerate(graph.ops)}
    return {index: reason for index, reason in reasons.items() if reason}


def _refusal(op: Op) -> str | None:
    if reason := _own_refusal(op):
        return reason
    for graph in called_graphs(op.subgraphs):
        for inner in graph.ops:
            if reason := _own_refusal(inner):
                return f"{inner.label} inside it: {reason}"
    return None


def _own_refusal(op: Op) -> str | None:
    if op.type not in _READ:
        return "OpenVINO does not read this op"
    return next((reason for check in _CHECKS for reason in check(op)), None)


def _types(op: Op) -> Iterator[str]:
    for tensor in op.tensors:
        is_stored = tensor.is_constant or op.type == "DENSIFY" or _is_densified(tensor)
        if tensor.dtype not in (_STORED_TYPES if is_stored else _TYPES):
            yield f"OpenVINO does not compute in {tensor.dtype}"
        if tensor.dtype is DType.INT4 and tensor.rank > 3:
            yield "OpenVINO does not read int4 of rank 4"
        if tensor.is_variable:
            yield "OpenVINO does not keep variables"
        if tensor.quantization and tensor.quantization.scheme:
            yield "OpenVINO reads only affine quantisation"


def _is_densified(tensor: Tensor) -> bool:
    return tensor.producer is not None and tensor.producer.type == "DENSIFY"


def _integers(op: Op) -> Iterator[str]:
    plain = [t for t in op.tensors if t.dtype.is_integer and not t.quantization]
    if any(t.dtype is DType.INT64 and not _fits(t, _INT32) for t in plain):
        yield "OpenVINO cuts int64 to 32 bits"
    if op.type not in _MOVES | {"CAST"} and any(t.dtype in _SMALL_INTEGERS for t in plain):
        yield "OpenVINO saturates small integers where LiteRT wraps them"
    if op.type in ("DIV", "MEAN") and op.inputs[0] in plain:
        yield "OpenVINO rounds a quotient of integers differently"
    if op.type not in _KEEPS_INT32:
        exact = [_fits(t, _EXACT_IN_FLOAT32) for t in op.inputs if t in plain]
        # Rounding keeps the order, so one exact side is enough for a comparison.
        if not all(exact) and not (op.type in opset.COMPARISONS and any(exact)):
            yield "OpenVINO takes integers through float32 here, which rounds large ones"


def _fits(tensor: Tensor, limits: Interval) -> bool:
    as_index = index_range(tensor)
    return within(value_range(tensor), limits) or bool(as_index and within(as_index, limits))


def _quantisation(op: Op) -> Iterator[str]:
    quantised = [t for t in op.inputs if t.quantization and t.dtype.is_integer]
    if not quantised:
        return
    if op.output.quantization and op.type != "DENSIFY" and _reads_only_constants(op):
        yield "OpenVINO folds quantised constants wrongly"
    if op.type in _WRONG_IF_QUANTISED:
        yield "OpenVINO gets the quantised form wrong"
    if op.type in ("DIV", "REDUCE_PROD", "RESIZE_BILINEAR") and op.output.dtype is DType.INT16:
        yield "OpenVINO and LiteRT disagree on the int16 form"
    if op.type in _WEIGHTED and op.output.dtype.is_float:
        yield "LiteRT quantises the input at each call, and OpenVINO does not"
    elif op.type in _WEIGHTED and any(t.dtype.bits > 16 and not t.is_constant for t in quantised):
        yield "OpenVINO gets a quantised bias wrong unless it is stored"


def _reads_only_constants(op: Op) -> bool:
    return all(tensor.is_constant for tensor in op.inputs if tensor is not ABSENT)


def _activation(op: Op) -> Iterator[str]:
    if op.activation in ("TANH", "SIGN_BIT"):
        yield f"LiteRT ignores a fused {op.activation}, and OpenVINO applies it"
    if op.type == "TRANSPOSE_CONV" and op.activation != "NONE":
        yield "OpenVINO drops the fused activation"


def _operands(op: Op) -> Iterator[str]:
    if (needed := op.get(_MUST_BE_STORED.get(op.type, ""))) and needed.value is None:
        yield f"OpenVINO needs {needed.name} to be a constant"
    if op.options.get("shrink_axis_mask") and op["begin"].value is None:
        yield "OpenVINO drops an axis wrongly unless the start is a constant"
    if op.type == "PADV2" and op.inputs[-1] is not ABSENT and op.inputs[-1].rank:
        yield "OpenVINO needs the padding value to be a scalar"
    if op.type == "REVERSE_V2" and op["axis"].size > 1:
        yield "OpenVINO reverses only one axis"
    if op.type == "TRANSPOSE" and min(op["permutation"].ints() or [0]) < 0:
        yield "OpenVINO does not read negative axes"
    if op.type == "SQUEEZE" and not op.options.get("squeeze_dims"):
        yield "a SQUEEZE without axes crashes OpenVINO"


def _meaning(op: Op) -> Iterator[str]:
    if op.type == "SCATTER_ND":
        yield "OpenVINO does not add up updates that share an index"
    if op.type == "RESIZE_NEAREST_NEIGHBOR" and not _repeats_pixels(op):
        yield "OpenVINO picks other pixels, except in an enlargement by a whole factor"


def _repeats_pixels(op: Op) -> bool:
    source, result = op.inputs[0], op.output
    if source.rank != 4 or op["size"].value is None or op.options.get("align_corners"):
        return False
    if -1 in (source.signature or ())[1:3]:
        return False
    sizes = zip(source.shape[1:3], result.shape[1:3], strict=False)
    return all(before and after % before == 0 for before, after in sizes)


_CHECKS: list[Callable[[Op], Iterator[str]]] = [
    _types,
    _integers,
    _quantisation,
    _activation,
    _operands,
    _meaning,
]
