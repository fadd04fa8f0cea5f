"""Which rules the Hexagon delegate applies to which ops, and the few that only it has."""

from collections.abc import Iterator

from unseam.ir import DType, Op
from unseam.ir.opset import CONVOLUTIONS, names
from unseam.targets import common, forms
from unseam.targets.forms import BYTES, CLAMPS
from unseam.targets.rule import Example, rule

_LARGEST_PADDED_WINDOW = 12


def _depthwise(weights: str) -> str:
    operands = f"u8[1, 4, 4, 2](0.1), const(u8[{weights}](0.1)), const(i32[2](0.01))"
    return f"RELU6(DEPTHWISE_CONV_2D({operands}, depth_multiplier=1, out=u8[1, 4, 4, 2](0.5)))"


@rule(
    "ATTR601",
    "form of a depthwise convolution",
    on="DEPTHWISE_CONV_2D",
    example=Example("hexagon", _depthwise("1, 3, 3, 2"), _depthwise("1, 1, 3, 2")),
)
def depthwise_form(op: Op) -> Iterator[str]:
    """The DSP's depthwise kernel needs a filter of two rows or more.

    It dilates only at stride 1, and multiplies channels only for an undilated input of one channel.
    """
    options = op.options
    dilated = max(options["dilation_h_factor"], options["dilation_w_factor"]) > 1
    if dilated and max(options["stride_h"], options["stride_w"]) > 1:
        yield "it has both a dilation and a stride"
    if options["depth_multiplier"] != 1 and (dilated or op.data.shape[-1] != 1):
        yield f"depth_multiplier = {options['depth_multiplier']} is not supported"
    if op.weights.shape[1] < 2:
        yield "a filter of 1 row, at least 2 needed"


def _pool(size: int) -> str:
    return f"RELU6(MAX_POOL_2D(u8[1, 16, 16, 2](0.1), filter_height={size}, filter_width={size}))"


@rule(
    "ATTR602",
    "padded window too large",
    on="MAX_POOL_2D",
    example=Example("hexagon", _pool(12), _pool(13)),
)
def padded_window(op: Op) -> Iterator[str]:
    """The DSP takes the maximum of at most 12 rows or columns when the padding is SAME.

    At stride 1, two smaller pools in a row give the same result.
    """
    size = max(op.options["filter_height"], op.options["filter_width"])
    if op.options["padding"] == "SAME" and size > _LARGEST_PADDED_WINDOW:
        yield f"a padded window of {size}, limit {_LARGEST_PADDED_WINDOW}"


@rule(
    "VER601",
    "op only at version 2",
    example=Example(
        "hexagon",
        "RELU6(RELU(u8[1, 4](0.1), op_version=2))",
        "RELU6(RELU(u8[1, 4](0.1), op_version=1))",
    ),
)
def second_version(op: Op) -> Iterator[str]:
    """The delegate takes this op only at the version that brought its 8-bit kernel.

    Some converters leave it at version 1. The version can be worked out again.
    """
    if op.version < 2 and op.inputs[0].dtype in BYTES:
        yield "version 1, only 2 supported"


_ONE_INPUT = names(
    """ARG_MAX ARG_MIN AVERAGE_POOL_2D DEPTH_TO_SPACE HARD_SWISH L2_NORMALIZATION LOGISTIC
    MAX_POOL_2D MEAN MIRROR_PAD NEG PAD QUANTIZE RELU RELU6 RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR SLICE SOFTMAX SPACE_TO_DEPTH STRIDED_SLICE TANH TRANSPOSE"""
)
_LAYERS = names("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED")
_TWO_INPUTS = _LAYERS | names("ADD MAXIMUM MINIMUM MUL SUB")
_SIGNED_ONLY = names("RSQRT SQUARED_DIFFERENCE")
_SUPPORTED = _ONE_INPUT | _TWO_INPUTS | _SIGNED_ONLY
_SUPPORTED |= names("CONCATENATION PACK SPLIT TRANSPOSE_CONV")
_NEWEST_VERSION = {
    2: """ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D CONCATENATION DEPTH_TO_SPACE L2_NORMALIZATION LOGISTIC
    MAX_POOL_2D MAXIMUM MEAN MINIMUM MIRROR_PAD MUL PACK PAD QUANTIZE RELU RELU6 RSQRT SLICE SOFTMAX
    SPACE_TO_DEPTH SPLIT SQUARED_DIFFERENCE STRIDED_SLICE SUB TANH TRANSPOSE""",
    3: "CONV_2D DEPTHWISE_CONV_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
    4: "FULLY_CONNECTED",
}
_INT32 = {DType.INT32}
_type, _constant = common.element_type.on, common.constant_operand.on

CHECKS = [
    *forms.vocabulary(_SUPPORTED),
    *forms.versions(_NEWEST_VERSION, others=_SUPPORTED),
    second_version.on("RELU RSQRT SQUARED_DIFFERENCE"),
    common.max_rank.on(_SUPPORTED, limit=4),
    _type(_ONE_INPUT, allowed=BYTES, inputs=(0,)),
    _type(_TWO_INPUTS, allowed=BYTES, inputs=(0, 1)),
    _type(_SIGNED_ONLY, allowed={DType.INT8}, inputs=(0, 1)),
    _type("CONCATENATION PACK", allowed=BYTES),
    _type("SPLIT", allowed=BYTES, inputs=(1,)),
    _type("TRANSPOSE_CONV", allowed=BYTES, inputs=(1, 2)),
    _type(_LAYERS, allowed=_INT32, inputs=(2,)),
    _type("TRANSPOSE_CONV", allowed=_INT32, inputs=(0, 3)),
    _type(
        "ARG_MAX ARG_MIN MEAN MIRROR_PAD PAD STRIDED_SLICE TRANSPOSE",
        allowed=_INT32,
        inputs=(1, 2, 3),
    ),
    forms.one_weight_scale.on("FULLY_CONNECTED"),
    forms.bias_listed.on(_LAYERS),
    _constant("FULLY_CONNECTED", inputs={2: "bias"}),
    _constant("MEAN", inputs={1: "axis"}),
    _constant("MIRROR_PAD PAD", inputs={1: "paddings"}),
    _constant("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", inputs={1: "size"}),
    _constant("SLICE", inputs={1: "start", 2: "size"}),
    _constant("SPLIT", inputs={0: "axis"}),
    _constant("STRIDED_SLICE", inputs={1: "start", 2: "end", 3: "strides"}),
    common.option_value.on(_LAYERS | names("ADD MUL SUB"), fused_activation_function=CLAMPS),
    common.option_value.on(
        "AVERAGE_POOL_2D L2_NORMALIZATION MAX_POOL_2D", fused_activation_function=["NONE"]
    ),
    common.option_value.on("FULLY_CONNECTED", keep_num_dims=[False], weights_format=["DEFAULT"]),
    common.option_value.on("STRIDED_SLICE", ellipsis_mask=[0], new_axis_mask=[0]),
    forms.largest_option.on(CONVOLUTIONS, stride_h=3, stride_w=3),
    forms.largest_option.on("CONV_2D", dilation_h_factor=1, dilation_w_factor=1),
]
