"""int64 arithmetic as PyTorch exports it, and the `io` opt-in."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_whole_and_right, fixed, forced
from unseam.ir import DType, Signature
from unseam.ir.index_ranges import index_range
from unseam.ir.text import parse
from unseam.rewrites.narrowing.narrow_integers import narrow_before_cast, narrow_int64
from unseam.rewrites.rewrite import NotApplicable
from unseam.tflite import read_model, write_model

WRAPPED_INDEX = """
    i = i64[1, 6]
    wrapped = SELECT(LESS(i, const(i64[()], 0)), ADD(i, const(i64[()], 9)), i)
    GATHER_ND(f32[9, 4], RESHAPE(wrapped, [1, 6, 1]))
"""
POSITION_IDS = """
    ids = i64[1, 12]
    mask = CAST(NOT_EQUAL(ids, const(i64[()], 1)), out_data_type=i64)
    positions = ADD(MUL(CUMSUM(mask, 1), mask), const(i64[()], 1))
    ADD(GATHER(const(f32[20, 8]), ids), GATHER(const(f32[14, 8]), positions))
"""
LAST_TOKEN = """
    ids = i64[2, 7]
    states = GATHER(const(f32[30, 8]), ids)
    last = ARG_MAX(CAST(ids, out_data_type=i32), 1, output_type=i64)
    GATHER_ND(states, PACK(const(i64[2], [0, 1]), last, axis=1, values_count=2))
"""
PADDING_MASK = """
    mask = BROADCAST_TO(RESHAPE(i64[1, 6], [1, 1, 1, 6]), [1, 1, 6, 6])
    hidden = CAST(SUB(const(i64[()], 1), mask), out_data_type=bool)
    SOFTMAX(SELECT_V2(hidden, -1e4, f32[1, 2, 6, 6]))
"""
SAMPLED_PIXELS = """
    x = FLOOR(MUL(f32[1, 10], 9.0))
    inside = LOGICAL_AND(GREATER_EQUAL(x, 0.0), LESS(x, 8.0))
    index = SELECT_V2(inside, CAST(x, out_data_type=i64), const(i64[()], 0))
    GATHER(f32[8, 4], index)
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text", [WRAPPED_INDEX, POSITION_IDS, LAST_TOKEN, PADDING_MASK, SAMPLED_PIXELS]
)
def test_exported_index_arithmetic_runs_wholly_on_the_gpu(litert, text):
    original = parse(text)
    assert_whole_and_right(litert, original, fixed(litert, original, "gpu", ["io"]).model, "gpu")


def test_without_the_opt_in_only_casts_touch_int64(litert):
    graph = fixed(litert, WRAPPED_INDEX, "gpu").model.graphs[0]
    assert graph.inputs[0].dtype is DType.INT64
    assert {op.type for op in graph.ops if any(t.dtype is DType.INT64 for t in op.tensors)} == {
        "CAST"
    }


def test_negative_indexes_still_wrap(litert):
    original = parse(WRAPPED_INDEX)
    sample = [np.array([[-9, -1, 0, 8, -4, 3]]), np.arange(36, dtype=np.float32).reshape(9, 4)]
    ((result,),) = litert.run(fixed(litert, original, "gpu").model, [sample], "builtin").outputs
    np.testing.assert_array_equal(result, sample[1][sample[0]])


@pytest.mark.parametrize(
    "text",
    [
        "ADD(i64[4], i64[4])",
        "LESS(i64[4], const(i64[()], 0))",
        "x = CAST(i32[4], out_data_type=i64); MUL(x, x)",
        "LESS(CAST(i32[4], out_data_type=i64), const(i64[()], 4294967296))",
        "ONE_HOT(i64[4], 3, 1.0, 0.0, axis=-1)",  # an index out of range is allowed here
    ],
)
def test_values_that_may_not_fit_stay_wide(litert, text):
    with pytest.raises(NotApplicable, match="not known to fit"):
        forced(litert, narrow_int64, text)


def test_a_hash_stays_wide_under_the_opt_in(litert):
    text = """
        hashed = FLOOR_MOD(MUL(i64[1, 4], const(i64[()], 1000003)), const(i64[()], 9))
        GATHER(const(f32[9, 4]), hashed)
    """
    graph = fixed(litert, text, "gpu", ["io"]).model.graphs[0]
    assert [op.output.dtype for op in graph.ops if op.type == "MUL"] == [DType.INT64]


def test_a_cast_does_not_move_ahead_of_a_division(litert):
    with pytest.raises(NotApplicable, match="all 64 bits"):
        forced(litert, narrow_before_cast, "CAST(FLOOR_MOD(i64[4], i64[4]), out_data_type=i32)")


def test_moving_a_cast_keeps_the_low_bits(litert):
    text = "CAST(SUB(MUL(i64[4], i64[4]), const(i64[()], 8589934593)), out_data_type=i32)"
    original = parse(text)
    sample = [np.array([2**40 + 3, -(2**35) - 7, 2**32, 5]), np.array([3, 2**33 + 2, 9, -4])]
    result = fixed(litert, original, "gpu")
    assert narrow_before_cast in result.applied
    before, after = (litert.run(m, [sample], "builtin").outputs for m in (original, result.model))
    np.testing.assert_array_equal(before, after)


def test_only_a_use_of_every_element_bounds_an_index():
    whole = parse("GATHER(f32[5], RESHAPE(i64[2, 2], [4]))").graphs[0].inputs[1]
    part = parse("GATHER(f32[5], SLICE(i64[4], [0], [2]))").graphs[0].inputs[1]
    assert (index_range(whole), index_range(part)) == ((0, 4), None)


def test_the_interface_keeps_names_order_and_signatures(litert, tmp_path):
    original = parse("""
        video, ids = f32[1, 2, 3, 4, 8], i64[1, 3]
        best = ARG_MAX(GATHER(const(f32[9, 4]), ids), 2, output_type=i64)
        moved = TANH(video)
        return best, moved, ids
    """)
    graph = original.graphs[0]
    keyed = [[(f"key_{t.name}", t) for t in side] for side in (graph.inputs, graph.outputs)]
    original.signatures.append(Signature("serve", graph, *keyed))
    write_model(fixed(litert, original, "gpu", ["io"]).model, tmp_path / "fixed.tflite")
    model = read_model(tmp_path / "fixed.tflite")
    (signature,), graph = model.signatures, model.graphs[0]
    assert [(t.name, str(t.dtype), t.shape) for t in graph.inputs + graph.outputs] == [
        ("video", "float32", (2, 3, 4, 8)),
        ("ids", "int32", (1, 3)),
        ("best", "int32", (1, 3)),
        ("moved", "float32", (2, 3, 4, 8)),
        ("ids", "int32", (1, 3)),
    ]
    assert signature.inputs == [(f"key_{t.name}", t) for t in graph.inputs]
    assert signature.outputs == [(f"key_{t.name}", t) for t in graph.outputs]


@pytest.mark.parametrize("text", ["TANH(f32[1, 2, 3, 4, 8])", "GATHER(const(f32[9, 4]), i64[3])"])
def test_the_interface_stays_where_a_change_would_not_help(litert, text):
    assert not fixed(litert, text, "xnnpack", ["io"]).model_changes
