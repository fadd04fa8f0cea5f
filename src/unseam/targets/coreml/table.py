"""Which rules the Core ML delegate applies to which ops, and those that only it has."""

from collections.abc import Iterator

from unseam.ir import DType, Op
from unseam.ir.opset import PADS, names
from unseam.ir.shapes import padded_to_rank
from unseam.targets import common, float16, forms, policies
from unseam.targets.common import float16_source, widens_float16
from unseam.targets.forms import CLAMPS
from unseam.targets.rule import Effect, Example, rule

_IMAGE_AXES = {1, 2}


@rule(
    "OP501",
    "dequantisation",
    example=Example(
        "coreml",
        "ADD(f32[1, 4], DEQUANTIZE(const(f16[4])))",
        "ADD(f32[1, 4], DEQUANTIZE(const(i8[4](0.1))))",
    ),
)
def dequantisation(op: Op) -> Iterator[str]:
    """The Core ML delegate widens float16 weights, and dequantises nothing else.

    Other constants can be dequantised ahead of time.
    """
    if not widens_float16(op):
        yield "only float16 weights can be dequantised"


@rule(
    "ATTR501",
    "axis not supported",
    example=Example(
        "coreml",
        "MEAN(f32[1, 4, 4, 8], [1, 2], keep_dims=True)",
        "MEAN(f32[1, 4, 4, 8], [3], keep_dims=True)",
    ),
)
def image_axis(op: Op) -> Iterator[str]:
    """The Core ML delegate treats every tensor as an image, and gives each op its own axes.

    It pads and averages only the height and the width, and joins only along the channels.
    """
    if op.type == "CONCATENATION":
        if op.options["axis"] not in (-1, op.output.rank - 1):
            yield "it joins along an axis other than the last"
    elif op.inputs[0].rank == 4:
        axes = forms.axes_of(op) if op.type == "MEAN" else _axes_read_as_padded(op)
        if not axes <= _IMAGE_AXES:
            yield "it works on the batch or the channels"


def _axes_read_as_padded(op: Op) -> set[int]:
    if op["paddings"].dtype is not DType.INT64:
        return forms.padded_axes(op)
    # Read as int32, each of the first four amounts stands for an axis.
    return {axis for axis, amount in enumerate((op["paddings"].ints() or ())[:4]) if amount}


@rule(
    "TYPE501",
    "int64 paddings",
    Effect.HAZARD,
    on=PADS,
    example=Example(
        "coreml",
        "PAD(f32[1, 4, 4, 8], [[0, 0], [0, 0], [1, 1], [0, 0]])",
        "PAD(f32[1, 4, 4, 8], const(i64[4, 2], [[0, 0], [0, 0], [1, 1], [0, 0]]))",
    ),
)
def wide_paddings(op: Op) -> Iterator[str]:
    """The Core ML delegate reads paddings as int32, whatever their type, and so pads other axes."""
    if op["paddings"].dtype is DType.INT64 and forms.padded_axes(op):
        yield "int64 paddings are read as int32"


@rule(
    "HAZ501",
    "mean over one side of an image",
    Effect.HAZARD,
    on="MEAN",
    example=Example(
        "coreml",
        "MEAN(f32[1, 4, 1, 8], [1], keep_dims=True)",
        "MEAN(f32[1, 4, 4, 8], [1], keep_dims=True)",
    ),
)
def one_sided_mean(op: Op) -> Iterator[str]:
    """The delegate accepts a mean over the height or the width alone, and averages over both."""
    is_taken = op.data.rank == op.output.rank == 4 and forms.axes_of(op) <= _IMAGE_AXES
    if is_taken and op.output.shape[1:3] != (1, 1):
        yield "it is computed over both the height and the width"


@rule(
    "CONST502",
    "bias marked as absent",
    Effect.BREAKS,
    on="FULLY_CONNECTED",
    example=Example(
        "coreml",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), const(f32[2]))",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), None)",
    ),
)
def absent_bias(op: Op) -> Iterator[str]:
    """The delegate accepts a layer whose bias is listed as -1, and then reads tensor -1 as one.

    Core ML cannot compile the layer that results. A bias of zeros will do.
    """
    if len(op.inputs) > 2 and op.bias is None:
        yield "a bias that is not there is read"


@rule(
    "RANK501",
    "rank too high to hand over",
    Effect.BREAKS,
    on="FULLY_CONNECTED HARD_SWISH LOGISTIC RELU RELU6 RELU_N1_TO_1 SOFTMAX TANH",
    example=Example("coreml", "TANH(f32[2, 2, 2, 2])", "TANH(f32[2, 2, 2, 2, 2])"),
)
def rank_at_the_edge(op: Op) -> Iterator[str]:
    """The delegate accepts these ops at any rank, but a partition's ends can have only four axes.

    It takes no RESHAPE, so such a tensor always reaches an end, and the model does not load.
    """
    if op.data.rank > 4:
        yield f"rank {op.data.rank}, limit 4"


@rule(
    "SIZE501",
    "broadcast not supported",
    example=Example(
        "coreml", "MUL(f32[1, 4, 4, 8], f32[1, 1, 1, 8])", "MUL(f32[1, 4, 4, 8], f32[1, 4, 1, 8])"
    ),
)
def image_broadcast(op: Op) -> Iterator[str]:
    """The Core ML delegate broadcasts the height and the width together or not at all.

    Only a single constant is broadcast over the batch.
    """
    operands = [float16_source(tensor) for tensor in op.inputs[:2]]
    if max(tensor.rank for tensor in operands) > 4:
        return
    a, b = (padded_to_rank(tensor.shape, 4) for tensor in operands)
    if a[0] != b[0] and not any(tensor.is_constant and tensor.size == 1 for tensor in operands):
        yield "it broadcasts over the batch"
    if a[1:3] != b[1:3] and (1, 1) not in (a[1:3], b[1:3]):
        yield "it broadcasts over only one of height and width"


@rule(
    "CONST501",
    "constant part in a concatenation",
    Effect.BREAKS,
    example=Example(
        "coreml",
        "CONCATENATION(f32[1, 2, 2, 4], f32[1, 2, 2, 4], axis=3)",
        "CONCATENATION(f32[1, 2, 2, 4], const(f32[1, 2, 2, 4]), axis=3)",
    ),
)
def constant_part(op: Op) -> Iterator[str]:
    """The delegate accepts a constant part, but never puts it in the network that it builds.

    The layer then names an input that does not exist, which Core ML cannot compile.
    """
    if any(float16_source(part).is_constant for part in op.inputs):
        yield "a constant part is left out of the network"


# RESHAPE is taken only if the app asks for Core ML version 2.
_SUPPORTED = names(
    """ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE FULLY_CONNECTED
    HARD_SWISH LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD MUL PAD PADV2 RELU RELU6 RELU_N1_TO_1
    RESIZE_BILINEAR SOFTMAX TANH TRANSPOSE_CONV"""
)
_COMPUTING = _SUPPORTED - {"DEQUANTIZE"}
_LAYERS = names("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED")
_FLOAT = {DType.FLOAT32}


CHECKS = [
    *forms.vocabulary(_SUPPORTED),
    *forms.versions({2: "DEPTHWISE_CONV_2D", 6: "FULLY_CONNECTED"}, others=_COMPUTING),
    dequantisation.on("DEQUANTIZE"),
    policies.float16_weights_left_behind.on("DEQUANTIZE"),
    common.element_type.on(
        _COMPUTING - {"TRANSPOSE_CONV"}, allowed=_FLOAT, inputs=(0,), through_float16=True
    ),
    common.element_type.on("TRANSPOSE_CONV", allowed=_FLOAT, inputs=(2,)),
    common.element_type.on("ADD FULLY_CONNECTED MUL", allowed=_FLOAT, inputs=(1, 2)),
    common.max_rank.on("ADD MUL", limit=4),
    forms.allowed_ranks.on(PADS | {"MEAN"}, ranks=(4,)),
    forms.allowed_ranks.on("CONCATENATION", ranks=(3, 4)),
    common.stored(_LAYERS, {1: "weights", 2: "bias"}),
    common.stored(PADS, {1: "paddings"}),
    common.stored("RESIZE_BILINEAR", {1: "size"}),
    common.stored("TRANSPOSE_CONV", {0: "output shape", 1: "weights"}),
    common.option_value.on(_LAYERS, fused_activation_function=(*CLAMPS, "TANH")),
    common.option_value.on(
        "AVERAGE_POOL_2D CONCATENATION MAX_POOL_2D", fused_activation_function=["NONE"]
    ),
    common.option_value.on("FULLY_CONNECTED", weights_format=["DEFAULT"]),
    common.option_value.on("MEAN", keep_dims=[True]),
    common.option_value.on("MIRROR_PAD", mode=["REFLECT"]),
    common.option_value.on("SOFTMAX", beta=[1]),
    image_axis.on(PADS | names("CONCATENATION MEAN")),
    image_broadcast.on("ADD MUL"),
    forms.single_row.on("FULLY_CONNECTED"),
    constant_part.on("CONCATENATION"),
    *float16.checks(),
]
