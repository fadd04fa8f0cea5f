"""The version that an op needs, as LiteRT's converter assigns it (`op_version.cc`).

A version is the highest that any feature in use calls for. Delegates refuse versions that they do
not know, so a rewrite must never carry an old version over to a changed op.
"""

from collections.abc import Callable

from unseam.ir.dtypes import DType
from unseam.ir.graph import Op
from unseam.ir.opset import names
from unseam.ir.tensor import Tensor

F32, F16, BF16, BOOL = DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16, DType.BOOL
I2, I4, I8, I16 = DType.INT2, DType.INT4, DType.INT8, DType.INT16
I32, I64, STRING = DType.INT32, DType.INT64, DType.STRING
U4, U8, U32 = DType.UINT4, DType.UINT8, DType.UINT32

# Versions that the type of the data operand decides.
_BY_TYPE: dict[str, dict[DType, int]] = {
    op_type: versions
    for words, versions in {
        """ARG_MAX ARG_MIN""": {I8: 2, BOOL: 3},
        """DEPTH_TO_SPACE GREATER L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX SELECT SPACE_TO_DEPTH
        SPLIT_V SQUARED_DIFFERENCE SUM""": {I8: 2},
        """AVERAGE_POOL_2D GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD REDUCE_MAX
        REDUCE_MIN RELU6 RSQRT TANH TOPK_V2""": {I8: 2, I16: 3},
        """BATCH_TO_SPACE_ND MAXIMUM MINIMUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
        SPACE_TO_BATCH_ND""": {I8: 2, I16: 4},
        "EXP FLOOR_MOD LOG REDUCE_PROD SQRT": {I8: 2, I16: 2},
        "COS SIN": {F16: 2},
        "PAD PADV2": {I8: 2, I16: 3, BOOL: 5},
        "ABS": {I8: 2, U8: 2, I16: 3, I32: 5},
        "ADD": {I8: 2, I64: 4, F16: 6},
        "BATCH_MATMUL": {I8: 2, I16: 3},
        "BROADCAST_TO": {I8: 3, I16: 3},
        "CONCATENATION": {I8: 2, I16: 3, U32: 4, I4: 5, F16: 6},
        "DEQUANTIZE": {I8: 2, I16: 3, F16: 3, I4: 6, I2: 7, U4: 8},
        "DYNAMIC_UPDATE_SLICE": {F16: 3, I16: 4, I4: 5, BF16: 6},
        "EMBEDDING_LOOKUP": {I4: 4, I2: 5},
        "EQUAL": {I8: 2, STRING: 3, I16: 5},
        "FILL": {BOOL: 2, STRING: 2, I8: 3, I16: 3, F16: 4},
        "FLOOR_DIV": {F32: 2, I8: 3, I16: 3},
        "GATHER": {I8: 2, BOOL: 3, I16: 4, I4: 7},
        "GATHER_ND": {STRING: 2, I16: 3, BOOL: 5},
        "GELU": {I8: 2, U8: 2, F16: 3},
        "LEAKY_RELU": {I16: 2},
        "MUL": {I8: 2, I16: 4, I64: 5, DType.COMPLEX64: 6, U32: 7, F16: 8},
        "NOT_EQUAL": {I8: 2, STRING: 3, I16: 4},
        "PACK": {I8: 2, I16: 3, U32: 4},
        "RANGE": {I64: 2},
        "RELU": {I8: 2, U8: 2, I16: 3},
        "REVERSE_V2": {BOOL: 2, I8: 3},
        "SIGN": {I32: 2},
        "SLICE": {I8: 2, STRING: 3, I16: 4, U32: 6, I4: 7, F16: 8},
        "SOFTMAX": {I8: 2, I16: 3, F16: 4},
        "SPARSE_TO_DENSE": {I64: 2, I8: 3, U8: 3},
        "SPLIT": {I8: 2, I32: 3, I16: 4},
        "SQUEEZE": {STRING: 2},
        "STRIDED_SLICE": {I8: 2, BOOL: 3, STRING: 5, U32: 7},
        "SUB": {I8: 2, I64: 4},
        "SVDF": {I8: 3},
        "TILE": {STRING: 2, I8: 3},
        "TRANSPOSE": {I8: 2, BOOL: 3, I16: 5, I4: 7, BF16: 8, F16: 9},
        "TRANSPOSE_CONV": {I8: 2},
        "UNPACK": {I8: 2, U8: 2, BOOL: 3, I16: 4, F16: 5, BF16: 5},
    }.items()
    for op_type in names(words)
}
_FLOAT8 = {"BROADCAST_TO": 4, "CAST": 9, "CONCATENATION": 7, "DEQUANTIZE": 9, "FILL": 5}
_FLOAT8 |= {"GATHER": 8, "GATHER_ND": 6, "PACK": 5, "PAD": 6, "PADV2": 6, "REVERSE_V2": 4}
_FLOAT8 |= {"SPLIT": 5, "SPLIT_V": 3, "UNPACK": 6}
# Where the converter looks at another operand than the data.
_DECIDING = {"SELECT": "condition", "SPARSE_TO_DENSE": "values", "TRANSPOSE_CONV": "weights"}
_CASTS = {U32: 2, I8: 3, DType.UINT16: 4, DType.FLOAT64: 5, F16: 5, BF16: 7, I2: 8, U4: 8}
_CASTS |= {DType.FLOAT8_E4M3FN: 9, DType.FLOAT8_E5M2: 9}


def _types(op: Op, weights: int = 1) -> tuple[DType, DType]:
    return op.inputs[0].dtype, op.inputs[min(weights, len(op.inputs) - 1)].dtype


def _per_axis(x: Tensor) -> bool:
    return x.quantization is not None and x.quantization.per_axis


def _wide_broadcast(op: Op) -> bool:
    a, b = op.inputs
    return max(a.rank, b.rank) > 4 and a.shape != b.shape


def _plain_int16(op: Op) -> bool:
    return op.inputs[0].dtype is I16 and not op.inputs[0].quantization


def _rescaled_int16(op: Op) -> bool:
    return op.inputs[0].dtype is I16 and not op.options["pot_scale_int16"]


def _amplifies(op: Op) -> bool:
    scales = [t.quantization.scale[0] for t in op.tensors if t.quantization]
    return len(scales) == 3 and bool(scales[0] * scales[1] >= scales[2])


def _bias_type(op: Op) -> bool:
    return op.output.dtype is I16 and bool(op.options["quantized_bias_type"])


def _recurrent(weights: int) -> Callable[[Op], dict[int, bool]]:
    def features(op: Op) -> dict[int, bool]:
        hybrid = _types(op, weights) == (F32, I8)
        return {
            2: hybrid,
            3: hybrid and op.options["asymmetric_quantize_inputs"],
            4: op.options.get("diagonal_recurrent_tensors", False),
            5: _types(op, weights) == (I16, I8),
        }

    return features


def _convolution(op: Op) -> dict[int, bool]:
    x, weights = op.inputs[:2]
    return {
        2: _types(op) == (F32, I8),
        3: _types(op) == (I8, I8),
        4: _types(op) == (I16, I16),
        5: _types(op) == (F32, I8) and _per_axis(op.weights),
        6: x.rank == weights.rank == 4 and x.shape[3] != weights.shape[3],
        7: _types(op) == (I8, I4),
        8: _bias_type(op),
    }


def _depthwise(op: Op) -> dict[int, bool]:
    return {
        2: (op.options["dilation_w_factor"], op.options["dilation_h_factor"]) != (1, 1),
        3: _types(op) == (I8, I8),
        4: _types(op) == (F32, I8),
        5: _types(op) == (I16, I16),
        6: _types(op) == (F32, I8) and _per_axis(op.weights),
        7: _types(op) == (I8, I4),
    }


def _fully_connected(op: Op) -> dict[int, bool]:
    # The converter tests the old features first, so keep_num_dims hides versions 9 and 10.
    plain = len(op.inputs) > 2 and not op.options["keep_num_dims"]
    return {
        2: op.options["weights_format"] != "DEFAULT",
        3: _types(op) == (F32, I8),
        4: _types(op) == (I8, I8),
        5: op.options["keep_num_dims"],
        6: len(op.inputs) == 2,
        7: _types(op) == (I16, I16),
        8: op.weights.sparsity is not None,
        9: plain and _types(op) == (F32, I8) and op.options["asymmetric_quantize_inputs"],
        10: plain and _types(op) == (I8, I4),
        11: _bias_type(op),
        12: _types(op) == (F32, I8) and _per_axis(op.weights),
        13: _types(op) == (I16, I4),
        14: op.weights.dtype is I2,
    }


def _rank(op: Op) -> int:
    return op.inputs[0].rank


# Versions that other features decide.
_BY_FEATURE: dict[str, Callable[[Op], dict[int, bool]]] = {
    "ABS": lambda op: {4: _plain_int16(op)},
    "ADD": lambda op: {3: _rescaled_int16(op), 5: _plain_int16(op)},
    "BATCH_MATMUL": lambda op: {
        4: _types(op) == (F32, I8) and op.options["asymmetric_quantize_inputs"]
    },
    "BATCH_TO_SPACE_ND": lambda op: {3: _rank(op) != 4},
    "BIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(1),
    "BIDIRECTIONAL_SEQUENCE_RNN": _recurrent(1),
    "BROADCAST_TO": lambda op: {2: True},
    "CAST": lambda op: {
        6: (op.inputs[0].dtype, op.output.dtype) == (I4, F32),
        max(_CASTS.get(tensor.dtype, 1) for tensor in op.tensors): True,
    },
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "DEQUANTIZE": lambda op: {5: op.data.dtype is I8 and _per_axis(op.data)},
    "DIV": lambda op: {2: _wide_broadcast(op)},
    "DYNAMIC_UPDATE_SLICE": lambda op: {2: op["begin"].dtype is I64},
    "EMBEDDING_LOOKUP": lambda op: {4: _per_axis(op.weights)},
    "FAKE_QUANT": lambda op: {2: op.options["narrow_range"]},
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": lambda op: {5: op.options["batch_dims"] != 0, 6: op["indices"].dtype is I16},
    "GATHER_ND": lambda op: {4: op["indices"].dtype is I16},
    "LSTM": lambda op: {
        2: op.options["kernel_type"] == "BASIC",
        3: _types(op, 2) == (F32, I8),
        4: _types(op, 2) == (F32, I8) and op.options["asymmetric_quantize_inputs"],
        5: _types(op, 2) == (I16, I8),
    },
    "MAXIMUM": lambda op: {3: _wide_broadcast(op)},
    "MINIMUM": lambda op: {3: _wide_broadcast(op)},
    "MUL": lambda op: {3: _amplifies(op), 7: _plain_int16(op)},
    "PAD": lambda op: {4: _rank(op) > 4},
    "PADV2": lambda op: {4: _rank(op) > 4},
    "QUANTIZE": lambda op: {
        2: op.output.dtype is I16,
        3: bool(op.output.quantization and op.output.quantization.per_axis),
        4: I4 in (op.inputs[0].dtype, op.output.dtype),
        5: U4 in (op.inputs[0].dtype, op.output.dtype),
    },
    "RESIZE_BILINEAR": lambda op: {3: op.options["half_pixel_centers"]},
    "RESIZE_NEAREST_NEIGHBOR": lambda op: {
        3: op.options["half_pixel_centers"] or op.options["align_corners"]
    },
    "RNN": _recurrent(1),
    "SELECT": lambda op: {3: any(t.rank == 5 for t in op.inputs), 4: op.output.dtype is U32},
    "SELECT_V2": lambda op: {2: op.output.dtype is U32},
    "SLICE": lambda op: {5: _rank(op) > 4},
    "SPACE_TO_BATCH_ND": lambda op: {3: _rank(op) != 4},
    "STRIDED_SLICE": lambda op: {
        4: _rank(op) > 4,
        6: bool(op.options["ellipsis_mask"] or op.options["new_axis_mask"]),
        8: op.options["offset"],
    },
    "SUB": lambda op: {3: _wide_broadcast(op), 5: _rescaled_int16(op)},
    "SVDF": lambda op: {
        2: _types(op) == (F32, I8),
        4: _types(op) == (F32, I8) and op.options["asymmetric_quantize_inputs"],
    },
    "TOPK_V2": lambda op: {3: any(tensor.dtype is I16 for tensor in op.tensors)},
    "TRANSPOSE": lambda op: {4: _rank(op) > 4, 6: _rank(op) > 5, 8: _rank(op) > 6},
    "TRANSPOSE_CONV": lambda op: {3: bool(op.bias), 4: op.activation != "NONE", 5: _bias_type(op)},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _recurrent(2),
    "UNIDIRECTIONAL_SEQUENCE_RNN": _recurrent(1),
    "WHERE": lambda op: {2: op.inputs[0].dtype is not BOOL},
}


def newest_known_version(op: Op) -> int:
    """The highest version that any feature listed here gives an op of this type."""
    features = _BY_FEATURE[op.type](op) if op.type in _BY_FEATURE else {}
    return max(1, *_BY_TYPE.get(op.type, {}).values(), _FLOAT8.get(op.type, 1), *features)


def required_version(op: Op) -> int:
    if not op.inputs:
        return 1
    dtype = op[_DECIDING.get(op.type, "data")].dtype
    version = _BY_TYPE.get(op.type, {}).get(dtype, 1)
    if dtype in (DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2):
        version = _FLOAT8.get(op.type, 1)
    features = _BY_FEATURE[op.type](op) if op.type in _BY_FEATURE else {}
    return max([version, *(needed for needed, used in features.items() if used)])
