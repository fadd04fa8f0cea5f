"""Limits on sizes, ranks and shapes."""

import math
from collections.abc import Iterator, Sequence

from unseam.ir import Op
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.xnnpack import kernels
from unseam.targets.xnnpack.kernels import MAX_RANK, data_tensors

_MOST_JOINED = 5
_MOST_PARTS = 4


@rule(
    "SIZE201",
    "empty tensor",
    example=Example("xnnpack", "RELU(f32[1, 4])", "RELU(f32[0, 4])"),
)
def not_empty(op: Op) -> Iterator[str]:
    """XNNPACK does not take this op on a tensor with no elements. Such an op can usually go."""
    if op.type == "SLICE":
        shapes: list[Sequence[int]] = [op["size"].ints() or ()]
    else:
        shapes = [tensor.shape for tensor in data_tensors(op)]
    for shape in shapes:
        if 0 in shape:
            yield "a dimension is 0"


@rule(
    "SIZE202",
    "number of parts",
    on="CONCATENATION SPLIT",
    example=Example(
        "xnnpack", "SPLIT(0, f32[20], num_splits=4)", "SPLIT(0, f32[20], num_splits=5)"
    ),
)
def part_count(op: Op) -> Iterator[str]:
    """XNNPACK joins two to five tensors, and splits one into two to four.

    A longer CONCATENATION can be done in stages, and a longer SPLIT as one SLICE per part.
    """
    joins = op.type == "CONCATENATION"
    count, most = (len(op.inputs), _MOST_JOINED) if joins else (len(op.outputs), _MOST_PARTS)
    if not 2 <= count <= most:
        yield f"{count} {'input' if joins else 'output'}{'s' * (count != 1)}, limits 2 to {most}"


@rule(
    "CONST203",
    "shape not constant",
    example=Example(
        "xnnpack",
        "RESHAPE(f32[4], [2, 2])",
        "RESHAPE(f32[4], SHAPE(f32[2, 2], out_type=i32), out=f32[2, 2])",
    ),
)
def constant_shape(op: Op) -> Iterator[str]:
    """XNNPACK needs the new shape of a RESHAPE when it loads the model.

    Converters compute it with SHAPE and PACK when a dimension is dynamic. A constant shape with
    one -1 in it still follows that dimension, and XNNPACK takes it.
    """
    shape = op.get("shape")
    if shape and shape.size and not shape.is_constant:
        yield "the shape must be constant"


@rule(
    "SIZE203",
    "row of packed weights",
    example=Example(
        "xnnpack",
        "FULLY_CONNECTED(f32[1, 4], const(i4[2, 4]([0.1, 0.2])))",
        "FULLY_CONNECTED(f32[1, 3], const(i4[2, 3]([0.1, 0.2])))",
    ),
)
def packed_rows(op: Op) -> Iterator[str]:
    """Each row of int4 or int2 weights must fill whole bytes. Int8 weights have no such limit."""
    weights = op.weights
    if weights.dtype in kernels.SIGNED_WEIGHTS and weights.shape[-1] * weights.dtype.bits % 8:
        yield f"rows of {weights.shape[-1]} {weights.dtype} weights do not fill whole bytes"


@rule(
    "SIZE205",
    "shape of a parameter",
    example=Example(
        "xnnpack",
        "CONV_2D(f32[1, 2, 2, 4], const(f32[2, 1, 1, 4]), const(f32[2]))",
        "CONV_2D(f32[1, 2, 2, 4], const(f32[2, 1, 1, 4]), const(f32[1, 2]))",
    ),
)
def parameter_shape(op: Op) -> Iterator[str]:
    """XNNPACK is stricter than LiteRT's own kernel about the shape of this operand.

    A convolution's bias and the shape of a RESHAPE must be flat lists. A depth multiplier must
    divide the number of output channels.
    """
    if op.type == "RESHAPE":
        if (shape := op.get("shape")) and math.prod(shape.shape[:-1]) != 1:
            yield f"the list of sizes has the shape {list(shape.shape)}"
    elif (bias := op.bias) and bias.rank != 1:
        yield f"the bias has rank {bias.rank}, not 1"
    if (multiplier := op.options.get("depth_multiplier")) and op.weights.shape[3] % multiplier:
        yield f"depth_multiplier = {multiplier} does not divide {op.weights.shape[3]} channels"


@rule(
    "RANK201",
    "rank too low",
    example=Example("xnnpack", "TRANSPOSE(f32[1], [0])", "TRANSPOSE(f32[()], const(i32[0]))"),
)
def min_rank(op: Op, *, limit: int) -> Iterator[str]:
    """XNNPACK does not take this op on a tensor with so few axes. A RESHAPE can add some."""
    rank = min(tensor.rank for tensor in data_tensors(op))
    if rank < limit:
        yield f"rank {rank}, at least {limit} needed"


@rule(
    "RANK202",
    "rank that stops the load",
    Effect.BREAKS,
    example=Example(
        "xnnpack",
        "SOFTMAX(f32[1, 1, 1, 1, 2, 4], beta=1.0)",
        "SOFTMAX(f32[1, 1, 1, 1, 1, 2, 4], beta=1.0)",
    ),
)
def late_rank(op: Op) -> Iterator[str]:
    """XNNPACK's tensors have at most six axes, but it accepts this op without counting them.

    The model then does not load. Axes of size one, and axes that stay side by side, can be merged.
    """
    rank = max(len(tensor.shape) for tensor in op.inputs + op.outputs)
    if rank > MAX_RANK:
        yield f"rank {rank}, limit {MAX_RANK}"
