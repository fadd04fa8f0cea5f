"""Elementwise ops that come out wrong."""

from collections.abc import Iterator

import numpy as np

from unseam.ir import DType, Op, Shape, opset
from unseam.targets.gpu import view
from unseam.targets.rule import Effect, Example, rule

COMMUTATIVE = opset.names(
    "ADD ADD_N EQUAL LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL SQUARED_DIFFERENCE"
)
_SUM = """
a, b = QUANTIZE(f32[1, 8], out={0}[1, 8]({1})), QUANTIZE(f32[1, 8], out={0}[1, 8](0.01))
DEQUANTIZE(ADD(a, b, out={0}[1, 8](0.03)))
"""


def lines_up(shape: Shape, places: tuple[int, ...], output_rank: int) -> bool:
    """Whether each long axis is held where the output holds the axis that it broadcasts to."""
    wanted = view.places(output_rank)
    axes = zip(shape[::-1], places[::-1], wanted[::-1], strict=False)
    return all(size == 1 or held == place for size, held, place in axes)


@rule(
    "HAZ101",
    "constant on the wrong axes",
    Effect.HAZARD,
    example=Example(
        "gpu", "ADD(f32[1, 1, 3, 4], const(f32[3, 4]))", "ADD(f32[3, 4], const(f32[3, 4]))"
    ),
)
def misaligned_constant(op: Op) -> Iterator[str]:
    """Below rank 4, the GPU lines up a constant and a computed operand on different axes.

    It takes the first axis of a computed tensor for the batch, but aligns a float constant to the
    right. Position embeddings, masks and layer scales meet this. Give both operands and the output
    rank 4, by adding leading axes of size one.
    """
    constant, rank = view.sole_constant(op), op.output.rank
    if constant is None or rank > 4:
        return
    for tensor in view.inputs(op):
        to_the_right = tensor is constant and view.reads_as_float(constant)
        places = tuple(range(4)) if to_the_right else view.places(tensor.rank)
        if not lines_up(tensor.shape, places, rank):
            kind = "a constant" if tensor is constant else "an input"
            yield f"{kind} of rank {tensor.rank} is misaligned with an output of rank {rank}"
            return


@rule(
    "HAZ102",
    "only the constant has a batch",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "ADD(f32[2, 1, 3, 4], const(f32[2, 1, 3, 4]))",
        "ADD(f32[1, 1, 3, 4], const(f32[2, 1, 3, 4]))",
    ),
)
def constant_with_batch(op: Op) -> Iterator[str]:
    """The GPU stores a float constant in the other operand's layout, which here has no batch.

    TILE the computed operand along the first axis, or merge that axis into the second.
    """
    constant = view.sole_constant(op)
    if constant and constant.rank == 4 and view.reads_as_float(constant):
        batches = [view.bhwc(tensor.shape)[0] for tensor in op.inputs]
        if min(batches) == 1 < constant.shape[0]:
            yield "a constant with a batch is broadcast against an input without one"


@rule(
    "HAZ103",
    "quantised operands of different ranks",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "ADD(i8[1, 3, 4](0.02), i8[1, 1, 4](0.02), out=i8[1, 3, 4](0.04))",
        "ADD(i8[1, 3, 4](0.02), i8[4](0.02), out=i8[1, 3, 4](0.04))",
    ),
)
def quantised_broadcast(op: Op) -> Iterator[str]:
    """The GPU cuts the real result to a whole number when two computed operands differ in rank.

    Reshape the operand of lower rank to the other's.
    """
    a, b = op.inputs[:2]
    if a.rank != b.rank and view.is_emulated(op.output) and all(map(view.is_computed, (a, b))):
        yield f"quantised inputs of ranks {a.rank} and {b.rank}"


@rule(
    "HAZ112",
    "integer constant as the first operand",
    Effect.HAZARD,
    example=Example("gpu", "SUB(i32[2, 4], const(i32[2, 4]))", "SUB(const(i32[2, 4]), i32[2, 4])"),
)
def swapped_integers(op: Op) -> Iterator[str]:
    """The GPU moves an integer constant to second place, and forgets that it did.

    A single number is not affected. Turn a comparison round, and write `c - x` as `-x + c`.
    """
    first, second = view.inputs(op)[:2]
    moved = view.sole_constant(op) is first and first.size > 1 and not view.reads_as_float(first)
    if moved and view.bhwc(second.shape) == view.bhwc(op.output.shape):
        yield "the operands change places"


@rule(
    "HAZ113",
    "fused activation on integers",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "MAXIMUM(SUB(i32[1, 8], i32[1, 8]), 0)",
        "SUB(i32[1, 8], i32[1, 8], fused_activation_function='RELU')",
    ),
)
def integer_activation(op: Op) -> Iterator[str]:
    """The GPU's activations are for floats, and garble plain integers.

    Clamp with MAXIMUM and MINIMUM instead.
    """
    if op.activation != "NONE" and op.output.dtype.is_integer and not view.is_emulated(op.output):
        yield f"{op.activation} on {op.output.dtype}"


@rule(
    "HAZ141",
    "fused TANH",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "TANH(ADD(f32[1, 8], f32[1, 8]))",
        "ADD(f32[1, 8], f32[1, 8], fused_activation_function='TANH')",
    ),
)
def fused_tanh(op: Op) -> Iterator[str]:
    """The GPU applies a TANH that is fused into this op, and the CPU ignores it.

    Remove it to get the CPU's answer on both. If it is meant, export it as an op of its own.
    """
    if op.activation == "TANH":
        yield "the CPU ignores the fused TANH"


@rule(
    "HAZ115",
    "slope outside 0 to 1",
    Effect.HAZARD,
    example=Example("gpu", "LEAKY_RELU(f32[1, 8], alpha=0.5)", "LEAKY_RELU(f32[1, 8], alpha=1.5)"),
)
def leaky_slope(op: Op) -> Iterator[str]:
    """The GPU's formula for LEAKY_RELU holds only for slopes from 0 to 1.

    PRELU, with the slope repeated for each channel, is right for any.
    """
    if not 0 <= op.options["alpha"] <= 1:
        yield f"alpha = {op.options['alpha']:g}"


@rule(
    "HAZ127",
    "condition on the wrong axes",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "SELECT_V2(bool[1, 3, 4], f32[2, 3, 4], f32[2, 3, 4])",
        "SELECT_V2(bool[3, 4], f32[2, 3, 4], f32[2, 3, 4])",
    ),
)
def misaligned_condition(op: Op) -> Iterator[str]:
    """The GPU takes the first axis of a condition for the batch, whatever its rank.

    Give the condition the output's rank.
    """
    condition, rank = op["condition"], op.output.rank
    if not lines_up(condition.shape, view.places(condition.rank), rank):
        yield f"a condition of rank {condition.rank} is misaligned with an output of rank {rank}"


@rule(
    "HAZ128",
    "scale ignored or misapplied",
    Effect.HAZARD,
    example=Example("gpu", _SUM.format("i8", 0.02), _SUM.format("i16", 0.0001)),
)
def misread_scale(op: Op) -> Iterator[str]:
    """The GPU applies scales to every 8-bit tensor and to no other.

    So it does 16-bit arithmetic on the stored integers, and a CAST gets real values in place of
    stored ones. Do the op in float32, between DEQUANTIZE and QUANTIZE.
    """
    if op.type == "CAST":
        if view.is_emulated(op.data) or view.is_emulated(op.output):
            yield "it casts real values, not the stored integers"
    elif op.output.dtype is DType.INT16 and op.output.quantization:
        yield "the scales of int16 tensors are ignored"


@rule(
    "HAZ151",
    "large integer scalar",
    Effect.HAZARD,
    example=Example("gpu", "ADD(i32[1, 1, 1, 8], 16777216)", "ADD(i32[1, 1, 1, 8], 33554433)"),
)
def large_scalar(op: Op) -> Iterator[str]:
    """The GPU rounds a single int32 constant to float32, which changes most values above 2**24.

    The same constant repeated to the other operand's shape is exact.
    """
    for tensor in op.inputs:
        if tensor.dtype is DType.INT32 and tensor.size == 1:
            for value in tensor.ints() or ():
                if int(np.float32(value)) != value:
                    yield "an int32 scalar is rounded to float32"
