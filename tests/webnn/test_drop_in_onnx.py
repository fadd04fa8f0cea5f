"""`convert_to_onnx`, judged by OpenVINO's reader against our own run of the graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from unseam import webnn
from unseam.execute.engines import openvino_graph
from unseam.webnn.limits import OPERATIONS
from unseam.webnn.onnx.writer import TRANSLATIONS

X = np.random.default_rng(0).standard_normal((2, 4, 5, 6), np.float32)


def elementwise(b, x, weights):
    positive = b.greater(x, weights(6))
    steps = b.quantize_linear(
        x,
        scale := b.abs(weights(1, 2, 1, 3)),
        zero := b.constant(np.arange(6), [1, 2, 1, 3], "int4"),
    )
    return [
        b.where(b.logical_xor(positive, b.not_equal(x, b.floor(x))), b.gelu(x), b.elu(x, 2)),
        b.prelu(b.linear(b.clamp(x, -1, 0.5), alpha=3, beta=1), weights(5, 1)),
        b.softmax(b.hard_sigmoid(x, 0.3, 0.4), 1),
        b.dequantize_linear(steps, scale, zero),
        b.reduce_l2(x, [3, 1]),
        b.reduce_sum_square(x, []),
        b.arg_min(x, 2, True),
        b.cumulative_sum(x, 1, exclusive=True, reversed=True),
    ]


def movement(b, x, weights):
    places = b.constant(np.int32([[1, -1], [9, 0]]))
    return [
        b.pad(b.reverse(x, axes=[1, 3]), [0, 0, 1, 2], [0, 1, 0, 3], mode="reflection"),
        b.slice(b.transpose(x, [1, 3, 0, 2]), [1, 0, 0, 1], [3, 6, 1, 4], [2, 3, 1, 1]),
        b.concat(b.split(b.triangular(x, False, 1), [1, 3], 1)[::-1], 1),
        b.gather(x, places, 2),
        b.scatter_nd(x, places, b.neg(b.gather_nd(x, places))),
    ]


def layers(b, x, weights):
    window = {"strides": [2, 1], "pads": [1, 0, 2, 1]}
    return [
        b.conv2d(
            x,
            weights(2, 3, 3, 4),
            groups=2,
            input_layout="nhwc",
            filter_layout="hwio",
            bias=weights(4),
            **window,
        ),
        b.conv_transpose2d(
            x, weights(3, 3, 3, 4), output_padding=[1, 0], filter_layout="ohwi", **window
        ),
        b.average_pool2d(x, [3, 3], **window),
        b.resample2d(x, mode="linear", scales=[2, 1.5]),
        b.gemm(b.reshape(x, [40, 6]), weights(3, 6), weights(3), 2, 3, b_transpose=True),
        b.batch_normalization(x, weights(5), b.abs(weights(5)), weights(5), axis=2),
        b.instance_normalization(x, bias=weights(6), layout="nhwc"),
        b.layer_normalization(x, weights(5, 6, 4), axes=[2, 3, 1]),
    ]


def recurrent(b, x, weights):
    steps, state = b.reshape(x, [8, 5, 6]), weights(40, 3)
    both = {"direction": "both", "return_sequence": True}
    return [
        *b.gru(
            steps,
            weights(2, 9, 6),
            weights(2, 9, 3),
            8,
            3,
            recurrent_bias=weights(2, 9),
            layout="rzn",
            **both,
        ),
        *b.lstm_cell(
            b.reshape(x, [40, 6]),
            weights(12, 6),
            weights(12, 3),
            state,
            b.neg(state),
            3,
            bias=weights(12),
            layout="ifgo",
        ),
    ]


@pytest.fixture(scope="module")
def context():
    return webnn.ML().create_context(accelerated=False)


@pytest.mark.parametrize("network", [elementwise, movement, layers, recurrent])
def test_the_file_computes_what_the_graph_does(context, tmp_path, network):
    builder, random = context.create_graph_builder(), np.random.default_rng(1)

    def weights(*shape):
        return builder.constant(random.standard_normal(shape, np.float32))

    results = network(builder, builder.input("t0", X.shape, "float32"), weights)
    graph = builder.build({f"t{n}": result for n, result in enumerate(results, 1)})
    context.convert_to_onnx(graph, tmp_path / "graph.onnx")
    exact = {"INFERENCE_PRECISION_HINT": "f32"}
    theirs = openvino_graph.core().compile_model(tmp_path / "graph.onnx", "CPU", exact)({"t0": X})
    for name, ours in context.compute(graph, {"t0": X}).items():
        assert_allclose(theirs[name], ours, rtol=1e-4, atol=1e-4, err_msg=name, strict=True)


def test_every_operation_has_a_translation():
    assert TRANSLATIONS.keys() == OPERATIONS.keys()


def test_what_onnx_cannot_say_is_refused(context, tmp_path):
    builder = context.create_graph_builder()
    graph = builder.build({"x": builder.relu(builder.input("x", [1], "float32"))})
    with pytest.raises(webnn.OperationError, match="cannot both be named 'x'"):
        context.convert_to_onnx(graph, tmp_path / "graph.onnx")
    assert not list(tmp_path.iterdir())
