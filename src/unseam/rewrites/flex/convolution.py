import numpy as np

from unseam.ir import Builder, DType, Tensor
from unseam.ir.shapes import is_sized
from unseam.rewrites.flex.node import Node, flex_rewrite
from unseam.rewrites.flex.weights import permuted
from unseam.rewrites.flex.windows import Windows
from unseam.rewrites.rewrite import Exactness, Example, constant_ints, require


@flex_rewrite(
    "flex-convolution",
    Exactness.ROUNDING,
    on="Conv2D Conv2DBackpropInput Conv3D DepthwiseConv2dNative",
    dynamic=True,
    examples=[
        Example(
            "gpu",
            """
            CUSTOM(f32[1, 8, 8, 4], const(f32[3, 3, 4, 8]), code='FlexConv2D', out=f32[1, 4, 4, 8],
                options={'strides': [1, 2, 2, 1], 'padding': 'SAME'})
            """,
        ),
        Example(
            "xnnpack",
            """
            CUSTOM(f32[1, 6, 6, 4], const(f32[3, 3, 4, 2]), code='FlexDepthwiseConv2dNative',
                out=f32[1, 4, 4, 8], options={'strides': [1, 1, 1, 1], 'padding': 'VALID'})
            """,
        ),
    ],
)
def flex_convolution(node: Node, b: Builder) -> Tensor:
    """Use LiteRT's own convolutions for TensorFlow's.

        FlexConv2D(x, filter[h,w,in,out])  ->  CONV_2D(x, filter[out,h,w,in])

    The converter leaves one to TensorFlow when the channels are unknown or come first, or the type
    is not float32. Explicit padding becomes a PAD. The filter may be computed.
    """
    windows = Windows(node, b, 3 if node.name == "Conv3D" else 2)
    weights = node.inputs[1]
    require(weights.dtype is DType.FLOAT32, f"LiteRT has no convolution of {weights.dtype}")
    require(is_sized(weights), "its filter's shape is dynamic; --allow static-shapes pins it")
    if node.name == "Conv2DBackpropInput":
        return windows.restored(_transposed(node, b, windows))
    x, options = windows.padded(node.inputs[0]), windows.options(dilated=True)
    *window, depth, count = weights.shape
    fits = x.shape[-1] % depth == 0 if node.name == "Conv2D" else x.shape[-1] == depth
    require(fits or not node.is_static, f"its filter takes {depth} channels, not {x.shape[-1]}")
    if node.name == "Conv3D":
        return windows.restored(b.op("CONV_3D", x, weights, None, **options))
    if node.name == "Conv2D":
        op_type, weights = "CONV_2D", permuted(b, weights, [3, 0, 1, 2], [count, *window, depth])
    else:
        options["depth_multiplier"], count = count, depth * count
        op_type, weights = "DEPTHWISE_CONV_2D", permuted(b, weights, range(4), [1, *window, count])
    return windows.restored(b.op(op_type, x, weights, np.zeros(count, np.float32), **options))


def _transposed(node: Node, b: Builder, windows: Windows) -> Tensor:
    sizes, weights, x = node.inputs
    node.require_static()
    require(windows.padding != "EXPLICIT", "LiteRT's TRANSPOSE_CONV has no explicit padding")
    require(windows.per_axis("dilations") == [1, 1], "LiteRT's TRANSPOSE_CONV has no dilation")
    height, width, count, depth = weights.shape
    x, given = windows.channels_last(x), constant_ints(sizes, "shape of the output")
    require(len(given) == 4 and given[1 if windows.channels_first else 3] == count, "it has groups")
    shape = [x.shape[0], *(given[axis] for axis in windows.spatial), count]
    weights = permuted(b, weights, [2, 0, 1, 3], [count, height, width, depth])
    return b.op("TRANSPOSE_CONV", shape, weights, x, **windows.options())
