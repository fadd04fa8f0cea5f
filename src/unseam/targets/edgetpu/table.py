"""Coral's table of supported operations, and what it leaves open."""

from collections.abc import Iterator

from unseam.ir import DType, Op
from unseam.ir.opset import RESIZES, names
from unseam.ir.runtime_versions import runtime_for, version_text
from unseam.ir.values import real_value
from unseam.targets import common, forms
from unseam.targets.forms import BYTES
from unseam.targets.rule import Effect, Example, rule

_MAPPED_AXES = 3
_LONGEST_SOFTMAX = 16_000
_LARGEST_DOUBLED = 128 * 128 * 32  # elements; a user's model of this size is mapped
_NEWEST_RUNTIME = (2, 6, 0)  # in July 2021


@rule(
    "SIZE701",
    "more than three long axes",
    example=Example("edgetpu", "RELU(i8[1, 2, 3, 4](0.1))", "RELU(i8[2, 2, 3, 4](0.1))"),
)
def outer_axes(op: Op) -> Iterator[str]:
    """On the Edge TPU, only the three innermost axes of a tensor may be longer than one.

    So there is no batch of images. Axes that stay side by side can be merged.
    """
    computed = (tensor for tensor in op.tensors if not tensor.is_constant)
    if any(size > 1 for tensor in computed for size in tensor.shape[:-_MAPPED_AXES]):
        yield "an axis before the last three is longer than 1"


def _softmax(shape: str) -> str:
    return f"SOFTMAX(i8[{shape}](0.1), beta=1.0, out=i8[{shape}](0.00390625, -128))"


@rule(
    "SIZE702",
    "softmax too long",
    example=Example("edgetpu", _softmax("1, 16000"), _softmax("1, 16001")),
)
def long_softmax(op: Op) -> Iterator[str]:
    """The Edge TPU takes a softmax over at most 16,000 elements."""
    if (length := op.data.shape[-1]) > _LONGEST_SOFTMAX:
        yield f"{length} elements, limit {_LONGEST_SOFTMAX}"


@rule(
    "SIZE703",
    "shape of the PRELU slopes",
    on="PRELU",
    example=Example(
        "edgetpu",
        "PRELU(i8[1, 2, 2, 4](0.1), const(i8[1, 1, 4](0.01)))",
        "PRELU(i8[1, 2, 2, 4](0.1), const(i8[2, 2, 4](0.01)))",
    ),
)
def slope_row(op: Op) -> Iterator[str]:
    """The Edge TPU takes at most one slope for each channel. In Keras, share the other axes."""
    if any(size > 1 for size in op.weights.shape[:-1]):
        yield "the slopes vary along an axis other than the last"


@rule(
    "ATTR701",
    "axis not supported",
    example=Example("edgetpu", "MEAN(i8[1, 2, 2, 8](0.1), [3])", "MEAN(i8[1, 2, 2, 6](0.1), [3])"),
)
def reduced_axis(op: Op) -> Iterator[str]:
    """The Edge TPU reduces no batch axis, and averages channels only in multiples of four."""
    x, axes = op.data, forms.axes_of(op)
    if any(axis < x.rank - _MAPPED_AXES for axis in axes):
        yield "it reduces the batch axis"
    if op.type == "MEAN" and x.rank - 1 in axes and x.shape[-1] % 4:
        yield f"a mean of {x.shape[-1]} channels, which is no multiple of 4"


@rule(
    "ATTR702",
    "uneven dilation, or a slice that skips",
    example=Example(
        "edgetpu",
        "STRIDED_SLICE(i8[1, 8](0.1), [0, 0], [1, 4], [1, 1])",
        "STRIDED_SLICE(i8[1, 8](0.1), [0, 0], [1, 8], [1, 2])",
    ),
)
def steps(op: Op) -> Iterator[str]:
    """The Edge TPU dilates height and width alike, and slices only with a stride of 1."""
    if op.type == "STRIDED_SLICE":
        if any(stride != 1 for stride in op["strides"].ints() or ()):
            yield "a stride other than 1"
    elif op.options["dilation_h_factor"] != op.options["dilation_w_factor"]:
        yield "height and width are dilated differently"


@rule(
    "CONST701",
    "constant part in a concatenation",
    on="CONCATENATION",
    example=Example(
        "edgetpu",
        "CONCATENATION(i8[1, 4](0.1), const(i8[1, 2](0.1), [0, 0]), axis=1)",
        "CONCATENATION(i8[1, 4](0.1), const(i8[1, 2](0.1), [1, 2]), axis=1)",
    ),
)
def constant_part(op: Op) -> Iterator[str]:
    """The Edge TPU joins a constant only if it is all zeros, and to just one other tensor."""
    values = [real_value(part) for part in op.inputs if part.is_constant]
    if values and (len(op.inputs) != 2 or any(v is None or v.any() for v in values)):
        yield "a constant part must be all zeros, and one of two"


@rule(
    "OP701",
    "left open by the documentation",
    Effect.UNKNOWN,
    example=Example("edgetpu", _softmax("1, 8"), _softmax("4, 8")),
)
def left_open(op: Op) -> Iterator[str]:
    """Coral's documentation does not settle whether the compiler maps this op.

    It says that a resize may stay on the CPU, depending on sizes that it does not give; compiled
    models show that small doublings are mapped. It lists no TILE, BATCH_MATMUL, softmax of several
    rows or FULLY_CONNECTED with a scale for each row, yet some of the first three are mapped. Run
    `edgetpu_compiler -s` to find out. Until then, the op counts as left on the CPU.
    """
    x = op.data
    if op.type in RESIZES:
        if x.shape != op.output.shape and not _is_small_doubling(op):
            yield "whether a resize is mapped depends on its sizes"
    elif op.type == "TILE":
        if not (x.dtype is DType.UINT8 and x.size == x.shape[-1] == op.output.shape[-1]):
            yield "only a TILE that spreads one uint8 pixel over an image is known to be mapped"
    elif op.type == "BATCH_MATMUL":
        yield "it is not listed, but is sometimes mapped"
    elif op.type == "FULLY_CONNECTED":
        if (weights := op.weights.quantization) and not weights.per_tensor:
            yield "a scale for each row is newer than the compiler"
    elif x.size != x.shape[-1]:
        yield "only a softmax of one row is listed, but others are sometimes mapped"


def _is_small_doubling(op: Op) -> bool:
    doubles = op.output.shape[1:3] == tuple(2 * size for size in op.data.shape[1:3])
    return doubles and not op.options["align_corners"] and op.output.size <= _LARGEST_DOUBLED


@rule(
    "VER701",
    "op version newer than the compiler",
    Effect.FAILS,
    example=Example("edgetpu", "RELU(i8[1, 4](0.1))", "EXP(i8[1, 4](0.1))"),
)
def newer_than_compiler(op: Op) -> Iterator[str]:
    """The op uses a feature from after July 2021, when the last compiler was released.

    The compiler then says "Model could not be parsed", even if it would have left the op on the
    CPU. GELU, a quantised EXP, grouped convolutions and a fused activation on a transposed one are
    the usual causes. Users' logs put the line between TensorFlow Lite 2.6 and 2.7.
    """
    if (runtime := runtime_for(op)) > _NEWEST_RUNTIME:
        yield f"version {op.version} of the op came with TensorFlow Lite {version_text(runtime)}"


_REDUCTIONS = names("MEAN REDUCE_MAX REDUCE_MIN SUM")
_WEIGHTED = names("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED PRELU")
_TWO_INPUTS = _WEIGHTED | names("ADD BATCH_MATMUL MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE SUB")
_ONE_INPUT = (_REDUCTIONS | RESIZES) | names(
    """AVERAGE_POOL_2D CONCATENATION EXPAND_DIMS L2_NORMALIZATION LOGISTIC MAX_POOL_2D PACK PAD
    QUANTIZE RELU RELU6 RELU_N1_TO_1 RESHAPE RSQRT SLICE SOFTMAX SPACE_TO_DEPTH SQUEEZE
    STRIDED_SLICE TANH TILE TRANSPOSE UNIDIRECTIONAL_SEQUENCE_LSTM"""
)
_SUPPORTED = _ONE_INPUT | _TWO_INPUTS | names("SPLIT TRANSPOSE_CONV")
_type, _constant = common.element_type.on, common.constant_operand.on

CHECKS = [
    *forms.vocabulary(_SUPPORTED),
    _type(_ONE_INPUT, allowed=BYTES, inputs=(0,), outputs=(0,)),
    _type(_TWO_INPUTS, allowed=BYTES, inputs=(0, 1), outputs=(0,)),
    _type("SPLIT", allowed=BYTES, inputs=(1,)),
    _type("TRANSPOSE_CONV", allowed=BYTES, inputs=(1, 2)),
    _constant(_WEIGHTED, inputs={1: "weights", 2: "bias"}),
    _constant("TRANSPOSE_CONV", inputs={1: "weights", 3: "bias"}),
    _constant("SLICE", inputs={1: "start", 2: "size"}),
    common.option_value.on(
        "AVERAGE_POOL_2D CONCATENATION MAX_POOL_2D", fused_activation_function=["NONE"]
    ),
    common.option_value.on("FULLY_CONNECTED", weights_format=["DEFAULT"]),
    common.option_value.on("STRIDED_SLICE", ellipsis_mask=[0], new_axis_mask=[0]),
    outer_axes.on(_SUPPORTED),
    forms.single_row.on("FULLY_CONNECTED", flattens=True),
    long_softmax.on("SOFTMAX"),
    reduced_axis.on(_REDUCTIONS),
    steps.on("CONV_2D DEPTHWISE_CONV_2D STRIDED_SLICE"),
    left_open.on(RESIZES | names("BATCH_MATMUL FULLY_CONNECTED SOFTMAX TILE")),
    newer_than_compiler.on(),
]
