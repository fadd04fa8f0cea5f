"""Which rule applies to which op, and with what limits."""

from unseam.ir import DType
from unseam.ir.floats import SINGLE
from unseam.ir.opset import CONVOLUTIONS, LAYERS, names
from unseam.targets import common
from unseam.targets.xnnpack import (
    attention,
    custom,
    element_types,
    kernels,
    limits,
    options,
    quantization,
    selection,
    weights,
)
from unseam.targets.xnnpack.kernels import (
    ARITHMETIC,
    ELEMENTWISE,
    POOLS,
    PRODUCTS,
    QUANTIZED,
    REDUCTIONS,
)

_OPS = [
    common.invalid_model.on(),
    common.unsupported_op.on(unless=" ".join(kernels.SUPPORTED), supported=kernels.SUPPORTED),
    common.custom_op.on("CUSTOM", supported=custom.KNOWN),
    common.unresolved_custom_op.on("CUSTOM", registered=common.STOCK_CUSTOM_OPS | custom.KNOWN),
    common.flex_op.on("CUSTOM"),
    common.unresolved_flex_op.on("CUSTOM"),
    custom.unknown_composite.on("STABLEHLO_COMPOSITE", in_litert_lm=False),
    custom.known_custom.on("CUSTOM STABLEHLO_COMPOSITE"),
    custom.no_fallback.on("CUSTOM"),
    attention.head_layout.on("CUSTOM STABLEHLO_COMPOSITE"),
    selection.variable_form.on(kernels.VARIABLE_ACCESS),
]

_TYPES = [
    *(
        common.element_type.on(
            op_type, allowed=allowed, inputs=kernels.data_positions(op_type), outputs=[0]
        )
        for op_types, allowed in kernels.DATA_TYPES.items()
        for op_type in op_types
    ),
    common.element_type.on(
        REDUCTIONS | names("PAD RESHAPE RESIZE_BILINEAR"), allowed={DType.INT32}, inputs=[1]
    ),
    common.element_type.on("STRIDED_SLICE", allowed={DType.INT32}, inputs=[1, 2, 3]),
    element_types.same_type.on(ARITHMETIC | names("CONV_2D FULLY_CONNECTED QUANTIZE")),
    element_types.load_time_conversion.on("DENSIFY DEQUANTIZE"),
    weights.weight_type.on(PRODUCTS),
    weights.bias_type.on(LAYERS),
    weights.hybrid_bias.on(LAYERS),
]

_QUANTIZATION = [
    quantization.data_scheme.on(QUANTIZED),
    quantization.weight_scheme.on(PRODUCTS),
    quantization.scale_ratio.on(ARITHMETIC | names("LEAKY_RELU QUANTIZE")),
    quantization.rescaling_copy.on("CONCATENATION RESHAPE"),
    quantization.late_rescaling_copy.on(
        """CONCATENATION DEPTH_TO_SPACE MAX_POOL_2D PAD RESIZE_BILINEAR SLICE SPACE_TO_DEPTH SPLIT
        STRIDED_SLICE TRANSPOSE"""
    ),
    quantization.usable_parameters.on(QUANTIZED),
    quantization.layer_parameters.on(PRODUCTS),
]

_CONSTANTS = [
    weights.constant_weights.on(LAYERS | names("PRELU")),
    weights.bias_present.on("CONV_2D DEPTHWISE_CONV_2D"),
    limits.constant_shape.on("RESHAPE"),
    common.constant_operand.on(REDUCTIONS, inputs={1: "axes"}),
    common.constant_operand.on("PAD", inputs={1: "paddings"}),
    common.constant_operand.on("RESIZE_BILINEAR", inputs={1: "size"}),
    common.constant_operand.on("SLICE", inputs={1: "start", 2: "size"}),
    common.constant_operand.on("SPLIT", inputs={0: "axis"}),
    common.constant_operand.on("STRIDED_SLICE", inputs={1: "start", 2: "end", 3: "strides"}),
    common.constant_operand.on("TRANSPOSE", inputs={1: "permutation"}),
    common.constant_operand.on("TRANSPOSE_CONV", inputs={0: "output shape"}),
]

_SHAPE_CHECKED = ELEMENTWISE | names("PAD RESHAPE SLICE STRIDED_SLICE TRANSPOSE")
_SIZES = [
    common.max_rank.on(_SHAPE_CHECKED, limit=kernels.MAX_RANK),
    limits.late_rank.on(kernels.COMPUTING - _SHAPE_CHECKED - CONVOLUTIONS - POOLS),
    limits.min_rank.on("PAD READ_VARIABLE TRANSPOSE", limit=1),
    limits.not_empty.on(_SHAPE_CHECKED - {"STRIDED_SLICE"} | CONVOLUTIONS | {"RESIZE_BILINEAR"}),
    limits.parameter_shape.on(CONVOLUTIONS | names("RESHAPE")),
    limits.packed_rows.on("FULLY_CONNECTED"),
    options.stated_sizes.on(REDUCTIONS | names("DEPTHWISE_CONV_2D")),
]

_OPTIONS = [
    common.option_value.on(
        ARITHMETIC | LAYERS | POOLS | names("DIV"),
        fused_activation_function=("NONE", "RELU", "RELU6", "RELU_N1_TO_1"),
    ),
    common.option_value.on("FULLY_CONNECTED", weights_format=["DEFAULT"]),
    common.option_value.on("SOFTMAX", beta=[1]),
    common.option_value.on(
        "STRIDED_SLICE", ellipsis_mask=[0], new_axis_mask=[0], shrink_axis_mask=[0]
    ),
    options.least_option.on("DEPTH_TO_SPACE SPACE_TO_DEPTH", block_size=2),
    options.least_option.on("DEPTHWISE_CONV_2D", depth_multiplier=1),
    options.least_option.on("LEAKY_RELU", alpha=SINGLE.least_normal),
    options.pool_window.on(POOLS),
    options.reduction_axes.on(REDUCTIONS),
]


CHECKS = [*_OPS, *_TYPES, *_QUANTIZATION, *_CONSTANTS, *_SIZES, *_OPTIONS]
