"""Elementwise operations against NumPy, over random types, ranks, broadcasts and orders of axes."""

import math

import numpy as np
import pytest

from conformance.webnn.cases import snake_case
from tests.webnn.sketch import Sketch, assert_agrees, check
from unseam.errors import UnseamError
from unseam.webnn.data import FLOATS, STANDARD_TYPES, ir_type
from unseam.webnn.limits import OPERATIONS, QUANTIZED
from unseam.webnn.lowering import lower
from unseam.webnn.lowering.scope import LOWERINGS
from unseam.webnn.nodes import Node, Value

erf = np.vectorize(math.erf, otypes=[float])

UNARY = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": np.cos,
    "erf": erf,
    "exp": np.exp,
    "floor": np.floor,
    "gelu": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "hardSwish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "identity": lambda x: x,
    "isInfinite": np.isinf,
    "isNaN": np.isnan,
    "log": np.log,
    "logicalNot": np.logical_not,
    "neg": np.negative,
    "reciprocal": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
    "roundEven": np.rint,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sign": np.sign,
    "sin": np.sin,
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}
WITH_FACTORS = {
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "leakyRelu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "linear": lambda x, alpha, beta: alpha * x + beta,
    "hardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
}


def exactly(function):
    """On Python's integers, which do not overflow. The result keeps its low bits."""

    def on_arrays(x, y):
        low_bits = np.vectorize(lambda a, b: function(int(a), int(b)) % 2**64, otypes=[np.uint64])
        return low_bits(x.astype(object), y.astype(object)).astype(x.dtype)

    return on_arrays


def truncated_quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else a


BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda x, y: x / y if x.dtype.kind == "f" else exactly(truncated_quotient)(x, y),
    "max": np.maximum,
    "min": np.minimum,
    "equal": np.equal,
    "notEqual": np.not_equal,
    "greater": np.greater,
    "greaterOrEqual": np.greater_equal,
    "lesser": np.less,
    "lesserOrEqual": np.less_equal,
    "logicalAnd": np.logical_and,
    "logicalOr": np.logical_or,
    "logicalXor": np.logical_xor,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
}


def types_of(operation):
    return next(iter(OPERATIONS[operation].values())).data_types


def wide(x):
    return x.astype(float) if x.dtype.kind == "f" else x


def test_every_operation_has_a_lowering():
    assert len(LOWERINGS) == 95
    assert LOWERINGS.keys() == OPERATIONS.keys()


@pytest.mark.parametrize(
    ("operation", "data_type", "message"),
    [("fft", "float32", "unsupported operation: fft"), ("abs", "float64", "float64")],
)
def test_what_cannot_be_lowered_is_named(operation, data_type, message):
    x = Value(data_type, (2,), name="x")
    y = Value(data_type, (2,), producer=Node(operation, (x,), {}))
    with pytest.raises(UnseamError, match=message):
        lower([x], {"y": y})


@pytest.mark.parametrize("operation", UNARY)
def test_unary(litert, operation):
    def draw(s, operation):
        x = s.values(s.shape(), s.pick(*types_of(operation)))
        return getattr(s.b, snake_case(operation))(s.operand(x)), UNARY[operation](wide(x))

    check(litert, draw, operation)


@pytest.mark.parametrize("data_type", FLOATS)
@pytest.mark.parametrize("operation", [op for op in UNARY if op != "logicalNot"])
def test_nan_infinities_and_zeros(litert, operation, data_type):
    s, x = Sketch(), np.array([np.nan, np.inf, -np.inf, 0.0, -0.0], data_type)
    (actual,) = s.run(litert, y := getattr(s.b, snake_case(operation))(s.source(x)))
    with np.errstate(all="ignore"):
        assert_agrees(actual, UNARY[operation](wide(x)), y.data_type, rounds=True)


@pytest.mark.parametrize(
    ("operation", "points", "allowed"),
    [
        ("sqrt", np.geomspace(1e-24, 1e37, 20001), 1),
        ("exp", np.linspace(-40, 40, 20001), 32),
        ("softplus", np.linspace(-80, 80, 20001), 18),
    ],
)
def test_accuracy_in_units_of_the_last_place(litert, operation, points, allowed):
    s, x = Sketch(), points.astype(np.float32)
    (actual,) = s.run(litert, getattr(s.b, snake_case(operation))(s.source(x)))
    np.testing.assert_array_max_ulp(actual, UNARY[operation](wide(x)).astype(np.float32), allowed)


@pytest.mark.parametrize("operation", WITH_FACTORS)
def test_activations_with_factors(litert, operation):
    def draw(s, operation):
        x, reference = s.values(s.shape(), s.pick(*FLOATS)), WITH_FACTORS[operation]
        factors = [s.pick(1, 0, 0.25, -0.5, 3) for _ in range(reference.__code__.co_argcount - 1)]
        y = getattr(s.b, snake_case(operation))(s.operand(x), *factors)
        return y, reference(wide(x), *factors)

    check(litert, draw, operation)


def draw_binary(s, operation, data_type=None):
    shape, data_type = s.shape(), data_type or s.pick(*types_of(operation))
    x, y = (s.values(s.broadcastable(shape), data_type) for _ in range(2))
    result = getattr(s.b, snake_case(operation))(s.operand(x), s.operand(y))
    return result, BINARY[operation](wide(x), wide(y))


@pytest.mark.parametrize("operation", BINARY)
def test_binary(litert, operation):
    check(litert, draw_binary, operation)


@pytest.mark.parametrize("data_type", ["int32", "uint32", "int64", "uint64"])
def test_wide_integers_divide_exactly(litert, data_type):
    s = Sketch()
    x, y = s.values([300, 1], data_type), s.values([300], data_type)
    (actual,) = s.run(litert, s.b.div(s.source(x), s.source(y)))
    np.testing.assert_array_equal(actual, BINARY["div"](x, y))


@pytest.mark.gpu
@pytest.mark.parametrize("data_type", ["int8", "uint8"])
def test_bytes_wrap_on_the_gpu(litert, data_type):
    s = Sketch()
    x = s.values([1, 2, 8, 4], "int32")
    run = litert.run(s.model(s.b.cast(s.source(x), data_type)), [[x]], "gpu")
    assert run.observation.outcome == "whole"
    np.testing.assert_array_equal(run.outputs[0][0], x.astype(data_type))


def test_power(litert):
    def integer_power(base, exponent):
        return base**exponent if exponent >= 0 else base**-exponent * (abs(base) == 1)

    def draw(s):
        shape, data_type = s.shape(), s.pick(*STANDARD_TYPES)
        least = 0 if data_type.startswith("u") else -3
        x = np.asarray(s.rng.integers(least, 4, shape), data_type)
        y = np.asarray(s.rng.integers(least, 5, s.pick([], s.broadcastable(shape))), data_type)
        if data_type in FLOATS:
            x, y = np.asarray(x + 0.5, data_type), np.asarray(y / s.pick(1, 2), data_type)
        expected = wide(x) ** wide(y) if data_type in FLOATS else exactly(integer_power)(x, y)
        return s.b.pow(s.operand(x), s.operand(y)), expected

    check(litert, draw)


def test_where(litert):
    def draw(s):
        shape, data_type = s.shape(), s.pick(*STANDARD_TYPES)
        operands = [s.values(s.broadcastable(shape), t) for t in ("uint8", data_type, data_type)]
        return s.b.where(*map(s.operand, operands)), np.where(*operands)

    check(litert, draw, rounds=False)


def test_clamp(litert):
    def draw(s):
        data_type = s.pick(*STANDARD_TYPES)
        x, (low, high) = s.values(s.shape(), data_type), np.sort(s.values([2], data_type))
        if data_type in FLOATS:
            x.flat[0] = np.nan
            low, high = s.pick((low, high), np.array([0, 6], x.dtype), np.array([-1, 1], x.dtype))
        return s.b.clamp(s.operand(x), low.item(), high.item()), np.clip(x, low, high)

    check(litert, draw, rounds=False)


@pytest.mark.parametrize("source", STANDARD_TYPES)
def test_casts(litert, source):
    s = Sketch()
    x = s.values([200], source)
    for wanted in STANDARD_TYPES:
        if source in FLOATS and wanted not in FLOATS:  # outside the range, any result is allowed
            least, most = np.clip(
                np.array(ir_type(wanted).limits, float), *np.finfo(source).max * np.array([-1, 1])
            )
            x = (s.rng.uniform(least, most, 200) * 0.99).astype(source)
        (actual,) = s.run(litert, s.b.cast(s.source(x), wanted))
        assert_agrees(actual, x, wanted, rounds=True)


def test_a_float16_result_is_rounded_before_a_cast_or_a_comparison(litert):
    s = Sketch()
    big = s.source(np.array([2048, 60000], np.float16))
    total = s.b.add(big, s.source(np.array([1, 60000], np.float16)))
    outputs = s.b.cast(total, "float32"), s.b.equal(total, big), s.b.is_infinite(total)
    assert [y.tolist() for y in s.run(litert, *outputs)] == [[2048, math.inf], [1, 0], [0, 1]]


def quantisation(s):
    shape, real, level = s.shape(most_rank=6), s.pick(*FLOATS), s.pick(*QUANTIZED)
    blocks = [s.pick(1, size) for size in shape]
    shape = [size * s.pick(1, 1, 2) for size in shape]
    scale = np.asarray(2.0 ** s.rng.integers(-6, 0, blocks), real)
    zero = s.values(blocks, level)

    def by_blocks(x):
        for axis, size in enumerate(shape):
            x = x.repeat(size // x.shape[axis], axis)
        return x.astype(float)

    operands = s.operand(scale), s.operand(zero, level)
    return shape, real, level, operands, by_blocks(scale), by_blocks(zero)


def test_quantize(litert):
    def draw(s):
        shape, real, level, operands, scale, zero = quantisation(s)
        x = s.values(shape, real)
        expected = np.clip(np.rint(x / scale) + zero, *ir_type(level).limits)
        return s.b.quantize_linear(s.operand(x), *operands), expected

    check(litert, draw)


def test_dequantize(litert):
    def draw(s):
        shape, _, level, operands, scale, zero = quantisation(s)
        x = s.values(shape, level)
        return s.b.dequantize_linear(s.operand(x, level), *operands), (x - zero) * scale

    check(litert, draw)
