"""Vela's limits on convolutions, pools, matrix products and recurrent layers."""

import math
from collections.abc import Iterator

import numpy as np

from unseam.ir import DType, Op, opset
from unseam.ir.shapes import same_padding
from unseam.targets.rule import Example, rule

_MOST_STRIDE = 3
_MOST_PADDED_AVERAGE = 8
_MOST_POOL_HEIGHT = 256
MOST_IN_16_BITS = 2**16

_IMAGE = "i8[1, 12, 12, 2](0.1, 0)"
_ROWS = "i8[2, 4](0.1, 0)"


def _conv(options: str = "", weights: str = "i8", bias: str = "const(i32[2](0.01))") -> str:
    return f"CONV_2D({_IMAGE}, const({weights}[2, 3, 3, 2](0.1)), {bias}, {options})"


def _window(op: Op) -> tuple[int, ...]:
    if op.type in opset.POOLS:
        return op.options["filter_height"], op.options["filter_width"]
    return op.weights.shape[1:3]


def _strides(op: Op) -> tuple[int, int]:
    return op.options["stride_h"], op.options["stride_w"]


def _dilations(op: Op) -> tuple[int, int]:
    return op.options.get("dilation_h_factor", 1), op.options.get("dilation_w_factor", 1)


def _is_padded(op: Op) -> bool:
    axes = zip(op.inputs[0].shape[1:3], _window(op), _strides(op), _dilations(op), strict=True)
    return op.options["padding"] == "SAME" and any(any(same_padding(*axis)) for axis in axes)


@rule(
    "TYPE802", "weights or bias type", example=Example("ethos-u55", _conv(), _conv(weights="i16"))
)
def weight_types(op: Op) -> Iterator[str]:
    """Weights must have 8 bits, and a bias 32 or 64."""
    if op.weights.dtype.bits != 8:
        yield f"{op.weights.dtype} weights"
    bias = op.bias
    if bias and bias.dtype not in (DType.INT32, DType.INT64):
        yield f"{bias.dtype} bias"


@rule(
    "SIZE801",
    "accumulator could overflow",
    example=Example(
        "ethos-u55",
        "FULLY_CONNECTED(i8[1, 60000](0.1, 0), const(i8[1, 60000](0.1), 127))",
        "FULLY_CONNECTED(i8[1, 70000](0.1, 0), const(i8[1, 70000](0.1), 127))",
    ),
)
def weight_sum(op: Op, *, limit: int, limit_for_int16: int) -> Iterator[str]:
    """The magnitudes of one output channel's weights add up to more than the NPU can sum."""
    weights, axis = op.weights, 3 if op.type == "DEPTHWISE_CONV_2D" else 0
    most = limit_for_int16 if op.output.dtype is DType.INT16 else limit
    if 255 * weights.size < most * weights.shape[axis] or not weights.quantization:
        return
    if (values := weights.value) is not None and not weights.quantization.scheme:
        zero_point = weights.quantization.broadcast(weights.rank)[1].astype(np.int16)
        channels = np.moveaxis(np.abs(values - zero_point), axis, 0)
        if channels.reshape(len(channels), -1).sum(axis=1).max() > most:
            yield f"the weights of a channel add up to more than {most:,}"


@rule(
    "ATTR801",
    "stride too long",
    example=Example("ethos-u55", _conv("stride_h=3"), _conv("stride_h=4, dilation_h_factor=2")),
)
def long_stride(op: Op) -> Iterator[str]:
    """The U55 strides by 3 at most.

    Vela unrolls a longer stride of a convolution or a pool that has no padding and no dilation,
    but not that of a depthwise convolution.
    """
    sizes, strides = op.output.shape[1:3], _strides(op)
    if op.type == "DEPTHWISE_CONV_2D":
        too_long = max(strides) > _MOST_STRIDE
    else:
        moves = any(s > _MOST_STRIDE and n > 1 for s, n in zip(strides, sizes, strict=True))
        too_long = moves and (_is_padded(op) or _dilations(op) != (1, 1))
    if too_long:
        yield f"stride {max(strides)}, limit {_MOST_STRIDE}"


@rule(
    "ATTR802",
    "window too large",
    example=Example(
        "ethos-u55",
        f"AVERAGE_POOL_2D({_IMAGE}, filter_height=8, filter_width=8)",
        f"AVERAGE_POOL_2D({_IMAGE}, filter_height=9, filter_width=9)",
    ),
)
def pool_window(op: Op) -> Iterator[str]:
    """A pool's window is at most 256 high and 65,536 in all; a padded average's, 8 by 8."""
    height, width = _window(op)
    if op.type == "AVERAGE_POOL_2D" and _is_padded(op):
        if max(height, width) > _MOST_PADDED_AVERAGE:
            yield f"a padded window of {height} by {width}, limit {_MOST_PADDED_AVERAGE}"
    elif height > _MOST_POOL_HEIGHT or height * width > MOST_IN_16_BITS:
        yield f"a window of {height} by {width}"


def _transposed(size: int, stride: int) -> str:
    operands = f"[1, {size}, {size}, 2], const(i8[2, 3, 3, 2](0.1)), {_IMAGE}"
    return f"TRANSPOSE_CONV({operands}, stride_h={stride}, stride_w={stride})"


@rule(
    "ATTR803",
    "output cropped",
    example=Example("ethos-u55", _transposed(24, 2), _transposed(23, 2)),
)
def transposed_shape(op: Op) -> Iterator[str]:
    """A transposed convolution's output must have the usual size for its stride and padding."""
    valid = op.options["padding"] != "SAME"
    axes = zip(op.data.shape[1:3], _window(op), _strides(op), strict=True)
    usual = tuple(size * stride + valid * max(taps - stride, 0) for size, taps, stride in axes)
    if op.output.shape[1:3] != usual:
        yield "the output's size is not the input's times the stride"


@rule(
    "ATTR804",
    "stride of a transposed convolution",
    example=Example("ethos-u55", _transposed(24, 2), _transposed(36, 3)),
)
def transposed_stride(op: Op) -> Iterator[str]:
    """The U55 spreads an image by 1 or 2 along both axes, or by 2 along a single row or column."""
    strides = _strides(op)
    if strides in ((1, 2), (2, 1)):
        still = strides.index(1)
        if op.data.shape[1 + still] == _window(op)[still] == 1:
            return
    if strides not in ((1, 1), (2, 2)):
        yield f"strides of {strides[0]} and {strides[1]}"


@rule(
    "TYPE803",
    "product of computed matrices",
    example=Example(
        "ethos-u55",
        f"BATCH_MATMUL({_ROWS}, i8[4, 2](0.1, 0))",
        "BATCH_MATMUL(i16[2, 4](0.1, 0), i16[4, 2](0.1, 0))",
    ),
)
def computed_product(op: Op) -> Iterator[str]:
    """The U55 multiplies by a computed matrix only in int8, and up to 65,536 long or wide."""
    x = op.data
    if op.type == "FULLY_CONNECTED" and op.weights.is_constant:
        return
    if x.dtype is not DType.INT8:
        yield f"{x.dtype} is not supported here"
    if max(x.shape[-2 if op.options.get("adj_x") else -1], op.output.shape[-1]) > MOST_IN_16_BITS:
        yield f"an axis is longer than {MOST_IN_16_BITS:,}"


@rule(
    "SIZE802",
    "too many rows",
    example=Example("ethos-u55", f"SOFTMAX({_ROWS})", "SOFTMAX(i8[1, 300, 300, 2](0.1, 0))"),
)
def softmax_rows(op: Op) -> Iterator[str]:
    """The height times the width of a SOFTMAX is at most 65,536."""
    if (rows := math.prod(op.data.shape[-3:-1])) > MOST_IN_16_BITS:
        yield f"{rows:,} rows, limit {MOST_IN_16_BITS:,}"


def _lstm(input_gate: bool) -> str:
    weights, bias = "const(i8[2, 2](0.01))", "const(i32[2](0.001))"
    first = [weights if input_gate else "None", *[weights] * 3]
    biases = [bias if input_gate else "None", *[bias] * 3]
    state = ["var(i8[1, 2](0.1, 0))", "var(i16[1, 2](0.00048828125, 0))"]
    absent = ["None"] * 4
    inputs = ["i8[1, 3, 2](0.1, 0)", *first * 2, *absent[:3], *biases, *absent[:2], *state, *absent]
    scratch = ", ".join(["f32[0]"] * 4 + ["i8[0](0.01, 0)"])
    return (
        f"UNIDIRECTIONAL_SEQUENCE_LSTM({', '.join(inputs)}, out=i8[1, 3, 2](0.1, 0),"
        f" intermediates=[{scratch}], fused_activation_function='TANH')"
    )


@rule("ATTR805", "LSTM variant", example=Example("ethos-u55", _lstm(True), _lstm(False)))
def lstm_variant(op: Op) -> Iterator[str]:
    """Vela takes only the plain LSTM, with all four gates."""
    if not all(map(op.optional, range(1, 9))):
        yield "the input gate is coupled to the forget gate"
    extras = {"peepholes": (9, 10, 11), "a projection": (16, 17), "normalisation": range(20, 24)}
    for name, positions in extras.items():
        if any(map(op.optional, positions)):
            yield f"it has {name}"
