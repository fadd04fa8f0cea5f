"""Rules for look-ups, and for the integer arithmetic that feeds them."""

from collections.abc import Iterator

import numpy as np

from unseam.ir import DType, Op
from unseam.targets.gpu.kinds import BINARY
from unseam.targets.rule import Effect, Example, rule


@rule(
    "HAZ150",
    "GATHER by batch",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "GATHER(f32[2, 5, 4], i32[2], axis=1)",
        "GATHER(f32[2, 5, 4], i32[2], axis=1, batch_dims=1)",
    ),
)
def batched_gather(op: Op) -> Iterator[str]:
    """The GPU ignores `batch_dims`.

    Add each batch's offset to its indexes, and gather from the merged axes.
    """
    if op.options["batch_dims"] and op.inputs[1].size > 1:
        yield "batch_dims is ignored"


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


CHECKS = [
    batched_gather.on("GATHER"),
    large_scalar.on(BINARY),
]
