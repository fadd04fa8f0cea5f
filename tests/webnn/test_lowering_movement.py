"""Moving, indexing and reducing against NumPy, over random types, ranks and orders of axes."""

import numpy as np
import pytest

from conformance.webnn.cases import snake_case
from tests.webnn.sketch import Sketch, check
from unseam.webnn.data import FLOATS, STANDARD_TYPES, ir_type
from unseam.webnn.limits import INDEXES, OPERATIONS, SUMMABLE


def data(s, least_rank=0, most_rank=8):
    return s.values(s.shape(least_rank, most_rank), s.pick(*STANDARD_TYPES))


def along(x, axis, size):
    return [size if i == axis else own for i, own in enumerate(x.shape)]


def reshape(s):
    x = data(s)
    cut = s.count(0, x.ndim)
    merged = [*x.shape[:cut], int(np.prod(x.shape[cut:]))][-8:] if cut < 8 else x.shape
    shape = s.pick(merged, x.shape[::-1], [size for size in x.shape if size > 1])
    return s.b.reshape(s.operand(x), shape), x.reshape(shape)


def expand(s):
    shape = s.shape()
    x = s.values(s.broadcastable(shape), s.pick(*STANDARD_TYPES))
    return s.b.expand(s.operand(x), shape), np.broadcast_to(x, shape)


def tile(s):
    x = data(s)
    counts = s.counts(x.ndim, 1, 2)
    return s.b.tile(s.operand(x), counts), np.tile(x, counts)


def concat(s):
    x = data(s, 1)
    axis = s.count(0, x.ndim - 1)
    parts = [s.values(along(x, axis, size), x.dtype.name) for size in s.counts(s.count(1, 4), 1, 3)]
    return s.b.concat(list(map(s.operand, parts)), axis), np.concatenate(parts, axis)


def split(s):
    x = data(s, 1)
    axis, sizes = s.count(0, x.ndim - 1), s.counts(s.count(1, 3), 1, 3)
    x = s.values(along(x, axis, sum(sizes)), x.dtype.name)
    return s.b.split(s.operand(x), sizes, axis=axis), np.split(x, np.cumsum(sizes)[:-1], axis)


def slice_(s):
    x = data(s)
    starts = [s.count(0, size - 1) for size in x.shape]
    sizes = [s.count(1, size - start) for size, start in zip(x.shape, starts, strict=True)]
    strides = s.counts(x.ndim, 1, 3)
    expected = x[tuple(map(slice, starts, np.add(starts, sizes), strides))]
    return s.b.slice(s.operand(x), starts, sizes, strides=strides), expected


def reverse(s):
    x = data(s)
    axes = s.axes(x.ndim)
    return s.b.reverse(s.operand(x), axes=axes), np.flip(x, axes)


def pad(s):
    x, mode = data(s, 1), s.pick("constant", "edge", "reflection")
    most = [size - 1 if mode == "reflection" else 2 for size in x.shape]
    before, after = ([s.pick(0, s.count(0, limit)) for limit in most] for _ in range(2))
    value = s.pick(np.zeros((), x.dtype), s.values([], x.dtype.name))
    fill = {"constant_values": value} if mode == "constant" else {}
    expected = np.pad(x, np.transpose([before, after]), mode.removesuffix("ion"), **fill)
    return s.b.pad(s.operand(x), before, after, mode=mode, value=value.item()), expected


def triangular(s):
    x, upper, diagonal = data(s, 2), s.pick(True, False), s.count(-6, 6)
    expected = (np.triu if upper else np.tril)(x, diagonal)
    return s.b.triangular(s.operand(x), upper=upper, diagonal=diagonal), expected


def indices(s, shape, sizes):
    """Some are negative, some just out of range and some far out. Also what they stand for."""
    data_type, sizes = s.pick(*INDEXES), np.array(sizes)
    near = s.rng.integers(0 if data_type == "uint32" else -sizes - 2, sizes + 2, shape)
    given = np.where(s.rng.random(shape) < 0.2, s.values(shape, data_type), near).astype(data_type)
    return s.operand(given), given.astype(np.int64).clip(-sizes, sizes - 1) % sizes


def gather(s):
    x = data(s, 1, 6)
    axis = s.count(0, x.ndim - 1)
    operand, places = indices(s, s.shape(0, 3), x.shape[axis])
    return s.b.gather(s.operand(x), operand, axis), np.take(x, places, axis)


def element_indices(s, x):
    axis = s.count(0, x.ndim - 1)
    return axis, *indices(s, along(x, axis, s.count(1, 4)), x.shape[axis])


def gather_elements(s):
    x = data(s, 1)
    axis, operand, places = element_indices(s, x)
    return s.b.gather_elements(s.operand(x), operand, axis), np.take_along_axis(x, places, axis)


def scatter_elements(s):
    x = data(s, 1)
    axis, operand, places = element_indices(s, x)
    updates, expected = s.values(places.shape, x.dtype.name), x.copy()
    for place in np.ndindex(places.shape):
        expected[(*place[:axis], places[place], *place[axis + 1 :])] = updates[place]
    return s.b.scatter_elements(s.operand(x), operand, s.operand(updates), axis), expected


def coordinates(s, x):
    depth = s.count(1, x.ndim)
    return indices(s, [*s.shape(0, 2), depth], x.shape[:depth])


def gather_nd(s):
    x = data(s, 1, 7)
    operand, places = coordinates(s, x)
    return s.b.gather_nd(s.operand(x), operand), x[tuple(np.moveaxis(places, -1, 0))]


def scatter_nd(s):
    x = data(s, 1, 7)
    (operand, places), expected = coordinates(s, x), x.copy()
    updates = s.values(places.shape[:-1] + x.shape[places.shape[-1] :], x.dtype.name)
    for row in np.ndindex(places.shape[:-1]):
        expected[tuple(places[row])] = updates[row]
    return s.b.scatter_nd(s.operand(x), operand, s.operand(updates)), expected


def arg_extreme(s):
    x, name = data(s, 1), s.pick("min", "max")
    axis, keep = s.count(0, x.ndim - 1), s.pick(True, False)
    found = getattr(s.b, f"arg_{name}")(s.operand(x), axis, keep, s.pick("int32", "int64"))
    return found, getattr(np, f"arg{name}")(x, axis, keepdims=keep)


@pytest.mark.parametrize(
    "draw",
    [
        *(reshape, expand, tile, concat, split, slice_, reverse, pad, triangular, arg_extreme),
        *(gather, gather_elements, gather_nd, scatter_elements, scatter_nd),
    ],
)
def test_data_moves_exactly(litert, draw):
    check(litert, draw, rounds=False)


REDUCTIONS = {
    "reduceL1": lambda x, **how: np.abs(x).sum(**how),
    "reduceL2": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "reduceLogSum": lambda x, **how: np.log(x.sum(**how)),
    "reduceLogSumExp": lambda x, **how: np.log(np.exp(x).sum(**how)),
    "reduceMax": np.max,
    "reduceMean": np.mean,
    "reduceMin": np.min,
    "reduceProduct": np.prod,
    "reduceSum": np.sum,
    "reduceSumSquare": lambda x, **how: (x * x).sum(**how),
}


@pytest.mark.parametrize("operation", REDUCTIONS)
def test_reductions(litert, operation):
    def draw(s, operation):
        x = s.values(s.shape(), s.pick(*OPERATIONS[operation]["input"].data_types))
        if operation in ("reduceLogSum", "reduceProduct") and x.dtype.kind == "f":
            x = np.asarray(1 + np.tanh(x) / 8, x.dtype)
        axes, keep = s.axes(x.ndim), s.pick(True, False)
        y = getattr(s.b, snake_case(operation))(s.operand(x), axes=axes, keep_dimensions=keep)
        wide = x.astype(float) if x.dtype.kind == "f" else x
        return y, REDUCTIONS[operation](wide, axis=tuple(axes), keepdims=keep)

    check(litert, draw, operation)


def test_log_sum_exp_of_extremes(litert):
    s = Sketch()
    x = np.array([[1e3, 1e3], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0], [0, np.nan]], "float32")
    (actual,) = s.run(litert, s.b.reduce_log_sum_exp(s.source(x), axes=[1]))
    np.testing.assert_allclose(actual, [1e3 + np.log(2), -np.inf, np.inf, np.nan, np.nan], 1e-6)


def test_cumulative_sum(litert):
    def draw(s):
        x = s.values(s.shape(1), s.pick(*SUMMABLE))
        axis, exclusive, backwards = s.count(0, x.ndim - 1), *map(bool, s.counts(2, 0, 1))
        y = s.b.cumulative_sum(s.operand(x), axis, exclusive=exclusive, reversed=backwards)
        wide, turned = x.astype(float) if x.dtype.kind == "f" else x, (axis,) * backwards
        return y, np.flip(np.flip(wide, turned).cumsum(axis), turned) - wide * exclusive

    check(litert, draw)


def test_softmax(litert):
    def draw(s):
        x = s.values(s.shape(1), s.pick(*FLOATS))
        axis, powers = s.count(0, x.ndim - 1), np.exp(x.astype(float))
        return s.b.softmax(s.operand(x), axis), powers / powers.sum(axis, keepdims=True)

    check(litert, draw)


@pytest.mark.parametrize("data_type", STANDARD_TYPES)
def test_outputs_that_are_an_input_a_constant_or_each_other(litert, data_type):
    s = Sketch()
    x = np.array(ir_type("int8").limits[1], data_type)
    twice = s.b.max(given := s.source(x), given)
    outputs = s.b.identity(given), s.b.identity(s.source(x, constant=True)), twice, twice
    assert len(set(s.model(*outputs).graphs[0].outputs)) == 4
    assert [y.tolist() for y in s.run(litert, *outputs)] == [127] * 4
