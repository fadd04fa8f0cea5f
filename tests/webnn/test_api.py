"""Contexts, tensors and graphs, on the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import unseam
from unseam import webnn
from unseam.webnn import InvalidStateError, ValidationError
from unseam.webnn.data import STANDARD_TYPES


def cpu():
    return webnn.ML().create_context(accelerated=False)


@pytest.fixture
def context():
    return cpu()


def difference(context):
    """y = a - b, of two float32[2]."""
    builder = context.create_graph_builder()
    a, b = (builder.input(name, [2], "float32") for name in "ab")
    return builder.build({"y": builder.sub(a, b)})


def tensors(context, count):
    return [context.create_host_tensor([2], "float32") for _ in range(count)]


def value_of(context, *arguments):
    builder = context.create_graph_builder()
    graph = builder.build({"y": builder.identity(builder.constant(*arguments))})
    return context.compute(graph, {})["y"]


def test_dispatch_needs_no_permission_to_read_or_write(context):
    graph = difference(context)
    a, b = (context.create_tensor([2], "float32", writable=True) for _ in "ab")
    inner = context.create_tensor([2], "float32")
    last = context.create_tensor([2], "float32", readable=True)
    assert_array_equal(context.read_tensor(last), [0, 0])
    context.write_tensor(a, [10, 20])
    context.write_tensor(b, np.float32([1, 2]).tobytes())
    context.dispatch(graph, {"b": b, "a": a}, {"y": inner})
    context.dispatch(graph, {"a": inner, "b": b}, {"y": last})
    assert_array_equal(context.read_tensor(last), np.float32([8, 16]), strict=True)
    with pytest.raises(InvalidStateError, match="not readable"):
        context.read_tensor(a)
    with pytest.raises(InvalidStateError, match="not writable"):
        context.write_tensor(last, [1, 2])


@pytest.mark.parametrize("data_type", STANDARD_TYPES)
def test_every_bit_of_every_type_crosses_the_boundary(context, data_type):
    limits = (np.finfo if "float" in data_type else np.iinfo)(data_type)
    data = np.array([limits.min, 1, limits.max], data_type)
    builder = context.create_graph_builder()
    graph = builder.build({"y": builder.reverse(builder.input("x", [3], data_type))})
    x, y = (context.create_host_tensor([3], data_type) for _ in "xy")
    context.write_tensor(x, data.tolist())
    context.dispatch(graph, {"x": x}, {"y": y})
    assert_array_equal(context.read_tensor(y), data[::-1], strict=True)


def test_four_bit_data_is_packed_or_an_element_to_a_byte(context):
    builder = context.create_graph_builder()
    x, zero = builder.input("x", [3], "int4"), builder.constant([1], [1], "int4")
    graph = builder.build({"y": builder.dequantize_linear(x, builder.constant([0.5]), zero)})
    for data in ([-8, 7, 2], bytes([0x78, 0x02]), np.uint8([0x78, 0x02])):
        assert_array_equal(context.compute(graph, {"x": data})["y"], [-4.5, 3, 0.5])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("uint8", 300), np.uint8(255)),
        (("int32", 2.5), np.int32(2)),
        (("int32", np.nan), np.int32(0)),
        (("int64", 2**63 - 2), np.int64(2**63 - 2)),
        (("float16", 1e9), np.float16(np.inf)),
        (([[1.5]],), np.float32([[1.5]])),
        ((np.arange(4), [2, 2], "float32"), np.float32([[0, 1], [2, 3]])),
        ((np.float16([3]).view("uint16"), None, "float16"), np.float16([3])),
        ((memoryview(b"\xff"), [1], "int8"), np.int8([-1])),
    ],
)
def test_constants(context, arguments, expected):
    assert_array_equal(value_of(context, *arguments), expected, strict=True)


def test_no_array_is_shared_with_the_caller(context):
    builder, data = context.create_graph_builder(), np.float32([1, 2])
    total = builder.add(builder.input("x", [2], "float32"), builder.constant(data))
    (tensor,) = tensors(context, 1)
    context.write_tensor(tensor, data)
    data[:] = 0
    graph = builder.build({"y": total})
    context.read_tensor(tensor)[:] = 0
    first = context.compute(graph, {"x": context.read_tensor(tensor)})["y"]
    context.compute(graph, {"x": data})
    assert_array_equal(first, [2, 4])


def test_results_can_go_into_the_callers_arrays(context):
    graph, (tensor,), out = difference(context), tensors(context, 1), np.zeros(2, "float32")
    assert context.compute(graph, {"a": [3, 4], "b": [1, 1]}, {"y": out})["y"] is out
    assert_array_equal(out, [2, 3])
    assert not context.read_tensor(tensor, out).any()
    with pytest.raises(ValidationError, match="destination is int32"):
        context.read_tensor(tensor, np.zeros(2, "int32"))


def test_names_are_free_and_an_unused_input_is_optional(context):
    builder = context.create_graph_builder()
    builder.input("unused", [1], "float32")
    y = builder.neg(builder.input("größe 1", [], "float32"))
    graph = builder.build({"z": y, "größe 1": y, "t0": builder.abs(y)})
    assert graph.get_input_names() == ["größe 1"]
    for extra in ({}, {"unused": [0]}):
        results = context.compute(graph, {"größe 1": 2, **extra})
        assert list(results.items()) == [("z", -2), ("größe 1", -2), ("t0", 2)]


def test_a_constant_tensor_serves_many_graphs_and_they_outlive_it(context):
    weights = context.create_constant_tensor([2], "float32", [3, 4])
    assert (weights.constant, weights.readable, weights.writable) == (True, False, False)
    early, late = webnn.MLGraphBuilder(context), webnn.MLGraphBuilder(context)
    graph = early.build({"y": early.neg(early.constant(weights))})
    pending = late.neg(late.constant(weights))
    weights.destroy()
    assert_array_equal(context.compute(graph, {})["y"], [-3, -4])
    with pytest.raises(InvalidStateError, match="build: the tensor has been destroyed"):
        late.build({"y": pending})
    with pytest.raises(ValidationError, match="create_constant_tensor"):
        late.constant(*tensors(context, 1))


def test_a_builder_builds_once_and_a_refused_build_does_not_count(context):
    builder = context.create_graph_builder()
    x = builder.input("x", [1], "float32")
    y = builder.relu(x)
    for outputs, cause in (({}, "at least one"), ({"": y}, "not empty"), ({"y": x}, "an input")):
        with pytest.raises(ValidationError, match=cause):
            builder.build(outputs)
    builder.build({"y": y})
    for again in (lambda: builder.build({"y": y}), lambda: builder.relu(x)):
        with pytest.raises(InvalidStateError, match="already built"):
            again()


def test_dispatch_refuses_tensors_that_do_not_fit(context):
    graph, (a, b, y) = difference(context), tensors(context, 3)
    wrong = {
        r"the tensor is int32\[2\]": context.create_tensor([2], "int32"),
        r"the tensor is float32\[1, 2\]": context.create_tensor([1, 2], "float32"),
        "a constant tensor": context.create_constant_tensor([2], "float32", [1, 2]),
        "another context": tensors(cpu(), 1)[0],
        "expected an MLTensor": np.zeros(2, "float32"),
        "more than once": a,
    }
    for cause, tensor in wrong.items():
        with pytest.raises(ValidationError, match=cause):
            context.dispatch(graph, {"a": a, "b": tensor}, {"y": y})
        with pytest.raises(ValidationError, match=cause):
            context.dispatch(graph, {"a": a, "b": b}, {"y": tensor})
    with pytest.raises(ValidationError, match="Missing output: 'y'"):
        context.dispatch(graph, {"a": a, "b": b}, {})


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"a": [1, 2]}, "Missing input: 'b'"),
        ({"a": [1, 2], "b": [1, 2], "c": 1}, "no input 'c'"),
        ({"a": [1, 2], "b": [[1], [2]]}, "input 'b': Shape mismatch"),
        ({"a": [1, 2], "b": None}, "input 'b': the data must be real numbers"),
        ([[1, 2], [1, 2]], "in a dict"),
    ],
)
def test_compute_refuses_inputs_that_do_not_fit(context, inputs, cause):
    with pytest.raises(ValidationError, match=f"^compute: .*{cause}"):
        context.compute(difference(context), inputs)


def test_a_graph_belongs_to_its_context(context):
    with pytest.raises(ValidationError, match="another context"):
        cpu().compute(difference(context), {"a": [1, 2], "b": [1, 2]})


def test_destroyed_graphs_and_tensors_are_refused(context):
    graph, (a, b, y) = difference(context), tensors(context, 3)
    for victim, name in ((y, "tensor"), (graph, "graph")):
        victim.destroy()
        victim.destroy()
        with pytest.raises(InvalidStateError, match=f"the {name} has been destroyed"):
            context.dispatch(graph, {"a": a, "b": b}, {"y": y})


def test_destroying_a_context_destroys_all_that_it_made(context, tmp_path):
    graph, (tensor,) = difference(context), tensors(context, 1)
    builder = context.create_graph_builder()
    context.destroy()
    assert context.lost
    for use in (
        context.create_graph_builder,
        lambda: tensors(context, 1),
        lambda: context.read_tensor(tensor),
        lambda: builder.input("x", [1], "float32"),
        lambda: graph.save(tmp_path / "g.tflite"),
    ):
        with pytest.raises(InvalidStateError, match="destroyed"):
            use()


def test_threads_share_a_graph(context):
    graph = difference(context)

    def run(n):
        return context.compute(graph, {"a": [n, n], "b": [0, n]})["y"].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(200))) == [[n, 0] for n in range(200)]


def test_a_deep_graph_needs_no_deep_stack(context):
    builder = context.create_graph_builder()
    x, one = builder.input("x", [1], "float32"), builder.constant("float32", 1)
    for _ in range(1200):
        x = builder.add(x, one)
    assert context.compute(builder.build({"y": x}), {"x": [0]})["y"] == 1200


def test_support_limits_are_what_the_builder_enforces(context):
    limits = context.op_support_limits()
    assert limits["conv2d"]["filter"]["rankRange"] == {"min": 4, "max": 4}
    assert "uint4" in limits["dequantizeLinear"]["zeroPoint"]["dataTypes"]
    accepted = []
    for data_type in limits["input"]["dataTypes"]:
        builder = context.create_graph_builder()
        try:
            accepted.append(builder.relu(builder.input("x", [1], data_type)).data_type)
        except ValidationError:
            continue
    assert sorted(accepted) == sorted(limits["relu"]["input"]["dataTypes"])
    assert "uint8" not in accepted


def test_a_saved_graph_is_a_plain_model_that_loads_again(context, tmp_path):
    path = tmp_path / "difference.tflite"
    difference(context).save(path)
    assert unseam.check(path, "gpu").models[0].targets["gpu"].outcome == "whole"
    loaded = webnn.MLGraph.load(path)
    path.unlink()
    assert (loaded.get_input_names(), loaded.get_output_names()) == (["a", "b"], ["y"])
    assert_array_equal(cpu().compute(loaded, {"a": [5, 6], "b": [1, 3]})["y"], [4, 3])


def test_file_errors_are_os_errors(context, tmp_path):
    (tmp_path / "graph.json").write_text("{}")
    for fails in (
        lambda: difference(context).save(tmp_path),
        lambda: webnn.MLGraph.load(tmp_path / "absent.tflite"),
        lambda: webnn.MLGraph.load(tmp_path / "graph.json"),
    ):
        with pytest.raises(OSError, match=tmp_path.name) as caught:
            fails()
        assert isinstance(caught.value, unseam.UnseamError)
