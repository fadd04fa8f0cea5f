"""Vela's limits on ops that move data, or work along chosen axes."""

import math
from collections.abc import Iterator
from itertools import combinations

from unseam.ir import DType, Op
from unseam.ir.shapes import padded_to_rank
from unseam.targets.ethos.layers import MOST_IN_16_BITS
from unseam.targets.rule import Example, rule

_MOST_ARG_MAX_DEPTH = 127
_MOST_MEAN_AXIS = 4096
_MOST_MEAN_ELEMENTS = {DType.INT8: 2**24, DType.UINT8: 2**23, DType.INT16: 2**16}
_INT32_TRANSPOSES = ([0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2])

_IMAGE = "i8[1, 4, 4, 2](0.1, 0)"


@rule(
    "SIZE803",
    "shape of a mean",
    example=Example("ethos-u55", f"MEAN({_IMAGE}, [1, 2])", f"MEAN({_IMAGE}, [3])"),
)
def mean_shape(op: Op) -> Iterator[str]:
    """Vela computes a MEAN as a convolution over height and width.

    So the batch must be 1, and the channels can be averaged only if another axis has size 1.
    """
    x = op.data
    shape = padded_to_rank(x.shape, max(x.rank, 4))
    axes = {axis % x.rank - x.rank for axis in op["axis"].ints() or ()}
    if shape[-4] > 1:
        yield "the batch is larger than 1"
    if -1 in axes and 1 not in shape[1:4]:
        yield "it averages channels, and no other axis has size 1"
    if any(shape[axis] > _MOST_MEAN_AXIS for axis in axes):
        yield f"an averaged axis is longer than {_MOST_MEAN_AXIS:,}"
    if math.prod(shape[axis] for axis in axes) > _MOST_MEAN_ELEMENTS.get(x.dtype, math.inf):
        yield f"it averages more than {_MOST_MEAN_ELEMENTS[x.dtype]:,} elements"


@rule(
    "SIZE804",
    "axis of an ARG_MAX",
    example=Example(
        "ethos-u55",
        f"ARG_MAX({_IMAGE}, 3, output_type=i32)",
        f"ARG_MAX({_IMAGE}, 1, output_type=i32)",
    ),
)
def arg_max_axis(op: Op) -> Iterator[str]:
    """The U55 finds a maximum only along the last axis, and only among 127 values at most."""
    x = op.data
    for axis in op["axis"].ints() or ():
        if axis not in (-1, x.rank - 1):
            yield "the axis is not the last"
        if x.shape[axis] > _MOST_ARG_MAX_DEPTH:
            yield f"{x.shape[axis]:,} values, limit {_MOST_ARG_MAX_DEPTH}"


@rule(
    "ATTR806",
    "stride of a slice",
    example=Example(
        "ethos-u55",
        f"STRIDED_SLICE({_IMAGE}, [0, 0, 0, 0], [1, 4, 4, 2], [1, 2, 2, 1])",
        f"STRIDED_SLICE({_IMAGE}, [0, 0, 0, 0], [1, 4, 4, 2], [1, 1, 1, 2])",
    ),
)
def slice_stride(op: Op) -> Iterator[str]:
    """A slice may step forwards along the two axes before the last, and along no others."""
    rank, strides = op.data.rank, op["strides"].ints() or []
    for position, stride in enumerate(strides):
        after_ellipsis = op.options["ellipsis_mask"] & ((1 << position) - 1)
        axis = position - (len(strides) if after_ellipsis else rank)
        if stride < 0:
            yield "a stride is negative"
        elif stride > 1 and axis not in (-2, -3):
            yield "it steps along an axis other than height and width"


@rule(
    "SIZE805",
    "transpose",
    example=Example(
        "ethos-u55",
        "TRANSPOSE(i32[1, 2, 3, 4], [0, 2, 1, 3])",
        "TRANSPOSE(i32[1, 2, 3, 4], [0, 3, 1, 2])",
    ),
)
def transpose_shape(op: Op) -> Iterator[str]:
    """The U55 transposes by swapping two axes at a time, over 65,536 matrices at most.

    In int32 it only swaps the width with the height or with the channels.
    """
    x, order = op.data, op["permutation"].ints()
    if order is None:
        return
    added = max(4 - x.rank, 0)
    shape = padded_to_rank(x.shape, x.rank + added)
    order = [*range(added), *(axis % x.rank + added for axis in order)]
    if x.dtype is DType.INT32:
        if order not in _INT32_TRANSPOSES or (order == [0, 2, 1, 3] and shape[0] > 1):
            yield "int32 cannot be put in this order"
    elif order != sorted(order) and x.size:
        image = math.prod(shape[:-3]) == 1 and min(order[-3:]) >= len(order) - 3
        counts = shape if image else [x.size // (a * b) for a, b in combinations(x.shape, 2)]
        if max(counts) > MOST_IN_16_BITS:
            yield f"it runs over more than {MOST_IN_16_BITS:,} rows or matrices"


@rule(
    "ATTR807",
    "reversal",
    example=Example("ethos-u55", f"RELU({_IMAGE})", f"REVERSE_V2({_IMAGE}, [1])"),
)
def reversal(op: Op) -> Iterator[str]:
    """Vela lists REVERSE_V2 for the U55, but refuses it for every axis."""
    if op["axis"].size:
        yield "no axis can be reversed"


@rule(
    "ATTR808",
    "axis of a GATHER",
    example=Example(
        "ethos-u85",
        "GATHER(i8[5, 4](0.1, 0), i32[2], axis=0)",
        "GATHER(i8[5, 4](0.1, 0), i32[2], axis=1)",
    ),
)
def gather_axis(op: Op) -> Iterator[str]:
    """The U85 gathers only along the first axis after the batch dimensions."""
    if op.options["axis"] % op.data.rank != op.options["batch_dims"]:
        yield "the axis is not the first"


@rule(
    "ATTR809",
    "indexes of a SCATTER_ND",
    example=Example(
        "ethos-u85",
        "SCATTER_ND([[0], [2]], i8[2, 4](0.1, 0), [3, 4], out=i8[3, 4](0.1, 0))",
        "SCATTER_ND([[2], [2]], i8[2, 4](0.1, 0), [3, 4], out=i8[3, 4](0.1, 0))",
    ),
)
def scatter_indexes(op: Op) -> Iterator[str]:
    """The U85 scatters whole rows, each to a place of its own."""
    indexes = op["indices"].ints() or []
    if op["indices"].shape[-1] != 1:
        yield "it indexes more than one axis"
    elif len(set(indexes)) < len(indexes):
        yield "an index occurs twice"


def _factors(op: Op) -> list[float]:
    """By how much a resize enlarges the height and the width."""
    pairs = zip(op.inputs[0].shape[1:3], op.output.shape[1:3], strict=True)
    aligned = op.options["align_corners"]
    return [(new - 1) / (old - 1) if aligned and old > 1 else new / old for old, new in pairs]


def _resized(size: int) -> str:
    return f"RESIZE_BILINEAR({_IMAGE}, [{size}, {size}])"


@rule("ATTR810", "factor of a resize", example=Example("ethos-u55", _resized(32), _resized(64)))
def resize_by_doubling(op: Op) -> Iterator[str]:
    """The U55 enlarges both axes alike, by 2, 4 or 8; a bilinear resize with half pixels, by 2."""
    old, new, factors = op.data.shape[1:3], op.output.shape[1:3], _factors(op)
    half_pixels = op.type == "RESIZE_BILINEAR" and op.options["half_pixel_centers"]
    if old == (1, 1) or (old == new and not half_pixels):
        return
    if op.options["align_corners"]:
        sizes = zip(old, new, factors, strict=True)
        factors = [1 if b == 1 else math.inf if a == 1 else f for a, b, f in sizes]
    is_line = any(size == factor == 1 for size, factor in zip(new, factors, strict=True))
    if factors[0] != factors[1] and not is_line:
        yield "the height and the width grow by different factors"
    elif max(factors) not in ((2,) if half_pixels else (2, 4, 8)):
        yield f"it enlarges by {max(factors):.3g}"


@rule("ATTR811", "factor of a resize", example=Example("ethos-u85", _resized(64), _resized(12)))
def resize_by_powers(op: Op) -> Iterator[str]:
    """The U85 enlarges by up to 2,048, and a bilinear resize only by a power of two."""
    aligned, factors = op.options["align_corners"], _factors(op)
    halved = op.options["half_pixel_centers"] or not (aligned or op.type == "RESIZE_BILINEAR")
    if aligned and halved:
        yield "it aligns corners and has half pixels"
    needs_power = op.type == "RESIZE_BILINEAR" and op.data.shape[1:3] != (1, 1)
    for factor in factors:
        in_range = factor > 0 and int(factor) <= (1024 if halved else 2048)
        if not in_range or (needs_power and (factor < 1 or math.log2(factor) % 1)):
            yield f"it enlarges by {factor:.3g}"
