"""Which rules the classic GPU delegate applies to which ops. Most are those of its successor."""

from collections.abc import Collection

from unseam.ir import DType
from unseam.ir.opset import COMPARISONS, CONVOLUTIONS, PADS, RESIZES, SELECTS, SLICES, names
from unseam.targets import common, float16, forms, policies
from unseam.targets.forms import BYTES, CLAMPS
from unseam.targets.gpu import arithmetic, layers, movement, operands
from unseam.targets.gpu.hazards import elementwise, fusions
from unseam.targets.gpu.hazards.layers import transposed_padding
from unseam.targets.gpu.kinds import POOLS, RELUS
from unseam.targets.gpu_classic import building, hazards, rules
from unseam.targets.gpu_classic.rules import FLOATS
from unseam.targets.rule import Check

UNARY = names("ABS COS ELU EXP FLOOR GELU LOG LOGISTIC NEG RSQRT SIGN SIN SQRT SQUARE TANH")
LOGICAL = COMPARISONS | names("LOGICAL_AND")
BINARY = LOGICAL | names("DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW SQUARED_DIFFERENCE SUB")
_REDUCTIONS = names("MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM")
_ONE_COMPUTED_INPUT = (UNARY | _REDUCTIONS | PADS | POOLS | RESIZES) | names(
    "CAST DEPTH_TO_SPACE HARD_SWISH QUANTIZE RESHAPE SPACE_TO_DEPTH TILE TRANSPOSE"
)
SUPPORTED = (_ONE_COMPUTED_INPUT | BINARY | CONVOLUTIONS | RELUS | SELECTS) | names(
    """ADD ADD_N BATCH_MATMUL CONCATENATION CUMSUM DENSIFY DEQUANTIZE FULLY_CONNECTED GATHER LSTM
    MUL ONE_HOT PACK PRELU RELU_0_TO_1 SLICE SOFTMAX SPLIT SPLIT_V STRIDED_SLICE UNPACK"""
)
_CUSTOM_OPS = frozenset(
    {"Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "Resampler"}
)
_NEWEST_VERSION = {
    1: "CUMSUM DENSIFY GATHER ONE_HOT PRELU RESHAPE SELECT SELECT_V2",
    2: " ".join(UNARY | BINARY | PADS | POOLS | RELUS)
    + " ADD ADD_N CONCATENATION QUANTIZE RELU_0_TO_1 SLICE SOFTMAX SPACE_TO_DEPTH",
    3: "DEQUANTIZE MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
    4: "LSTM STRIDED_SLICE TRANSPOSE",
    6: "CONV_2D DEPTHWISE_CONV_2D",
    9: "FULLY_CONNECTED",
}
_BOOL, _INT32 = {DType.BOOL}, {DType.INT32}


def _computed(
    op_types: str | frozenset[str], reads: Collection[DType] = (), writes: Collection[DType] = ()
) -> Check:
    return operands.computed_type.on(
        op_types, reads=(FLOATS | BYTES).union(reads), writes=(FLOATS | BYTES).union(writes)
    )


_TWO_OPERANDS = BINARY | names("ADD ADD_N MUL")
_BUILDING = [
    building.unheld_type.on(SUPPORTED),
    building.stray_sparse_weights.on("DENSIFY"),
    building.batched_lstm.on("LSTM"),
    building.computed_scalar.on(SUPPORTED),
    building.constant_data.on(
        CONVOLUTIONS
        | RELUS
        | SELECTS
        | SLICES
        | names("ADD ADD_N CUMSUM GATHER MUL PRELU RELU_0_TO_1 SOFTMAX SPLIT SPLIT_V UNPACK")
    ),
    building.constant_rank.on(SELECTS | names("CONCATENATION DENSIFY DEQUANTIZE PACK")),
    building.computed_bias.on(CONVOLUTIONS | names("FULLY_CONNECTED")),
    building.transposed_vector.on("TRANSPOSE"),
    building.constant_batch.on(_TWO_OPERANDS),
    building.flattening_layer.on("FULLY_CONNECTED"),
    building.slice_bounds.on("STRIDED_SLICE"),
    building.slope_shape.on("PRELU"),
    building.repeated_operand.on(
        _TWO_OPERANDS
        | CONVOLUTIONS
        | SELECTS
        | names("BATCH_MATMUL CONCATENATION FULLY_CONNECTED PACK")
    ),
    building.lost_in_a_layer.on(
        CONVOLUTIONS | POOLS | RESIZES | names("ADD BATCH_MATMUL CONCATENATION FULLY_CONNECTED MUL")
    ),
    rules.constant_factor.on("BATCH_MATMUL"),
]
_HAZARDS = [
    rules.ignored_transpose.on("BATCH_MATMUL"),
    hazards.running_sum.on("CUMSUM"),
    hazards.padded_batch.on(PADS),
    hazards.misplaced_operand.on(_TWO_OPERANDS),
    hazards.misplaced_result.on("FULLY_CONNECTED MEAN"),
    hazards.depthwise_multiplier.on("DEPTHWISE_CONV_2D"),
    hazards.product_batch.on("BATCH_MATMUL"),
    elementwise.fused_tanh.on(POOLS | names("ADD CONV_2D DEPTHWISE_CONV_2D DIV MUL SUB")),
    elementwise.leaky_slope.on("LEAKY_RELU"),
    fusions.merged_padding.on("CONCATENATION PAD PADV2"),
    fusions.merged_factor.on("ADD MUL"),
    transposed_padding.on("TRANSPOSE_CONV"),
]


def checks(supported: frozenset[str]) -> list[Check]:
    """What holds on every back end."""
    return [
        *forms.vocabulary(supported, _CUSTOM_OPS),
        # LiteRT prepares each op's own kernel before it offers the graph to this delegate.
        common.unresolved_custom_op.on("CUSTOM", registered=common.STOCK_CUSTOM_OPS - _CUSTOM_OPS),
        *forms.versions(_NEWEST_VERSION),
        policies.float16_weights_left_behind.on("DEQUANTIZE"),
        arithmetic.operand_count.on("ADD_N", exactly=2),
        _computed(SUPPORTED - LOGICAL - SELECTS - names("CAST GATHER ONE_HOT")),
        _computed(COMPARISONS, writes=_BOOL),
        _computed("LOGICAL_AND", reads=_BOOL, writes=_BOOL),
        _computed(SELECTS, reads=_BOOL),
        _computed("GATHER ONE_HOT", reads=_INT32),
        common.element_type.on("CUMSUM", allowed=FLOATS, inputs=(0,)),
        common.element_type.on("DEQUANTIZE", allowed=set(DType) - {DType.INT16}, inputs=(0,)),
        common.element_type.on("ONE_HOT", allowed={DType.FLOAT32}, inputs=(2, 3)),
        movement.index_type.on(_REDUCTIONS | names("CUMSUM GATHER"), inputs=(1,)),
        rules.cast_types.on("CAST"),
        rules.condition_reader.on(COMPARISONS),
        common.max_rank.on(SUPPORTED, limit=4),
        forms.allowed_ranks.on(PADS | SLICES, ranks=(3, 4)),
        movement.index_rank.on("GATHER"),
        rules.mixed_ranks.on("ADD MUL"),
        rules.selected_matrix.on(SELECTS),
        arithmetic.selection_broadcast.on(SELECTS),
        rules.one_hot_form.on("ONE_HOT"),
        common.stored(_REDUCTIONS | names("CUMSUM"), {1: "axis"}),
        common.stored(PADS, {1: "paddings", 2: "padding value"}),
        common.stored(RESIZES, {1: "size"}),
        common.stored("ONE_HOT", {2: "on value", 3: "off value"}),
        common.stored("RESHAPE", {1: "shape"}),
        common.stored("TILE", {1: "multiples"}),
        common.stored("TRANSPOSE", {1: "permutation"}),
        operands.computed_operand.on(
            _ONE_COMPUTED_INPUT | names("FULLY_CONNECTED"), inputs={0: "input"}
        ),
        operands.computed_count.on(BINARY | CONVOLUTIONS | names("FULLY_CONNECTED GATHER")),
        common.option_value.on(
            POOLS | names("CONV_2D DEPTHWISE_CONV_2D DIV MUL SUB"),
            fused_activation_function=(*CLAMPS, "TANH"),
        ),
        common.option_value.on("FULLY_CONNECTED", weights_format=["DEFAULT"]),
        common.option_value.on("LSTM", fused_activation_function=["TANH"]),
        common.option_value.on("MIRROR_PAD", mode=["REFLECT"]),
        common.option_value.on("SOFTMAX", beta=[1]),
        common.option_value.on(
            "STRIDED_SLICE", ellipsis_mask=[0], new_axis_mask=[0], shrink_axis_mask=[0]
        ),
        layers.depth_multiplier.on("DEPTHWISE_CONV_2D"),
        movement.block_size.on("DEPTH_TO_SPACE SPACE_TO_DEPTH"),
        *_BUILDING,
        *_HAZARDS,
        *float16.checks(),
    ]
