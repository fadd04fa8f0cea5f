"""TensorFlow's ops on windows that have no weights."""

from collections.abc import Sequence

from unseam.ir import Builder, DType, Tensor
from unseam.ir.floats import SINGLE
from unseam.ir.shapes import same_padding, window_count
from unseam.lowering.movement import taps
from unseam.rewrites.flex.node import Node, flex_rewrite
from unseam.rewrites.flex.windows import Windows
from unseam.rewrites.rewrite import Exactness, Example, require

_MAX_TAPS = 64  # along one axis of a patch; each is a slice


@flex_rewrite(
    "flex-pool",
    Exactness.ROUNDING,
    on="AvgPool AvgPool3D MaxPool MaxPool3D",
    dynamic=True,
    examples=[
        Example(
            "gpu",
            """
            x = RESHAPE(f32[1, 20, 4, 4], [1, 5, 4, 4, 4])
            y = CUSTOM(x, code='FlexAvgPool3D', out=f32[1, 3, 2, 2, 4],
                options={'ksize': [1, 3, 2, 2, 1], 'strides': [1, 2, 2, 2, 1], 'padding': 'SAME'})
            RESHAPE(y, [1, 6, 2, 4])
            """,
        )
    ],
)
def flex_pool(node: Node, b: Builder) -> Tensor:
    """Use LiteRT's 2-D pools for TensorFlow's 2-D and 3-D ones.

        FlexMaxPool3D(x)  ->  MAX_POOL_2D over depth of MAX_POOL_2D over height and width

    Padding counts in neither average, and a window's count is the product of its counts along the
    axes, so the average of the averages is the same number.
    """
    (x,), is_max = node.inputs, node.name.startswith("Max")
    require(x.dtype is DType.FLOAT32, f"LiteRT has no pool of {x.dtype}")
    windows = Windows(node, b, 3 if node.name.endswith("3D") else 2)
    require(is_max or windows.padding != "EXPLICIT", "its padding is malformed")
    sizes, strides = windows.per_axis("ksize"), windows.per_axis("strides")

    def pool(x: Tensor, window: Sequence[int], step: Sequence[int]) -> Tensor:
        if {*window, *step} == {1}:
            return x
        return b.op(
            "MAX_POOL_2D" if is_max else "AVERAGE_POOL_2D", x, padding=windows.options()["padding"],
            filter_height=window[0], filter_width=window[1], stride_h=step[0], stride_w=step[1],
        )  # fmt: skip

    x = windows.padded(x, -SINGLE.largest)
    if windows.count == 2:
        return windows.restored(pool(x, sizes, strides))
    node.require_static()
    batch, depth, *frame = x.shape
    frames = pool(b.reshape(x, [batch * depth, *frame]), sizes[1:], strides[1:])
    _, height, width, channels = frames.shape
    columns = b.reshape(frames, [batch, depth, height * width, channels])
    y = pool(columns, [sizes[0], 1], [strides[0], 1])
    return windows.restored(b.reshape(y, [*y.shape[:2], height, width, channels]))


@flex_rewrite(
    "flex-image-patches",
    Exactness.EXACT,
    on="ExtractImagePatches",
    examples=[
        Example(
            "gpu",
            f"""
            CUSTOM(f32[1, 6, 6, 4], code='FlexExtractImagePatches', out=f32[1, 3, 3, {4 * size**2}],
                options={{'ksizes': [1, {size}, {size}, 1], 'strides': [1, 2, 2, 1],
                    'rates': [1, 1, 1, 1], 'padding': 'SAME'}})
            """,
        )
        for size in (2, 3)
    ],
)
def flex_image_patches(node: Node, b: Builder) -> Tensor:
    """Gather image patches with slices, or with SPACE_TO_DEPTH where square patches tile the image.

        FlexExtractImagePatches(x)  ->  CONCATENATION of a strided slice for each row and column

    The axes are taken one after the other, so a patch of k by k needs 2k slices.
    """
    windows = Windows(node, b, 2)
    require(windows.padding != "EXPLICIT", "its padding is malformed")
    x = windows.channels_last(node.inputs[0])
    sizes, strides, rates = map(windows.per_axis, ("ksizes", "strides", "rates"))
    axes = list(zip(x.shape[1:3], sizes, strides, rates, strict=True))
    counts = [window_count(n, k, stride, windows.padding, rate) for n, k, stride, rate in axes]
    require(min(counts) > 0, "its patches are larger than the image")
    if windows.padding == "SAME":
        x = b.pad(x, [(0, 0), *(same_padding(*axis) for axis in axes), (0, 0)])
    if len({*sizes, *strides}) == 1 and rates == [1, 1]:
        tiled = [x.shape[0], *(count * sizes[0] for count in counts), x.shape[3]]
        return b.op("SPACE_TO_DEPTH", b.slice(x, [0] * 4, tiled), block_size=sizes[0])
    require(max(sizes) <= _MAX_TAPS, f"its patches would take {sum(sizes)} slices")
    for i in (1, 0):
        x = b.concat(taps(b, x, i + 1, sizes[i], strides[i], rates[i], counts[i]), 3)
    return x
