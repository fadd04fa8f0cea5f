"""The rules that only the NNAPI delegate has."""

from collections.abc import Iterator

from unseam.ir import DType, Op
from unseam.ir.tensor import same_quantization
from unseam.targets.common import float16_source, widens_float16
from unseam.targets.forms import BYTES
from unseam.targets.rule import Example, rule

_LARGEST_WINDOW = 256
_BASIC_LSTM_INPUTS, _NORMALISED_LSTM_INPUTS = 5, 24


@rule(
    "OP301",
    "op needs a later API level",
    example=Example("nnapi-28", "TANH(f32[1, 4])", "EXP(f32[1, 4])"),
)
def later_op(op: Op, *, level: int) -> Iterator[str]:
    """NNAPI gained this op in a later release of Android.

    Most ops came with API level 29 (Android 10). Some can be written with the older ones.
    """
    yield f"it needs API level {level}"


@rule(
    "TYPE301",
    "type of a dequantised tensor",
    example=Example("nnapi-29", "DEQUANTIZE(i8[1, 4](0.1))", "DEQUANTIZE(i8[1, 4](0.1, -3))"),
)
def dequantised_type(op: Op, *, level: int) -> Iterator[str]:
    """What NNAPI dequantises depends on the API level.

    It takes uint8 from the start, symmetric int8 from level 29, and any int8 or a computed float16
    from level 30. Float16 weights are widened by the delegate itself, at every level.
    """
    x = op.inputs[0]
    if widens_float16(op) or (x.dtype is DType.FLOAT16 and level >= 30):
        return
    shifted = x.quantization and x.quantization.zero_point.any()
    if x.dtype not in BYTES or (x.dtype is DType.INT8 and level < 29):
        yield f"{x.dtype} is not supported here"
    elif x.dtype is DType.INT8 and level == 29 and shifted:
        yield "int8 with a zero point needs API level 30"
    if op.version > 2 and x.dtype in BYTES:
        yield f"version {op.version}, limit 2"


@rule(
    "TYPE302",
    "float input with integer weights",
    example=Example(
        "nnapi-28",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), const(f32[2]))",
        "FULLY_CONNECTED(f32[1, 4], const(i8[2, 4](0.1)), const(f32[2]))",
    ),
)
def hybrid_layer(op: Op, *, weights: int) -> Iterator[str]:
    """NNAPI does not take this layer with dynamic-range quantisation.

    The weights can be dequantised ahead of time, which makes the file larger.
    """
    if op.data.dtype is DType.FLOAT32 and op.inputs[weights].dtype in BYTES:
        yield f"float32 input with {op.inputs[weights].dtype} weights"


def _lstm(weights: str) -> str:
    gates = ", ".join([f"const({weights})"] * 8 + ["None"] * 3 + ["const(f32[2])"] * 4)
    state = "var(f32[1, 2]), var(f32[1, 2])"
    return (
        f"LSTM(f32[1, 2], {gates}, None, None, {state}, fused_activation_function='TANH',"
        " out=f32[1, 2])"
    )


@rule(
    "TYPE303",
    "type of an LSTM's weights",
    example=Example("nnapi-29", _lstm("f32[2, 2]"), _lstm("i8[2, 2](0.1)")),
)
def recurrent_weights(op: Op, *, level: int) -> Iterator[str]:
    """NNAPI's LSTM takes float32 or uint8 weights, and int8 ones from API level 30.

    The basic kernel must be uint8. Any LSTM can be written out with plain ops.
    """
    if len(op.inputs) == _BASIC_LSTM_INPUTS:
        (_, _, weights), allowed = op.inputs[:3], {DType.UINT8}
    else:
        weights = op["output_weights"]
        allowed = {DType.FLOAT32, *(BYTES if level >= 30 else [DType.UINT8])}
    if (dtype := float16_source(weights).dtype) not in allowed:
        yield f"{dtype} weights are not supported here"


def _dense(output_scale: float) -> str:
    operands = "u8[1, 4](0.5), const(u8[2, 4](0.5)), const(i32[2](0.25))"
    return f"FULLY_CONNECTED({operands}, out=u8[1, 2]({output_scale}))"


@rule("QUANT301", "output scale too small", example=Example("nnapi-28", _dense(0.5), _dense(0.25)))
def output_scale(op: Op) -> Iterator[str]:
    """Before API level 29, a uint8 layer's output scale must exceed input scale times weight scale.

    Quantise the model again with a wider range for that output.
    """
    if op.data.dtype is DType.UINT8:
        x, weights, y = (
            tensor.quantization.scale[0] if tensor.quantization else 0
            for tensor in (*op.inputs[:2], op.output)
        )
        if x * weights >= y:
            yield "the output's scale must exceed the product of the inputs' scales"


@rule(
    "QUANT302",
    "parts with different scales",
    example=Example(
        "nnapi-28",
        "CONCATENATION(u8[1, 4](0.1), u8[1, 4](0.1), axis=1)",
        "CONCATENATION(u8[1, 4](0.1), u8[1, 4](0.2), axis=1)",
    ),
)
def rescaling_join(op: Op) -> Iterator[str]:
    """Before API level 29, the uint8 parts of a CONCATENATION must be quantised alike."""
    first, *others = op.inputs
    alike = all(same_quantization(first.quantization, part.quantization) for part in others)
    if first.dtype is DType.UINT8 and not alike:
        yield "the parts differ in scale or zero point"


@rule(
    "ATTR301",
    "activation on plain integers",
    example=Example(
        "nnapi", "ADD(i32[4], i32[4])", "ADD(i32[4], i32[4], fused_activation_function='RELU')"
    ),
)
def integer_activation(op: Op) -> Iterator[str]:
    """NNAPI fuses no activation into int32 arithmetic. A MAXIMUM or MINIMUM does the same."""
    if op.inputs[0].dtype is DType.INT32 and op.activation != "NONE":
        yield f"a fused {op.activation} on int32"


def _pool(size: int) -> str:
    window = f"filter_height={size}, filter_width={size}, padding='VALID'"
    return f"AVERAGE_POOL_2D(u8[1, {size}, {size}, 2](0.1), {window})"


@rule("ATTR302", "quantised window too large", example=Example("nnapi", _pool(16), _pool(17)))
def quantised_window(op: Op) -> Iterator[str]:
    """The delegate keeps back a quantised average of over 256 elements.

    NNAPI's reference kernel would overflow. The limit is lifted if the app names an accelerator.
    An average over the whole image is also a MEAN.
    """
    size = op.options["filter_height"] * op.options["filter_width"]
    if op.data.dtype in BYTES and size > _LARGEST_WINDOW:
        yield f"a window of {size} elements, limit {_LARGEST_WINDOW}"


@rule(
    "OP302",
    "packing along the last axis",
    example=Example(
        "nnapi",
        "PACK(f32[2, 3], f32[2, 3], values_count=2, axis=1)",
        "PACK(f32[2, 3], f32[2, 3], values_count=2, axis=2)",
    ),
)
def last_axis(op: Op) -> Iterator[str]:
    """The delegate writes PACK and UNPACK as other ops, which works for any axis but the last.

    RESHAPE with CONCATENATION or SLICE does the same.
    """
    whole = op.output if op.type == "PACK" else op.inputs[0]
    if op.options["axis"] in (-1, whole.rank - 1):
        yield "it works along the last axis"


@rule(
    "OP303",
    "cropping batch-to-space",
    on="BATCH_TO_SPACE_ND",
    example=Example(
        "nnapi",
        "BATCH_TO_SPACE_ND(f32[4, 2, 2, 1], [2, 2], [[0, 0], [0, 0]], out=f32[1, 4, 4, 1])",
        "BATCH_TO_SPACE_ND(f32[4, 2, 2, 1], [2, 2], [[0, 1], [0, 0]], out=f32[1, 3, 4, 1])",
    ),
)
def cropping(op: Op) -> Iterator[str]:
    """NNAPI's BATCH_TO_SPACE_ND has two spatial axes and crops neither.

    It usually closes a dilated convolution, which can be one op.
    """
    if op["edges"].ints() != [0] * 4:
        yield "the crops must be four constant zeros"


@rule(
    "OP304",
    "form of an op needs API level 29",
    example=Example(
        "nnapi-28",
        "RESIZE_BILINEAR(f32[1, 2, 2, 3], [4, 4])",
        "RESIZE_BILINEAR(f32[1, 2, 2, 3], [4, 6])",
    ),
)
def early_form(op: Op) -> Iterator[str]:
    """NNAPI has this op before API level 29, but not in this form.

    It lacks grouped convolutions and normalised LSTMs, and drivers disagree on a resize to an
    oblong and on a SQUEEZE that names no axes.
    """
    if op.type == "CONV_2D" and op.data.shape[3] != op.weights.shape[3]:
        yield "a grouped convolution needs API level 29"
    if op.type == "LSTM" and len(op.inputs) == _NORMALISED_LSTM_INPUTS:
        yield "an LSTM with 24 inputs needs API level 29"
    if op.type == "RESIZE_BILINEAR" and len(set(op.output.shape[1:3])) > 1:
        yield "an output that is not square needs API level 29"
    if op.type == "SQUEEZE" and not op.options["squeeze_dims"]:
        yield "a SQUEEZE that names no axes needs API level 29"


@rule(
    "SIZE301",
    "broadcast in a selection",
    example=Example(
        "nnapi", "SELECT(bool[2, 4], f32[2, 4], f32[2, 4])", "SELECT(bool[2], f32[2, 4], f32[2, 4])"
    ),
)
def selection_shape(op: Op) -> Iterator[str]:
    """NNAPI's SELECT needs a condition of the same shape as its branches."""
    condition, branch = op["condition"].shape, op["if_true"].shape
    if condition != branch:
        yield f"the condition has shape {list(condition)}, the branches {list(branch)}"


@rule(
    "SIZE302",
    "empty tensor",
    example=Example(
        "nnapi", "PAD(f32[2, 4], [[1, 1], [0, 0]])", "PAD(f32[0, 4], [[1, 1], [0, 0]])"
    ),
)
def empty_operand(op: Op) -> Iterator[str]:
    """NNAPI reads a dimension of 0 as unknown, so it pads and splits no empty tensor."""
    if not all(tensor.size for tensor in (op.data, *op.outputs)):
        yield "a dimension is 0"
