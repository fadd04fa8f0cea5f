"""What the classic GPU delegate builds, and computes wrongly."""

from collections.abc import Iterator

from unseam.ir import Op, Tensor
from unseam.targets.forms import axes_of
from unseam.targets.gpu import view
from unseam.targets.rule import Effect, Example, rule

_DEPTHWISE = "DEPTHWISE_CONV_2D(f32[1, 4, 4, {}], const(f32[1, 3, 3, 8]), const(f32[8]), {})"
_PAD = "PAD(f32[{}, 4, 4], [[0, 0], [1, 1], [0, 0]])"


@rule(
    "HAZ402",
    "direction or axis of a running sum",
    Effect.HAZARD,
    example=Example("gpu-classic", "CUMSUM(f32[1, 2, 4, 4], 3)", "CUMSUM(f32[1, 2, 4, 4], -1)"),
)
def running_sum(op: Op) -> Iterator[str]:
    """The classic GPU delegate sums forwards and inclusively, whatever the options say.

    It also misreads a negative axis, and the first axis of a tensor below rank 4.
    """
    yield from (f"{name} is ignored" for name in ("reverse", "exclusive") if op.options[name])
    for axis in op["axis"].ints() or ():
        if axis < 0 or (axis == 0 and op.data.rank < 4 and op.data.size > 1):
            yield f"the axis {axis} is taken for another"


@rule(
    "HAZ403",
    "padding of a batch at rank 3",
    Effect.HAZARD,
    example=Example("gpu-classic", _PAD.format(1), _PAD.format(2)),
)
def padded_batch(op: Op) -> Iterator[str]:
    """At rank 3 the classic GPU delegate shifts the first axis by one. Rank 4 is right."""
    if op.data.rank == 3 and op.output.shape[0] > 1:
        yield "the first axis is shifted"


@rule(
    "HAZ404",
    "operand on the wrong axes",
    Effect.HAZARD,
    example=Example(
        "gpu-classic", "ADD(f32[1, 3, 4], const(f32[1, 3, 4]))", "ADD(f32[3, 4], const(f32[3, 4]))"
    ),
)
def misplaced_operand(op: Op) -> Iterator[str]:
    """The classic GPU delegate lines this operand up with other axes than broadcasting would.

    It holds a computed tensor's first axis as the batch, and counts a constant's from the channels.
    At rank 4 the two agree.
    """
    places = view.places(op.output.rank)

    def is_misplaced(x: Tensor) -> bool:
        own = view.places(x.rank) if view.is_computed(x) else range(4 - x.rank, 4)
        axes = zip(x.shape[::-1], own[::-1], places[::-1], strict=False)
        return any(size != 1 and place != wanted for size, place, wanted in axes)

    if any(map(is_misplaced, op.inputs)):
        yield "an operand is read along other axes"


@rule(
    "HAZ405",
    "result on the wrong axes",
    Effect.HAZARD,
    example=Example("gpu-classic", "MEAN(f32[1, 3, 5, 8], [1, 2])", "MEAN(f32[1, 3, 5, 8], [2])"),
)
def misplaced_result(op: Op) -> Iterator[str]:
    """The classic GPU delegate does not reshape the result of a MEAN or a FULLY_CONNECTED.

    So it is wrong if the op drops or merges axes that hold more than one element. Keep the axes,
    and reshape afterwards.
    """
    if op.data.rank > 4:
        return
    made = list(view.bhwc(op.data.shape))
    if op.type == "MEAN":
        for axis in axes_of(op):
            made[view.places(op.data.rank)[axis]] = 1
    elif view.is_stored(op.weights):
        made[3] = op.weights.shape[0]
    else:
        return
    if op.output.rank and tuple(made) != view.bhwc(op.output.shape):
        yield "the result has another layout than the kernel writes"


@rule(
    "HAZ406",
    "batch of a matrix product",
    Effect.HAZARD,
    example=Example(
        "gpu-classic",
        "BATCH_MATMUL(f32[1, 3, 4], f32[1, 4, 5])",
        "BATCH_MATMUL(f32[3, 4], f32[4, 5])",
    ),
)
def product_batch(op: Op) -> Iterator[str]:
    """The classic GPU delegate multiplies two computed operands only if their batches are alike.

    It does not broadcast them, and takes the rows of a plain matrix for a batch.
    """
    left, right = (view.bhwc(x.shape)[:2] if x.rank > 2 else None for x in op.inputs)
    if all(map(view.is_computed, op.inputs)) and not (left and left == right):
        yield "the operands' batches are missing or differ"


@rule(
    "HAZ407",
    "depthwise multiplier with several channels",
    Effect.HAZARD,
    example=Example(
        "gpu-classic",
        _DEPTHWISE.format(1, "depth_multiplier=8"),
        _DEPTHWISE.format(4, "depth_multiplier=2"),
    ),
)
def depthwise_multiplier(op: Op) -> Iterator[str]:
    """The classic GPU delegate lays out these weights rightly only for one input channel.

    Its older releases leave the op on the CPU instead. Repeat the channels first.
    """
    if 1 < op.data.shape[-1] < op.output.shape[-1]:
        yield "the weights are laid out for one input channel"
