"""Which rules apply to which ops, and with what limits."""

from unseam.ir import Op
from unseam.ir.opset import ARG_EXTREMES, ARITHMETIC, CONVOLUTIONS, LAYERS, names
from unseam.targets import common, float16
from unseam.targets.qualcomm import element_types, hazards, layers, shapes

_LAYERS = LAYERS | {"CONV_3D"}
_REDUCTIONS = "MEAN REDUCE_MAX REDUCE_MIN SUM"
_BLOCKS = "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND"

# The types of data that each op takes, in the words of `element_types.kind`.
_UNSIGNED = "f32 f16 qu8 qu16"
_BYTES = f"{_UNSIGNED} q8"
_REALS = f"{_BYTES} q16"
_DATA = {
    _UNSIGNED: "CEIL COS EXP FLOOR LOG_SOFTMAX NEG POW ROUND SIGN SIN",
    f"{_UNSIGNED} i32": "CUMSUM",
    _BYTES: f"""{_BLOCKS} ARG_MIN AVERAGE_POOL_2D CONV_3D DEPTH_TO_SPACE HARD_SWISH LOG PACK
        RESIZE_NEAREST_NEIGHBOR SPACE_TO_DEPTH DEPTHWISE_CONV_2D""",
    f"{_BYTES} i32": "ABS GATHER_ND REDUCE_MIN RELU6 RELU_0_TO_1 RELU_N1_TO_1 TOPK_V2",
    f"{_BYTES} i32 bool": "TILE",
    f"{_BYTES} i32 u32": "ARG_MAX MINIMUM",
    _REALS: """BATCH_MATMUL CONV_2D ELU FLOOR_DIV FULLY_CONNECTED GELU L2_NORMALIZATION LOGISTIC
        MAX_POOL_2D MEAN MIRROR_PAD PAD PRELU RELU RESIZE_BILINEAR RSQRT SOFTMAX SQRT
        SQUARED_DIFFERENCE TANH TRANSPOSE_CONV UNPACK""",
    f"{_REALS} i32": """ADD DIV DYNAMIC_UPDATE_SLICE EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL
        NOT_EQUAL REDUCE_MAX SELECT SELECT_V2 SUB SUM""",
    f"{_REALS} i32 u8": "REVERSE_V2 SLICE STRIDED_SLICE",
    f"{_REALS} i32 u32": "EMBEDDING_LOOKUP GATHER MAXIMUM MUL SQUARE",
    f"{_REALS} i32 u32 bool": "CONCATENATION TRANSPOSE",
    f"{_REALS} i32 u32 bool u8": "RESHAPE",
    f"{_REALS} i32 q32 bool": "SPLIT SPLIT_V",
    "f32 q8 qu8": "PADV2",
    "f32 q8 qu8 qu16": "ONE_HOT",
    "f32 q8 qu8 q16 qu16": "LEAKY_RELU",
    "f32 q8 qu8 q16 qu16 i32 bool": "BROADCAST_TO",
    "f32 q8 qu8 q16 qu16 i32 u32": "SCATTER_ND",
    "i32": "FLOOR_MOD",
    "bool": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY",
}
_KINDS_OF = {op: kinds.split() for kinds, ops in _DATA.items() for op in names(ops)}
_SUPPORTED = names("CAST DEQUANTIZE QUANTIZE STABLEHLO_COMPOSITE").union(_KINDS_OF)

# For each type of result, the types from which it can be made.
_FIXED = ["q8", "qu8", "q16", "qu16"]
_CASTABLE = ["f32", "i32", "u32", "u8", "bool", "q8", "qu8"]
_CASTS = {
    **{result: [*_CASTABLE, "qu16"] for result in ("u8", "bool", "q8", "qu8")},
    "f32": [*_CASTABLE, "f16"],
    "f16": ["f32", "f16", "i32", "u8", "bool"],
    "i32": [*_CASTABLE, "f16", "i16", "i64"],
    "u32": [*_CASTABLE, "i64"],
    "i64": ["i32", "u32"],
    "qu16": ["f32", "i32", "u32", "q16", "qu16"],
}

_RANK_4 = """ARG_MAX ARG_MIN CEIL COS ELU FLOOR FLOOR_DIV FULLY_CONNECTED HARD_SWISH LOG
    L2_NORMALIZATION LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOG_SOFTMAX NEG ROUND SIGN SIN TANH
    TOPK_V2"""
_RANK_4_FOR = {
    "f32 f16": "GATHER_ND MAXIMUM MINIMUM MIRROR_PAD SQUARED_DIFFERENCE",
    "f32 f16 i32": "CUMSUM",
    "f32": "EQUAL",
    "q8 qu8 q16": "GELU SQRT",
    "q16": "RSQRT",
    "i32": "REDUCE_MAX",
    "i32 q16": "TRANSPOSE",
    "i32 bool": "TILE",
    "bool": "BROADCAST_TO",
}
_CONSTANTS = {
    f"{_REDUCTIONS} ARG_MAX ARG_MIN CUMSUM REVERSE_V2": {1: "axis"},
    _BLOCKS: {1: "block shape", 2: "padding"},
    "MIRROR_PAD PAD PADV2": {1: "padding", 2: "padding value"},
    "ONE_HOT": {1: "depth", 2: "value for on", 3: "value for off"},
    "SCATTER_ND": {2: "shape"},
    "SLICE": {1: "start", 2: "size"},
    "SPLIT": {0: "axis"},
    "SPLIT_V": {1: "list of sizes", 2: "axis"},
    "STRIDED_SLICE": {1: "start", 2: "end", 3: "stride"},
    "TILE": {1: "number of repeats"},
    "TOPK_V2": {1: "number of results"},
    "TRANSPOSE": {1: "permutation"},
}
_INDEXES = {
    f"{_REDUCTIONS} CUMSUM GATHER GATHER_ND REVERSE_V2": [1],
    "DYNAMIC_UPDATE_SLICE": [2],
    "EMBEDDING_LOOKUP ONE_HOT SCATTER_ND": [0],
    "SLICE STRIDED_SLICE": [1, 2, 3],
}

CHECKS = [
    common.unsupported_op.on(unless=" ".join([*_SUPPORTED, "CUSTOM"]), supported=_SUPPORTED),
    element_types.unconvertible_type.on(),
    *(element_types.data_type.on(ops, allowed=kinds.split()) for kinds, ops in _DATA.items()),
    *(element_types.index_type.on(ops, inputs=inputs) for ops, inputs in _INDEXES.items()),
    element_types.index_type.on(ARG_EXTREMES, outputs=[0]),
    element_types.conversion.on("CAST", sources=_CASTS),
    element_types.conversion.on("QUANTIZE", sources=dict.fromkeys(_FIXED, (*_FIXED, "f32", "f16"))),
    element_types.conversion.on("DEQUANTIZE", sources={"f32": [*_FIXED, "f16"], "f16": _FIXED}),
    common.max_rank.on("ONE_HOT", limit=3),
    common.max_rank.on(_RANK_4, limit=4),
    common.max_rank.on(_SUPPORTED - names(f"{_RANK_4} ONE_HOT STABLEHLO_COMPOSITE"), limit=5),
    *(
        shapes.rank_of_type.on(ops, limits=dict.fromkeys(kinds.split(), 4))
        for kinds, ops in _RANK_4_FOR.items()
    ),
    *(common.constant_operand.on(ops, inputs=roles) for ops, roles in _CONSTANTS.items()),
    common.option_value.on("GATHER", batch_dims=[0]),
    common.option_value.on("STRIDED_SLICE", ellipsis_mask=[0], new_axis_mask=[0]),
    common.option_value.on(
        "CONV_3D", dilation_d_factor=[1], dilation_h_factor=[1], dilation_w_factor=[1]
    ),
    element_types.fused_activation.on(
        _LAYERS | ARITHMETIC | names("AVERAGE_POOL_2D CONCATENATION MAX_POOL_2D"),
        allowed={name: _KINDS_OF[name] for name in ("RELU", "RELU6", "RELU_N1_TO_1", "TANH")},
    ),
    shapes.least_rank.on(_BLOCKS, limit=4),
    shapes.least_rank.on("ONE_HOT", limit=1),
    shapes.row_condition.on("SELECT"),
    shapes.update_shape.on("DYNAMIC_UPDATE_SLICE"),
    shapes.dynamic_sizes.on("FULLY_CONNECTED RESHAPE"),
    shapes.axes.on(f"{_REDUCTIONS} REVERSE_V2 TRANSPOSE"),
    hazards.misread_condition.on("SELECT"),
    layers.computed_bias.on(CONVOLUTIONS),
    layers.packed_per_axis.on("CONV_2D TRANSPOSE_CONV"),
    layers.strided_dilation.on("DEPTHWISE_CONV_2D"),
    layers.transposed_padding.on("TRANSPOSE_CONV"),
    layers.weight_type.on(_LAYERS | {"BATCH_MATMUL"}),
    layers.bias_type.on(_LAYERS),
    layers.bias_rank.on(_LAYERS),
    *float16.checks(),  # the plugin sets QNN's precision to float16
]


def fuses(op: Op) -> bool:
    """Whether the plugin takes a composite op whole."""
    named = op.options["name"] in ("odml.group_norm", "odml.l2_norm", "odml.rms_norm")
    return named and op.output.rank <= 4 and element_types.kind(op.output) in _REALS.split()
