"""Which rules apply to which ops, on each chip."""

from unseam.ir import DType, opset
from unseam.ir.opset import LAYERS, RESHAPES, RESIZES
from unseam.targets import common
from unseam.targets.ethos import axes, layers, loading, tensors
from unseam.targets.rule import Check

_U55_OPS = LAYERS | opset.names(
    """ABS ADD ARG_MAX AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION ELU EXP EXPAND_DIMS GELU
    HARD_SWISH LEAKY_RELU LOG LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG PACK PAD
    PADV2 PRELU QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RESHAPE
    RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RSQRT SLICE SOFTMAX SPLIT SPLIT_V
    SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH TILE TRANSPOSE
    UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK"""
)
_VARIABLES = opset.names("ASSIGN_VARIABLE READ_VARIABLE VAR_HANDLE")
_U85_OPS = (_U55_OPS | opset.COMPARISONS | _VARIABLES) | opset.names(
    """CAST DIV GATHER LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY SCATTER_ND SELECT
    SELECT_V2"""
)
_U55_INT32_OPS = RESHAPES | opset.names(
    "ADD BATCH_MATMUL FULLY_CONNECTED MIRROR_PAD MUL NEG SUB SUM TRANSPOSE"
)
_NEED_NO_SCALE = _VARIABLES | opset.names(
    """ARG_MAX EXPAND_DIMS GATHER MIRROR_PAD PAD PADV2 QUANTIZE REDUCE_ALL REDUCE_ANY SCATTER_ND
    SELECT SELECT_V2 TRANSPOSE"""
)
_IGNORE_ZERO_POINTS = RESIZES | opset.names("AVERAGE_POOL_2D DIV UNIDIRECTIONAL_SEQUENCE_LSTM")

_BYTES = frozenset({DType.INT8, DType.UINT8})
_SIGNED = frozenset({DType.INT8, DType.INT16})
_NARROW = _BYTES | _SIGNED
_WIDE = frozenset({DType.INT32, DType.INT64})
_MOST_WEIGHT_SUM = 127 * 2**16


def _shared(supported: frozenset[str], weight_sum_for_int16: int) -> list[Check]:
    constant = common.constant_operand.on
    return [
        common.unsupported_op.on(supported=supported),
        common.custom_op.on("CUSTOM"),
        common.flex_op.on("CUSTOM"),
        tensors.feature_map_type.on("ELU", allowed={DType.INT8}),
        tensors.feature_map_type.on("GELU", allowed=_BYTES),
        tensors.feature_map_type.on("LOG RSQRT", allowed=_SIGNED),
        tensors.feature_map_type.on("MEAN", allowed=_NARROW),
        tensors.missing_quantization.on(supported - _NEED_NO_SCALE),
        tensors.per_axis_quantization.on(supported - LAYERS),
        tensors.matching_quantization.on("MAXIMUM MINIMUM"),
        tensors.shapeless.on(supported - _VARIABLES),
        tensors.dynamic_dimension.on(supported),
        constant(LAYERS - {"TRANSPOSE_CONV"}, inputs={2: "bias"}),
        constant("TRANSPOSE_CONV", inputs={3: "bias"}),
        constant("MIRROR_PAD PADV2", inputs={1: "padding", 2: "value"}),
        constant("SLICE STRIDED_SLICE", inputs={1: "start", 2: "end", 3: "stride"}),
        constant("TRANSPOSE", inputs={1: "permutation"}),
        layers.weight_types.on(LAYERS),
        layers.weight_sum.on(LAYERS, limit=_MOST_WEIGHT_SUM, limit_for_int16=weight_sum_for_int16),
        layers.pool_window.on("AVERAGE_POOL_2D MAX_POOL_2D"),
        layers.transposed_shape.on("TRANSPOSE_CONV"),
        layers.softmax_rows.on("SOFTMAX"),
        layers.lstm_variant.on("UNIDIRECTIONAL_SEQUENCE_LSTM"),
        axes.mean_shape.on("MEAN"),
        axes.slice_stride.on("STRIDED_SLICE"),
        loading.fatal_type.on("ARG_MAX HARD_SWISH", allowed=_BYTES),
        loading.fatal_type.on("UNIDIRECTIONAL_SEQUENCE_LSTM", allowed=_SIGNED),
        loading.fatal_type.on("TRANSPOSE", allowed={DType.INT32}, position=1),
        loading.unreadable_constant.on(),
        loading.not_lowered.on("CAST MEAN PRELU QUANTIZE SQUARED_DIFFERENCE TILE TRANSPOSE_CONV"),
        loading.fatal_operand.on(opset.REDUCTIONS, inputs={1: "list of axes"}),
        loading.fatal_operand.on("PAD", inputs={1: "padding"}),
        loading.fatal_operand.on("SPLIT", inputs={0: "axis"}),
        loading.fatal_operand.on("SPLIT_V", inputs={1: "list of sizes"}),
        loading.inconsistent_op.on(
            RESHAPES | opset.names("DEPTHWISE_CONV_2D SOFTMAX SPLIT UNIDIRECTIONAL_SEQUENCE_LSTM")
        ),
    ]


U55_CHECKS = [
    *_shared(_U55_OPS, _MOST_WEIGHT_SUM),
    tensors.feature_map_type.on(_U55_OPS - _U55_INT32_OPS - {"ARG_MAX"}, allowed=_NARROW),
    tensors.feature_map_type.on(_U55_INT32_OPS, allowed=_NARROW | {DType.INT32}),
    tensors.feature_map_type.on("ARG_MAX", allowed=_NARROW | _WIDE),
    tensors.zero_point.on(_U55_OPS - _IGNORE_ZERO_POINTS, symmetric={DType.INT32}),
    layers.long_stride.on("AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D"),
    layers.transposed_stride.on("TRANSPOSE_CONV"),
    layers.computed_product.on("BATCH_MATMUL FULLY_CONNECTED"),
    axes.arg_max_axis.on("ARG_MAX"),
    axes.transpose_shape.on("TRANSPOSE"),
    axes.reversal.on("REVERSE_V2"),
    axes.resize_by_doubling.on(RESIZES),
    tensors.clamped_int32.on("ADD MUL SUB"),
    loading.boolean_interface.on(),
    loading.not_lowered.on("CONV_2D DEPTHWISE_CONV_2D RESIZE_NEAREST_NEIGHBOR"),
]

U85_CHECKS = [
    *_shared(_U85_OPS, 127 * 2**24),
    tensors.feature_map_type.on(_U85_OPS - {"VAR_HANDLE"}, allowed=_NARROW | _WIDE | {DType.BOOL}),
    tensors.zero_point.on(
        _U85_OPS - _IGNORE_ZERO_POINTS - _VARIABLES, symmetric=_WIDE | {DType.INT16}
    ),
    common.constant_operand.on("SCATTER_ND", inputs={0: "list of indexes", 2: "shape"}),
    loading.wide_arithmetic.on(
        opset.BINARY | opset.names("NEG REDUCE_MAX REDUCE_MIN SELECT SELECT_V2")
    ),
    axes.gather_axis.on("GATHER"),
    axes.scatter_indexes.on("SCATTER_ND"),
    axes.resize_by_powers.on(RESIZES),
]
