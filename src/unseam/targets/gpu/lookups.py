"""Rules for look-ups, and for the integer arithmetic that feeds them."""

from collections.abc import Iterator

import numpy as np

from unseam.ir import DType, Op
from unseam.targets.common import float16_source
from unseam.targets.gpu.kinds import BINARY
from unseam.targets.rule import Effect, Example, rule


@rule(
    "TYPE150",
    "GATHER from widened float16 weights",
    example=Example(
        "gpu",
        "CAST(GATHER(const(f16[5, 4]), i32[3]), out_data_type=f32)",
        "GATHER(DEQUANTIZE(const(f16[5, 4])), i32[3])",
    ),
)
def widened_table(op: Op) -> Iterator[str]:
    """The GPU looks past the DEQUANTIZE, and then finds a table of another type than the output.

    Gather from the float16 table, and widen the result.
    """
    if float16_source(op.inputs[0]) is not op.inputs[0]:
        yield "the table is float16 and the output float32"


@rule(
    "RANK150",
    "lookup table is not a matrix",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "EMBEDDING_LOOKUP(i32[3], const(f32[5, 8]))",
        "EMBEDDING_LOOKUP(i32[3], const(f32[5, 2, 4]))",
    ),
)
def table_rank(op: Op) -> Iterator[str]:
    """The delegate accepts a float table of any rank, and aborts the process unless that is 2.

    GATHER takes any rank.
    """
    table = op.inputs[1]
    if not table.quantization and table.rank != 2 and table.shape[1:-1] != (1, 1):
        yield f"a table of rank {table.rank} aborts the process"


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
    widened_table.on("GATHER"),
    table_rank.on("EMBEDDING_LOOKUP"),
    batched_gather.on("GATHER"),
    large_scalar.on(BINARY),
]
