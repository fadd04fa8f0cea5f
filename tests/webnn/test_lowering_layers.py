"""Layers against the specification's definitions, over random shapes, options and layouts."""

import numpy as np
import pytest

from tests.webnn.sketch import Sketch, check
from unseam.webnn.data import FLOATS, STANDARD_TYPES


def laid_out(x, own, wanted):
    return x.transpose([own.index(letter) for letter in wanted])


def weights(s, shape, data_type, own="", wanted=""):
    """An operand and its values: plain, or quantised per tensor or along some axis."""
    order = [own.index(letter) for letter in wanted] or list(range(len(shape)))
    shape, back = [shape[axis] for axis in order], np.argsort(order)
    if s.count(0, 2):
        values = s.values(shape, data_type)
        return s.operand(values), values.astype(float).transpose(back)
    level, axis = s.pick("int8", "uint8", "int4"), s.count(0, len(shape))
    varying = [size if i == axis else 1 for i, size in enumerate(shape)]
    levels, zero = s.values(shape, level), s.values(varying, level)
    scale = (2.0 ** s.rng.integers(-8, -5, varying)).astype(data_type)
    given = (levels, level), (scale, data_type), (zero, level)
    operand = s.b.dequantize_linear(*(s.source(*each, constant=True) for each in given))
    return operand, ((levels.astype(float) - zero) * scale).transpose(back)


def optional(s, shape, data_type, absent=0.0):
    values = s.values(shape, data_type)
    return (s.operand(values), values.astype(float)) if s.count(0, 2) else (None, absent)


class Windows:
    def __init__(self, s):
        self.window, self.strides = s.counts(2, 1, 3), s.counts(2, 1, 3)
        self.dilations = s.pick([1, 1], s.counts(2, 1, 2))
        self.reach = (np.array(self.window) - 1) * self.dilations + 1
        centred = [edge for n in self.reach.tolist() for edge in ((n - 1) // 2, n // 2)]
        self.padding = s.pick([0] * 4, centred, s.counts(4, 0, 3))
        self.plane = (self.reach + s.counts(2, 0, 4)).tolist()
        self.options = {"strides": self.strides, "dilations": self.dilations, "pads": self.padding}

    def taps(self, small, large):
        """Each place in the small plane and in the window, with its place in the large plane."""
        for place in np.ndindex(*small):
            for tap in np.ndindex(*self.window):
                at = np.multiply(place, self.strides) + np.multiply(tap, self.dilations)
                at -= self.padding[::2]
                if ((at >= 0) & (at < large)).all():
                    yield place, tap, tuple(at)


def convolution(s, transposed):
    w, data_type, layout = Windows(s), s.pick(*FLOATS), s.pick("nchw", "nhwc")
    groups, batch, ins, outs = s.pick(1, 1, 2, 3), *s.counts(3, 1, 3)
    plane = (np.array(w.plane) + 4 * transposed).tolist()
    x = s.values([*plane, batch, groups * ins], data_type)
    bias, offset = optional(s, [groups * outs], data_type)
    options = w.options | {"groups": groups, "bias": bias, "input_layout": layout}
    if transposed:
        form, shape = s.pick("iohw", "hwoi", "ohwi"), [*w.window, groups * ins, outs]
        options["output_padding"] = [s.count(0, stride - 1) for stride in w.strides]
        options["pads"] = w.padding = np.minimum(w.padding, 2).tolist()
    else:
        form, shape = s.pick("oihw", "hwio", "ohwi", "ihwo"), [*w.window, ins, groups * outs]
    kernel, k = weights(s, shape, data_type, "hwio", form)
    build = s.b.conv_transpose2d if transposed else s.b.conv2d
    y = build(s.operand(laid_out(x, "hwnc", layout)), kernel, filter_layout=form, **options)
    result = [y.shape[layout.index(letter)] for letter in "hw"]
    x, expected = x.reshape(*plane, batch, groups, ins), np.zeros((*result, batch, groups, outs))
    if transposed:
        for place, tap, at in w.taps(plane, result):
            expected[at] += np.einsum("ngi,gio->ngo", x[place], k[tap].reshape(groups, ins, outs))
    else:
        for place, tap, at in w.taps(result, plane):
            expected[place] += np.einsum("ngi,igo->ngo", x[at], k[tap].reshape(ins, groups, outs))
    return y, laid_out(expected.reshape(*result, batch, -1) + offset, "hwnc", layout)


@pytest.mark.parametrize("transposed", [False, True])
def test_convolutions(litert, transposed):
    check(litert, convolution, transposed)


def test_strides_and_dilations_that_are_never_taken(litert):
    s, huge = Sketch(), [2**32 - 1] * 2
    image, pixel = (s.source(np.full((1, 1, n, n), 2, np.float32)) for n in (3, 1))
    kernel = s.source(np.full((1, 1, 1, 1), 3, np.float32), constant=True)
    outputs = (
        s.b.conv2d(image, kernel, huge, huge),
        s.b.conv_transpose2d(pixel, kernel, huge),
        s.b.conv_transpose2d(pixel, kernel, huge, huge),
        s.b.max_pool2d(image, [2, 2], huge),
    )
    assert [y.item() for y in s.run(litert, *outputs)] == [6, 6, 6, 2]


POOLS = {
    "average_pool2d": lambda window: window.astype(float).mean(0),
    "l2_pool2d": lambda window: np.sqrt((window.astype(float) ** 2).sum(0)),
    "max_pool2d": lambda window: window.max(0),
}


@pytest.mark.parametrize("method", POOLS)
def test_pools(litert, method):
    def draw(s, method):
        w, layout = Windows(s), s.pick("nchw", "nhwc")
        data_type = s.pick(*FLOATS, *(STANDARD_TYPES if method == "max_pool2d" else ()))
        x = s.values([*w.plane, *s.counts(2, 1, 3)], data_type)
        options = w.options | {"layout": layout, "output_shape_rounding": s.pick("floor", "ceil")}
        y = getattr(s.b, method)(s.operand(laid_out(x, "hwnc", layout)), w.window, **options)
        result, windows = [y.shape[layout.index(letter)] for letter in "hw"], {}
        for place, _, at in w.taps(result, w.plane):
            windows.setdefault(place, []).append(x[at])
        expected = np.zeros((*result, *x.shape[2:]), x.dtype)
        for place, window in windows.items():
            expected[place] = POOLS[method](np.array(window))
        return y, laid_out(expected, "hwnc", layout)

    check(litert, draw, method)


@pytest.mark.parametrize("mode", ["nearest-neighbor", "linear"])
def test_resampling(litert, mode):
    def draw(s, mode):
        data_type = s.pick(*FLOATS, *(() if mode == "linear" else ("int8", "uint8")))
        x, axes = s.values(s.shape(4, 4), data_type), s.rng.permutation(4)[:2].tolist()
        sizes = s.pick(s.counts(2, 1, 9), [x.shape[axis] * s.count(1, 3) for axis in axes])
        expected = x.astype(float)
        for axis, size in zip(axes, sizes, strict=True):
            own = x.shape[axis]
            at = np.clip((np.arange(size) + 0.5) * own / size - 0.5, 0, own - 1)
            at = at if mode == "linear" else np.ceil(at - 0.5)
            shares = np.maximum(1 - np.abs(at - np.arange(own)[:, None]), 0)
            expected = np.moveaxis(np.moveaxis(expected, axis, -1) @ shares, -1, axis)
        return s.b.resample2d(s.operand(x), mode=mode, sizes=sizes, axes=axes), expected

    check(litert, draw, mode)


def matmul(s):
    batch, data_type, (rows, depth, columns) = s.shape(0, 6), s.pick(*FLOATS), s.counts(3, 1, 5)
    x = s.values([*s.broadcastable(batch), rows, depth], data_type)
    operand, y = weights(s, [*s.pick([], s.broadcastable(batch)), depth, columns], data_type)
    return s.b.matmul(s.operand(x), operand), x @ y


def gemm(s):
    data_type, (rows, depth, columns) = s.pick(*FLOATS), s.counts(3, 1, 5)
    turn_a, turn_b, alpha, beta = *map(bool, s.counts(2, 0, 1)), s.pick(1, -0.5), s.pick(1, 1, 3)
    x = s.values([rows, depth], data_type)
    operand, y = weights(s, [depth, columns], data_type, "io", "oi" if turn_b else "io")
    addend, c = optional(s, s.broadcastable([rows, columns]), data_type)
    result = s.b.gemm(s.operand(x.T if turn_a else x), operand, addend, alpha, beta, turn_a, turn_b)
    return result, alpha * (x @ y) + beta * c


def along(values, axes, rank):
    """A parameter whose axes are these, ready to broadcast."""
    if isinstance(values, float):
        return values
    others = [axis for axis in range(rank) if axis not in axes]
    return np.expand_dims(values.transpose(np.argsort(axes)), others)


def normalisation(s, kind):
    data_type = s.pick(*FLOATS)
    x = s.values(s.shape(*{"batch": (1, 8), "instance": (4, 4), "layer": (0, 8)}[kind]), data_type)
    wide, layout = x.astype(float), s.pick("nchw", "nhwc")
    scaled = {"batch": [s.count(0, max(x.ndim - 1, 0))], "instance": [layout.index("c")]}
    axes = scaled.get(kind, s.axes(x.ndim))
    shape = [x.shape[axis] for axis in axes]
    (scale, times), (bias, plus) = optional(s, shape, data_type, 1.0), optional(s, shape, data_type)
    options = {"scale": scale, "bias": bias, "epsilon": 0.125}
    over = tuple(map(layout.index, "hw")) if kind == "instance" else tuple(axes)
    mean, variance = wide.mean(over, keepdims=True), wide.var(over, keepdims=True)
    if kind == "batch":
        given = s.values(shape, data_type), np.abs(s.values(shape, data_type))
        mean, variance = (along(each.astype(float), axes, x.ndim) for each in given)
        y = s.b.batch_normalization(*map(s.operand, (x, *given)), axis=axes[0], **options)
    elif kind == "instance":
        y = s.b.instance_normalization(s.operand(x), layout=layout, **options)
    else:
        y = s.b.layer_normalization(s.operand(x), axes=axes, **options)
    normal = (wide - mean) / np.sqrt(variance + 0.125)
    return y, normal * along(times, axes, x.ndim) + along(plus, axes, x.ndim)


@pytest.mark.parametrize("draw", [matmul, gemm])
def test_products(litert, draw):
    check(litert, draw)


@pytest.mark.parametrize("kind", ["batch", "instance", "layer"])
def test_normalisation(litert, kind):
    check(litert, normalisation, kind)


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}


def step(x, state, p, options):
    """One step of a GRU or an LSTM. `p` holds one direction's parameters."""
    layout, hidden = options["layout"], state[0]
    f, g, *h = map(ACTIVATIONS.get, options["activations"])

    def gates(values, letters=layout):
        return dict(zip(letters, np.split(values, len(letters), -1), strict=True))

    def recurrent(values):
        return gates(values @ p["recurrent_weight"].T + p["recurrent_bias"])

    given, own = gates(x @ p["weight"].T + p["bias"]), recurrent(hidden)
    if len(state) == 1:
        z, r = f(given["z"] + own["z"]), f(given["r"] + own["r"])
        new = given["n"] + (r * own["n"] if options["reset_after"] else recurrent(r * hidden)["n"])
        return [z * hidden + (1 - z) * g(new)]
    peepholes = gates(p["peephole_weight"], "iof")
    i, o, forget = (f(given[k] + own[k] + peepholes[k] * state[1]) for k in "iof")
    cell = forget * state[1] + i * g(given["g"] + own["g"])
    return [o * h[0](cell), cell]


def recurrent(s, method):
    lstm, is_cell, data_type = method.startswith("lstm"), method.endswith("cell"), s.pick(*FLOATS)
    direction = "forward" if is_cell else s.pick("forward", "backward", "both")
    steps, (batch, depth, size) = 1 if is_cell else s.count(1, 3), s.counts(3, 1, 4)
    rows, names = (3 + lstm) * size, ["initial_hidden_state", "initial_cell_state"][: 1 + lstm]
    shapes = {"weight": [rows, depth], "recurrent_weight": [rows, size]}
    shapes |= {name: [batch, size] for name in names} | {"bias": [rows], "recurrent_bias": [rows]}
    shapes |= {"peephole_weight": [3 * size]} if lstm else {}
    required = ["weight", "recurrent_weight", *(names if is_cell else ())]
    values, operands = {}, {}
    for name, shape in shapes.items():
        given = name in required or s.pick(True, False)
        array = s.values([1 + (direction == "both"), *shape], data_type) / 4 * given
        values[name] = array.astype(float)
        operands[name] = s.operand(array[0] if is_cell else array) if given else None
    options = {"activations": [s.pick(*ACTIVATIONS) for _ in range(2 + lstm)]}
    options["layout"] = s.pick("iofg", "ifgo") if lstm else s.pick("zrn", "rzn")
    options |= {} if lstm else {"reset_after": s.pick(True, False)}
    x = s.values([steps, batch, depth], data_type) / 2
    last, sequence = [], np.zeros((steps, len(values["weight"]), batch, size))
    for way in range(len(values["weight"])):
        p = {name: array[way] for name, array in values.items()}
        state = [p[name] for name in names]
        for t in range(steps)[:: -1 if way or direction == "backward" else 1]:
            state = step(x[t], state, p, options)
            sequence[t, way] = state[0]
        last.append(state)
    positional, build = [operands.pop(name) for name in required], getattr(s.b, method)
    if is_cell:
        y = build(s.operand(x[0]), *positional, size, **operands, **options)
        return y if lstm else [y], last[0]
    options |= {"direction": direction, "return_sequence": True}
    y = build(s.operand(x), *positional, steps, size, **operands, **options)
    return y, [*map(np.array, zip(*last, strict=True)), sequence]


@pytest.mark.parametrize("method", ["gru", "gru_cell", "lstm", "lstm_cell"])
def test_recurrent(litert, method):
    check(litert, recurrent, method)
