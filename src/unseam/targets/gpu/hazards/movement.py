"""Ops along an axis that come out wrong."""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.targets.rule import Effect, Example, rule


@rule(
    "HAZ104",
    "padding at rank 3",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "PAD(f32[1, 4, 6, 8], [[0, 0], [0, 0], [0, 2], [0, 0]])",
        "PAD(f32[4, 6, 8], [[0, 0], [0, 2], [0, 0]])",
    ),
)
def padded_rank_3(op: Op) -> Iterator[str]:
    """At rank 3 the GPU pads the wrong axis, and shifts the rows of the first by one.

    It is right only if the first axis has size one before and after. Add a leading axis.
    """
    if op.output.rank == 3 and op.output.shape[0] > 1:
        yield "rank 3, with a first axis longer than one"


@rule(
    "HAZ116",
    "padding adds a batch",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "PAD(f32[2, 2, 3, 4], [[0, 1], [0, 0], [0, 0], [0, 0]])",
        "PAD(f32[1, 2, 3, 4], [[0, 1], [0, 0], [0, 0], [0, 0]])",
    ),
)
def padded_batch(op: Op) -> Iterator[str]:
    """The GPU does not pad the first axis of a tensor in which that axis has size one.

    Move it to another place, or use CONCATENATION with a constant.
    """
    if op.output.rank == 4 and op.inputs[0].shape[0] == 1 < op.output.shape[0]:
        yield "a batch of one is padded"


@rule(
    "HAZ117",
    "first axis below rank 4",
    Effect.HAZARD,
    example=Example("gpu", "SOFTMAX(f32[1, 8], beta=1.0)", "SOFTMAX(f32[8], beta=1.0)"),
)
def misplaced_axis(op: Op) -> Iterator[str]:
    """The GPU keeps a tensor's first axis as the batch, but this op looks for it elsewhere.

    Add a leading axis of size one.
    """
    source = op.inputs[0]
    axes = op.inputs[1].ints() if op.type == "CUMSUM" else [source.rank - 1]
    if axes == [0] and source.rank < 4 and source.shape[0] > 1:
        yield f"it works along the first axis at rank {source.rank}"


@rule(
    "HAZ118",
    "option ignored",
    Effect.HAZARD,
    example=Example("gpu", "CUMSUM(f32[1, 8], 1)", "CUMSUM(f32[1, 8], 1, reverse=True)"),
)
def ignored_option(op: Op) -> Iterator[str]:
    """The GPU's running sum always goes forwards, and includes the current element.

    Reverse the input and the result, or subtract the input. A product with a triangle of ones does
    either.
    """
    for name in ("exclusive", "reverse"):
        if op.options[name]:
            yield f"{name} = True is ignored"
