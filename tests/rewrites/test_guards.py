"""Fusing and tidying keep a model's guards, its exact zeros, and what float16 can hold."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, fixed, forced, op_types
from unseam.ir.text import parse
from unseam.rewrites.cleanup.fold_shapes import fold_shapes
from unseam.rewrites.cleanup.merge_reshapes import merge_reshapes
from unseam.rewrites.cleanup.remove_identities import remove_identities
from unseam.rewrites.cleanup.share_duplicates import share_duplicates
from unseam.rewrites.rank.reduction import rank4_reduction
from unseam.rewrites.rewrite import NotApplicable

ON_CPU = ("builtin", "xnnpack")
SATURATING = [[-100, -40, -17, -1, 0, 9, 17, 100]]
BLUR = "const(f32[2, 8], 0.3)"


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("target", ["xnnpack", "gpu"])
@pytest.mark.parametrize(
    "text",
    [
        "LOG(ADD(LOGISTIC(x), 1e-6))",
        "LOG(ADD(LOGISTIC(x), 1e-30))",
        "LOG(SUB(1.0, MUL(LOGISTIC(x), 0.99999994)))",
        "LOG(SUB(1.0, MAXIMUM(MINIMUM(LOGISTIC(x), 0.9999999), 1e-7)))",
        "LOG(SUB(1.0, DIV(1.0, ADD(EXP(NEG(x)), 1.0000001))))",
        "LOG(ADD(SUB(1.0, LOGISTIC(x)), 1e-8))",
        "DIV(1.0, SUB(1.0, MINIMUM(TANH(x), 0.99999)))",
        "DIV(1.0, MUL(x, MAXIMUM(MINIMUM(ADD(DIV(x, 6.0), 0.5), 1.0), 1e-9)))",
        "DIV(1.0, ADD(MAXIMUM(x, MUL(x, 0.1)), 1e-7))",
        f"LOG(FULLY_CONNECTED(ADD(SUB(1.0, LOGISTIC(MUL(ABS(x), 1e3))), 1e-8), {BLUR}))",
    ],
)
def test_a_guard_stays(litert, target, text):
    for x in (SATURATING, np.abs(SATURATING) + 20):
        assert_answers_kept(litert, f"x = f32[1, 8]; {text}", [x], target, on=["builtin"])


def test_a_small_addend_is_kept_for_the_app(litert):
    text = "ADD(MUL(SUB(1.0, LOGISTIC(f32[1, 8])), 0.5), 1e-8)"
    (answer,) = assert_answers_kept(litert, text, [SATURATING], on=["builtin"])
    assert answer[0, -1] == np.float32(1e-8)


@pytest.mark.parametrize("target", ["xnnpack", "gpu"])
@pytest.mark.parametrize("full", [41, 47, 255, 256])
@pytest.mark.parametrize(
    "text",
    [
        "LOG(ADD(SUB(1.0, DIV(x, {0}.0)), 1e-8))",
        "LOG(ADD(RESHAPE(SUB(1.0, DIV(DIV(MUL(x, 3.0), 3.0), {0}.0)), [2, 4]), 1e-12))",
        "DIV(1e-9, MAXIMUM(MUL(SUB(1.0, DIV(x, {0}.0)), 0.7), 1e-12))",
        f"LOG(MAXIMUM(FULLY_CONNECTED(SUB(1.0, DIV(x, {{0}}.0)), {BLUR}), 1e-12))",
    ],
)
def test_an_exact_zero_stays_ahead_of_a_pole(litert, target, full, text):
    text = "x = f32[1, 8]; " + text.format(full)
    assert_answers_kept(litert, text, [np.full((1, 8), full)], target, on=ON_CPU)


def test_a_guard_is_not_made_the_bias_of_a_layer(litert):
    text = """
        x = f32[1, 8]; w = const(f32[8, 8])
        total = ADD(f32[1, 8], FULLY_CONNECTED(x, w, const(f32[8], 1.0)))
        LOG(ADD(total, 1e-8))"""
    (answer,) = assert_answers_kept(litert, text, [np.zeros((1, 8)), -np.ones((1, 8))], "xnnpack")
    np.testing.assert_allclose(answer, np.log(1e-8), 1e-5)


def test_scales_still_fold_ahead_of_a_norm(litert):
    text = """
        y = MUL(FULLY_CONNECTED(f32[4, 8], const(f32[8, 8])), const(f32[8]))
        DIV(y, SQRT(ADD(MEAN(SQUARE(y), [1], keep_dims=True), 1e-5)))"""
    assert "MUL" not in op_types(fixed(litert, text, "xnnpack").model)


LAYER = "FULLY_CONNECTED({}, const(f32[8, 64]), None)"
NEAR_1000 = 1000 + np.round(noise(1, 64) * 4) / 2


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("text", "x"),
    [
        (LAYER.format("MUL(SUB(x, 1000.0), 1.0001)"), NEAR_1000),
        (LAYER.format("SUB(x, 1.0)"), 1 + np.round(noise(1, 64) * 4) / 1024),
        ("ADD(MUL(SUB(x, 1000.0), 0.7), 0.3)", NEAR_1000),
        ("ADD(SUB(x, 1000.0), 0.3)", NEAR_1000),
        ("MUL(MUL(x, 1e-4), 1e-4)", np.full((1, 64), 6e4)),
        (LAYER.format("DIV(x, 30000.0)"), np.round(noise(1, 64) * 1e4)),
        (f"MUL({LAYER.format('x')}, 1e-4)", np.round(noise(1, 64) * 1e3)),
        (
            "MUL(BATCH_MATMUL(RESHAPE(x, [1, 64, 1]), RESHAPE(DIV(1.0, x), [1, 1, 64])), 0.01)",
            np.full((1, 64), 2**-10),
        ),
    ],
)
def test_folding_is_safe_in_float16(litert, text, x):
    text = f"x = f32[1, 64]; {text}"
    assert litert.observe(fixed(litert, text, "gpu").model, "gpu").outcome == "whole"
    assert_answers_kept(litert, text, [x], on=["gpu16"])


@pytest.mark.parametrize(
    "text",
    [
        LAYER.format("MUL(SUB(f32[1, 64], 1e6), 0.001)"),
        "MUL(FULLY_CONNECTED(RESHAPE(f32[1, 64], [32, 2]), [[1.0, -1.0]]), 0.7)",
    ],
)
def test_differences_of_exact_values_keep_their_digits_in_float32(litert, text):
    assert_answers_kept(litert, text, [1e6 + np.round(noise(1, 64) * 4)], "xnnpack")


@pytest.mark.gpu
def test_a_masked_softmax_stays_right_on_the_gpu(litert):
    text = """
        x = ADD(f32[1, 1, 2, 8], [-1e999, -1e999, -1e999, -1e999, 0.0, 0.0, 0.0, 0.0])
        e = EXP(SUB(x, REDUCE_MAX(x, [3], keep_dims=True)))
        DIV(e, SUM(e, [3], keep_dims=True))"""
    assert litert.observe(fixed(litert, text, "gpu").model, "gpu").outcome == "whole"
    assert_answers_kept(litert, text, [noise(1, 1, 2, 8)], on=["gpu", "gpu16"])


def test_a_negative_power_of_infinity_is_zero(litert):
    x = np.resize([0, 100], 512)
    text = "POW(EXP(f32[512]), -0.05)"
    assert "POW" not in op_types(fixed(litert, text, "xnnpack").model)
    (answer,) = assert_answers_kept(litert, text, [x], "xnnpack")
    assert answer[:2].tolist() == [1, 0]


def test_shifts_that_cancel_still_round(litert):
    text = "MUL(ADD(SUB(MUL(f32[4], 0.3), 1000.0), 1000.0), 3000.0)"
    (y,) = assert_answers_kept(litert, text, [[1e-5] * 4], "xnnpack")
    assert not y.any()


def test_adding_zero_still_clears_its_sign(litert):
    (answer,) = assert_answers_kept(litert, "ATAN2(ADD(f32[1], 0.0), [-1.0])", [[-0.0]], "xnnpack")
    assert answer > 3


def test_a_cast_through_floats_still_saturates(litert):
    text = "CAST(CAST(i16[4], out_data_type=f32), out_data_type=u8)"
    (answer,) = assert_answers_kept(litert, text, [[-5, 0, 255, 300]], "xnnpack")
    assert answer.tolist() == [0, 0, 255, 255]


@pytest.mark.parametrize(
    "ops",
    [
        [("FlexErf", "{}"), ("FlexErfc", "{}")],
        [("FlexLeakyRelu", "{'alpha': 0.1}"), ("FlexLeakyRelu", "{'alpha': 0.2}")],
    ],
)
def test_other_custom_ops_are_no_duplicates(litert, ops):
    lines = [f"CUSTOM(x, code='{code}', options={given}, out=f32[4])" for code, given in ops]
    with pytest.raises(NotApplicable, match="no earlier op"):
        forced(litert, share_duplicates, "; ".join(["x = f32[4]", *lines]))


def test_a_mean_of_integers_is_not_taken_in_parts(litert):
    with pytest.raises(NotApplicable, match="rounded down"):
        forced(litert, rank4_reduction, "MEAN(i32[2, 3, 2, 3, 2], [1, 3])")


@pytest.mark.parametrize(
    ("rewrite", "text"),
    [
        (fold_shapes, "RANK(x)"),
        (remove_identities, "SUM(x, [0], out=f32[()])"),
        (merge_reshapes, "EXPAND_DIMS(x, 0)"),
    ],
)
def test_a_tensor_of_unknown_rank_is_no_scalar(litert, rewrite, text):
    model = parse(f"x: f32[()] = TANH(f32[4]); {text}")
    model.graphs[0].ops[0].output.residue["has_rank"] = False
    assert rewrite not in fixed(litert, model, "xnnpack").applied


def test_reversed_axes_stay_neighbours(litert):
    text = "TRANSPOSE(REVERSE_V2(TRANSPOSE(f32[2, 3, 4, 5], [0, 3, 1, 2]), [1, 2]), [0, 2, 3, 1])"
    assert_answers_kept(litert, text, [noise(2, 3, 4, 5)], "xnnpack")


PIXELS = np.arange(48).reshape(1, 6, 2, 4)
HIGH = "RESHAPE(x, [1, 2, 3, 2, 4])"


@pytest.mark.parametrize(
    "text",
    [
        f"DIV({HIGH}, 41.0)",
        f"SUM(DIV({HIGH}, 41.0), [2, 3])",
        f"MEAN(DIV({HIGH}, 41.0), [3], keep_dims=True)",
        f"REDUCE_MAX(DIV({HIGH}, 41.0), [1, 3])",
        f"FULLY_CONNECTED({HIGH}, const(f32[4, 4], 0.25), keep_num_dims=True)",
    ],
)
def test_rank_is_reduced_ahead_of_a_step(litert, text):
    text = f"x = f32[1, 6, 2, 4]; FLOOR(RESHAPE({text}, [1, 1, -1, 4]))"
    assert max(op.output.rank for op in fixed(litert, text, "gpu").model.ops()) == 4
    assert_answers_kept(litert, text, [PIXELS * 41])


def test_an_activation_is_fused_ahead_of_a_step(litert):
    result = fixed(litert, "FLOOR(RELU(ADD(f32[4, 8], f32[4, 8])))", "xnnpack")
    assert op_types(result.model) == ["ADD", "FLOOR"]


@pytest.mark.parametrize(("last", "transposes"), [("FLOOR", 1), ("TANH", 0)])
def test_a_sum_keeps_its_order_ahead_of_a_step(litert, last, transposes):
    text = f"{last}(SUM(TRANSPOSE(f32[1, 32, 32, 32], [0, 2, 1, 3]), [1, 2]))"
    assert op_types(fixed(litert, text, "xnnpack").model).count("TRANSPOSE") == transposes
