"""Ops that are right alone, and that went wrong together. No test run by `fix` helps here."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, fixed, op_types
from unseam.ir.text import parse

BOTH = ("gpu", "gpu16")
NORM = """
x = f32[1, 6, 16]
centred = SUB(x, MEAN(x, [2], keep_dims=True))
y = MUL(centred, RSQRT(ADD(MEAN(MUL(centred, centred), [2], keep_dims=True), 1e-5)))
"""
LAYER = """
z = ADD(MUL({}, const(f32[16], 0.7)), const(f32[16]))
FULLY_CONNECTED(z, const(f32[8, 16]), const(f32[8]), keep_num_dims=True)
"""


def on_the_gpu(litert, text, inputs):
    assert litert.observe(fixed(litert, text, "gpu").model, "gpu").outcome == "whole"
    return assert_answers_kept(litert, text, inputs, on=BOTH)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    [
        "FULLY_CONNECTED(MUL(f32[2, 8], 0.0001), const(f32[4, 8], 0.0008), None)",
        "MUL(FULLY_CONNECTED(f32[2, 8], const(f32[4, 8], 0.0008), None), 0.0001)",
    ],
)
def test_a_small_factor_leaves_the_weights_their_digits(litert, text):
    (answer,) = on_the_gpu(litert, text, [np.full((2, 8), 30000)])
    np.testing.assert_allclose(answer, 0.0192, 0.005)


@pytest.mark.gpu
def test_unused_channels_stay_finite_under_a_full_mask(litert):
    text = """
    x = ADD(f32[1, 1, 2, 5], MUL(SUB(1.0, f32[1, 1, 1, 5]), -1000.0))
    SUM(EXP(SUB(x, REDUCE_MAX(x, [3], keep_dims=True))), [3])
    """
    (answer,) = on_the_gpu(litert, text, [np.full((1, 1, 2, 5), -200), np.zeros((1, 1, 1, 5))])
    assert answer.tolist() == [[[5, 5]]]


@pytest.mark.gpu
def test_a_norm_of_single_elements_keeps_its_guard(litert):
    text = "x = f32[1, 4, 1]; MUL(x, POW(ADD(MEAN(SQUARE(x), [2], keep_dims=True), 1e-12), -0.5))"
    (answer,) = on_the_gpu(litert, text, [[[[0], [-0.001], [2], [900]]]])
    np.testing.assert_allclose(answer.ravel(), [0, -1, 1, 1], 0.01)


@pytest.mark.gpu
def test_a_guard_that_float16_rounds_gives_its_own_answer(litert):
    (answer,) = on_the_gpu(litert, "RSQRT(MAXIMUM(f32[1, 4], 1e-7))", [[[0, -1, 4, 1]]])
    np.testing.assert_allclose(answer, [[3162.3, 3162.3, 0.5, 1]], 0.002)


@pytest.mark.gpu
def test_a_pool_of_given_values_goes_below_the_gpus_floor(litert):
    text = "MAX_POOL_2D(f32[1, 2, 2, 4], filter_height=2, filter_width=2, padding='VALID')"
    (answer,) = on_the_gpu(litert, text, [np.full((1, 2, 2, 4), -16384)])
    assert answer.ravel().tolist() == [-16384] * 4


@pytest.mark.gpu
def test_a_quantised_split_may_have_an_unread_part(litert):
    text = "a, b = UNPACK(u8[2, 4](0.5, 3), num=2); return b"
    (answer,) = on_the_gpu(litert, text, [[[1, 2, 3, 4], [5, 6, 7, 8]]])
    assert answer.tolist() == [5, 6, 7, 8]


def test_a_root_of_zero_is_infinite_on_xnnpack(litert):
    text = "MINIMUM(RSQRT(ABS(f32[4])), 100.0)"
    (answer,) = assert_answers_kept(litert, text, [[0, 4, -1, 0]], "xnnpack")
    assert answer.tolist() == [100, 0.5, 1, 100]


def test_a_power_of_zero_is_one_even_of_a_nan(litert):
    text = "POW(SQRT(f32[1, 1, 1, 4]), [0.0, 0.0, 0.0, -1.0])"
    (answer,) = assert_answers_kept(litert, text, [[[[[-1, 0, 9, 4]]]]])
    np.testing.assert_allclose(answer.ravel(), [1, 1, 1, 0.5], 1e-5)


def test_a_norm_keeps_an_axis_of_one_that_an_app_can_grow(litert):
    text = "x = f32[3, 4, 1]; DIV(x, SQRT(ADD(MEAN(SQUARE(x), [0, 2], keep_dims=True), 1e-6)))"
    result = fixed(litert, text, "gpu")
    assert "REDUCE_MAX" in op_types(result.model)
    samples = [[np.arange(36, dtype=np.float32).reshape(3, 4, 3)]]
    want, got = (
        litert.run(m, samples, "builtin").outputs[0][0] for m in (parse(text), result.model)
    )
    np.testing.assert_allclose(got, want, 1e-5)


@pytest.mark.parametrize(("source", "is_folded"), [("y", True), ("MUL(x, 0.3)", False)])
def test_a_shift_is_folded_for_float16_only_after_a_layer_norm(litert, source, is_folded):
    model = fixed(litert, NORM + LAYER.format(source), "gpu").model
    (layer,) = (op for op in model.ops() if op.type == "FULLY_CONNECTED")
    assert (layer.inputs[0].producer.type != "ADD") == is_folded


@pytest.mark.gpu
@pytest.mark.parametrize(("op_type", "sign"), [("REDUCE_MAX", 1), ("REDUCE_MIN", -1)])
def test_an_extreme_of_sums_is_a_sum(litert, op_type, sign):
    text = f"{op_type}(ADD(f32[1, 2, 2, 4], f32[1, 2, 2, 4]), [1, 2], keep_dims=True)"
    ones = np.ones((1, 2, 2, 4)) * sign
    for inputs in ([2 * ones, -5 * ones], [-5 * ones, 2 * ones]):
        (answer,) = on_the_gpu(litert, text, inputs)
        assert answer.ravel().tolist() == [-3 * sign] * 4


def test_folding_leaves_no_output_that_xnnpack_takes_for_weights(litert):
    text = "return ABS(f32[2]), DEQUANTIZE(QUANTIZE(NEG([1.0, 2.0]), out=i8[2](0.5)))"
    _, answer = assert_answers_kept(litert, text, [[1, 2]], "nnapi")
    assert answer.tolist() == [-1, -2]


@pytest.mark.gpu
@pytest.mark.parametrize("part", "abcd")
def test_a_step_of_mish_can_be_an_output(litert, part):
    text = "x = f32[1, 1, 1, 4]; a = EXP(x); b = ADD(a, 1.0); c = LOG(b); d = TANH(c)"
    on_the_gpu(litert, f"{text}; return MUL(x, d), {part}", [[[[[-1, 0, 1, 2]]]]])


@pytest.mark.gpu
def test_equal_quantised_values_still_tie(litert):
    text = "ARG_MIN(i8[1, 2, 6, 3](0.0179, -13), [2], output_type=i32)"
    inputs = [np.full((1, 2, 6, 3), 127)]
    on_the_gpu(litert, text, inputs)
    (answer,) = assert_answers_kept(litert, text, inputs, on=("builtin",))
    assert not answer.any()
