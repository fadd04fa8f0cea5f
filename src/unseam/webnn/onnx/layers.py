"""Convolution, pooling, resampling, gemm and normalisation. ONNX's images are NCHW."""

from collections.abc import Sequence

from unseam.errors import UnseamError
from unseam.webnn.nodes import Node, Value
from unseam.webnn.onnx.messages import Attribute
from unseam.webnn.onnx.writer import Operand, Writer, translates

_POOLS = {"averagePool2d": "AveragePool", "l2Pool2d": "LpPool", "maxPool2d": "MaxPool"}


@translates("conv2d", "convTranspose2d")
def convolution(w: Writer, node: Node) -> str:
    (x, filter), options = node.inputs, node.options
    attributes = _window(node) | {"group": options["groups"]}
    op, order = "Conv", "oihw"
    if node.op == "convTranspose2d":
        op, order = "ConvTranspose", "iohw"
        attributes["output_padding"] = options["output_padding"]
    image = w.arrange(x, options["input_layout"], "nchw")
    weights = w.arrange(filter, options["filter_layout"], order)
    result = w.op(op, image, weights, options["bias"], **attributes)
    return w.arrange(result, "nchw", options["input_layout"])


@translates(*_POOLS)
def pool(w: Writer, node: Node) -> str:
    (x,), options = node.inputs, node.options
    rounds_up = options["output_shape_rounding"] == "ceil"
    for axis, letter in enumerate("hw"):
        last_start = (options["output_sizes"][axis] - 1) * options["strides"][axis]
        end = options["padding"][2 * axis] + x.shape[options["layout"].index(letter)]
        if last_start >= end:
            raise UnseamError(f"unsupported operation: {node.op} with a window past the image")
    image = w.arrange(x, options["layout"], "nchw")
    kernel = options["window_dimensions"]
    result = w.op(_POOLS[node.op], image, kernel_shape=kernel, ceil_mode=rounds_up, **_window(node))
    return w.arrange(result, "nchw", options["layout"])


def _window(node: Node) -> dict[str, Attribute]:
    top, bottom, left, right = node.options["padding"]
    return {
        "pads": (top, left, bottom, right),
        "strides": node.options["strides"],
        "dilations": node.options["dilations"],
    }


@translates("resample2d")
def resample(w: Writer, node: Node) -> str:
    mode = "linear" if node.options["mode"] == "linear" else "nearest"
    sizes = w.constant(node.outputs[0].shape)
    return w.op("Resize", *node.inputs, None, None, sizes, mode=mode)


@translates("gemm")
def gemm(w: Writer, node: Node) -> str:
    options = node.options
    return w.op(
        "Gemm",
        *node.inputs,
        options["c"],
        alpha=options["alpha"],
        beta=options["beta"],
        transA=options["a_transpose"],
        transB=options["b_transpose"],
    )


@translates("batchNormalization")
def batch_normalization(w: Writer, node: Node) -> str:
    (x, mean, variance), axes = node.inputs, [node.options["axis"]]
    centred = w.op("Sub", w.cast(x, "float32"), _along(w, mean, x, axes))
    return _normalised(w, node, centred, _along(w, variance, x, axes), axes)


@translates("instanceNormalization")
def instance_normalization(w: Writer, node: Node) -> str:
    channel, *plane = map(node.options["layout"].index, "chw")
    return _normalised(w, node, *_moments(w, node.inputs[0], plane), [channel])


@translates("layerNormalization")
def layer_normalization(w: Writer, node: Node) -> str:
    axes = node.options["axes"]
    return _normalised(w, node, *_moments(w, node.inputs[0], axes), axes)


def _moments(w: Writer, x: Value, axes: Sequence[int]) -> tuple[str, str]:
    """`x` less its mean, and its variance. Squares would overflow float16."""

    def mean(of: Operand) -> str:
        return w.op("ReduceMean", of, w.constant(axes)) if axes else w.name(of)

    real = w.cast(x, "float32")
    centred = w.op("Sub", real, mean(real))
    return centred, mean(w.op("Mul", centred, centred))


def _normalised(w: Writer, node: Node, centred: str, variance: str, axes: Sequence[int]) -> str:
    x, options = node.inputs[0], node.options
    deviation = w.op("Sqrt", w.op("Add", variance, w.constant(options["epsilon"], "float32")))
    result = w.op("Div", centred, deviation)
    for op, parameter in (("Mul", options["scale"]), ("Add", options["bias"])):
        if parameter:
            result = w.op(op, result, _along(w, parameter, x, axes))
    return w.cast(result, x.data_type)


def _along(w: Writer, parameter: Value, x: Value, axes: Sequence[int]) -> str:
    """A parameter whose axes are `axes` of `x`, as float32 that broadcasts to `x`."""
    real = w.cast(parameter, "float32")
    if list(axes) != sorted(axes):
        real = w.op("Transpose", real, perm=[axes.index(axis) for axis in sorted(axes)])
    return w.reshape(real, [size if axis in axes else 1 for axis, size in enumerate(x.shape)])
