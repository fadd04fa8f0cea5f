"""Which rules the GPU accelerator applies to which ops, and with what limits."""

from unseam.ir import DType, opset
from unseam.ir.opset import (
    COMPARISONS,
    LAYERS,
    PADS,
    REDUCTIONS,
    RESIZES,
    SELECTS,
    SLICES,
    names,
)
from unseam.targets import common, policies, prepare
from unseam.targets.gpu import (
    arithmetic,
    composites,
    hazards,
    layers,
    loading,
    movement,
    operands,
)
from unseam.targets.gpu.kinds import BINARY, CUSTOM_OPS, POOLS, RELUS, SUPPORTED, UNARY
from unseam.targets.rule import Check

_NEWEST_VERSION = {
    op_type: version
    for op_types, version in [
        (UNARY | BINARY | RELUS | POOLS | names("SPACE_TO_DEPTH STRIDED_SLICE"), 2),
        (SELECTS | names("CUMSUM ONE_HOT PRELU RESHAPE TOPK_V2"), 1),
        (RESIZES | names("FLOOR_DIV GELU GREATER TRANSPOSE_CONV"), 3),
        (names("LSTM MAXIMUM MINIMUM QUANTIZE SOFTMAX"), 4),
        (PADS | names("ABS"), 5),
        (names("ADD ADD_N CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE"), 6),
        (names("MUL SLICE"), 8),
        (names("TRANSPOSE"), 9),
    ]
    for op_type in op_types
}

_FLOATS = {DType.FLOAT32, DType.FLOAT16}
_SIGNED = {DType.INT8, DType.INT16, DType.INT32}
_INTEGERS = _SIGNED | {DType.UINT8, DType.UINT16, DType.UINT32}
_BOOL, _INT32, _BFLOAT16 = {DType.BOOL}, {DType.INT32}, {DType.BFLOAT16}
_WITH_BFLOAT16 = names(
    """ABS ADD ATAN2 CEIL CONV_2D COS DIV EXP FLOOR LOG LOGISTIC MAXIMUM MINIMUM MUL NEG POW ROUND
    RSQRT SIGN SIN SQRT STABLEHLO_CBRT STABLEHLO_CLAMP SUB TANH"""
)
_WITH_INTEGERS = names(
    """ABS ADD ATAN2 COS DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL NEG REDUCE_MAX REDUCE_MIN
    REDUCE_PROD RIGHT_SHIFT SIGN SIN STABLEHLO_CLAMP STABLEHLO_REMAINDER STABLEHLO_SHIFT_LEFT SUB
    SUM TILE"""
)
_WITH_ANY_TYPE = SELECTS | names(
    """BITCAST CAST CONCATENATION DYNAMIC_UPDATE_SLICE GATHER PACK PAD PADV2 RESHAPE REVERSE_V2
    SLICE STABLEHLO_BROADCAST_IN_DIM STRIDED_SLICE TRANSPOSE"""
)


def _computed_types(op_type: str) -> Check:
    writes = _FLOATS | {DType.INT8, DType.UINT8}
    reads = writes | {DType.BOOL, DType.INT4, DType.INT2}
    both = set()
    if op_type in _WITH_BFLOAT16:
        both |= _BFLOAT16
    if op_type in _WITH_INTEGERS:
        both |= _SIGNED
    if op_type in _WITH_ANY_TYPE:
        both |= _INTEGERS | _BOOL | _BFLOAT16
    if op_type in COMPARISONS:
        reads, writes = reads | _INTEGERS, _BOOL
    elif op_type == "ARG_MAX":
        reads, writes = reads | _INT32, _INT32
    elif op_type == "TOPK_V2":
        writes = writes | _INT32
    elif op_type in ("EMBEDDING_LOOKUP", "ONE_HOT", "STABLEHLO_COMPOSITE"):
        reads = reads | _INT32
    elif op_type in ("LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR", "REDUCE_ALL", "REDUCE_ANY"):
        reads = writes = _BOOL
    elif op_type == "CUMSUM":
        reads = writes = _FLOATS
    return operands.computed_type.on([op_type], reads=reads | both, writes=writes | both)


_FUSED_ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH")
_OWN_WEIGHTS = LAYERS | BINARY | names("BATCH_MATMUL DEQUANTIZE EMBEDDING_LOOKUP PRELU")
_NEEDS_COMPUTED_INPUT = (UNARY | RELUS | POOLS | RESIZES | REDUCTIONS) | names(
    """ARG_MAX BATCH_MATMUL BITCAST CAST CONV_2D DEPTH_TO_SPACE FULLY_CONNECTED HARD_SWISH QUANTIZE
    RESHAPE REVERSE_V2 SLICE SOFTMAX SPACE_TO_DEPTH SPLIT_V TILE TOPK_V2 TRANSPOSE"""
)

_LOADING = [
    common.invalid_model.on(),
    common.unresolved_custom_op.on("CUSTOM", registered=common.STOCK_CUSTOM_OPS | CUSTOM_OPS),
    common.unresolved_flex_op.on("CUSTOM"),
    common.dynamic_shape.on(prepare.SIZED_BY_VALUES),
    common.variable_tensor.on(),
    loading.empty_tensor.on(SUPPORTED),
    loading.flattening_product.on("FULLY_CONNECTED"),
    loading.dequantised_matrix.on("DEQUANTIZE"),
    loading.blockwise_table.on("EMBEDDING_LOOKUP", in_litert_lm=False),
    composites.fused_composite.on("STABLEHLO_COMPOSITE", in_litert_lm=False),
    loading.unknown_to_compiled_model.on("STABLEHLO_CASE STABLEHLO_CBRT STABLEHLO_SHIFT_LEFT"),
    loading.repeated_operand.on(SELECTS | LAYERS | names("BATCH_MATMUL DYNAMIC_UPDATE_SLICE PACK")),
    loading.unreadable_constant.on(BINARY | SELECTS | names("CONCATENATION GATHER PACK PADV2")),
    loading.dropped_slice.on(SLICES),
    loading.negative_axis.on("CUMSUM TRANSPOSE"),
    loading.bytes_as_bytes.on("BITCAST"),
    loading.short_top_k.on("TOPK_V2"),
    loading.batched_slopes.on("PRELU"),
    loading.table_rank.on("EMBEDDING_LOOKUP"),
    loading.batched_condition.on(SELECTS),
    layers.fatal_computed_operand.on(LAYERS - names("TRANSPOSE_CONV")),
    operands.fatal_constant.on(
        "CUMSUM DEPTHWISE_CONV_2D EMBEDDING_LOOKUP ONE_HOT PRELU UNPACK", inputs={0: "input"}
    ),
    operands.fatal_constant.on("SPLIT", inputs={1: "input"}),
    operands.fatal_constant.on("DYNAMIC_UPDATE_SLICE", inputs={0: "input", 1: "update"}),
]

_KERNELS = [
    common.unsupported_op.on(opset.BUILTINS - SUPPORTED, supported=SUPPORTED),
    common.custom_op.on("CUSTOM", supported=CUSTOM_OPS),
    common.flex_op.on("CUSTOM"),
    composites.unknown_composite.on("STABLEHLO_COMPOSITE"),
    *(common.op_version.on([op_type], newest=n) for op_type, n in _NEWEST_VERSION.items()),
    arithmetic.operand_count.on("ADD_N", exactly=2),
    arithmetic.identical_operands.on(BINARY - names("ADD ADD_N MUL")),
    policies.float16_weights_left_behind.on("DEQUANTIZE"),
]

_TYPES = [
    *map(_computed_types, sorted(SUPPORTED)),
    arithmetic.scalar_constant_type.on(BINARY),
    movement.float16_table.on("GATHER"),
    movement.padding_type.on(PADS),
    layers.table_type.on("EMBEDDING_LOOKUP"),
    movement.index_type.on(
        PADS | REDUCTIONS | names("ARG_MAX CUMSUM GATHER REVERSE_V2 TRANSPOSE"), inputs=(1,)
    ),
    movement.index_type.on(SLICES, inputs=(1, 2, 3)),
    movement.index_type.on("DYNAMIC_UPDATE_SLICE", inputs=(2,)),
    operands.per_axis.on(SUPPORTED - _OWN_WEIGHTS),
    operands.per_axis.on(_OWN_WEIGHTS, weights=(0, 1)),
    operands.unquantised_conversion.on("DEQUANTIZE"),
    layers.quantised_weights.on("EMBEDDING_LOOKUP FULLY_CONNECTED"),
]

_SHAPES = [
    common.max_rank.on(limit=4),
    operands.min_rank.on(PADS, limit=3, inputs=[0]),
    operands.min_rank.on("TRANSPOSE", limit=2, inputs=[0]),
    operands.dequantised_vector.on("DEQUANTIZE"),
    arithmetic.computed_scalar.on(BINARY),
    arithmetic.selection_broadcast.on(SELECTS),
    arithmetic.slope_shape.on("PRELU"),
    layers.product_broadcast.on("BATCH_MATMUL"),
    movement.index_rank.on("GATHER"),
]

_CONSTANTS = [
    common.stored(REDUCTIONS | names("ARG_MAX CUMSUM REVERSE_V2"), {1: "axis"}),
    common.stored(PADS, {1: "paddings", 2: "padding value"}),
    common.stored(RESIZES, {1: "size"}),
    common.stored("EMBEDDING_LOOKUP", {1: "table"}),
    common.stored("PRELU", {1: "slopes"}),
    common.stored("RESHAPE", {1: "shape"}),
    common.stored("SLICE", {1: "start", 2: "size"}),
    common.stored("SPLIT_V", {1: "sizes", 2: "axis"}),
    common.stored("STRIDED_SLICE", {1: "start", 2: "end", 3: "strides"}),
    common.stored("TILE", {1: "multiples"}),
    common.stored("TOPK_V2", {1: "count"}),
    common.stored("TRANSPOSE", {1: "permutation"}),
    common.stored("TRANSPOSE_CONV", {3: "bias"}),
    arithmetic.constant_operands.on(BINARY),
    operands.computed_operand.on(_NEEDS_COMPUTED_INPUT, inputs={0: "input"}),
    operands.computed_operand.on("DYNAMIC_UPDATE_SLICE", inputs={2: "start"}),
    operands.computed_count.on(LAYERS - names("CONV_2D FULLY_CONNECTED") | names("GATHER")),
    operands.computed_count.on("CONV_2D FULLY_CONNECTED", least=0),
]

_OPTIONS = [
    common.option_value.on(
        POOLS | names("ADD CONCATENATION CONV_2D DEPTHWISE_CONV_2D DIV FULLY_CONNECTED MUL SUB"),
        fused_activation_function=_FUSED_ACTIVATIONS,
    ),
    common.option_value.on("FULLY_CONNECTED", weights_format=["DEFAULT"]),
    common.option_value.on("MIRROR_PAD", mode=["REFLECT"]),
    common.option_value.on("SOFTMAX", beta=[1]),
    common.option_value.on(
        "STRIDED_SLICE", ellipsis_mask=[0], new_axis_mask=[0], shrink_axis_mask=[0]
    ),
    layers.depth_multiplier.on("DEPTHWISE_CONV_2D"),
    movement.slice_bounds.on("STRIDED_SLICE"),
    movement.block_size.on("DEPTH_TO_SPACE SPACE_TO_DEPTH"),
    movement.one_hot_axis.on("ONE_HOT"),
]

CHECKS = [
    *_LOADING,
    *_KERNELS,
    *_TYPES,
    *_SHAPES,
    *_CONSTANTS,
    *_OPTIONS,
    *hazards.CHECKS,
]
