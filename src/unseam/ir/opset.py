"""What is known about each builtin op: its options, its operand count and its family."""

from functools import cache
from typing import Any

from unseam.ir.dtypes import DType
from unseam.ir.schema import ENUM_NAMES, ENUMS, FIELDS


def names(words: str) -> frozenset[str]:
    """A set of builtin op types from their names. A misspelt one fails at import."""
    found = frozenset(words.split())
    if unknown := found - ENUMS["BuiltinOperator"].keys():
        raise ValueError(f"not builtin ops: {sorted(unknown)}")
    return found


BUILTINS = frozenset(ENUMS["BuiltinOperator"])
UNARY = names(
    """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG RELU RELU6
    RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH"""
)
COMPARISONS = names("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL")
BINARY = COMPARISONS | names(
    """ADD ATAN2 BITWISE_XOR DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL POW
    PRELU RIGHT_SHIFT SQUARED_DIFFERENCE SUB"""
)
CONVERSIONS = names("CAST DEQUANTIZE QUANTIZE")
ELEMENTWISE = UNARY | BINARY | CONVERSIONS | names("SELECT_V2")
REDUCTIONS = names("MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM")
RESHAPES = names("EXPAND_DIMS RESHAPE SQUEEZE")
POOLS = names("AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D")
PRODUCTS = names(
    """BATCH_MATMUL CONV_2D CONV_3D CONV_3D_TRANSPOSE DEPTHWISE_CONV_2D FULLY_CONNECTED
    TRANSPOSE_CONV"""
)
SELECTIONS = RESHAPES | names(
    """ABS BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE DILATE DYNAMIC_UPDATE_SLICE
    EMBEDDING_LOOKUP FILL GATHER GATHER_ND MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MAX_POOL_2D MINIMUM
    MIRROR_PAD NEG ONE_HOT PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1
    RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND
    SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK
    ZEROS_LIKE"""
)
"""Ops that never round: but for its sign, each element of a result is an operand's, or a bound."""

RECURRENT = names(
    """BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN LSTM RNN SVDF
    UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN"""
)
RANDOM = names("MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM")

_LEAST_INPUTS = {
    0: names("CALL_ONCE HASHTABLE VAR_HANDLE STABLEHLO_IOTA STABLEHLO_COMPOSITE CUSTOM WHILE"),
    2: BINARY
    | REDUCTIONS
    | names(
        """ARG_MAX ARG_MIN ASSIGN_VARIABLE BATCH_MATMUL BROADCAST_ARGS BROADCAST_TO CONV_2D CONV_3D
        CUMSUM DEPTHWISE_CONV_2D EMBEDDING_LOOKUP EXPAND_DIMS FILL FULLY_CONNECTED GATHER GATHER_ND
        MIRROR_PAD PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2
        SEGMENT_SUM SPLIT TILE TOPK_V2 TRANSPOSE"""
    ),
    3: names(
        """BATCH_TO_SPACE_ND CONV_3D_TRANSPOSE DYNAMIC_UPDATE_SLICE RANGE SCATTER_ND SELECT
        SELECT_V2 SLICE SPACE_TO_BATCH_ND SPLIT_V TRANSPOSE_CONV UNSORTED_SEGMENT_MAX
        UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM"""
    ),
    4: names("ONE_HOT SPARSE_TO_DENSE STRIDED_SLICE"),
}
_WITHOUT_OUTPUTS = names("ASSIGN_VARIABLE CALL_ONCE CUSTOM HASHTABLE_IMPORT IF STABLEHLO_COMPOSITE")


@cache
def least_operands(op_type: str) -> tuple[int, int]:
    """How many leading inputs, and how many outputs, an op cannot do without."""
    if op_type not in BUILTINS:
        return 0, 0
    inputs = next((count for count, types in _LEAST_INPUTS.items() if op_type in types), 1)
    return inputs, int(op_type not in _WITHOUT_OUTPUTS)


# Most tables are named after their op.
_IRREGULAR_TABLES = {
    "Pool2DOptions": POOLS,
    "ReducerOptions": REDUCTIONS,
    "RandomOptions": RANDOM,
    "MaximumMinimumOptions": names("MAXIMUM MINIMUM"),
    "L2NormOptions": names("L2_NORMALIZATION"),
    "SequenceRNNOptions": names("UNIDIRECTIONAL_SEQUENCE_RNN"),
    "Conv3DOptions": names("CONV_3D_TRANSPOSE"),
}
_TABLES_BY_OP = {table.upper().removesuffix("OPTIONS"): table for table in FIELDS}
_OPTION_ENUMS = {
    "padding": "Padding",
    "fused_activation_function": "ActivationFunctionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "combiner": "CombinerType",
    "type": "LSHProjectionType",
}
_TYPE_OPTIONS = {"in_data_type", "out_data_type", "output_type", "out_type", "idx_out_type"}
_TYPE_OPTIONS |= {"quantized_bias_type", "key_dtype", "value_dtype"}


@cache
def options_table(op_type: str) -> str | None:
    for table, types in _IRREGULAR_TABLES.items():
        if op_type in types:
            return table
    return _TABLES_BY_OP.get(op_type.replace("_", ""))


@cache
def subgraph_options(table: str | None) -> list[str]:
    """The options of a table that refer to subgraphs."""
    return [name for name in default_options(table) if "subgraph" in name or "computations" in name]


def option_from_file(name: str, value: Any) -> Any:
    """Enums are held by name ("SAME", "RELU") and element types as `DType`."""
    if type(value) is not int:
        return value
    if name in _OPTION_ENUMS:
        return ENUM_NAMES[_OPTION_ENUMS[name]].get(value, value)
    return DType(value) if name in _TYPE_OPTIONS and value in ENUM_NAMES["TensorType"] else value


def option_to_file(name: str, value: Any) -> Any:
    if name in _OPTION_ENUMS and isinstance(value, str):
        return ENUMS[_OPTION_ENUMS[name]][value]
    return value


@cache
def default_options(table: str | None) -> dict[str, Any]:
    """Every option of a table at its default. Shared: copy it before changing it."""
    fields = FIELDS[table] if table else ()
    return {field.name: option_from_file(field.name, field.default) for field in fields}
