"""Which device a context selects, and where a graph's parts really run."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from unseam import webnn

X = np.random.default_rng(0).standard_normal((1, 4, 6, 8), np.float32)


def run(context, network):
    builder = context.create_graph_builder()
    graph = builder.build({"y": network(builder, builder.input("x", X.shape, "float32"))})
    return graph, context.compute(graph, {"x": X})["y"]


@pytest.mark.parametrize(
    ("options", "selected"),
    [
        ({"accelerated": False}, "cpu"),
        ({"accelerated": False, "power_preference": "low-power"}, "cpu"),
        ({}, "gpu"),
        ({"power_preference": "high-performance"}, "gpu"),
        ({"power_preference": "low-power"}, "npu"),
        ({"device_type": "cpu"}, "cpu"),
        ({"device_type": "gpu", "accelerated": False}, "gpu"),
    ],
)
def test_selection(options, selected):
    context = webnn.ML().create_context(**options)
    assert context.device.type == selected
    assert context.accelerated == (selected != "cpu" and context.device.available)


@pytest.mark.parametrize(
    "options",
    [{"device_type": "tpu"}, {"power_preference": "low"}, {"accelerated": "no"}, {"threads": 0}],
)
def test_an_unknown_option_is_refused(options):
    with pytest.raises(webnn.ValidationError, match=f"create_context: .*{next(iter(options))}"):
        webnn.ML().create_context(**options)


def test_each_class_has_a_name_or_a_reason():
    devices = webnn.ML().list_devices()
    assert [device.type for device in devices] == ["cpu", "gpu", "npu"]
    assert devices[0].available
    for device in devices:
        assert bool(device.name) == device.available == (not device.why_not)


def test_an_absent_npu_falls_back_and_says_why():
    context = webnn.ML().create_context("low-power")
    if context.device.available:
        pytest.skip("this machine has an NPU")
    graph, y = run(context, lambda b, x: b.tanh(x))
    assert_allclose(y, np.tanh(X), atol=1e-6)
    (partition,), (event,) = graph.partitions, graph.events
    assert (partition.planned, partition.device.kind) == ("npu", "cpu")
    assert context.device.why_not.rstrip(".") in event.cause
    assert context.backend_info()["fallback_reason"] == context.device.why_not


@pytest.mark.gpu
def test_a_graph_is_rewritten_to_stay_on_the_gpu(tmp_path):
    def network(b, x):  # of rank 5, which the GPU refuses
        return b.reshape(b.transpose(b.reshape(x, [2, 2, 6, 2, 4]), [1, 0, 3, 2, 4]), [4, 48])

    graph, y = run(webnn.ML().create_context(), network)
    assert_allclose(y, X.reshape(2, 2, 6, 2, 4).transpose(1, 0, 3, 2, 4).reshape(4, 48))
    assert [partition.device.kind for partition in graph.partitions] == ["gpu"]
    assert not graph.events


@pytest.mark.gpu
def test_what_the_gpu_refuses_runs_on_the_cpu_with_its_reason():
    weights = np.random.default_rng(1).standard_normal((8, 8), np.float32)

    def network(b, x):
        whole = b.cast(b.matmul(b.floor(x), b.constant(np.round(weights))), "int64")
        return b.mul(whole, b.constant("int64", 2**40 + 1))

    graph, y = run(webnn.ML().create_context(), network)
    assert (y == (np.floor(X) @ np.round(weights)).astype("int64") * (2**40 + 1)).all()
    first, *_, last = graph.partitions
    assert (first.device.kind, last.device.kind) == ("gpu", "cpu")
    assert "MUL" in last.ops
    assert "int64" in last.why
