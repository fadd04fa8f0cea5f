"""The networks of the published latencies, rebuilt from their papers with weights of zero.

The published files may differ in small ops, such as padding and unfused normalisation.
"""

from collections.abc import Callable
from functools import partial

from unseam.ir import DType, Model, Tensor
from unseam.profiles.networks import Network, build

_CLASSES = 1001
_ROW, _COLUMN = (1, 7), (7, 1)
_Step = tuple[int, int | tuple[int, int]]  # output channels, and window


def _chain(n: Network, x: Tensor, *steps: _Step) -> Tensor:
    for channels, window in steps:
        x = n.conv(x, channels, window)
    return x


def _halve(n: Network, x: Tensor, channels: int | None = None) -> Tensor:
    """A strided 3 by 3 convolution, or without `channels` a pool."""
    return n.conv(x, channels, 3, 2, "VALID") if channels else n.pool("MAX", x, 3, 2, "VALID")


def _mobilenet_features(n: Network, x: Tensor) -> list[Tensor]:
    found = [n.conv(x, 32, 3, 2)]
    for channels in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        stride = 2 if 64 < channels != found[-1].shape[-1] else 1
        found.append(n.conv(n.conv(found[-1], None, 3, stride), channels))
    return found


def _mobilenet(n: Network, x: Tensor) -> Tensor:
    return n.classify(_mobilenet_features(n, x)[-1], _CLASSES)


def _posenet(n: Network, x: Tensor) -> Tensor:
    return n.conv(_mobilenet_features(n, x)[-1], 17 + 34 + 32 + 32)  # its four heads as one


def _ssd(n: Network, x: Tensor) -> Tensor:
    """Without its non-maximum suppression."""
    maps = _mobilenet_features(n, x)[-3::2]
    for channels in (512, 256, 256, 128):
        maps.append(n.conv(n.conv(maps[-1], channels // 2), channels, 3, 2))
    heads = [n.conv(each, (6 if each is not maps[0] else 3) * 95) for each in maps]
    return n.op("LOGISTIC", n.concat(*(n.op("RESHAPE", head, [1, head.size]) for head in heads)))


def _squeezenet(n: Network, x: Tensor) -> Tensor:
    x = n.conv(x, 96, 7, 2, "VALID")
    for stage in ((16, 16, 32), (32, 48, 48, 64), (64,)):
        x = _halve(n, x)
        for width in stage:
            squeezed = n.conv(x, width)
            x = n.concat(n.conv(squeezed, 4 * width), n.conv(squeezed, 4 * width, 3))
    x = n.pool("AVERAGE", n.conv(x, _CLASSES), x.shape[1], 1, "VALID")
    return n.op("SOFTMAX", n.op("RESHAPE", x, [1, _CLASSES]))


def _inception_stem(n: Network, x: Tensor) -> Tensor:
    return n.conv(n.conv(_halve(n, x, 32), 32, 3, 1, "VALID"), 64, 3)


def _inception_v4(n: Network, x: Tensor) -> Tensor:
    chain = partial(_chain, n)

    def pooled(channels: int) -> Tensor:
        return n.conv(n.pool("AVERAGE", x, 3, 1), channels)

    def forked(y: Tensor) -> Tensor:
        return n.concat(n.conv(y, 256, (1, 3)), n.conv(y, 256, (3, 1)))

    x = _inception_stem(n, x)
    x = n.concat(_halve(n, x), _halve(n, x, 96))
    sides = n.conv(x, 64), chain(x, (64, 1), (64, _ROW), (64, _COLUMN))
    x = n.concat(*(n.conv(side, 96, 3, 1, "VALID") for side in sides))
    x = n.concat(_halve(n, x, 192), _halve(n, x))
    for _ in range(4):
        deep = chain(x, (64, 1), (96, 3), (96, 3))
        x = n.concat(n.conv(x, 96), chain(x, (64, 1), (96, 3)), deep, pooled(96))
    x = n.concat(_halve(n, x, 384), _halve(n, chain(x, (192, 1), (224, 3)), 256), _halve(n, x))
    for _ in range(7):
        short = chain(x, (192, 1), (224, _ROW), (256, _COLUMN))
        deep = chain(x, (192, 1), (192, _COLUMN), (224, _ROW), (224, _COLUMN), (256, _ROW))
        x = n.concat(n.conv(x, 384), short, deep, pooled(128))
    deep = chain(x, (256, 1), (256, _ROW), (320, _COLUMN))
    x = n.concat(_halve(n, n.conv(x, 192), 192), _halve(n, deep, 320), _halve(n, x))
    for _ in range(3):
        deep = chain(x, (384, 1), (448, (3, 1)), (512, (1, 3)))
        x = n.concat(n.conv(x, 256), forked(n.conv(x, 384)), forked(deep), pooled(256))
    return n.classify(x, _CLASSES)


def _inception_resnet_v2(n: Network, x: Tensor) -> Tensor:
    chain = partial(_chain, n)

    def residual(*branches: Tensor) -> Tensor:
        mixed = n.conv(n.concat(*branches), x.shape[-1], activation="NONE")
        return n.op("ADD", x, n.op("MUL", mixed, n.weights(1)), fused_activation_function="RELU")

    x = _halve(n, n.conv(n.conv(_halve(n, _inception_stem(n, x)), 80), 192, 3, 1, "VALID"))
    deep, pooled = chain(x, (64, 1), (96, 3), (96, 3)), n.conv(n.pool("AVERAGE", x, 3, 1), 64)
    x = n.concat(n.conv(x, 96), chain(x, (48, 1), (64, 5)), deep, pooled)
    for _ in range(10):
        x = residual(n.conv(x, 32), chain(x, (32, 1), (32, 3)), chain(x, (32, 1), (48, 3), (64, 3)))
    x = n.concat(_halve(n, x, 384), _halve(n, chain(x, (256, 1), (256, 3)), 384), _halve(n, x))
    for _ in range(20):
        x = residual(n.conv(x, 192), chain(x, (128, 1), (160, _ROW), (192, _COLUMN)))
    short = [_halve(n, n.conv(x, 256), channels) for channels in (384, 288)]
    x = n.concat(*short, _halve(n, chain(x, (256, 1), (288, 3)), 320), _halve(n, x))
    for _ in range(10):
        x = residual(n.conv(x, 192), chain(x, (192, 1), (224, (1, 3)), (256, (3, 1))))
    return n.classify(n.conv(x, 1536), _CLASSES)


def _nasnet_mobile(n: Network, x: Tensor) -> Tensor:
    x = before = _halve(n, x, 32)
    for width, reduces in [(11, True), (22, True), *[(44, False)] * 4] + [
        (width, not position) for width in (88, 176) for position in range(5)
    ]:
        x, before = _nasnet_cell(n, x, before, width, reduces), x
    return n.classify(n.op("RELU", x), _CLASSES)


def _nasnet_cell(n: Network, x: Tensor, p: Tensor, width: int, reduces: bool) -> Tensor:
    add, linear = partial(n.op, "ADD"), partial(n.conv, activation="NONE")

    def separable(y: Tensor, window: int, stride: int = 1) -> Tensor:
        y = n.conv(linear(n.op("RELU", y), None, window, stride), width)
        return linear(linear(y, None, window), width)

    def average(y: Tensor, stride: int = 1) -> Tensor:
        return n.pool("AVERAGE", y, 3, stride)

    if p.shape[1] != x.shape[1]:
        p = n.op("RELU", p)
        padded = n.op("PAD", p, [[0, 0], [0, 1], [0, 1], [0, 0]])
        shifted = n.op("STRIDED_SLICE", padded, [0, 1, 1, 0], padded.shape, [1, 1, 1, 1])
        halves = [linear(n.pool("AVERAGE", y, 1, 2, "VALID"), width // 2) for y in (p, shifted)]
        p = add(n.op("MUL", n.concat(*halves), n.weights(width)), n.weights(width))
    elif p is not x:
        p = linear(n.op("RELU", p), width)
    h = linear(n.op("RELU", x), width)
    if not reduces:
        sums = [add(separable(y, 5), separable(p, 3)) for y in (h, p)]
        sums += [add(average(h), p), add(average(p), average(p)), add(separable(h, 3), h)]
        return n.concat(p, *sums)
    first = add(separable(h, 5, 2), separable(p, 7, 2))
    second = add(n.pool("MAX", h, 3, 2), separable(p, 7, 2))
    third = add(average(h, 2), separable(p, 5, 2))
    last = add(separable(first, 3), n.pool("MAX", h, 3, 2))
    return n.concat(second, third, add(average(first), second), last)


def _picture(size: int) -> tuple[int, ...]:
    return (1, size, size, 3)


ARCHITECTURES: dict[str, Callable[[], Model]] = {
    "MobileNet v1": partial(build, _mobilenet, _picture(224)),
    "MobileNet v1, quantised": partial(build, _mobilenet, _picture(224), DType.UINT8),
    "NASNet mobile": partial(build, _nasnet_mobile, _picture(224)),
    "SqueezeNet": partial(build, _squeezenet, _picture(224)),
    "SqueezeNet, quantised": partial(build, _squeezenet, _picture(224), DType.UINT8),
    "Inception-ResNet v2": partial(build, _inception_resnet_v2, _picture(299)),
    "Inception-ResNet v2, quantised": partial(
        build, _inception_resnet_v2, _picture(299), DType.UINT8
    ),
    "Inception v4": partial(build, _inception_v4, _picture(299)),
    "Inception v4, quantised": partial(build, _inception_v4, _picture(299), DType.UINT8),
    "SSD MobileNet v1": partial(build, _ssd, _picture(300), DType.UINT8),
    "PoseNet": partial(build, _posenet, _picture(257)),
}
