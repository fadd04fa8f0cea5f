"""Ops that move, choose or group data, in the few forms that older targets have."""

import numpy as np

from unseam.ir import Builder, DType, Op, Quantization, Tensor, opset, same_quantization
from unseam.ir.shapes import with_dim
from unseam.ir.values import stored_source
from unseam.lowering.movement import spread
from unseam.rewrites.lowering.blocks import require_modest, require_one_scale
from unseam.rewrites.lowering.precision import may_be_infinite
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    require,
    rewrite,
)

_MOST_COPIES = 16
_MOST_GROUPS = 32
_MOST_CHANNELS = 512


@rewrite(
    "select-at-full-size",
    Exactness.EXACT,
    on=opset.SELECTS,
    clears="OP001 SIZE301",
    examples=[
        Example("nnapi", "SELECT_V2(bool[1, 1, 1, 4], f32[1, 2, 3, 4], -1e9)"),
        Example("nnapi", "SELECT_V2(const(bool[3, 4]), f32[1, 2, 3, 1], f32[1, 2, 3, 4])"),
    ],
)
def select_at_full_size(op: Op, b: Builder, context: Context) -> Tensor:
    """Use SELECT, which does not broadcast, on operands that all have the shape of the output.

    SELECT_V2(c[1,4], x[3,4], 0)  ->  SELECT(LOGICAL_AND(c, true[3,1]), x, zeros[3,4])
    """
    condition, shape = op["condition"], op.output.shape
    require(op.output.size and shape, "its result is empty or a scalar")
    require_modest(op.output.size)
    require_one_scale(*op.inputs)
    if op.type == "SELECT":
        require(condition.shape != shape, "its operands have that shape already")
        condition = b.reshape(condition, (-1, *(1 for _ in shape[1:])))  # it chooses whole rows
    if (value := condition.value) is not None:
        condition = b.constant(np.broadcast_to(value, shape))
    elif condition.shape != shape:
        # Targets without SELECT_V2 neither tile nor reshape booleans, but they broadcast them.
        sizes = (1,) * (len(shape) - condition.rank) + condition.shape
        missing = [whole // size for whole, size in zip(shape, sizes, strict=True)]
        condition = b.op("LOGICAL_AND", condition, np.ones(missing, bool))
    branches = [spread(b, branch, shape) for branch in op.inputs[1:]]
    return b.op("SELECT", condition, *branches, out=op.output.like())


@rewrite(
    "slice-as-strided-slice",
    Exactness.EXACT,
    on="SLICE",
    clears="OP301",
    examples=[Example("nnapi-28", "SLICE(f32[1, 4, 4, 8], [0, 1, 0, 2], [1, 2, -1, 3])")],
)
def slice_as_strided_slice(op: Op, b: Builder, context: Context) -> Tensor:
    """Slice with the older of the two ops that can.

    SLICE(x, start, size)  ->  STRIDED_SLICE(x, start, start + size, 1)
    """
    x, start = op.data, constant_ints(op["begin"], "start")
    constant_ints(op["size"], "size")
    require(x.rank and op.output.size, "its result is empty or a scalar")
    end = np.add(start, op.output.shape).tolist()
    return b.op("STRIDED_SLICE", x, start, end, [1] * x.rank, out=op.output.like())


@rewrite(
    "nearest-as-copies",
    Exactness.EXACT,
    on="RESIZE_NEAREST_NEIGHBOR",
    clears="OP301 OP701 ATTR001",
    examples=[
        Example("edgetpu", "RESIZE_NEAREST_NEIGHBOR(i8[1, 3, 4, 2](0.1), [6, 12])"),
        Example(
            "nnapi-29", "RESIZE_NEAREST_NEIGHBOR(f32[2, 3, 4, 2], [6, 8], half_pixel_centers=True)"
        ),
    ],
)
def nearest_as_copies(op: Op, b: Builder, context: Context) -> Tensor:
    """Enlarge an image by whole factors, by joining copies of each pixel and then of each row.

    RESIZE_NEAREST_NEIGHBOR(x, twice)  ->  RESHAPE(CONCATENATION(r, r)), r = CONCATENATION(x, x)
    """
    x, y = op.data, op.output
    constant_ints(op["size"], "size")
    require(x.size and not op.options["align_corners"], "it is empty, or aligns the corners")
    require(same_quantization(x.quantization, y.quantization), "it would requantise")
    batch, height, width, channels = x.shape
    (down, rows_left), (across, columns_left) = (
        divmod(y.shape[1], height),
        divmod(y.shape[2], width),
    )
    require(not (rows_left or columns_left), "it does not enlarge by whole factors")
    require(max(down, across) <= _MOST_COPIES, "it would need too many copies")
    pixels = b.reshape(x, (1, batch * height, width, channels))
    return b.reshape(b.concat([b.concat([pixels] * across, 3)] * down, 2), y.shape)


@rewrite(
    "groups-as-convolutions",
    Exactness.ROUNDING,
    on="CONV_2D",
    clears="VER001 VER701 OP304 HAZ183 ATTR451",
    examples=[
        Example("nnapi", "CONV_2D(f32[1, 4, 4, 6], const(f32[4, 3, 3, 3]), const(f32[4]))"),
        Example(
            "edgetpu",
            """
            weights = const(i8[4, 3, 3, 3]([0.01, 0.02, 0.03, 0.01], axis=0))
            bias = const(i32[4]([0.0001, 0.0002, 0.0003, 0.0001], axis=0))
            CONV_2D(i8[1, 4, 4, 6](0.01), weights, bias, out=i8[1, 4, 4, 4](0.1))
            """,
        ),
    ],
)
def groups_as_convolutions(op: Op, b: Builder, context: Context) -> Tensor:
    """Give each group of a grouped convolution an op of its own.

    CONV_2D(x[..,8], w[6,h,w,4])  ->  CONCATENATION(CONV_2D(x[..,:4], w[:3]), CONV_2D(...))
    """
    x, weights, y = *op.inputs[:2], op.output
    depth = weights.shape[3]
    groups = x.shape[3] // depth
    require(1 < groups <= _MOST_GROUPS, f"it does not have 2 to {_MOST_GROUPS} groups")
    require(x.dtype is weights.dtype or weights.dtype.is_float, "only its weights are quantised")
    units = y.shape[3] // groups
    parts = []
    for group in range(groups):
        filters = [_filters(b, each, group * units, units) for each in op.tensors[1:-1]]
        out = y.like(with_dim(y.shape, 3, units))
        part = b.narrow(x, 3, group * depth, depth)
        parts.append(b.op("CONV_2D", part, *filters, out=out, **op.options))
    return b.concat(parts, 3)


def _filters(b: Builder, tensor: Tensor, start: int, count: int) -> Tensor:
    """Some output channels of a convolution's weights or bias, stored as the whole is."""
    source = need(stored_source(tensor), "its weights or bias are computed at run time")
    stored, chosen = need(source.value, "its weights are sparse"), slice(start, start + count)
    quantization = source.quantization
    if quantization and not quantization.per_tensor:
        require(quantization.per_axis and quantization.axis == 0, "it is not quantised by filter")
        zero_points = np.broadcast_to(quantization.zero_point, quantization.scale.shape)
        quantization = Quantization(quantization.scale[chosen], zero_points[chosen])
    part = b.constant(stored[chosen], source.dtype, quantization)
    return part if source is tensor else b.op("DEQUANTIZE", part)


@rewrite(
    "patches-as-channels",
    Exactness.ROUNDING,
    on="CONV_2D",
    clears="ATTR050",
    examples=[
        Example(
            "hexagon",
            """
            weights, bias = const(i8[5, 4, 4, 3](0.01)), const(i32[5](0.0001))
            x = i8[1, 8, 12, 3](0.01)
            CONV_2D(x, weights, bias, stride_h=4, stride_w=4, out=i8[1, 2, 3, 5](0.1))
            """,
        ),
    ],
)
def patches_as_channels(op: Op, b: Builder, context: Context) -> Tensor:
    """Cut an image into patches first, so that the convolution that embeds them has no stride.

    CONV_2D(x, w[m,8,8,c], stride 8)  ->  CONV_2D(SPACE_TO_DEPTH(x, 8), w[m,1,1,64*c])
    """
    x, weights = op.inputs[:2]
    size, options = weights.shape[1], op.options
    tiles = {weights.shape[2], options["stride_h"], options["stride_w"]} == {size} != {1}
    plain = options["dilation_h_factor"] == options["dilation_w_factor"] == 1
    whole = not (x.shape[1] % size or x.shape[2] % size) and x.shape[3] == weights.shape[3]
    require(tiles and plain and whole, "its windows are not squares that tile the image")
    require(x.dtype.bits == 8 or x.dtype is DType.FLOAT32, f"SPACE_TO_DEPTH has no {x.dtype}")
    stored = need(weights.value, "its weights are not stored as they are")
    filters = b.constant(stored.reshape(len(stored), 1, 1, -1), weights.dtype, weights.quantization)
    patches = b.op("SPACE_TO_DEPTH", x, block_size=size)
    return b.again(op, *op.inputs_with(data=patches, weights=filters), stride_h=1, stride_w=1)


@rewrite(
    "channels-as-convolution",
    Exactness.EXACT,
    on="PAD SLICE",
    clears="ATTR501 OP001",
    order=60,
    examples=[
        Example("coreml", "PAD(f32[1, 4, 4, 3], [[0, 0], [1, 0], [0, 0], [1, 2]])"),
        Example("coreml", "SLICE(f32[1, 4, 4, 8], [0, 0, 0, 2], [1, 4, 4, 3])"),
    ],
)
def channels_as_convolution(op: Op, b: Builder, context: Context) -> Tensor:
    """Pad or slice the channels of an image with a 1x1 convolution of ones and zeros.

        PAD(x[1,h,w,3], 2 more channels)  ->  CONV_2D(x, identity[5,1,1,3])

    A convolution would turn an infinity into NaN in every channel of its pixel. So the op stays
    where one may come from a mask, a logarithm or a quotient since the last layer.
    """
    x, y = op.data, op.output
    require(x.dtype is DType.FLOAT32 and x.rank == 4 and y.size, "it is not on a float32 image")
    require(x.shape[0] == y.shape[0] and x.shape[3] != y.shape[3], "it does not change channels")
    require(max(x.shape[3], y.shape[3]) <= _MOST_CHANNELS, "it has too many channels")
    require(not may_be_infinite(x), "its input may hold an infinity")
    if op.type == "PAD":
        amounts = constant_ints(op["paddings"], "padding")
        x, shift = b.pad(x, [(0, 0), amounts[2:4], amounts[4:6], (0, 0)]), -amounts[6]
    else:
        shift = constant_ints(op["begin"], "start")[3]
        constant_ints(op["size"], "size")
        require(x.shape[:3] == y.shape[:3], "it slices more than the channels")
    picks = np.eye(y.shape[3], x.shape[3], shift, np.float32)[:, None, None]
    return b.op("CONV_2D", x, picks, np.zeros(y.shape[3], np.float32))
