"""Ops that the plugin takes, and turns into QNN ops that are wrong or do not compile."""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.targets.rule import Effect, Example, rule


@rule(
    "HAZ900",
    "update that is not one step of a cache",
    Effect.HAZARD,
    on="DYNAMIC_UPDATE_SLICE",
    example=Example(
        "qualcomm",
        "DYNAMIC_UPDATE_SLICE(f32[1, 8, 2, 4], f32[1, 1, 2, 4], i32[4])",
        "DYNAMIC_UPDATE_SLICE(f32[1, 2, 8, 4], f32[1, 2, 1, 4], i32[4])",
    ),
)
def update_elsewhere(op: Op) -> Iterator[str]:
    """The plugin adds the start indexes up, and replaces that one step along axis 1 of 4.

    Any other update that happens to broadcast is written to the wrong place. This is read from the
    plugin's source.
    """
    cache, update = op.data.shape, op["update"].shape
    if len(cache) != 4 or update != (cache[0], 1, *cache[2:]):
        yield "the plugin writes it as one step along axis 1"


@rule(
    "HAZ901",
    "condition on the wrong axis",
    Effect.HAZARD,
    example=Example(
        "qualcomm",
        "SELECT(bool[3, 3], f32[3, 3], f32[3, 3])",
        "SELECT(bool[3], f32[3, 3], f32[3, 3])",
    ),
)
def misread_condition(op: Op) -> Iterator[str]:
    """SELECT lines a vector of conditions up with the first axis, and QNN with the last.

    When those axes have the same size, nothing objects. This is read from the plugin's source.
    """
    if op["condition"].rank == 1 < op.output.rank and op["condition"].size > 1:
        yield "the condition is applied along the last axis"


@rule(
    "HAZ902",
    "reduction left out",
    Effect.HAZARD,
    on="REDUCE_ALL REDUCE_ANY",
    example=Example(
        "qualcomm", "REDUCE_ANY(bool[2, 3], [1])", "REDUCE_ANY(bool[2, 3], i32[1], out=bool[2])"
    ),
)
def lost_reduction(op: Op) -> Iterator[str]:
    """The plugin wraps this reduction in two casts, and keeps those when it cannot build it.

    It needs a constant list of axes. This is read from the plugin's source.
    """
    if not op["axis"].is_constant:
        yield "the axes are not a constant list"


@rule(
    "HAZ903",
    "DEQUANTIZE with a scale per channel",
    Effect.HAZARD,
    on="DEQUANTIZE",
    example=Example(
        "qualcomm",
        "ADD(f32[2, 4], DEQUANTIZE(const(i8[2, 4](0.1))))",
        "ADD(f32[2, 4], DEQUANTIZE(const(i8[2, 4]([0.1, 0.2], axis=0))))",
    ),
)
def per_axis_dequantize(op: Op) -> Iterator[str]:
    """QNN's validator passes this op, and its compiler then rejects the whole partition.

    It dequantises only with one scale. Stored weights can be widened first and scaled afterwards.
    """
    if any(tensor.quantization and tensor.quantization.per_axis for tensor in op.tensors):
        yield "it is taken, and then does not compile"


@rule(
    "HAZ904",
    "backward or exclusive running sum",
    Effect.HAZARD,
    on="CUMSUM",
    example=Example("qualcomm", "CUMSUM(f32[3, 4], 1)", "CUMSUM(f32[3, 4], 1, reverse=True)"),
)
def running_sum_options(op: Op) -> Iterator[str]:
    """QNN's validator passes these options on float data, and its compiler has no kernel for them.

    The sum can be written with a forward, inclusive one.
    """
    if op.output.dtype.is_float and (op.options["reverse"] or op.options["exclusive"]):
        yield "it is taken, and then does not compile"
