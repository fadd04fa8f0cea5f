"""The ops that whole networks come out as."""

from collections import Counter

import numpy as np
import pytest

from tests.webnn.sketch import Sketch
from unseam.ir import DType
from unseam.partition import Outcome, mirror
from unseam.targets import get_target


def stored(s, *shape, data_type="float32"):
    values = s.values(shape, data_type) / np.sqrt(np.prod(shape[1:]) * 4).astype(data_type)
    return s.source(values, constant=True)


def mobilenet(layout, data_type="float32"):
    """The stem, three blocks and the head of a MobileNetV2. Both layouts get the same weights."""
    s = Sketch()
    b, nchw = s.b, layout == "nchw"

    def conv(x, channels, window=1, stride=1, groups=1, clamp=True):
        inputs = x.shape[layout.index("c")] // groups
        weights = s.values([channels, inputs, window, window], data_type) / (inputs * window * 2)
        form = "oihw" if nchw else "ihwo" if groups > 1 else "ohwi"
        weights = s.source(weights.transpose([*map("oihw".index, form)]), constant=True)
        pads = [0] * 4 if window == 1 else [1, 1, 1, 1] if stride == 1 else [0, 1, 0, 1]
        bias = stored(s, channels, data_type=data_type)
        options = {"strides": [stride] * 2, "pads": pads, "groups": groups}
        y = b.conv2d(x, weights, input_layout=layout, filter_layout=form, **options)
        y = b.add(y, b.reshape(bias, [channels, 1, 1] if nchw else [channels]))
        return b.clamp(y, 0, 6) if clamp else y

    image = s.values([1, 3, 16, 16], data_type)
    x = conv(s.source(image if nchw else image.transpose(0, 2, 3, 1)), 8, 3, 2)
    for stride in (1, 2, 1):
        y = conv(conv(conv(x, 24), 24, 3, stride, groups=24), 8, clamp=False)
        x = b.add(x, y) if stride == 1 else y
    features = b.reshape(b.average_pool2d(conv(x, 32), layout=layout), [1, 32])
    weights, bias = (stored(s, *shape, data_type=data_type) for shape in ([10, 32], [10]))
    return s, b.softmax(b.gemm(features, weights, bias, b_transpose=True), 1)


def transformer_block(batch=1, tokens=6, width=16, heads=2):
    s = Sketch()
    b = s.b

    def dense(x, units):
        return b.add(b.matmul(x, stored(s, x.shape[-1], units)), stored(s, units))

    def norm(x):
        return b.layer_normalization(x, stored(s, width), stored(s, width), axes=[2])

    def by_heads(x, permutation):
        parted = b.reshape(dense(x, width), [batch, tokens, heads, width // heads])
        return b.transpose(parted, permutation=permutation)

    x = s.source(s.values([batch, tokens, width], "float32"))
    normal = norm(x)
    q, k, v = (by_heads(normal, p) for p in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    scores = b.add(b.mul(b.matmul(q, k), b.constant("float32", 0.35)), stored(s, tokens, tokens))
    mixed = b.transpose(b.matmul(b.softmax(scores, 3), v), permutation=[0, 2, 1, 3])
    x = b.add(x, dense(b.reshape(mixed, x.shape), width))
    return s, b.add(x, dense(b.gelu(dense(norm(x), 4 * width)), width))


def ops_of(s, *outputs):
    return s.model(*outputs).graphs[0].ops


def types(ops):
    return [op.type for op in ops]


def described(op):
    operands = [(t.shape, t.value.tobytes() if t.is_constant else None) for t in op.inputs]
    return op.type, op.version, op.options, operands


def test_nchw_costs_one_transpose():
    (first, *rest), native = ops_of(*mobilenet("nchw")), ops_of(*mobilenet("nhwc"))
    assert first.type == "TRANSPOSE"
    assert list(map(described, rest)) == list(map(described, native))
    assert Counter(types(native)) == Counter(
        CONV_2D=8, DEPTHWISE_CONV_2D=3, ADD=2, MEAN=1, FULLY_CONNECTED=1, SOFTMAX=1, RESHAPE=1
    )
    assert sum(op.activation == "RELU6" for op in native) == 8


def test_float16_is_cast_only_at_the_ends_and_keeps_its_weights_small(litert):
    s, y = mobilenet("nchw", "float16")
    ops = ops_of(s, y)
    assert types(ops).count("CAST") == 2
    assert [op.inputs[0].dtype for op in ops if op.type == "DEQUANTIZE"] == [DType.FLOAT16] * 12
    wide, z = mobilenet("nchw")
    np.testing.assert_allclose(s.run(litert, y)[0], wide.run(litert, z)[0], rtol=1e-2)


NETWORKS = {
    "mobilenet": lambda: mobilenet("nchw"),
    "transformer": transformer_block,
    "batched transformer": lambda: transformer_block(batch=2),
}


@pytest.mark.parametrize("target", ["gpu", "xnnpack"])
@pytest.mark.parametrize("network", NETWORKS)
def test_networks_need_no_fixing(network, target):
    s, y = NETWORKS[network]()
    plan = mirror(s.model(y), get_target(target))
    assert plan.outcome is Outcome.WHOLE
    assert not plan.hazards


@pytest.mark.gpu
@pytest.mark.parametrize("network", NETWORKS)
def test_networks_are_whole_and_right_on_the_gpu(litert, network):
    s, y = NETWORKS[network]()
    run = litert.run(s.model(y), [list(s.feeds.values())], "gpu")
    assert run.observation.outcome == "whole"
    (expected,) = s.run(litert, y, engine="builtin")
    np.testing.assert_allclose(run.outputs[0][0], expected, rtol=1e-4, atol=1e-4)


def test_attention_has_four_transposes_and_no_bias_of_its_own():
    counts = Counter(types(ops_of(*transformer_block())))
    assert (counts["TRANSPOSE"], counts["FULLY_CONNECTED"], counts["BATCH_MATMUL"]) == (4, 6, 2)
    assert counts["ADD"] == 7  # two in each norm, the mask and two residuals


BETWEEN_CONVOLUTIONS = {
    "scale": lambda s, x: s.b.mul(x, stored(s, 4, 1, 1)),
    "prelu": lambda s, x: s.b.prelu(x, stored(s, 4, 1, 1)),
    "concat": lambda s, x: s.b.concat([x, s.b.tanh(x)], 1),
    "split": lambda s, x: s.b.mul(*s.b.split(x, 2, axis=1)),
    "pad": lambda s, x: s.b.pad(x, [0, 0, 1, 1], [0, 0, 1, 1], mode="reflection"),
    "pool": lambda s, x: s.b.max_pool2d(x, [3, 3], [2, 2], pads=[1] * 4),
    "resample": lambda s, x: s.b.resample2d(x, scales=[2, 2], mode="linear"),
    "softmax": lambda s, x: s.b.softmax(x, 1),
    "instance norm": lambda s, x: s.b.instance_normalization(x, stored(s, 4), stored(s, 4)),
    "batch norm": lambda s, x: s.b.batch_normalization(x, stored(s, 4), stored(s, 4)),
    "excitation": lambda s, x: s.b.mul(
        x, s.b.reshape(s.b.sigmoid(s.b.reduce_mean(x, axes=[2, 3])), [1, 4, 1, 1])
    ),
}


@pytest.mark.parametrize("name", BETWEEN_CONVOLUTIONS)
def test_nothing_is_transposed_between_convolutions(name):
    s = Sketch()
    x = s.b.conv2d(s.source(s.values([1, 3, 6, 6], "float32")), stored(s, 4, 3, 1, 1))
    x = BETWEEN_CONVOLUTIONS[name](s, x)
    found = types(ops_of(s, s.b.conv2d(x, stored(s, 5, x.shape[1], 1, 1))))
    assert (found[0], found[-1], found.count("TRANSPOSE")) == ("TRANSPOSE", "TRANSPOSE", 2)


def test_a_layer_with_two_readers_is_computed_once(litert):
    s = Sketch()
    x = s.source(s.values([1, 1, 4, 4], "float32"))
    product = s.b.matmul(x, stored(s, 4, 4))
    outputs = s.b.relu(s.b.reshape(product, [1, 1, 16, 1])), s.b.add(product, stored(s, 4)), product
    assert types(ops_of(s, *outputs)).count("FULLY_CONNECTED") == 1
    rectified, _, plain = s.run(litert, *outputs)
    assert plain.min() < 0
    np.testing.assert_array_equal(rectified.ravel(), np.maximum(plain.ravel(), 0))


def test_quantised_weights_stay_quantised():
    s = Sketch()
    given = s.values([4, 3, 2, 2], "int8"), np.ones((4, 1, 1, 1), "float32")
    levels, scale = (s.source(array, constant=True) for array in given)
    zero = s.source(np.zeros((4, 1, 1, 1), "int8"), constant=True)
    x, weights = (
        s.source(s.values([1, 5, 5, 3], "float32")),
        s.b.dequantize_linear(levels, scale, zero),
    )
    unpack, conv = ops_of(s, s.b.conv2d(x, weights, input_layout="nhwc"))
    assert (unpack.inputs[0].dtype, conv.inputs[1]) == (DType.INT8, unpack.output)


def test_a_graph_may_be_deeper_than_the_call_stack():
    s = Sketch()
    x = s.source(np.zeros(4, np.float32))
    for _ in range(3000):
        x = s.b.tanh(x)
    assert types(ops_of(s, x)) == ["TANH"] * 3000


def test_inputs_and_outputs_keep_their_order_and_names():
    s = Sketch()
    first, second = (s.source(np.zeros(2, data_type)) for data_type in ("int8", "uint64"))
    (signature,) = s.model(s.b.add(second, second), s.b.equal(first, first)).signatures
    named = [(name, t.name, str(t.dtype)) for name, t in signature.inputs + signature.outputs]
    expected = {"x0": "int8", "x1": "uint64", "y0": "uint64", "y1": "uint8"}
    assert named == [(name, name, dtype) for name, dtype in expected.items()]
