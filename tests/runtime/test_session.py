import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unseam
from tests.graphs import saved
from tests.runtime.plans import (
    CHAIN,
    FORK,
    GPU,
    assert_close,
    assert_right,
    backends,
    placed,
    sample,
    session,
    stock,
    stored,
)
from unseam.execute.engines import get_backend
from unseam.execute.interface import ALIGNMENT
from unseam.runtime.buffers import arena_faults, seams

ONES = np.ones((1, 4), np.float32)


@pytest.fixture(scope="module")
def sub(tmp_path_factory):
    path = saved(tmp_path_factory.mktemp("sub"), "a = f32[1, 4]; b = f32[1, 4]; y = SUB(a, b)")
    return unseam.load(path, backends="xnnpack")


def test_inputs_go_by_position_or_by_either_name(sub):
    forms = [
        [3 * ONES, ONES],
        (3 * ONES, ONES),
        {"in1": ONES, "in0": 3 * ONES},
        {"b": ONES, "a": 3 * ONES},
        {"b": ONES, "in0": [[3, 3, 3, 3]]},
        [np.full((1, 8), 3, np.float32)[:, ::2], ONES],
    ]
    for inputs in forms * 2:
        outputs = sub.run(inputs)
        assert list(outputs) == ["out0"]
        assert outputs["y"].tolist() == [[2, 2, 2, 2]]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"in0": ONES}, "'in1' is missing"),
        ({"in0": ONES, "inn1": ONES}, "no input 'inn1'. Did you mean in1"),
        ({"in0": ONES, "in1": ONES, "more": ONES}, "no input 'more'"),
        ({"in0": ONES, "a": ONES}, "given twice"),
        ([ONES], r"1 inputs were given. The model takes 'in0' float32\[1, 4\]"),
        ([ONES, ONES.T], r"'in1' has the shape \[4, 1\], but the model takes \[1, 4\]"),
        ([ONES, ONES.astype(float)], "'in1' is float64, but the model takes float32"),
        ([ONES, ONES.astype(">f4")], "'in1' is >f4, but the model takes float32"),
        ([ONES, [[1], [2, 3]]], "not an array"),
        ([ONES, None], "is object"),
        (None, "in a dict by name, or in a list"),
    ],
)
def test_wrong_inputs_are_named(sub, inputs, message):
    sub.run([ONES, ONES])
    with pytest.raises(unseam.UnseamError, match=message):
        sub.run(inputs)


def test_outputs_are_the_callers_to_keep_and_inputs_stay_untouched():
    plan = placed(CHAIN, "openvino", "xnnpack", "openvino", "openvino")
    loaded, inputs = session(plan), [sample(plan, seed) for seed in range(3)]
    answers = [loaded.run(each) for each in inputs]
    for seed, outputs in enumerate(answers):
        assert np.array_equal(inputs[seed], sample(plan, seed))
        assert_close(outputs, stock(plan.original.data, inputs[seed]))
    loaded.close()
    with pytest.raises(unseam.UnseamError, match="closed"):
        loaded.run(inputs[0])


def test_a_whole_model_s_outputs_are_kept_too_even_if_empty_or_scalar():
    text = "x = f32[4]; return WHERE(GREATER(x, 0.0), out=i64[-1, 1]), SUM(x, [0])"
    content = bytes(stored(text).source)
    loaded = unseam.load(content, backends="xnnpack", rewrite=False)
    inputs = np.array([[1, -1, 1, 1], [-1, -1, -1, -1], [-1, 1, -1, -1]], np.float32)
    answers = [list(loaded.run([row]).values()) for row in inputs]
    assert [found.ravel().tolist() for found, _ in answers] == [[0, 2, 3], [], [1]]
    assert [(type(total), total.item()) for _, total in answers] == [
        (np.ndarray, total) for total in (2, -4, -2)
    ]
    loaded.close()
    with pytest.raises(unseam.UnseamError, match="closed"):
        loaded.run([inputs[0]])


def test_a_custom_op_runs_where_only_xnnpack_has_its_kernel():
    text = f"""
        CUSTOM(f32[1, 4, 4, 2], const(f32[3, 2, 2, 2]), const(f32[3]), out=f32[1, 8, 8, 3],
            code='Convolution2DTransposeBias', options={struct.pack("<3i", 1, 2, 2)!r})
    """
    content, inputs = bytes(stored(text).source), [np.ones((1, 4, 4, 2), np.float32)]
    loaded = unseam.load(content, backends="xnnpack,builtin", rewrite=False, strict=True)
    assert backends(loaded) == ["xnnpack"]
    assert_close(loaded.run(inputs), stock(content, inputs))


def test_outputs_that_are_inputs_constants_or_repeated():
    text = "x = f32[4]; y = TANH(x); z = ABS(y); return z, x, const(f32[2]), z, y"
    plan = placed(text, "openvino", "xnnpack")
    loaded = session(plan)
    for seed in range(2):
        assert_right(loaded, plan, seed)


@pytest.mark.parametrize("name", ["openvino", GPU])
def test_the_runtime_writes_into_its_planned_arena(name):
    plan = placed(CHAIN, name, name, name, name)
    (schedule,), loaded = plan.schedules, session(plan)
    (arena,) = schedule.arenas
    assert (len(arena.offsets), arena.size) == (4, 2 * 576)
    executor = loaded._entries[0].executors[schedule.shapes]
    addresses = [value.ctypes.data for value in executor.run(sample(plan))[1:]]
    start = min(addresses)
    assert start % ALIGNMENT == 0
    assert [address - start for address in addresses] == list(arena.offsets.values())
    assert_right(loaded, plan)
    assert backends(loaded) == [name] * 4


def test_partitions_side_by_side_share_no_memory():
    plan = placed(FORK, "openvino", ("openvino", "openvino"), "openvino")
    (schedule,) = plan.schedules
    (arena,) = schedule.arenas
    assert len({arena.offsets[slot] for slot in (1, 2, 3)}) == 3
    assert_right(session(plan), plan)
    assert len(session(plan).trace(sample(plan))) == 4
    arena.offsets[3] = arena.offsets[1]
    assert "overlap" in next(arena_faults(plan, schedule))


def test_the_plan_shows_each_copy():
    plan = placed(CHAIN, "xnnpack", "openvino", "openvino", "xnnpack")
    found = seams(plan, plan.schedules[0], lambda n: get_backend(plan.partitions[n].backend))
    assert {(s.tensor, s.sink): (s.owner, s.copies) for s in found} == {
        ("x", 0): ("caller", ["into xnnpack"]),
        ("a", 1): ("back end", []),
        ("x", 2): ("caller", []),
        ("b", 2): ("runtime", []),
        ("c", 3): ("runtime", ["into xnnpack"]),
        ("d", None): ("back end", ["to the caller"]),
    }


def test_four_threads_get_their_own_answers_and_memory_stays_flat():
    plan = placed(FORK, "xnnpack", ("xnnpack", "openvino"), "builtin")
    loaded = session(plan)

    def serve(seed):
        inputs = sample(plan, seed)
        (expected,) = stock(plan.original.data, inputs)
        return all(np.allclose(loaded.run(inputs)["y"], expected, atol=1e-5) for _ in range(150))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(serve, range(4)))
        tracemalloc.start()
        try:
            assert all(pool.map(serve, range(4)))
            grown, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert grown < 600 * 100  # less than one small array for each call


ROWS = "x = f32[1, -1, 4]; y: f32[1, -1, 4] = TANH(x); z: f32[1, 4] = SUM(x, [1]); return y, z"


def _rows(count):
    return [np.random.default_rng(count).random((1, count, 4), np.float32)]


@pytest.mark.parametrize("pad", [False, True])
def test_inputs_are_padded_only_on_request(pad):
    content = bytes(stored(ROWS).source)
    loaded = unseam.load(content, backends="xnnpack", buckets=[4, 8], pad=pad, rewrite=False)
    for count in (4, 3, 5, 8, 9, 3):
        assert_close(loaded.run(_rows(count)), stock(content, _rows(count)))
    exact, smaller, larger = (loaded.partitions_for(_rows(count)) for count in (4, 3, 9))
    assert exact != larger
    assert smaller == (exact if pad else larger)
