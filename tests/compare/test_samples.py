import numpy as np
import pytest

from tests import graphs
from tests.graphs import saved
from unseam.arguments.samples import samples_to_test
from unseam.compare.samples import load_samples
from unseam.errors import UnseamError
from unseam.ir.text import parse
from unseam.tflite import read_model

PAIR = "ids = i32[1, 4]; x = i8[1, 4](0.5, 1); return ABS(ids), RELU(x)"


@pytest.fixture
def load(tmp_path):
    return lambda text, name: load_samples(tmp_path / name, read_model(saved(tmp_path, text)))


@pytest.mark.parametrize(("shape", "count"), [((1, 3), 1), ((3,), 1), ((5, 3), 5), ((5, 1, 3), 5)])
def test_a_leading_axis_holds_several(load, tmp_path, shape, count):
    np.save(tmp_path / "x.npy", np.ones(shape))
    samples = load("TANH(f32[1, 3])", "x.npy")
    assert [(x.shape, x.dtype) for (x,) in samples] == [((1, 3), np.float32)] * count


@pytest.mark.parametrize("keys", [("ids", "x"), ("in0", "in1"), ("arr_0", "arr_1")])
def test_arrays_go_by_name_and_real_values_are_quantised(load, tmp_path, keys):
    np.savez(tmp_path / "s.npz", **{keys[1]: [[0, 0.5, -1, 999.0]], keys[0]: [[1, 2, 3, 4]]})
    ((ids, x),) = load(PAIR, "s.npz")
    assert (ids.dtype, ids.tolist(), x.tolist()) == (np.int32, [[1, 2, 3, 4]], [[1, 2, -1, 127]])


def test_a_folder_is_read_in_order(load, tmp_path):
    for name, value in (("b.npy", 2), ("a.npy", 1), ("._a.npy", 9)):
        np.save(tmp_path / name, np.full(3, value))
    assert [x[0] for (x,) in load("TANH(f32[3])", ".")] == [1, 2]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"ids": np.ones((1, 4))}, "no array for the input 'in1'"),
        ({"ids": np.ones((1, 5)), "x": np.ones((1, 4))}, r"shape \[1, 5\]"),
        ({"ids": np.full((1, 4), 0.5), "x": np.ones((1, 4))}, "do not fit the int32"),
        ({"ids": np.ones((2, 4)), "x": np.ones((3, 4))}, "must agree"),
        ({"ids": np.array([{}]), "x": np.ones((1, 4))}, "does not hold arrays"),
    ],
)
def test_samples_that_do_not_fit(load, tmp_path, arrays, message):
    np.savez(tmp_path / "s.npz", **arrays)
    with pytest.raises(UnseamError, match=message):
        load(PAIR, "s.npz")


@pytest.mark.parametrize(
    ("shape", "pinned", "lengths"),
    [((1, 5, 8), False, [3, 5]), ((1, 5, 8), True, [5]), ((1, 4, 8), True, [])],
)
def test_the_users_are_chosen_where_they_fit(shape, pinned, lengths):
    given = [[np.zeros((1, length, 8), np.float32)] for length in (3, 5)]
    graph = parse(graphs.DYNAMIC).graphs[0]
    graph.inputs[0].name = "x"
    probes = samples_to_test(graph, given, {"x": shape}, pinned)
    assert [each.sample[0].shape[1] for each in probes if each.is_given] == lengths
    drawn = {each.sample[0].shape for each in probes if not each.is_given}
    assert drawn == (set() if lengths else {shape})
