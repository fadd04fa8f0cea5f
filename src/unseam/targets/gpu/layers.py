"""Rules for ops with weights: convolutions, matrix products and lookups."""

import math
from collections.abc import Iterator

from unseam.ir import DType, Op
from unseam.targets.common import float16_source
from unseam.targets.gpu import view
from unseam.targets.rule import Effect, Example, rule


@rule(
    "QUANT103",
    "quantised weights",
    example=Example(
        "gpu",
        "FULLY_CONNECTED(i8[1, 4](0.1), const(i8[3, 4](0.01)), out=i8[1, 3](0.2))",
        "FULLY_CONNECTED(u8[1, 4](0.1), const(u8[3, 4](0.01, 128)), out=u8[1, 3](0.2))",
    ),
)
def quantised_weights(op: Op) -> Iterator[str]:
    """The GPU's quantised matrix kernels read a matrix of signed weights, of 8 bits or fewer.

    Weights in uint8, from TensorFlow 1's quantiser, are taken by CONV_2D, and a FULLY_CONNECTED is
    a 1x1 convolution.
    """
    weights = op.weights
    if weights.quantization and not weights.quantization.scheme:
        if weights.dtype not in view.SIGNED_WEIGHTS:
            yield f"{weights.dtype} weights are not supported"
        if weights.rank != 2 and weights.shape[1:-1] != (1, 1):
            yield f"quantised weights of rank {weights.rank}, only 2 supported"


@rule(
    "TYPE103",
    "type of a lookup table",
    example=Example(
        "gpu",
        "EMBEDDING_LOOKUP(i32[3], const(f32[5, 4]))",
        "EMBEDDING_LOOKUP(i32[3], DEQUANTIZE(const(f16[5, 4])))",
    ),
)
def table_type(op: Op) -> Iterator[str]:
    """EMBEDDING_LOOKUP on the GPU reads a table of float32 or of quantised signed integers.

    Widen a float16 table ahead of time. GATHER does the same work, and takes int32 tables too.
    """
    table = float16_source(op.data)
    if table.dtype is not DType.FLOAT32 and not (
        table.dtype in view.SIGNED_WEIGHTS and table.quantization
    ):
        yield f"a table of {table.dtype} is not supported"


@rule(
    "ATTR101",
    "depth multiplier does not match the weights",
    example=Example(
        "gpu",
        "DEPTHWISE_CONV_2D(f32[1, 4, 4, 4], const(f32[1, 3, 3, 8]), const(f32[8]),"
        " depth_multiplier=2)",
        "DEPTHWISE_CONV_2D(f32[1, 4, 4, 4], const(f32[1, 3, 3, 8]), const(f32[8]),"
        " depth_multiplier=0)",
    ),
)
def depth_multiplier(op: Op) -> Iterator[str]:
    """The GPU checks `depth_multiplier` against the channels. The CPU ignores the option.

    Set it to the number of output channels for each input channel.
    """
    given, channels = op.options["depth_multiplier"], op.data.shape[-1]
    if given * channels != op.output.shape[-1]:
        yield f"depth_multiplier = {given}, but {channels} channels become {op.output.shape[-1]}"


@rule(
    "CONST104",
    "computed bias or filter crashes the delegate",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "FULLY_CONNECTED(f32[1, 4], const(f32[3, 4]), const(f32[3]))",
        "FULLY_CONNECTED(f32[1, 4], const(f32[3, 4]), f32[3])",
    ),
)
def fatal_computed_operand(op: Op) -> Iterator[str]:
    """The delegate takes a second computed input to be the weights, and crashes if it is the bias.

    It also crashes on a computed depthwise filter with a depth multiplier, and on a computed matrix
    with a scale for each row. Fold the operand if it depends only on constants; otherwise add the
    bias with an ADD.
    """
    if view.is_computed(op.bias) and view.is_stored(op.weights):
        yield "a computed bias with constant weights aborts the process"
    if view.is_computed(op.weights) and op.options.get("depth_multiplier", 1) > 1:
        yield "a computed filter with a depth multiplier crashes the process"
    scales = op.weights.quantization
    if op.type == "FULLY_CONNECTED" and scales and scales.per_axis and not op.weights.is_constant:
        yield "computed weights with several scales abort the process"


@rule(
    "SIZE104",
    "broadcast in a matrix product",
    example=Example(
        "gpu", "BATCH_MATMUL(f32[2, 3, 4], f32[2, 4, 5])", "BATCH_MATMUL(f32[2, 3, 4], f32[4, 5])"
    ),
)
def product_broadcast(op: Op) -> Iterator[str]:
    """BATCH_MATMUL on the GPU pairs its matrices one to one. Only a constant of rank 2 is shared.

    If the right-hand side is one matrix, merge the left one's batch into its rows. Otherwise TILE
    the smaller operand.
    """
    left, right = op.inputs
    if right.rank > 2 or view.is_computed(right):
        counts = [math.prod(tensor.shape[:-2]) for tensor in (left, right, op.output)]
        if len(set(counts)) > 1:
            yield f"{counts[0]} matrices on the left and {counts[1]} on the right"
