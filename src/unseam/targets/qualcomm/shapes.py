"""Ranks, sizes and slices."""

import math
from collections.abc import Iterator, Mapping

from unseam.ir import Op, Shape, Tensor
from unseam.targets.qualcomm.element_types import kind
from unseam.targets.rule import Example, rule


def dimensions(tensor: Tensor) -> Shape:
    """The shape that QNN is given: a scalar is a vector of one, and a dynamic dimension is 1."""
    return tuple(1 if size < 0 else size for size in tensor.signature or tensor.shape) or (1,)


def fits(shape: Shape, result: Shape) -> bool:
    """Whether `shape` broadcasts to `result`."""
    pairs = zip(reversed(shape), reversed(result), strict=False)
    return len(shape) <= len(result) and all(size in (1, full) for size, full in pairs)


@rule(
    "RANK900",
    "rank too high for this type",
    example=Example("qualcomm", "GELU(f32[2, 2, 2, 2, 2])", "GELU(i8[2, 2, 2, 2, 2](0.1))"),
)
def rank_of_type(op: Op, *, limits: Mapping[str, int]) -> Iterator[str]:
    """QNN takes five dimensions for this op with some types of data, and four with this one."""
    limit = limits.get(kind(op.data) or "")
    if limit and (rank := max(tensor.rank for tensor in op.tensors)) == limit + 1:
        yield f"rank {rank}, limit {limit} for {op.data.dtype}"


@rule(
    "RANK902",
    "axis dropped by way of a scalar",
    on="GATHER GATHER_ND STRIDED_SLICE UNPACK",
    example=Example("qualcomm", "GATHER(f32[4, 2], i32[1])", "GATHER(f32[4, 2], i32[()])"),
)
def scalar(op: Op) -> Iterator[str]:
    """QNN has no scalars. The plugin gives it vectors of one, and then the ranks do not add up."""
    if op.type == "GATHER":
        if not op["indices"].rank and op.output.rank:
            yield "the index is a scalar"
    elif not op.output.rank:
        yield "the result is a scalar"


@rule(
    "RANK903",
    "rank too low",
    example=Example(
        "qualcomm",
        "SPACE_TO_BATCH_ND(f32[1, 4, 1, 2], [2, 1], [[0, 0], [0, 0]])",
        "SPACE_TO_BATCH_ND(f32[1, 4, 2], [2], [[0, 0]])",
    ),
)
def least_rank(op: Op, *, limit: int) -> Iterator[str]:
    """QNN has this op only for tensors of more dimensions."""
    if op.inputs[0].rank < limit:
        yield f"rank {op.inputs[0].rank}, at least {limit} needed"


@rule(
    "SIZE900",
    "split into one part",
    on="SPLIT",
    example=Example(
        "qualcomm", "SPLIT(0, f32[4, 2], num_splits=2)", "SPLIT(0, f32[4, 2], num_splits=1)"
    ),
)
def single_part(op: Op) -> Iterator[str]:
    """QNN needs at least one place to cut at. Such a split does nothing, and can be removed."""
    if len(op.outputs) == 1:
        yield "there is only one part"


@rule(
    "SIZE901",
    "condition along the first axis",
    example=Example(
        "qualcomm",
        "SELECT(bool[3, 4], f32[3, 4], f32[3, 4])",
        "SELECT(bool[3], f32[3, 4], f32[3, 4])",
    ),
)
def row_condition(op: Op) -> Iterator[str]:
    """SELECT lines a vector of conditions up with the first axis, and QNN with the last."""
    if not fits(dimensions(op["condition"]), dimensions(op.output)):
        yield "the condition chooses whole rows"


@rule(
    "SIZE902",
    "shape of an update",
    example=Example(
        "qualcomm",
        "DYNAMIC_UPDATE_SLICE(f32[1, 8, 2, 4], f32[1, 1, 2, 4], i32[4])",
        "DYNAMIC_UPDATE_SLICE(f32[1, 8, 2, 4], f32[1, 3, 2, 4], i32[4])",
    ),
)
def update_shape(op: Op) -> Iterator[str]:
    """The plugin knows one kind of update: a single step of a cache, along axis 1 of 4.

    It selects between the old and the new values with a mask, which must broadcast.
    """
    cache, update = dimensions(op.data), dimensions(op["update"])
    if len(cache) < 2 or not (fits((cache[1], 1, 1), cache) and fits(update, cache)):
        yield "it is not one step along axis 1 of 4"


@rule(
    "SHAPE900",
    "dynamic sizes that do not add up",
    example=Example(
        "qualcomm",
        "RESHAPE(f32[-1, 8], [-1, 2, 4], out=f32[-1, 2, 4])",
        "RESHAPE(f32[-1, 8], [-1, 4], out=f32[-1, 4])",
    ),
)
def dynamic_sizes(op: Op) -> Iterator[str]:
    """The plugin takes every dynamic dimension to be 1, and QNN finds that the shapes disagree.

    Pin the input shapes, so that every size is known.
    """
    x, result = dimensions(op.data), dimensions(op.output)
    if op.type == "RESHAPE":
        agree = math.prod(x) == math.prod(result)
    else:
        units, depth = op.weights.shape
        agree = math.prod(x) * units == math.prod(result) * depth
    if not agree:
        yield "the sizes disagree when each dynamic dimension is 1"


@rule(
    "ATTR902",
    "list of axes",
    example=Example("qualcomm", "TRANSPOSE(f32[2, 3], [1, 0])", "TRANSPOSE(f32[2, 3], [-1, 0])"),
)
def axes(op: Op) -> Iterator[str]:
    """The plugin or QNN does not take this list of axes for this op."""
    x, given = op.inputs[:2]
    chosen = given.ints()
    if chosen is None:
        return
    if op.type == "TRANSPOSE":
        if min(chosen, default=0) < 0:
            yield "the permutation has a negative axis"
    elif not chosen:
        yield "the list of axes is empty"
    elif op.type == "REVERSE_V2":
        if len(chosen) > 1:
            yield "it reverses more than one axis"
    elif op.type in ("REDUCE_MAX", "REDUCE_MIN"):
        several = len({axis % 5 for axis in chosen}) > 1
        if several and x.rank == 5 and x.dtype.is_float:
            yield "it reduces more than one axis at rank 5"
