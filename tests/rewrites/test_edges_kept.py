"""Clamps, poles, untaken branches and wrapped integers mean the same after a rewrite."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, context, fixed, forced, op_types
from unseam.ir import DType
from unseam.ir.text import parse
from unseam.optimise.driver import apply_rewrites
from unseam.optimise.patch import Patch, propose
from unseam.rewrites import all_rewrites
from unseam.rewrites.approximate.arctangent import atan2_as_polynomial
from unseam.rewrites.control.branches import branches_as_select
from unseam.rewrites.control.unroll_loops import unroll_loops
from unseam.rewrites.narrowing.widen import compute_in_int32
from unseam.rewrites.quantisation.scale_per_channel import scale_after_widening
from unseam.rewrites.rewrite import Exactness, NotApplicable

LOOP = """
def cond(i=i32[()], x={0}):
    return LESS(i, {2})
def body(i=i32[()], x={0}):
    return ADD(i, 1), {1}
i, y = WHILE(0, {3}, cond_subgraph_index=cond, body_subgraph_index=body, out=[i32[()], {0}])
return y
"""
CHOICE = """
def chosen(x=f32[4], n={1}):
    return {0}
def other(x=f32[4], n={1}):
    return NEG(x)
IF(bool[1], f32[4], {2}, then_subgraph_index=chosen, else_subgraph_index=other, out=f32[4])
"""


def rewritten(litert, text, target, allow=()):
    return apply_rewrites(parse(text), all_rewrites(), context(litert, target, allow)).model


def replacement(litert, rewrite, text, target):
    op = parse(text).graphs[0].ops[-1]
    return Patch.record(rewrite, op, *propose(rewrite, op, context(litert, target))).models()[1]


def test_a_clamp_stays_however_little_it_cuts(litert):
    text = "SQRT(DEQUANTIZE(QUANTIZE(SUB(RELU6(f32[64]), 0.01), out=i8[64](0.03, -128))))"
    (answer,) = assert_answers_kept(litert, text, [np.zeros(64)], "xnnpack")
    assert not answer.any()


def test_rounding_stays_where_it_keeps_a_root_defined(litert):
    text = "SQRT(DEQUANTIZE(QUANTIZE(TANH(f32[64]), out=i8[64](0.01))))"
    (answer,) = assert_answers_kept(litert, text, [np.full(64, -1e-6)], "xnnpack")
    assert not answer.any()


def test_a_conversion_that_changes_nothing_goes_ahead_of_a_step(litert):
    text = "FLOOR(DEQUANTIZE(QUANTIZE(DEQUANTIZE(i8[64](0.1, 3)), out=i8[64](0.1, 3))))"
    assert op_types(fixed(litert, text, "xnnpack").model) == ["DEQUANTIZE", "FLOOR"]


def test_scales_that_float16_cannot_hold_are_not_stored_as_floats(litert):
    text = "DEQUANTIZE(const(i8[2, 64]([1e-6, 3e-6], axis=0)))"
    forced(litert, scale_after_widening, text, "qualcomm")
    factors = replacement(litert, scale_after_widening, text, "qualcomm").graphs[0].ops[-1]
    assert factors.inputs[1].value.min() > 0.1


def test_an_unsigned_byte_is_shifted_by_seven_at_most(litert):
    model = replacement(litert, compute_in_int32, "RIGHT_SHIFT(u8[3], u8[3])", "gpu")
    sample = [np.full(3, 200, np.uint8), np.array([1, 7, 9], np.uint8)]
    assert litert.run(model, [sample], "builtin").outputs[0][0].tolist() == [100, 1, 1]


def test_a_loop_variable_is_not_taken_for_a_modest_input(litert):
    wide = "MUL(CAST(x, out_data_type=i64), const(i64[()], 1000))"
    step = f"CAST(FLOOR_MOD({wide}, const(i64[()], 2000000011)), out_data_type=i32)"
    text = LOOP.format("i32[4]", step, 5000, "i32[4]")
    (answer,) = assert_answers_kept(litert, text, [[1, 2, 3, 4]], allow=["io"])
    assert answer[0] == pow(1000, 5000, 2000000011)


def test_a_float64_input_keeps_its_digits_ahead_of_a_step(litert):
    model = rewritten(litert, "CAST(FLOOR(f64[1, 4]), out_data_type=i32)", "gpu", ["io"])
    assert model.graphs[0].inputs[0].dtype is DType.FLOAT64


@pytest.mark.parametrize(
    ("body", "kind", "argument"),
    [
        ("FLOOR_DIV(x, n)", "f32[4]", "f32[4]"),
        ("GATHER(x, n)", "i32[4]", "[-1, 0, 1, 2]"),
        ("SPARSE_TO_DENSE(n, [4], 1.0, 0.0, out=f32[4])", "i32[2]", "i32[2]"),
    ],
)
def test_a_branch_that_can_fail_is_not_run_unasked(litert, body, kind, argument):
    with pytest.raises(NotApplicable, match="not safe"):
        forced(litert, branches_as_select, CHOICE.format(body, kind, argument))


def test_a_look_up_that_is_proved_safe_is_run(litert):
    body = "GATHER(x, MINIMUM(MAXIMUM(n, 0), 3))"
    forced(litert, branches_as_select, CHOICE.format(body, "i32[4]", "i32[4]"))


@pytest.mark.gpu
def test_an_untaken_branch_may_give_nan(litert):
    text = CHOICE.format("DIV(LOG(x), SQRT(n))", "f32[4]", "f32[4]")
    assert litert.observe(rewritten(litert, text, "gpu"), "gpu").outcome == "whole"
    inputs = [[False], [-1, 0, 1, 2], [0, 0, -1, 0]]
    (answer,) = assert_answers_kept(litert, text, inputs, on=("xnnpack", "gpu", "gpu16"))
    assert answer.tolist() == [1, 0, -1, -2]


NOISY = "CONCATENATION(SLICE(x, [4], [4]), RANDOM_UNIFORM([4], seed={}, out=f32[4]), axis=0)"


def test_a_seeded_generator_is_not_copied(litert):
    with pytest.raises(NotApplicable, match="random"):
        forced(litert, unroll_loops, LOOP.format("f32[8]", NOISY.format(7), 2, "f32[8]"))


def test_frozen_noise_differs_between_iterations(litert):
    text = LOOP.format("f32[8]", NOISY.format(0), 2, "f32[8]")
    model = rewritten(litert, text, "gpu", ["approximate"])
    (answer,) = litert.run(model, [[np.zeros(8, np.float32)]], "builtin").outputs[0]
    assert "RANDOM_UNIFORM" not in op_types(model)
    assert len(set(answer.tolist())) == 8


def test_dropping_state_is_graded_for_the_first_call_only():
    grades = {rewrite.exactness for rewrite in all_rewrites() if rewrite.opt_in == "stateless"}
    assert grades == {Exactness.FIRST_CALL}


def test_a_quotient_keeps_its_exact_one_ahead_of_a_logarithm(litert):
    text = "LOG(ADD(SUB(1.0, DIV(f32[1, 256], 41.0)), 1e-8))"
    (answer,) = assert_answers_kept(litert, text, [np.full((1, 256), 41)], "xnnpack")
    np.testing.assert_allclose(answer, np.log(1e-8), 1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("first, rest", [(0, 0), (0.01, 0), (1, 1), (20, 20)])
@pytest.mark.parametrize(
    "use",
    [
        "LOG(ADD(s, 1e-3))",
        "MUL(x, RSQRT(ADD(s, 1e-3)))",
        "DIV(x, MAXIMUM(s, 1e-3))",
        "MUL(s, 0.01)",
    ],
)
def test_a_long_sum_is_right_in_float16_when_large_and_when_small(litert, use, first, rest):
    text = f"x = f32[1, 96, 96, 8]; s = SUM(ABS(x), [1, 2, 3], keep_dims=True); {use}"
    x = np.full((1, 96, 96, 8), rest, np.float32)
    x.flat[0] = first
    assert litert.observe(rewritten(litert, text, "gpu"), "gpu").outcome == "whole"
    assert_answers_kept(litert, text, [x], on=("gpu", "gpu16"))


@pytest.mark.gpu
def test_the_polynomial_angle_holds_in_float16(litert):
    model = replacement(litert, atan2_as_polynomial, "ATAN2(f32[1, 49], f32[1, 49])", "qualcomm")
    sizes = np.array([0, 1e-3, -1e-3, 1, -1, 6e4, -6e4], np.float32)
    y, x = (grid.reshape(1, 49) for grid in np.meshgrid(sizes, sizes))
    run = litert.run(model, [[y, x]], "gpu16")
    assert run.observation.outcome == "whole"
    np.testing.assert_allclose(run.outputs[0][0], np.arctan2(y, x), atol=0.01)
