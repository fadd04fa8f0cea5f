"""Which rules the NNAPI delegate applies to which ops, at each API level."""

from collections.abc import Collection

from unseam.ir import DType
from unseam.ir.opset import COMPARISONS, RESIZES, names
from unseam.targets import common, forms, policies
from unseam.targets.forms import BYTES
from unseam.targets.nnapi import rules
from unseam.targets.rule import Check

# BATCH_MATMUL, MIRROR_PAD and REVERSE_V2 need a feature level that no API level guarantees.
_ADDED = {
    27: names(
        """ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE
        EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HARD_SWISH HASHTABLE_LOOKUP L2_NORMALIZATION
        L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION MAX_POOL_2D MUL RELU RELU6
        RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH TANH"""
    ),
    28: names(
        """BATCH_TO_SPACE_ND DIV LSTM MEAN PAD SPACE_TO_BATCH_ND SQUARED_DIFFERENCE SQUEEZE
        STRIDED_SLICE SUB SVDF TRANSPOSE"""
    ),
    29: COMPARISONS
    | names(
        """ABS ARG_MAX ARG_MIN BIDIRECTIONAL_SEQUENCE_LSTM CAST COS EXP EXPAND_DIMS GATHER
        LEAKY_RELU LOG LOG_SOFTMAX LOGICAL_AND LOGICAL_NOT LOGICAL_OR MAXIMUM MINIMUM NEG PADV2 POW
        PRELU QUANTIZE REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RESIZE_NEAREST_NEIGHBOR RSQRT
        SELECT SIN SLICE SPLIT SQRT SUM TILE TOPK_V2 TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM
        UNIDIRECTIONAL_SEQUENCE_RNN"""
    ),
    30: names("DENSIFY ELU FILL PACK SPLIT_V UNPACK"),
}
_SUPPORTED = frozenset[str]().union(*_ADDED.values())
_ANY_VERSION = names("DENSIFY DEPTH_TO_SPACE DEQUANTIZE HARD_SWISH")
_NEWEST_VERSION = {
    2: """ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_TO_SPACE_ND CONCATENATION EQUAL GATHER GREATER
    GREATER_EQUAL L2_NORMALIZATION LESS LESS_EQUAL LOGISTIC MAX_POOL_2D MEAN MUL NEG NOT_EQUAL PACK
    PAD PADV2 QUANTIZE REDUCE_ANY REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_N1_TO_1 RSQRT SELECT SLICE
    SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE STRIDED_SLICE TANH TOPK_V2
    TRANSPOSE UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK""",
    3: "DEPTHWISE_CONV_2D LSTM MAXIMUM MINIMUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPLIT SUB",
    4: "TRANSPOSE_CONV",
    5: "CONV_2D FULLY_CONNECTED",
}

_FLOAT = frozenset({DType.FLOAT32})
_HALF, _INT32, _UINT8, _INT8 = {DType.FLOAT16}, {DType.INT32}, {DType.UINT8}, {DType.INT8}
_REALS = _FLOAT | BYTES
_NUMBERS = _REALS | _INT32
_LAYERS = "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED"


def _reads(op_types: str | frozenset[str], allowed: Collection[DType], *inputs: int) -> Check:
    """The delegate looks at the first input unless told otherwise, and sees float16 as such."""
    return common.element_type.on(
        op_types, allowed=allowed, inputs=inputs or (0,), through_float16=True
    )


def _writes(op_types: str, allowed: Collection[DType]) -> Check:
    return common.element_type.on(op_types, allowed=allowed, outputs=(0,))


def _types(level: int) -> list[Check]:
    def since(first: int, dtypes: Collection[DType]) -> frozenset[DType]:
        return frozenset(dtypes if level >= first else ())

    mostly_unsigned = _FLOAT | _UINT8 | since(30, _INT8)
    return [
        _reads(
            """ABS COS DIV ELU EXP L2_POOL_2D LOG LOG_SOFTMAX POW REDUCE_PROD RSQRT SIN SQRT SUM""",
            _FLOAT,
        ),
        _reads(
            """AVERAGE_POOL_2D DEPTH_TO_SPACE HARD_SWISH LEAKY_RELU LOGISTIC MAX_POOL_2D PADV2 PRELU
            QUANTIZE REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_NEAREST_NEIGHBOR
            SOFTMAX SPACE_TO_DEPTH STRIDED_SLICE UNPACK""",
            _REALS,
        ),
        _reads("MAXIMUM MINIMUM SLICE SPLIT_V TILE TOPK_V2", _NUMBERS),
        _reads("ARG_MAX ARG_MIN EXPAND_DIMS GATHER", _NUMBERS | _HALF),
        _reads("MEAN PAD RESIZE_BILINEAR TANH", _FLOAT | since(29, BYTES)),
        _reads("ADD MUL", _REALS | since(30, _INT32)),
        _reads("SUB", _FLOAT | since(29, BYTES) | since(30, _INT32)),
        _reads("SQUARED_DIFFERENCE", _FLOAT | since(29, _UINT8) | since(30, _NUMBERS)),
        _reads("CONCATENATION", _REALS | _HALF),
        _reads(COMPARISONS, _NUMBERS | {DType.BOOL}),
        _reads("LOGICAL_AND LOGICAL_NOT LOGICAL_OR", {DType.BOOL}),
        _reads("NEG", _FLOAT | _INT32),
        _reads("PACK", _FLOAT | _INT8),
        _reads("CAST", mostly_unsigned | _INT32),
        _reads("SPLIT", mostly_unsigned | _INT32, 1),
        _reads("SELECT", _NUMBERS, 1),
        _reads("EMBEDDING_LOOKUP RNN SVDF", _FLOAT, 1),
        _reads("EXPAND_DIMS GATHER TILE TOPK_V2", _INT32, 1),
        _reads("SLICE SPLIT_V", _INT32, 1, 2),
        _reads("SPLIT", _INT32),
        _reads("FILL", _FLOAT | _INT32 | {DType.INT64}, 1),
        _writes("ARG_MAX ARG_MIN", _INT32),
        _writes("CAST", mostly_unsigned | _INT32),
        _writes("FULLY_CONNECTED", set(DType) - {DType.INT16}),
        _writes("HASHTABLE_LOOKUP", _FLOAT),
        _writes("QUANTIZE", _UINT8 | since(30, _INT8)),
        _writes("SOFTMAX", _REALS),
        rules.dequantised_type.on("DEQUANTIZE", level=level),
        rules.recurrent_weights.on("LSTM", level=level),
        rules.hybrid_layer.on(
            "BIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", weights=2
        ),
        rules.hybrid_layer.on("UNIDIRECTIONAL_SEQUENCE_RNN", weights=1),
    ]


_AT_EVERY_LEVEL = [
    *forms.vocabulary(_SUPPORTED),
    *forms.versions(_NEWEST_VERSION, others=_SUPPORTED - _ANY_VERSION),
    policies.float16_weights_left_behind.on("DEQUANTIZE"),
    common.max_rank.on("ADD DIV MUL SQUARED_DIFFERENCE SUB", limit=4, inputs=(0, 1)),
    common.max_rank.on("CONCATENATION MEAN SOFTMAX UNPACK", limit=4, inputs=(0,)),
    common.max_rank.on("RESHAPE", limit=4, inputs=(0,), outputs=(0,)),
    forms.allowed_ranks.on("RESIZE_BILINEAR", ranks=(4,)),
    forms.no_scalar.on("FILL MEAN REDUCE_ANY REDUCE_PROD SUM", outputs=(0,)),
    forms.no_scalar.on("REDUCE_MAX REDUCE_MIN", inputs=(0,)),
    forms.no_scalar.on("GATHER", inputs=(1,)),
    forms.no_scalar.on("MAXIMUM MINIMUM", inputs=(0, 1), stored=True),
    forms.bias_listed.on("CONV_2D"),
    common.stored(RESIZES, {1: "size"}),
    common.stored("DENSIFY", {0: "input"}),
    common.stored("EXPAND_DIMS", {1: "axis"}),
    common.stored("FILL", {0: "shape"}),
    common.stored("RESHAPE", {1: "shape"}),
    common.stored("SPLIT", {0: "axis"}),
    common.stored("SPLIT_V", {1: "sizes", 2: "axis"}),
    common.stored("TOPK_V2", {1: "count"}),
    common.stored("TRANSPOSE", {1: "permutation"}),
    common.stored("TRANSPOSE_CONV", {0: "output shape", 1: "weights"}),
    common.option_value.on("CONCATENATION L2_NORMALIZATION", fused_activation_function=["NONE"]),
    rules.integer_activation.on("ADD MUL SUB"),
    rules.quantised_window.on("AVERAGE_POOL_2D"),
    rules.last_axis.on("PACK UNPACK"),
    rules.selection_shape.on("SELECT"),
    rules.empty_operand.on("PAD PADV2 SPLIT_V"),
]

_BEFORE_30 = [common.option_value.on(RESIZES, align_corners=[False], half_pixel_centers=[False])]
_BEFORE_30 += [common.option_value.on("FULLY_CONNECTED", keep_num_dims=[False])]

_BEFORE_29 = [
    common.unsupported_op.on("QUANTIZE", supported=()),  # so no detour through floats can pay
    _reads(_LAYERS, _FLOAT | _UINT8),
    _reads("L2_NORMALIZATION", _FLOAT),
    rules.hybrid_layer.on("CONV_2D FULLY_CONNECTED", weights=1),
    rules.hybrid_layer.on("LSTM", weights=2),
    forms.one_weight_scale.on("CONV_2D"),
    rules.output_scale.on(_LAYERS),
    rules.rescaling_join.on("CONCATENATION"),
    rules.early_form.on("CONV_2D LSTM RESIZE_BILINEAR SQUEEZE"),
    forms.largest_option.on("CONV_2D DEPTHWISE_CONV_2D", dilation_h_factor=1, dilation_w_factor=1),
    forms.allowed_ranks.on("SOFTMAX", ranks=(2, 4)),
    forms.allowed_ranks.on("L2_NORMALIZATION", ranks=(4,)),
    common.option_value.on("L2_POOL_2D", fused_activation_function=["NONE"]),
    common.option_value.on("LSH_PROJECTION", type=["DENSE"]),
]


def checks(level: int) -> list[Check]:
    return [
        *(
            rules.later_op.on(added, level=first)
            for first, added in _ADDED.items()
            if first > level
        ),
        *_AT_EVERY_LEVEL,
        *_types(level),
        *(_BEFORE_30 if level < 30 else ()),
        *(_BEFORE_29 if level < 29 else ()),
    ]
