"""Convolutions, matrix products and lookups that come out wrong."""

import math
from collections.abc import Iterator

from unseam.ir import DType, Op, Tensor, opset
from unseam.ir.shapes import same_padding
from unseam.targets.gpu import lanes, view
from unseam.targets.rule import Effect, Example, rule

_POINTWISE = "CONV_2D(f32[1, 4, 4, 8], const(i8[8, 1, 1, 8](0.01)), const(f32[8]), stride_h={})"
_TRANSPOSED = (
    "TRANSPOSE_CONV([1, {0}, {0}, 4], const(f32[4, 3, 3, 4]), f32[1, {1}, {1}, 4],"
    " stride_h=2, stride_w=2)"
)
_NORMALISED = "CONV_2D({}(f32[1, 4, 4, 3], [0.2, 0.3, 0.4]), const(f32[4, 3, 3, 3]), const(f32[4]))"
_DEPTHWISE = (
    "DEPTHWISE_CONV_2D(f32[1, 4, 4, 4], const(f32[1, {0}, {0}, 8]), const(f32[8]),"
    " depth_multiplier=2)"
)


def basic_lstm_example(units: int) -> str:
    state, gates = f"f32[1, {units}]", 4 * units
    return f"""
    h, c, joined, gates = LSTM(
        f32[1, 4], {state}, const(f32[{gates}, {units + 4}]), const(f32[{gates}]), {state},
        kernel_type="BASIC", fused_activation_function="TANH",
        out=[{state}, {state}, f32[1, {units + 4}], f32[1, {gates}]],
    )
    return h, c
    """


@rule(
    "HAZ105",
    "quantised 1x1 convolution with a stride or groups",
    Effect.HAZARD,
    example=Example("gpu", _POINTWISE.format(1), _POINTWISE.format(2)),
)
def pointwise_convolution(op: Op) -> Iterator[str]:
    """The GPU runs a 1x1 convolution with signed quantised weights as a plain matrix product.

    That drops its strides and its groups. The shortcuts of a quantised ResNet meet this. Take the
    stride first, with STRIDED_SLICE. Groups can be written as one matrix with blocks of zeros.
    """
    if view.is_integer_product(op):
        source, target = op.data.shape, op.output.shape
        if any(1 < after < before for before, after in zip(source[1:3], target[1:3], strict=True)):
            yield "the stride is ignored"
        if source[3] != op.weights.shape[3]:
            yield "the groups are ignored"


@rule(
    "HAZ107",
    "sparse float16 weights",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "ADD(f32[1, 2, 3, 4], DEQUANTIZE(const(f16[1, 2, 3, 4])))",
        "ADD(f32[1, 2, 3, 4], DEQUANTIZE(DENSIFY(sparse(f16[1, 2, 3, 4]))))",
    ),
)
def sparse_float16(op: Op) -> Iterator[str]:
    """Sparse float16 weights never reach an op on the GPU, which reads whatever is in memory.

    The GPU refuses their DENSIFY and DEQUANTIZE, and the CPU's delegate then drops both. Store the
    weights densely.
    """
    for tensor in op.inputs:
        if tensor.producer and tensor.producer.type == "DEQUANTIZE":
            half = tensor.producer.inputs[0]
            if half.dtype is DType.FLOAT16 and half.producer and half.producer.type == "DENSIFY":
                yield "it reads sparse float16 weights, which are never unpacked"


@rule(
    "HAZ108",
    "FULLY_CONNECTED that reshapes",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "FULLY_CONNECTED(RESHAPE(f32[1, 2, 3, 4], [1, 24]), const(f32[8, 24]))",
        "FULLY_CONNECTED(f32[1, 2, 3, 4], const(f32[8, 24]))",
    ),
)
def implied_reshape(op: Op) -> Iterator[str]:
    """The CPU reshapes the input to rows as long as the weights'. The GPU multiplies its last axis.

    With quantised weights it also leaves out the reshape of the result to a matrix. Reshape the
    input to a matrix first, or set `keep_num_dims` and reshape the result.
    """
    source, depth = view.bhwc(op.data.shape), op.weights.shape[-1]
    if op.data.rank > 4 or op.data.size % depth:  # a dynamic shape can be a placeholder
        return
    if source[3] != depth:
        yield "the input is not flattened to the length of the weights"
    elif view.is_integer_product(op) and source[:3] != view.bhwc(op.output.shape)[:3]:
        yield "with quantised weights, the result is not flattened"


@rule(
    "HAZ161",
    "one scale for all weights, in LiteRT-LM",
    Effect.HAZARD,
    example=Example(
        "gpu in LiteRT-LM",
        "FULLY_CONNECTED(f32[1, 8], const(i8[2, 8]([0.01, 0.01], axis=0)))",
        "FULLY_CONNECTED(f32[1, 8], const(i8[2, 8](0.01)))",
    ),
)
def single_scale(op: Op, *, in_litert_lm: bool) -> Iterator[str]:
    """In LiteRT-LM, the GPU is right only if quantised weights have a scale for each output.

    Repeat the scale.
    """
    scales = op.weights.quantization
    has_one = in_litert_lm and view.is_integer_product(op) and scales and scales.per_tensor
    if has_one and op.weights.shape[0] > 1:
        yield "its weights have a single scale"


@rule(
    "HAZ109",
    "computed weights",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "ADD(FULLY_CONNECTED(f32[3, 4], f32[8, 4]), const(f32[8]))",
        "FULLY_CONNECTED(f32[3, 4], f32[8, 4], const(f32[8]))",
    ),
)
def computed_weights(op: Op) -> Iterator[str]:
    """With computed weights, FULLY_CONNECTED loses its bias on the GPU, and CONV_2D its groups.

    Fold the weights if they depend only on constants. Otherwise add the bias with an ADD, or split
    the groups.
    """
    if not view.is_computed(op.weights):
        return
    if op.type == "CONV_2D":
        if op.data.shape[3] != op.weights.shape[3]:
            yield "the groups are ignored"
    elif (bias := op.bias) and view.is_stored(bias) and not view.is_zero(bias):
        yield "the bias is ignored"


@rule(
    "HAZ119",
    "lookup table with one scale",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "EMBEDDING_LOOKUP(i32[8], const(i8[3, 4]([0.1, 0.1, 0.1])), out=f32[8, 4])",
        "EMBEDDING_LOOKUP(i32[8], const(i8[3, 4](0.1)), out=f32[8, 4])",
    ),
)
def shared_table_scale(op: Op) -> Iterator[str]:
    """The GPU expects a scale for each row of a quantised table, and takes missing ones as zero.

    Repeat the scale for each row.
    """
    table = op.data
    if table.quantization and table.quantization.per_tensor and table.shape[0] > 1:
        yield "every row but the first comes out as zeros"


@rule(
    "HAZ120",
    "SAME padding of a transposed convolution",
    Effect.HAZARD,
    example=Example("gpu", _TRANSPOSED.format(8, 4), _TRANSPOSED.format(6, 3)),
)
def transposed_padding(op: Op) -> Iterator[str]:
    """The GPU works out this padding from the input's size, and the CPU from the output's.

    Where the two differ, as with a 3x3 filter at stride 2 on an odd size, the picture is shifted.
    Use VALID padding, and slice the result.
    """
    if op.options["padding"] != "SAME":
        return
    for axis, stride in ((1, op.options["stride_h"]), (2, op.options["stride_w"])):
        gpu, cpu = (
            same_padding(tensor.shape[axis], op.weights.shape[axis], stride)[0]
            for tensor in (op.data, op.output)
        )
        if gpu != cpu:
            yield "the result is shifted"


@rule(
    "HAZ121",
    "1x1 depthwise filter with a multiplier",
    Effect.HAZARD,
    example=Example("gpu", _DEPTHWISE.format(3), _DEPTHWISE.format(1)),
)
def pointwise_multiplier(op: Op) -> Iterator[str]:
    """The GPU reads a 1x1 depthwise filter in the wrong order if the op has a depth multiplier.

    The same op is a CONV_2D whose weights are mostly zeros.
    """
    channels = op.data.shape[3]
    if op.weights.shape[1:3] == (1, 1) and 1 < channels < op.output.shape[3]:
        yield "the weights are read in the wrong order"


@rule(
    "HAZ130",
    "NaN from unused channels",
    Effect.HAZARD,
    example=Example("gpu", _NORMALISED.format("MUL"), _NORMALISED.format("DIV")),
)
def poisoned_channels(op: Op) -> Iterator[str]:
    """The GPU rounds channels up to a multiple of four, and counts on the extra ones being finite.

    A DIV, LOG or RSQRT before this op makes NaN or infinity of their zeros, and that spreads to the
    whole result. Dividing a picture by three standard deviations is enough, and so is the EXP in a
    softmax that is spelt out. Copy the input with a GATHER along its channels, which writes zeros
    there.
    """
    if poisoned_operands(op):
        yield "the unused channels of its input may not be finite"


def poisoned_operands(op: Op) -> list[Tensor]:
    """Those whose channels the op combines, and whose unused ones may not be finite."""
    if op.type in opset.REDUCTIONS:
        combined = op.inputs[:1] if view.spans_channels(op) else ()
    elif op.type == "BATCH_MATMUL":
        combined = () if op.options["adj_x"] else op.inputs[:1]
    else:
        combined = op.data, op.weights
    ragged = (x for x in combined if x.rank > 1 and x.shape[-1] % 4 and x.dtype.is_float)
    return [x for x in ragged if any(map(lanes.may_not_be_finite, _as_read(op, x)))]


def _as_read(op: Op, x: Tensor) -> list[Tensor]:
    """The delegate reshapes the matrices of a product of computed tensors, to stack them."""
    if op.type != "BATCH_MATMUL" or not view.is_computed(op["right"]):
        return [x]
    return [x, *lanes.held_as(x, (1, math.prod(x.shape[:-2]), *x.shape[-2:]))]


@rule(
    "HAZ132",
    "units of a basic LSTM",
    Effect.HAZARD,
    example=Example("gpu", basic_lstm_example(8), basic_lstm_example(6)),
)
def ragged_gates(op: Op) -> Iterator[str]:
    """The GPU finds the four gates of a basic LSTM cell only if each fills whole groups of four.

    Write the cell out as ordinary ops.
    """
    if op.options["kernel_type"] == "BASIC" and op.output.shape[-1] % 4:
        yield "the number of units is not a multiple of 4"
