"""Rules for ops that move data."""

from collections.abc import Iterator

from unseam.ir import DType, Op
from unseam.targets.gpu import view
from unseam.targets.rule import Example, rule

_CONVERTED_TO_FLOAT = (DType.FLOAT32, DType.FLOAT16, DType.INT8, DType.UINT8, DType.INT32)


@rule(
    "RANK104",
    "indexes are not a vector",
    example=Example("gpu", "GATHER(f32[5, 4], i32[6])", "GATHER(f32[5, 4], i32[2, 3])"),
)
def index_rank(op: Op) -> Iterator[str]:
    """GATHER on the GPU takes its indexes as a vector.

    Flatten them, and reshape the result.
    """
    if op["indices"].rank != 1:
        yield f"indexes of rank {op['indices'].rank}, only 1 supported"


def strided_bounds(op: Op) -> list[tuple[int, int, int]] | None:
    """Start, end and stride on each axis as the delegate reads them: it does not clamp them."""
    shape = op.inputs[0].shape
    starts, ends, strides = (tensor.ints() for tensor in op.inputs[1:4])
    if starts is None or ends is None or strides is None:
        return None
    skipped = len(shape) - len(starts)
    if skipped not in (0, 1):
        return None
    given = [(0, shape[0], 1)] * skipped + list(zip(starts, ends, strides, strict=True))
    return [
        (
            0 if op.options["begin_mask"] >> axis & 1 else start + size * (start < 0),
            size if op.options["end_mask"] >> axis & 1 else end + size * (end < 0),
            stride,
        )
        for axis, (size, (start, end, stride)) in enumerate(zip(shape, given, strict=True))
    ]


@rule(
    "ATTR102",
    "bounds of a strided slice",
    example=Example(
        "gpu",
        "STRIDED_SLICE(f32[2, 8], [0, 1], [2, 8], [1, 2])",
        "STRIDED_SLICE(f32[2, 8], [0, 1], [2, 99], [1, 2])",
    ),
)
def slice_bounds(op: Op) -> Iterator[str]:
    """The GPU slices only forwards, and needs bounds for each axis that lie within the tensor.

    The CPU clamps bounds, so converters write a huge number for "to the end". Clamp them ahead of
    time. A backward slice is a REVERSE_V2 and a forward one.
    """
    rank, given = op.data.rank, op["begin"].size
    if any(op.options[mask + "_mask"] for mask in ("ellipsis", "new_axis")):
        return
    if given not in (rank, rank - 1):
        yield f"bounds for {given} of {rank} axes"
    elif bounds := strided_bounds(op):
        if backward := [stride for _, _, stride in bounds if stride <= 0]:
            yield f"stride {backward[0]}, at least 1 needed"
        elif not op.options["shrink_axis_mask"]:
            shape = tuple(-((start - end) // stride) for start, end, stride in bounds)
            if shape != op.output.shape:
                yield f"unclamped, the bounds give {list(shape)}, not {list(op.output.shape)}"


@rule(
    "ATTR103",
    "block size of one",
    example=Example(
        "gpu",
        "SPACE_TO_DEPTH(f32[1, 2, 2, 4], block_size=2)",
        "SPACE_TO_DEPTH(f32[1, 2, 2, 4], block_size=1)",
    ),
)
def block_size(op: Op) -> Iterator[str]:
    """With blocks of one element this op changes nothing, and the GPU refuses it.

    It can be removed.
    """
    if op.options["block_size"] < 2:
        yield f"block_size = {op.options['block_size']}, at least 2 needed"


@rule(
    "ATTR104",
    "axis of a one-hot encoding",
    example=Example(
        "gpu", "ONE_HOT(i32[3], 4, 1.0, 0.0, axis=-1)", "ONE_HOT(i32[3], 4, 1.0, 0.0, axis=0)"
    ),
)
def one_hot_axis(op: Op) -> Iterator[str]:
    """The GPU encodes only along a new last axis, which must be given as -1.

    Another axis is a TRANSPOSE away. Comparing the indexes with a range works too.
    """
    # The delegate compares the axis with the last dimension's size, not with its position.
    if op.options["axis"] not in (-1, *op["indices"].shape[-1:]):
        yield f"axis = {op.options['axis']}, only -1 supported"


@rule(
    "TYPE104",
    "index operand is not int32",
    example=Example(
        "gpu",
        "SLICE(f32[4, 4], [0, 0], [1, 2])",
        "SLICE(f32[4, 4], const(i64[2], [0, 0]), const(i64[2], [1, 2]))",
    ),
)
def index_type(op: Op, *, inputs: tuple[int, ...]) -> Iterator[str]:
    """The GPU reads indexes, axes, bounds and paddings only as int32.

    A constant can be stored in that type instead.
    """
    for position in inputs:
        if (tensor := op.optional(position)) and tensor.dtype is not DType.INT32:
            yield f"input {position} is {tensor.dtype}, only int32 supported"


@rule(
    "TYPE105",
    "float16 table",
    example=Example(
        "gpu", "GATHER(const(f32[5, 4]), i32[3])", "GATHER(DEQUANTIZE(const(f16[5, 4])), i32[3])"
    ),
)
def float16_table(op: Op) -> Iterator[str]:
    """The GPU looks through the DEQUANTIZE of a float16 table, and finds the output's type differs.

    Widen the table ahead of time, or gather float16 rows and CAST them.
    """
    if view.inputs(op)[0].dtype is not op.output.dtype:
        yield f"a float16 table with a {op.output.dtype} output"


@rule(
    "TYPE106",
    "type of a constant in a padding",
    example=Example(
        "gpu",
        "PADV2(f32[1, 2, 4], [[0, 0], [1, 1], [0, 0]], 1.0)",
        "PADV2(bool[1, 2, 4], [[0, 0], [1, 1], [0, 0]], True)",
    ),
)
def padding_type(op: Op) -> Iterator[str]:
    """The GPU reads the padding value as a float, and a constant input only in some types.

    Pad in float32, or use CONCATENATION with a constant.
    """
    source, *_, value = view.inputs(op)
    if source.is_constant and not view.has_loader(source):
        yield f"a constant input of type {source.dtype}"
    if op.type == "PADV2" and value.dtype not in _CONVERTED_TO_FLOAT:
        yield f"a padding value of type {value.dtype}"
