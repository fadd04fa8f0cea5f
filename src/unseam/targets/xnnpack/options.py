"""Options, axes and windows that XNNPACK does not take."""

import math
from collections.abc import Iterator, Sequence

from unseam.ir import Op
from unseam.ir.shapes import window_count
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.xnnpack.kernels import MAX_RANK

_POOL = "MAX_POOL_2D(f32[1, 8, 8, 2], filter_height=2, filter_width=2, stride_h={0}, stride_w={0})"
_UPSAMPLE = (
    "TRANSPOSE_CONV([1, 4, 4, 2], const(f32[2, {0}, {0}, 4]), f32[1, 2, 2, 4], stride_h=2,"
    " stride_w=2)"
)


def transposed_window_problems(
    padding: str, sizes: Sequence[Sequence[int]], strides: Sequence[int]
) -> Iterator[str]:
    """For a transposed convolution, given the NHWC shapes of its input, weights and output."""
    for stride, size, window, result in zip(strides, *(s[1:3] for s in sizes), strict=True):
        if padding == "VALID":
            if window > result:
                yield f"a window of {window} on an output of {result}"
        elif window < stride:
            yield f"a stride of {stride}, over its window of {window}"
        elif window_count(result, window, stride, padding) != size:
            yield f"a stride of {stride} does not turn size {size} into {result}"


@rule(
    "ATTR201",
    "stride larger than the window",
    example=Example("xnnpack", _POOL.format(2), _POOL.format(3)),
)
def pool_window(op: Op) -> Iterator[str]:
    """XNNPACK's pools cannot skip elements, so a stride may not exceed the window.

    A pool with a window of one only subsamples, which a 1x1 depthwise convolution can also do.
    """
    for axis in ("height", "width"):
        stride, window = op.options[f"stride_{axis[0]}"], op.options[f"filter_{axis}"]
        if stride > window:
            yield f"a stride of {stride}, over its window of {window}"


@rule(
    "ATTR202",
    "window of a transposed convolution",
    on="TRANSPOSE_CONV",
    example=Example("xnnpack", _UPSAMPLE.format(2), _UPSAMPLE.format(1)),
)
def transposed_window(op: Op) -> Iterator[str]:
    """With SAME padding, the window of a transposed convolution must be at least its stride.

    A smaller window needs no padding, so VALID means the same there, and XNNPACK takes that.
    """
    if result := op["shape"].ints():
        sizes = op.data.shape, op.weights.shape, result
        strides = op.options["stride_h"], op.options["stride_w"]
        yield from transposed_window_problems(op.options["padding"], sizes, strides)


@rule(
    "ATTR203",
    "option too small",
    example=Example(
        "xnnpack",
        "SPACE_TO_DEPTH(f32[1, 2, 2, 4], block_size=2)",
        "SPACE_TO_DEPTH(f32[1, 2, 2, 4], block_size=1)",
    ),
)
def least_option(op: Op, **least: float) -> Iterator[str]:
    """LiteRT's own kernel tolerates this value of the option, but XNNPACK does not.

    A block size of 1 changes nothing, a LEAKY_RELU with no slope is a RELU, and a depth
    multiplier of 0 stands for the one that the shapes imply.
    """
    for name, limit in least.items():
        if not limit <= abs(op.options[name]) < math.inf:
            yield f"{name} = {op.options[name]:g} is not supported"


@rule(
    "ATTR204",
    "slice that skips or reshapes",
    on="STRIDED_SLICE",
    example=Example(
        "xnnpack", "STRIDED_SLICE(f32[8], [0], [4], [1])", "STRIDED_SLICE(f32[8], [0], [8], [2])"
    ),
)
def plain_slice(op: Op) -> Iterator[str]:
    """XNNPACK takes a STRIDED_SLICE only if it has a stride of 1 for every axis of its input.

    Axes that are left out can be spelled out. An even stride can be had by a RESHAPE that splits
    the axis, and a SLICE.
    """
    for stride in op["strides"].ints() or ():
        if stride != 1:
            yield f"a stride of {stride}, limit 1"
    rank = op.data.rank
    if any(bounds.shape != (rank,) for bounds in op.inputs[1:4]):
        yield f"bounds for {op['begin'].size} axes of {rank}"


@rule(
    "ATTR205",
    "reshape to [-1]",
    on="RESHAPE",
    example=Example("xnnpack", "RESHAPE(f32[2, 2], [4])", "RESHAPE(f32[2, 2], [-1])"),
)
def flattening(op: Op) -> Iterator[str]:
    """XNNPACK cannot tell the shape [-1] from an old way of writing a scalar, and takes neither.

    If the number of elements is fixed, write it in place of the -1.
    """
    shape = op["shape"].ints() if op.get("shape") else list(op.options["new_shape"] or ())
    if shape in ([-1], [0]):
        yield f"the shape {shape} is not supported"


@rule(
    "ATTR206",
    "axes of a reduction",
    example=Example("xnnpack", "SUM(f32[2, 4], [0, 1])", "SUM(f32[2, 4], [[0, 1]])"),
)
def reduction_axes(op: Op) -> Iterator[str]:
    """XNNPACK wants a flat list of one to six axes, and an input that has some.

    A reduction over no axes changes nothing, and can go.
    """
    axes = op["axis"]
    if axes.rank > 1:
        yield f"the list of axes has rank {axes.rank}, limit 1"
    if not 1 <= axes.size <= MAX_RANK:
        yield f"{axes.size} axes, limits 1 to {MAX_RANK}"
    if not op.data.rank and axes.ints() == [0]:
        yield "the input is a scalar"


@rule(
    "LOAD201",
    "option that contradicts the shapes",
    Effect.BREAKS,
    example=Example(
        "xnnpack",
        "DEPTHWISE_CONV_2D(f32[1, 2, 2, 2], const(f32[1, 1, 1, 4]), const(f32[4]),"
        " depth_multiplier=2)",
        "DEPTHWISE_CONV_2D(f32[1, 2, 2, 2], const(f32[1, 1, 1, 4]), const(f32[4]),"
        " depth_multiplier=1)",
    ),
)
def stated_sizes(op: Op) -> Iterator[str]:
    """LiteRT's own kernel goes by the shapes, but XNNPACK believes the op, and then fails to load.

    Correct the depth multiplier, or remove the reduction of a scalar.
    """
    x = op.data
    if op.type == "DEPTHWISE_CONV_2D":
        stated, channels = op.options["depth_multiplier"], op.weights.shape[3]
        if stated > 0 and channels % stated == 0 and x.shape[3] * stated != channels:
            yield f"depth_multiplier = {stated}, but {x.shape[3]} channels become {channels}"
    elif not x.rank:
        yield "a scalar has no axis to reduce"
