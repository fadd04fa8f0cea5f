"""The spellings and shorthands of pywebnn 0.5.12."""

import asyncio
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import unseam.webnn as webnn

WINDOW = "strides dilations pads"
LAYOUTS = "groups input_layout filter_layout bias"
POSITIONAL = {
    "input": "name shape data_type",
    "constant": "value shape data_type",
    "add sub mul div matmul equal greater lesser_or_equal logical_xor": "a b",
    "relu sigmoid tanh abs neg exp erf identity logical_not": "x",
    "gelu softplus softsign": "input",
    "softmax": "x axis",
    "reshape": "x new_shape",
    "gemm": "a b c alpha beta a_transpose b_transpose",
    "conv2d": f"input filter {WINDOW} {LAYOUTS}",
    "conv_transpose2d": f"input filter {WINDOW} output_padding output_sizes {LAYOUTS}",
    "average_pool2d max_pool2d": f"input window_dimensions {WINDOW} layout",
    "global_average_pool global_max_pool": "input layout",
    "batch_normalization": "input mean variance scale bias epsilon axis",
    "instance_normalization": "input scale bias epsilon layout",
    "layer_normalization": "input scale bias epsilon axes",
    "reduce_sum reduce_l2 reduce_log_sum_exp": "input axes keep_dimensions",
    "arg_max arg_min": "input axis keep_dimensions output_data_type",
    "quantize_linear dequantize_linear": "input scale zero_point",
    "slice": "input starts sizes strides",
    "split": "input splits axis",
    "gather": "input indices axis",
    "scatter_elements": "input indices updates axis",
    "where_": "condition true_value false_value",
    "squeeze unsqueeze": "input axes",
    "triangular": "input upper diagonal",
    "hard_sigmoid hard_swish": "input alpha beta",
    "elu leaky_relu": "input alpha",
    "clamp": "input min_value max_value",
}

X = np.random.default_rng(0).standard_normal((1, 2, 3, 4), np.float32)


@pytest.fixture(scope="module")
def context():
    return webnn.ML().create_context(device_type="cpu", power_preference="default")


@pytest.fixture
def run(context):
    def run(network):
        builder = context.create_graph_builder()
        output = network(builder, builder.input("x", list(X.shape), "float32"))
        result = context.compute(builder.build({"y": output}), {"x": X.astype(float)})["y"]
        assert list(result.shape) == output.shape
        return result

    return run


@pytest.mark.parametrize("methods", POSITIONAL)
def test_positional_parameters(methods):
    for method in methods.split():
        parameters = inspect.signature(getattr(webnn.MLGraphBuilder(), method)).parameters
        names = [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
        assert names == POSITIONAL[methods].split(), method


@pytest.mark.parametrize("keyword", ["x", "input"])
def test_either_name_for_the_operand(run, keyword):
    assert_array_equal(run(lambda b, x: b.relu(**{keyword: x})), np.maximum(X, 0))


@pytest.mark.parametrize("keyword", ["pads", "padding"])
def test_pads_are_top_bottom_left_right(run, keyword):
    unit = np.eye(2, dtype="float32").reshape(2, 2, 1, 1)
    result = run(lambda b, x: b.conv2d(x, b.constant(unit), **{keyword: [1, 2, 0, 3]}))
    assert_array_equal(result, np.pad(X, [(0, 0), (0, 0), (1, 2), (0, 3)]))


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("edge", "edge"), ("reflection", "reflect"), ("symmetric", "symmetric")],
)
def test_pad_by_one_list(run, mode, numpy_mode):
    expected = np.pad(X, [(0, 0), (0, 1), (2, 0), (1, 3)], numpy_mode)
    assert_array_equal(run(lambda b, x: b.pad(x, [0, 0, 2, 1, 0, 1, 0, 3], mode)), expected)


def test_both_forms_of_pad_agree(run):
    before, after = [0, 0, 1, 0], [0, 0, 0, 2]
    expected = np.pad(X, list(zip(before, after, strict=True)), constant_values=7)
    for network in (
        lambda b, x: b.pad(x, before + after, None, 7.0),
        lambda b, x: b.pad(x, padding=before + after, value=7),
        lambda b, x: b.pad(x, before, after, value=7),
        lambda b, x: b.pad(x, beginning_padding=before, ending_padding=after, value=7),
    ):
        assert_array_equal(run(network), expected)


def centred(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


FILTER = np.arange(6, dtype="float32").reshape(3, 2, 1, 1)
SHORTHANDS = {
    "global mean": (lambda b, x: b.global_average_pool(x), X.mean((2, 3), keepdims=True)),
    "global max": (lambda b, x: b.global_max_pool(x, "nhwc"), X.max((1, 2), keepdims=True)),
    "squeeze": (lambda b, x: b.squeeze(x), X[0]),
    "unsqueeze": (lambda b, x: b.unsqueeze(x, [5, 2]), X[:, :, None, :, :, None]),
    "factors": (lambda b, x: b.hard_swish(x, 0.5, 0.25), X * np.clip(X / 2 + 0.25, 0, 1)),
    "axes from scale": (
        lambda b, x: b.layer_normalization(x, b.constant([2.0] * 4)),
        2 * centred(X, 3),
    ),
    "axes by default": (lambda b, x: b.layer_normalization(x), centred(X, (1, 2, 3))),
    "integer condition": (
        lambda b, x: b.where_(b.constant(np.int32([0, 256, -1, 0])), x, b.neg(x)),
        X * [-1, 1, 1, -1],
    ),
    "scalar scale": (
        lambda b, x: b.quantize_linear(x, b.constant(0.25), b.constant(np.int8(3))),
        np.round(X * 4) + 3,
    ),
    "oihw": (
        lambda b, x: b.conv_transpose2d(x, b.constant(FILTER), filter_layout="oihw"),
        np.einsum("nihw,oi->nohw", X, FILTER[..., 0, 0]),
    ),
}


@pytest.mark.parametrize("name", SHORTHANDS)
def test_shorthands(run, name):
    network, expected = SHORTHANDS[name]
    assert_allclose(run(network), expected, atol=1e-5)


def doubling():
    builder = webnn.MLGraphBuilder()
    x = builder.input("x", [2], "float32")
    return builder.build({"y": builder.mul(x, builder.constant(np.float32(2)))})


def test_a_builder_needs_no_context(context):
    graph = doubling()
    assert (graph.operand_count, graph.operation_count) == (3, 1)
    assert_array_equal(context.compute(graph, {"x": [1, 2]})["y"], [2, 4])


def test_device_tensors_mix_with_host_tensors(context):
    graph = doubling()
    x, y = (
        context.create_host_tensor([2], "float32"),
        context.create_device_tensor(graph, [2], "float32"),
    )
    y.write([1, 2])
    context.dispatch(graph, {"x": y}, {"y": x})
    context.dispatch_with_device_tensors(graph, {"x": x}, {"y": y})
    assert_array_equal(y.read(), [4, 8])


def test_the_asynchronous_wrapper(context):
    async def program(context):
        x, y = (context.create_tensor([2], "float32") for _ in "xy")
        await context.write_tensor_async(x, [1, 2])
        await context.dispatch(doubling(), {"x": x}, {"y": y})
        return await context.read_tensor_async(y), context.accelerated

    result, accelerated = asyncio.run(program(webnn.AsyncMLContext(context)))
    assert (result.tolist(), accelerated) == ([2, 4], False)


def test_a_flag_of_the_json_format_is_not_dropped(tmp_path):
    with pytest.raises(ValueError, match="quantized"):
        doubling().save(tmp_path / "g.tflite", quantized=True)
