"""Ops that XNNPACK takes and then gets wrong, with no error."""

from collections.abc import Container, Iterator

from unseam.ir import DType, Op
from unseam.ir.ranges import value_range
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.xnnpack.kernels import POOLS, is_hybrid
from unseam.targets.xnnpack.weights import unpacks_weights

_POOL = (
    "MAX_POOL_2D(f32[1, 2, 2, 2], filter_height={0}, filter_width={0}, stride_h=1, stride_w=1,"
    " padding='VALID')"
)


@rule(
    "HAZ201",
    "unpacked weights never written",
    Effect.HAZARD,
    on="DENSIFY DEQUANTIZE",
    example=Example(
        "xnnpack",
        "w = DEQUANTIZE(const(f16[4]))\nreturn ADD(f32[4], w)",
        "w = DEQUANTIZE(const(f16[4]))\nreturn ADD(f32[4], w), w",
    ),
)
def unwritten_weights(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """XNNPACK unpacks these weights into memory of its own, and never fills the model's tensor.

    Whatever reads that tensor from outside gets stale memory: the caller, if it is an output, or
    the DEQUANTIZE after a DENSIFY, if that stays on the CPU. Store the unpacked weights instead.
    """
    if unpacks_weights(op):
        if op.graph and op.output in op.graph.outputs:
            yield "the unpacked weights are an output of the graph"
        if op in delegated and not all(reader in delegated for reader in op.output.consumers):
            yield "the unpacked weights are read on the CPU"


@rule(
    "HAZ202",
    "slice that ends at 0",
    Effect.HAZARD,
    on="STRIDED_SLICE",
    example=Example(
        "xnnpack", "STRIDED_SLICE(f32[4], [1], [4], [1])", "STRIDED_SLICE(f32[4], [1], [0], [1])"
    ),
)
def slice_to_zero(op: Op) -> Iterator[str]:
    """A slice that ends at index 0 is empty, but XNNPACK reads 0 as the end of the axis.

    The result has the wrong shape. Remove the empty slice, and what it contributes.
    """
    if 0 not in op.output.shape:
        return
    begins, ends, options = op["begin"].ints(), op["end"].ints(), op.options
    for axis, (begin, end) in enumerate(zip(begins or (), ends or (), strict=False)):
        counts_from = begin if options["offset"] and not options["begin_mask"] >> axis & 1 else 0
        if counts_from + end == 0 and not options["end_mask"] >> axis & 1:
            yield "an end of 0 is taken for the end of the axis"


@rule(
    "HAZ203",
    "float product with varying int8",
    Effect.HAZARD,
    on="BATCH_MATMUL",
    example=Example(
        "xnnpack",
        "BATCH_MATMUL(f32[2, 4], DEQUANTIZE(i8[4, 2](0.1)))",
        "BATCH_MATMUL(f32[2, 4], i8[4, 2](0.1))",
    ),
)
def varying_hybrid_weights(op: Op) -> Iterator[str]:
    """In a product of float32 and int8, XNNPACK reads the int8 operand as it loads the model.

    It does not check that the operand is there yet. Put a DEQUANTIZE before the product.
    """
    if is_hybrid(op) and not op.weights.is_constant:
        yield "the int8 operand is not constant"


@rule(
    "HAZ204",
    "pool with an empty result",
    Effect.HAZARD,
    on=POOLS,
    example=Example("xnnpack", _POOL.format(2), _POOL.format(3)),
)
def empty_pool(op: Op) -> Iterator[str]:
    """XNNPACK gives the wrong shape for a pool whose result has no elements.

    That usually means that the input is smaller than the model was made for.
    """
    if 0 in op.output.shape and not op.output.is_dynamic:
        yield "the result should be empty"


@rule(
    "HAZ207",
    "reciprocal root of zero",
    Effect.HAZARD,
    on="RSQRT",
    since="2.18",
    example=Example(
        "xnnpack", "TANH(RSQRT(ADD(RELU(f32[64]), 0.1)))", "TANH(RSQRT(RELU(f32[64])))"
    ),
)
def root_of_zero(op: Op) -> Iterator[str]:
    """XNNPACK refines an estimate of this root, which turns the infinity at zero into NaN.

    That matters where a later op would make the infinity finite again, such as a clamp. It is
    flagged where the input can reach zero and no lower. Divide 1 by the square root instead.
    """
    x, readers = op.inputs[0], op.output.consumers
    only_multiplied = all(
        reader.type == "MUL" and reader.activation == "NONE" for reader in readers
    )
    if x.dtype is DType.FLOAT32 and not only_multiplied and value_range(x)[0] == 0:
        yield "a zero gives NaN"
