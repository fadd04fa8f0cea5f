"""Whole networks, exported and put to stock LiteRT."""

from collections import Counter

import numpy as np
import pytest

from benchmarks import webnn_networks as networks
from benchmarks.webnn_native import NhwcLayers
from unseam import webnn
from unseam.tflite import read_model

SHAPES = {networks.nchw_mobilenet: [1, 3, 64, 64], networks.transformer_block: [1, 10, 32]}


def exported(network, device_type, folder):
    """The saved model, an input, and the context's own answer."""
    context = webnn.ML().create_context(device_type=device_type)
    graph, x = networks.build(context, network, SHAPES[network]), networks.sample(SHAPES[network])
    assert [partition.device.kind for partition in graph.partitions] == [device_type]
    graph.save(folder / "network.tflite")
    return read_model(folder / "network.tflite"), x, context.compute(graph, {"x": x})["y"]


def error(expected, actual):
    return np.abs(actual - expected).max() / np.abs(expected).max()


def work(model):
    kept = (op for op in model.ops() if op.type != "RESHAPE")
    return Counter((op.type, op.activation) for op in kept)


def test_nchw_mobilenet_costs_one_transpose_more_than_a_native_one(litert, tmp_path):
    model, x, y = exported(networks.nchw_mobilenet, "cpu", tmp_path)
    layers = NhwcLayers(x.shape[-1])
    native = layers.model(networks.mobilenet_v2(layers, layers.input))
    ((expected,),) = litert.run(native, [[x.transpose(0, 2, 3, 1).copy()]], "xnnpack").outputs
    assert error(expected, y) < 1e-5
    assert work(model) == work(native) + Counter([("TRANSPOSE", "NONE")])
    assert litert.observe(model, "xnnpack").outcome == "whole"


LAYERS = {
    "conv2d": lambda b, x, w: b.conv2d(x, w(4, 4, 3, 3), bias=w(4)),
    "depthwise": lambda b, x, w: b.conv2d(x, w(4, 1, 3, 3), groups=4),
    "transposed": lambda b, x, w: b.conv_transpose2d(x, w(4, 4, 2, 2), [2, 2]),
    "dense": lambda b, x, w: b.gemm(b.reshape(x, [8, 16]), w(16, 4), w(4)),
}


@pytest.mark.parametrize("axis", [1, 0])
@pytest.mark.parametrize("layer", LAYERS)
def test_batch_norm_folds_into_a_layer_only_along_its_channels(layer, axis):
    context, x = webnn.ML().create_context(accelerated=False), networks.sample([2, 4, 4, 4])

    def plain(b, x):
        weights = networks.Weights()
        return LAYERS[layer](b, x, lambda *shape: b.constant(weights.draw(*shape)))

    y = context.compute(networks.build(context, plain, x.shape), {"x": x})["y"]
    stats = np.random.default_rng(2).uniform(0.5, 2, (4, y.shape[axis])).astype("float32")

    def normalized(b, x):
        return b.batch_normalization(plain(b, x), *map(b.constant, stats), axis=axis)

    graph = networks.build(context, normalized, x.shape)
    mean, variance, scale, bias = stats.reshape(4, -1, *[1] * (y.ndim - 1 - axis))
    expected = (y - mean) / np.sqrt(variance + 1e-5) * scale + bias
    assert error(expected, context.compute(graph, {"x": x})["y"]) < 1e-5
    (partition,) = graph.partitions
    arithmetic = [op for op in partition.ops if op in ("ADD", "DIV", "MUL", "SQRT", "SUB")]
    assert arithmetic == ([] if axis == 1 else ["SUB", "MUL", "ADD"])


@pytest.mark.gpu
@pytest.mark.parametrize("device_type", ["cpu", "gpu"])
@pytest.mark.parametrize("network", SHAPES)
def test_an_export_is_whole_and_right_on_the_gpu(litert, tmp_path, network, device_type):
    model, x, y = exported(network, device_type, tmp_path)
    on_gpu, on_cpu = (litert.run(model, [[x]], engine) for engine in ("gpu", "builtin"))
    assert on_gpu.observation.outcome == "whole"
    assert error(on_cpu.outputs[0][0], on_gpu.outputs[0][0]) < 1e-4
    assert error(on_cpu.outputs[0][0], y) < 1e-4
