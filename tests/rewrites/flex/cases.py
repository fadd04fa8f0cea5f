"""Flex ops with varied attributes, each with the answer that NumPy gives from its definition."""

import math
from itertools import product

import numpy as np

from tests.rewrites.flex.case import Case, Stored, noise
from unseam.ir import DType
from unseam.ir.shapes import same_padding


def arithmetic():
    x, y, tall = noise(3, 4), noise(4, low=0.5), noise(2, 1, 3, 2, 2, 2, 3)
    same = {
        "Abs": np.abs, "Ceil": np.ceil, "Cos": np.cos, "Exp": np.exp, "Floor": np.floor,
        "Neg": np.negative, "Rint": np.rint, "Round": np.rint, "Sign": np.sign, "Sin": np.sin,
        "Square": np.square, "Tanh": np.tanh, "Relu": lambda x: x.clip(0),
        "Relu6": lambda x: x.clip(0, 6), "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    }  # fmt: skip
    yield from (Case(name, [x], function(x)) for name, function in same.items())
    positive = {"Log": np.log, "Sqrt": np.sqrt, "Rsqrt": lambda x: x**-0.5}
    yield from (Case(name, [y], function(y)) for name, function in positive.items())
    binary = {
        "Add": np.add, "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide,
        "RealDiv": np.divide, "FloorDiv": np.floor_divide, "FloorMod": np.mod, "Less": np.less,
        "Maximum": np.maximum, "Minimum": np.minimum, "Equal": np.equal, "NotEqual": np.not_equal,
        "Greater": np.greater, "GreaterEqual": np.greater_equal, "LessEqual": np.less_equal,
        "SquaredDifference": lambda x, y: (x - y) ** 2,
    }  # fmt: skip
    yield from (Case(name, [x, y], function(x, y)) for name, function in binary.items())
    yield Case("Pow", [y, x], y**x)
    yield Case("Atan2", [x, x[::-1]], np.arctan2(x, x[::-1]))
    yield Case("LogicalAnd", [x > 0, y > 1], (x > 0) & (y > 1))
    yield Case("LogicalOr", [x > 0, y > 1], (x > 0) | (y > 1))
    yield Case("LogicalNot", [x > 0], x <= 0)
    yield Case("SelectV2", [x > 0, x, y], np.where(x > 0, x, y))
    yield Case("Select", [x[:, 0] > 0, x, -x], np.where(x[:, :1] > 0, x, -x))
    other = noise(2, 1, 1, 2, 2, 1)
    yield Case("AddV2", [tall, other], tall + other)
    yield Case("Greater", [tall, other], tall > other)
    for dtype in (np.float16, np.int8, np.uint8, np.int16, np.int64):
        a, c = noise(5, 3, low=0, high=100, dtype=dtype), noise(3, low=0, high=100, dtype=dtype)
        yield Case("Mul", [a, Stored(c)], a * c)
        yield Case("Cast", [a], a.astype(np.float32), {"DstT": DType.FLOAT32})
        yield Case("Cast", [abs(x)], abs(x).astype(dtype), {"DstT": DType.of(a)})
    yield Case("AddN", [x, x * 2, x * 4], x * 7)
    yield Case("LeakyRelu", [x], np.maximum(x, x * 0.25), {"alpha": 0.25})
    image = noise(2, 4, 3, 4)
    yield Case("BiasAdd", [image, Stored(y)], image + y)
    yield Case("BiasAdd", [image, y], image + y[:, None, None], {"data_format": "NCHW"})
    for name, function in {"Sum": np.sum, "Mean": np.mean, "Max": np.max, "Min": np.min}.items():
        yield Case(name, [tall, [2, -1]], function(tall, (2, -1)))
    yield Case("Prod", [x, 1], x.prod(1, keepdims=True), {"keep_dims": True})
    yield Case("Sum", [x, Stored(np.zeros(0, np.int32))], x)
    yield Case("All", [x > -1, [1]], (x > -1).all(1))
    yield Case("Any", [x > 1, Stored(np.array([0]))], (x > 1).any(0))
    yield Case("ArgMax", [x, 1], x.argmax(1))
    yield Case("ArgMin", [x, 0], x.argmin(0).astype(np.int32), {"output_type": DType.INT32})
    yield Case("Cumsum", [x, 1], x[:, ::-1].cumsum(1)[:, ::-1], {"reverse": True})
    softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    yield Case("Softmax", [x], softmax)
    yield Case("LogSoftmax", [x], np.log(softmax))
    yield Case("MatMul", [x, x * 2], x.T @ x * 2, {"transpose_a": True})
    right = noise(3, 1, 2, 5, 3)
    yield Case("BatchMatMulV2", [tall, right], tall @ right.swapaxes(-1, -2), {"adj_y": True})


def movement():
    x, tall = noise(3, 4, 2), noise(2, 3, 2, 2, 3, 2, 2)
    order = [3, 0, 6, 2, 5, 1, 4]
    for dtype in (np.float32, np.float16, np.uint8, np.int64, bool):
        typed = (abs(tall) * 3).astype(dtype)
        yield Case("Transpose", [typed, Stored(np.array(order))], typed.transpose(order))
    yield Case("Transpose", [x, [2, 0, 1]], x.transpose(2, 0, 1))
    bounds = [[1, 0, 0, -1], [2, 0, 0, 0], [1, 1, 1, -1]]
    masks = {"shrink_axis_mask": 1, "ellipsis_mask": 2, "new_axis_mask": 4, "end_mask": 8}
    yield Case("StridedSlice", [x, *bounds], x[1, ..., None, ::-1], masks)
    yield Case("StridedSlice", [tall, *bounds], tall[1, ..., None, ::-1], masks)
    yield Case("StridedSlice", [tall, [0, 0], [2, 3], [1, 2]], tall[:, ::2])
    yield Case("StridedSlice", [x, np.int32([1]), np.int32([3]), [1]], x[1:3])
    yield Case(
        "Slice", [tall, [0, 1, 0, 0, 1, 0, 0], [-1, 2, 2, 2, 1, 2, 2]], tall[:, 1:, :, :, 1:2]
    )
    pads = [[0, 0], [1, 0], [0, 0], [0, 0], [0, 2], [0, 0]]
    yield Case("Pad", [tall[0], pads], np.pad(tall[0], pads))
    yield Case("PadV2", [x, pads[:3], 7.0], np.pad(x, pads[:3], constant_values=7))
    yield Case("MirrorPad", [x, pads[:3]], np.pad(x, pads[:3], "symmetric"), {"mode": "SYMMETRIC"})
    yield Case("Tile", [tall, [1, 2, 1, 1, 1, 1, 3]], np.tile(tall, [1, 2, 1, 1, 1, 1, 3]))
    yield Case("ConcatV2", [tall, -tall, -3], np.concatenate([tall, -tall], -3))
    yield Case("Pack", [x, -x], np.stack([x, -x], 1), {"axis": 1})
    yield Case("Unpack", [x], (x[..., 0], x[..., 1]), {"axis": -1, "num": 2})
    yield Case("Split", [1, x], tuple(np.split(x, 2, 1)), {"num_split": 2})
    yield Case("SplitV", [x, [1, -1], 1], tuple(np.split(x, [1], 1)), {"num_split": 2})
    yield Case("Reshape", [x, [-1, 2]], x.reshape(-1, 2))
    yield Case("Reshape", [x, np.int32([6, 4])], x.reshape(6, 4))
    yield Case("ExpandDims", [x, -1], x[..., None])
    yield Case("Squeeze", [x[:, :1]], x[:, 0], {"squeeze_dims": [1]})
    yield Case("ReverseV2", [x, [1]], x[:, ::-1])
    yield Case("BroadcastTo", [x[:, :1], [3, 4, 2]], np.broadcast_to(x[:, :1], x.shape))
    yield Case("ZerosLike", [x], x * 0)
    yield Case("Fill", [[2, 3], np.array(1.5, np.float32)], np.full((2, 3), 1.5, np.float32))
    yield Case("Identity", [x], x)
    yield Case("Shape", [x], np.int32(x.shape))
    rows = np.int32([[1, 0], [3, 3], [2, 1]])
    yield Case("Gather", [x, [2, 0]], x[[2, 0]])
    yield Case("GatherV2", [x, rows, 1], x[np.arange(3)[:, None], rows], {"batch_dims": 1})
    yield Case("GatherNd", [x, [[2, 1], [0, 3]]], x[[2, 0], [1, 3]])
    yield Case("OneHot", [rows, 4, 1.0, 0.0], np.eye(4, dtype=np.float32)[rows])
    image = noise(1, 4, 4, 1)
    blocks = image.reshape(1, 2, 2, 2, 2).transpose(0, 1, 3, 2, 4).reshape(1, 2, 2, 4)
    doubled = image.repeat(2, axis=1).repeat(2, axis=2)
    yield Case("ResizeNearestNeighbor", [image, [8, 8]], doubled, {"half_pixel_centers": True})
    yield Case(
        "ResizeNearestNeighbor", [image, [2, 2]], image[:, ::3, ::3], {"align_corners": True}
    )
    pixels = noise(1, 4, 4, 1, low=0, high=255, dtype=np.uint8)
    means = pixels.reshape(1, 2, 2, 2, 2, 1).mean(axis=(2, 4), dtype=np.float32)
    yield Case("ResizeBilinear", [pixels, [2, 2]], means, {"half_pixel_centers": True})
    yield Case("ResizeBilinear", [image, [2, 2]], image[:, ::2, ::2])
    yield Case("SpaceToDepth", [image], blocks, {"block_size": 2})
    yield Case("DepthToSpace", [blocks], image, {"block_size": 2})
    yield Case("SpaceToBatchND", [image, [2, 2], [[0, 0], [0, 0]]], blocks.transpose(3, 1, 2, 0))
    yield Case("BatchToSpaceND", [blocks.transpose(3, 1, 2, 0), [2, 2], [[0, 0], [0, 0]]], image)
    yield Case("Roll", [x, [-1, 9, 2], [0, -2, 1]], np.roll(x, (-1, 11), (0, 1)))
    yield Case("Roll", [tall, 1, 4], np.roll(tall, 1, 4))
    yield Case("Roll", [x, np.int32([-5, 1]), [1, 0]], np.roll(x, (-5, 1), (1, 0)))
    infinite = np.where(x > 1, np.inf, x)
    yield Case("MatrixBandPart", [infinite, -1, 0], np.tril(infinite))
    yield Case("MatrixBandPart", [x, 1, -1], np.triu(x, -1))
    yield Case("MatrixBandPart", [x > 0, 0, 0], np.triu(np.tril(x > 0)))


def einsums():
    sizes = {"a": 2, "b": 3, "c": 4, "d": 5, "e": 2, "f": 3, "u": 1}
    equations = """ab,bc->ac abc,cd->abd abcd,afcd->acbf abc,dec->abde ab,ab-> a,b->ab ab,ab->ab
        abc->ca abb->ab bbb->b bb-> bab,bc->ca abu,uc->cau abc,d->a
        aebcd,aefcd->aecbf abcdef,fd->ecba ,a->a uu->u"""
    for equation, stored in product(equations.split(), (False, True)):
        terms = equation.partition("->")[0].split(",")
        x, *rest = operands = [noise(*map(sizes.get, t), seed=i) for i, t in enumerate(terms)]
        if rest or not stored:
            given = [x, *map(Stored, rest)] if stored else operands
            yield Case("Einsum", given, np.einsum(equation, *operands), {"equation": equation})
    for equation, *shapes in [
        ("...ab,...bc->...ac", (2, 1, 3, 4), (5, 4, 2)),
        ("a...b,b->...a", (2, 3, 5, 4), (4,)),
        ("...a,...a->...", (4,), (3, 4)),
    ]:
        operands = [noise(*shape) for shape in shapes]
        yield Case("Einsum", operands, np.einsum(equation, *operands), {"equation": equation})
    x = noise(3, 2)
    spread = np.einsum("ab,ac->abc", x, np.eye(3, dtype=np.float32))
    yield Case("Einsum", [x], spread, {"equation": "ab->aba"})


def windows(x, sizes, strides, padding, rates=None, fill=0.0):
    """[n, *positions, *window, c]. `padding` is SAME, VALID or a pair for each spatial axis."""
    axes = list(zip(x.shape[1:-1], sizes, strides, rates or [1] * len(sizes), strict=True))
    named = {"SAME": [same_padding(*axis) for axis in axes], "VALID": [(0, 0)] * len(axes)}
    pads = named[padding] if isinstance(padding, str) else padding
    x = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    spans = [(size - 1) * rate + 1 for _, size, _, rate in axes]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(1, len(axes) + 1))
    steps = [1, *strides, 1, *(axis[3] for axis in axes)]
    return np.moveaxis(view[tuple(slice(None, None, step) for step in steps)], len(axes) + 1, -1)


def in_both_layouts(name, x, others, y, padding, **spatial):
    axes = "DHW"[2 - x.ndim :]
    for first in (False, True):

        def placed(values, unit, first=first):
            return [unit, unit, *values] if first else [unit, *values, unit]

        attributes = {key: placed(values, 1) for key, values in spatial.items()}
        attributes |= {"padding": padding, "data_format": f"NC{axes}" if first else f"N{axes}C"}
        if not isinstance(padding, str):
            pads = np.ravel(placed(padding, (0, 0))).tolist()
            attributes |= {"padding": "EXPLICIT", "explicit_paddings": pads}
        given, wanted = (np.moveaxis(each, -1, 1) if first else each for each in (x, y))
        yield Case(name, [given, *others], wanted, attributes, on_tensorflow=not first)


def convolutions():
    x, clip = noise(2, 7, 6, 4), noise(2, 5, 6, 7, 3)
    for padding, (strides, rates) in product(
        ("SAME", "VALID", [(1, 2), (0, 3)]), [([2, 2], [1, 1]), ([1, 1], [2, 2])]
    ):
        w, patches = noise(3, 2, 4, 5), windows(x, (3, 2), strides, padding, rates)
        spatial, weights = (
            {"strides": strides, "dilations": rates},
            [w if rates[0] > 1 else Stored(w)],
        )
        y = np.einsum("nhwijc,ijco->nhwo", patches, w)
        yield from in_both_layouts("Conv2D", x, weights, y, padding, **spatial)
        y = np.einsum("nhwijc,ijco->nhwco", patches, w).reshape(*y.shape[:3], -1)
        for case in in_both_layouts("DepthwiseConv2dNative", x, weights, y, padding, **spatial):
            case.on_tensorflow &= rates[0] == 1  # its CPU kernel ignores dilations
            yield case
    w, patches = noise(3, 3, 2, 6), windows(x, (3, 3), (1, 2), "SAME")
    halves = [
        np.tensordot(patches[..., 2 * g : 2 * g + 2], w[..., 3 * g : 3 * g + 3], 3) for g in (0, 1)
    ]
    yield from in_both_layouts(
        "Conv2D", x, [Stored(w)], np.concatenate(halves, 3), "SAME", strides=[1, 2]
    )
    half, w = x.astype(np.float16), noise(1, 1, 4, 2, dtype=np.float16)
    y = (half.astype(np.float32) @ w[0, 0].astype(np.float32)).astype(np.float16)
    yield Case("Conv2D", [half, Stored(w)], y, {"strides": [1] * 4, "padding": "VALID"}, False)
    for padding in ("SAME", "VALID"):
        w = noise(2, 3, 2, 3, 4)
        y = np.tensordot(windows(clip, (2, 3, 2), (2, 1, 3), padding), w, 4)
        yield from in_both_layouts("Conv3D", clip, [Stored(w)], y, padding, strides=[2, 1, 3])
        # The transposed convolution scatters each value to the pixels that its window covers.
        w, pixels = noise(3, 3, 4, 5), np.arange(1, 43).reshape(1, 7, 6, 1)
        covered = windows(pixels, (3, 3), (2, 2), padding)[0, ..., 0]
        slope, total = noise(2, *covered.shape[:2], 5), np.zeros((43, 2, 4), np.float32)
        np.add.at(total, covered, np.einsum("nhwo,ijco->hwijnc", slope, w))
        y, attributes = total[1:].swapaxes(0, 1), {"strides": [1, 2, 2, 1], "padding": padding}
        yield Case(
            "Conv2DBackpropInput", [list(x.shape), Stored(w), slope], y.reshape(x.shape), attributes
        )


def pools():
    x, clip = noise(2, 7, 6, 3), noise(2, 5, 6, 7, 3)
    shapes = [
        (x, "", [3, 2], [2, 1]),
        (clip, "3D", [3, 2, 4], [2, 2, 3]),
        (clip, "3D", [1, 2, 2], [2, 2, 2]),
    ]
    for (given, suffix, sizes, strides), padding in product(shapes, ("SAME", "VALID")):
        patches = windows(given, sizes, strides, padding, fill=np.nan)
        for name, function in {"MaxPool": np.nanmax, "AvgPool": np.nanmean}.items():
            y = function(patches, tuple(range(-1 - len(sizes), -1)))
            yield from in_both_layouts(
                name + suffix, given, [], y, padding, ksize=sizes, strides=strides
            )
    y = windows(x - 5, [3, 3], [2, 2], [(1, 2), (0, 1)], fill=-np.inf).max((3, 4))
    yield from in_both_layouts(
        "MaxPool", x - 5, [], y, [(1, 2), (0, 1)], ksize=[3, 3], strides=[2, 2]
    )
    geometries = [([2, 2], [2, 2], [1, 1]), ([3, 2], [1, 3], [2, 1]), ([1, 1], [2, 2], [1, 1])]
    for (sizes, strides, rates), padding in product(geometries, ("SAME", "VALID")):
        y = windows(x, sizes, strides, padding, rates)
        given = {"ksizes": sizes, "strides": strides, "rates": rates}
        attributes = {key: [1, *values, 1] for key, values in given.items()} | {"padding": padding}
        yield Case("ExtractImagePatches", [x], y.reshape(*y.shape[:3], -1), attributes)


def _crop(image, box, size, method):
    crop = np.full((*size, image.shape[2]), -7, np.float32)
    spans = zip(box[:2], box[2:], size, image.shape, strict=False)
    ys, xs = (
        (np.linspace(a, z, n) if n > 1 else np.array([a + z]) / 2) * (whole - 1)
        for a, z, n, whole in spans
    )
    for (i, y), (j, x) in product(enumerate(ys), enumerate(xs)):
        if 0 <= y <= image.shape[0] - 1 and 0 <= x <= image.shape[1] - 1:
            row = image[math.floor(y)] * (1 - y % 1) + image[math.ceil(y)] * (y % 1)
            blend = row[math.floor(x)] * (1 - x % 1) + row[math.ceil(x)] * (x % 1)
            crop[i, j] = blend if method == "bilinear" else image[int(y + 0.5), int(x + 0.5)]
    return crop


def crops():
    boxes = np.concatenate([np.float32([[0, 0, 1, 1]]), noise(5, 4, low=-0.3, high=1.3)])
    sources = np.int32([0, 1, 1, 0, 1, 0])
    for method, size, kind in product(
        ("bilinear", "nearest"), ([5, 3], [1, 2]), (np.float32, np.uint8)
    ):
        images = noise(2, 9, 7, 3, low=0, high=9, dtype=kind)
        y = np.stack(
            [_crop(images[i], box, size, method) for box, i in zip(boxes, sources, strict=True)]
        )
        where = [boxes, sources] if kind is np.float32 else [Stored(boxes), Stored(sources)]
        attributes = {"method": method, "extrapolation_value": -7.0}
        yield Case("CropAndResize", [images, *where, size], y, attributes)


def batch_norms():
    x, (scale, offset, mean, variance) = noise(2, 3, 5, 4), noise(4, 4, low=0.5)
    own_mean, own_variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
    unbiased, zero = own_variance * 30 / 29, np.float32(0)
    for attributes, used, running in [
        ({"is_training": False}, (mean, variance), (mean, variance)),
        ({}, (own_mean, own_variance), (own_mean, unbiased)),
        (
            {"exponential_avg_factor": 0.25},
            (own_mean, own_variance),
            (0.75 * mean + 0.25 * own_mean, 0.75 * variance + 0.25 * unbiased),
        ),
    ]:
        y = (x - used[0]) / np.sqrt(used[1] + np.float32(0.125)) * scale + offset
        for layout, order in {"NHWC": (0, 1, 2, 3), "NCHW": (0, 3, 1, 2)}.items():
            operands = [x.transpose(order), *map(Stored, (scale, offset, mean, variance))]
            given = attributes | {"epsilon": 0.125, "data_format": layout}
            answers = y.transpose(order), *running, *used, zero
            defined = 1 if "is_training" in attributes else None
            yield Case("FusedBatchNormV3", operands, answers, given, defined=defined)


FAMILIES = (arithmetic, movement, einsums, convolutions, pools, crops, batch_norms)
CASES = [case for family in FAMILIES for case in family()]
