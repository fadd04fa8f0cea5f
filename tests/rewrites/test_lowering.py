"""Lowerings on the patterns and values that generated graphs do not reach."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rewrites.harness import assert_whole_and_right, context, fixed, forced, op_types
from unseam.ir.copying import extract
from unseam.ir.text import parse
from unseam.optimise.patch import propose
from unseam.rewrites.approximate.arctangent import atan2_as_polynomial
from unseam.rewrites.lowering.gather_nd import gather_nd_by_axis, gather_nd_flat
from unseam.rewrites.lowering.run_time_slices import reverse_sequence_as_gather
from unseam.rewrites.lowering.space_to_batch import space_to_batch_as_dilation
from unseam.rewrites.lowering.stablehlo_without_kernels import stablehlo_without_kernel
from unseam.rewrites.lowering.versions import recompute_version
from unseam.rewrites.rewrite import NotApplicable

sizes = st.integers(1, 4)


def outputs(litert, model, *arrays):
    run = litert.run(model, [list(arrays)], "builtin")
    assert not run.failure
    return run.outputs[0]


def assert_same(litert, text, *arrays):
    """The fixed graph has lost its last op, and answers alike on these very inputs."""
    original = parse(text)
    model = fixed(litert, original, "gpu").model
    assert op_types(original)[-1] not in op_types(model)
    for old, new in zip(*(outputs(litert, m, *arrays) for m in (original, model)), strict=True):
        np.testing.assert_allclose(new, old, rtol=1e-5, atol=1e-6)


@given(st.data(), st.lists(sizes, min_size=1, max_size=3), st.integers(0, 2))
def test_a_grid_of_indexes_is_taken_by_axis(litert, data, bounds, spare_axes):
    lines = [data.draw(st.lists(st.integers(0, n - 1), min_size=1, max_size=3)) for n in bounds]
    grid = np.stack(np.meshgrid(*lines, *[[0, 0]] * spare_axes, indexing="ij"), axis=-1)
    order = data.draw(st.permutations(range(grid.ndim - 1)))
    index = grid.transpose(*order, -1)[..., : len(bounds)]
    forced(litert, gather_nd_by_axis, f"GATHER_ND(f32{[*bounds, 2]}, {index.tolist()})")


def test_a_diagonal_is_no_grid(litert):
    with pytest.raises(NotApplicable, match="change together"):
        forced(litert, gather_nd_by_axis, "GATHER_ND(f32[2, 2], [[0, 0], [1, 1]])")


@pytest.mark.parametrize(
    "index",
    [
        "PACK(i32[2, 3], const(i32[2, 3], 1), i32[2, 3], axis=-1, values_count=3)",
        "CONCATENATION(PACK(i32[6], i32[6], axis=1, values_count=2), i32[6, 1], axis=1)",
        "CONCATENATION(i32[2, 3], i32[4, 3], axis=0)",  # joins rows, not columns
        "RESHAPE(CONCATENATION(i32[3, 2], i32[3, 4], axis=1), [6, 3])",
        "RESHAPE(PACK(i32[3], i32[3], axis=1, values_count=2), [2, 3])",
        "CAST(CONCATENATION(i32[6, 2], i32[6, 1], axis=1), out_data_type=i64)",
    ],
)
def test_stacked_coordinates_are_read_in_their_order(litert, index):
    forced(litert, gather_nd_flat, f"GATHER_ND(f32[3, 4, 5, 2], {index})")


@given(st.data(), st.sampled_from(["CONV_2D", "DEPTHWISE_CONV_2D"]), st.booleans())
def test_space_to_batch_pair_is_a_dilation(litert, data, layer, quantised):
    blocks, window = ([data.draw(st.integers(1, 3)) for _ in "hw"] for _ in range(2))
    pads, crops = ([[data.draw(st.integers(0, 1)) for _ in "ab"] for _ in "hw"] for _ in range(2))
    size = [(k + 4) * block - sum(pad) for k, block, pad in zip(window, blocks, pads, strict=True)]
    shapes = [2, *size, 2], [1 if "DEPTH" in layer else 2, *window, 2]
    x, w, bias = "f32{}", "f32{}", "f32[2]"
    if quantised:
        x, w, bias = "i8{}(0.1, 9)", "i8{}(0.001)", "i32[2](0.0001)"
    text = f"""
        x = SPACE_TO_BATCH_ND({x.format(shapes[0])}, {blocks}, {pads})
        y = {layer}(x, const({w.format(shapes[1])}), const({bias}), padding="VALID")
        BATCH_TO_SPACE_ND(y, {blocks}, {crops})
    """
    forced(litert, space_to_batch_as_dilation, text)


@pytest.mark.gpu
def test_a_padded_convolution_between_block_moves_is_not_a_dilation(litert):
    original = parse("""
        x = SPACE_TO_BATCH_ND(f32[1, 8, 8, 4], [2, 2], [[0, 0], [0, 0]])
        y = CONV_2D(x, const(f32[4, 2, 2, 4]), const(f32[4]), padding="SAME")
        BATCH_TO_SPACE_ND(y, [2, 2], [[0, 0], [0, 0]])
    """)
    result = fixed(litert, original, "gpu")
    assert space_to_batch_as_dilation not in result.applied
    assert_whole_and_right(litert, original, result.model, "gpu")


def test_computed_sequence_lengths(litert):
    text = "REVERSE_SEQUENCE(f32[5, 3, 4], i32[4], seq_dim=0, batch_dim=2)"
    forced(litert, reverse_sequence_as_gather, text)
    x = np.arange(60, dtype=np.float32).reshape(5, 3, 4)
    assert_same(litert, text, x, np.array([0, 5, 2, 3], np.int32))


@pytest.mark.parametrize("start", [[-3, 9], [2, 1], [4, 0]])
def test_an_update_is_clamped_into_place(litert, start):
    text = "DYNAMIC_UPDATE_SLICE(const(f32[6, 4]), f32[2, 3], i32[2])"
    assert_same(
        litert, text, np.arange(6, dtype=np.float32).reshape(2, 3), np.array(start, np.int32)
    )


@pytest.mark.parametrize("i", [-8, -1, 0, 5])
def test_a_subscript_counts_from_either_end(litert, i):
    text = """
        i = i32[1]
        STRIDED_SLICE(f32[8, 4], i, ADD(i, 1), [1], shrink_axis_mask=1, out=f32[4])
    """
    assert_same(
        litert, text, np.array([i], np.int32), np.arange(32, dtype=np.float32).reshape(8, 4)
    )


def test_an_infinity_stays_in_its_own_segment(litert):
    x = np.array([[np.inf], [1], [2], [np.nan]], np.float32)
    text = "UNSORTED_SEGMENT_SUM(f32[4, 1], i32[4], 3, out=f32[3, 1])"
    assert_same(litert, text, x, np.array([0, 1, 1, -1], np.int32))


def test_log_softmax_of_distant_logits_is_finite(litert):
    assert_same(litert, "LOG_SOFTMAX(f32[1, 3])", np.array([[500, -500, 499]], np.float32))


def test_the_first_of_equal_integers_wins(litert):
    x = np.array([[7, -(2**31), -(2**31), 2**31 - 1], [2**24 + 1, 2**24, 2**24, 2**25]], np.int32)
    assert_same(litert, "ARG_MIN(i32[2, 4], 1, output_type=i32)", x)


def test_one_hot_of_an_index_out_of_range_is_all_off(litert):
    assert_same(litert, "ONE_HOT(i32[3], 4, 5.0, -1.0, axis=0)", np.array([-1, 2, 4], np.int32))


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("LOG_SOFTMAX(f32[-1, 6])", (3, 6)),
        ("L2_NORMALIZATION(f32[-1, -1, 8])", (2, 5, 8)),
        ("x = f32[-1, 4]; ADD_N(x, TANH(x), EXP(x))", (3, 4)),
        ("RELU_0_TO_1(f32[-1, 2, 2, 4])", (3, 2, 2, 4)),
    ],
)
def test_dynamic_dimensions_stay_free(litert, text, shape):
    assert_same(litert, text, np.random.default_rng(0).standard_normal(shape, np.float32))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("SUB(f32[2, 1, 2, 2, 2], f32[2])", "uses the feature"),
        ("SUB(f32[2], f32[2], op_version=99)", "unknown feature"),
    ],
)
def test_a_version_is_never_just_relabelled(litert, text, reason):
    with pytest.raises(NotApplicable, match=reason):
        forced(litert, recompute_version, text)


X = np.random.default_rng(0).uniform(0.5, 2, (2, 3, 4)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("COSINE", "x", np.cos(X)),
        ("DIVIDE", "x, EXP(x)", X / np.exp(X)),
        ("SUBTRACT", "x, EXP(x)", X - np.exp(X)),
        ("CLAMP", "1.0, x, 1.5", X.clip(1, 1.5)),
        ("COMPARE", "x, SQUARE(x), comparison_direction=3", X > X * X),
        ("COMPARE", "x, SQUARE(x), comparison_direction=5", X < X * X),
        ("CONVERT", "x", X.astype(np.int32)),
        ("CONCATENATE", "x, NEG(x), dimension=1", np.concatenate([X, -X], 1)),
        ("TRANSPOSE", "x, permutation=[2, 0, 1]", X.transpose(2, 0, 1)),
        (
            "SLICE",
            "x, start_indices=[1, 0, 1], limit_indices=[2, 3, 4], strides=[1, 2, 2]",
            X[1:, ::2, 1::2],
        ),
        (
            "BROADCAST_IN_DIM",
            "x, broadcast_dimensions=[3, 0, 2]",
            np.broadcast_to(X.transpose(1, 2, 0)[:, None], (3, 5, 4, 2)),
        ),
        (
            "DOT_GENERAL",
            "x, EXP(x), lhs_batching_dimensions=[1], rhs_batching_dimensions=[1],"
            " lhs_contracting_dimensions=[0], rhs_contracting_dimensions=[0]",
            np.einsum("kbi,kbj->bij", X, np.exp(X)),
        ),
    ],
)
def test_stablehlo_without_a_kernel_agrees_with_numpy(litert, name, arguments, expected):
    dtype = {"f": "f32", "i": "i32", "b": "bool"}[expected.dtype.kind]
    text = f"x = f32[2, 3, 4]; STABLEHLO_{name}({arguments}, out={dtype}{list(expected.shape)})"
    graph = parse(text).graphs[0]
    *earlier, op = graph.ops
    built, results = propose(stablehlo_without_kernel, op, context(litert, "gpu"))
    (result,) = outputs(litert, extract([*earlier, *built], results, graph.inputs), X)
    np.testing.assert_allclose(result, expected, rtol=1e-5)


def test_approximations_need_the_opt_in_and_keep_their_stated_error(litert):
    text = "ATAN2(f32[101, 101], f32[101, 101])"
    assert op_types(fixed(litert, text, "xnnpack").model) == ["ATAN2"]
    result = fixed(litert, text, "xnnpack", ["approximate"])
    assert atan2_as_polynomial in result.applied
    y, x = np.mgrid[-50:51, -50:51].astype(np.float32) / 7
    (angles,) = outputs(litert, result.model, y, x)
    assert np.abs(angles - np.arctan2(y, x)).max() < 5e-5


def test_frozen_noise_has_the_right_spread_and_differs_between_ops(litert):
    noise = "RANDOM_STANDARD_NORMAL([64, 64], out=f32[64, 64])"
    text = f"x = f32[64, 64]; return ADD(x, {noise}), ADD(x, {noise})"
    model = fixed(litert, text, "gpu", ["approximate"]).model
    assert "RANDOM_STANDARD_NORMAL" not in op_types(model)
    first, second = outputs(litert, model, np.zeros((64, 64), np.float32))
    assert first.std() == pytest.approx(1, abs=0.05)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.05
