"""Verification can fail: rewrites that are wrong on purpose are caught and backed out."""

import pytest

import unseam
from tests.graphs import saved
from unseam.rewrites import all_rewrites
from unseam.rewrites.lowering.normalisation import log_softmax_as_arithmetic
from unseam.rewrites.rewrite import REGISTRY, Exactness, model_rewrite, rewrite
from unseam.tflite import read_model

REFUSED = "LOG_SOFTMAX(TANH(f32[1, 8]))"


@pytest.fixture(autouse=True)
def _own_registry():
    all_rewrites()
    before = dict(REGISTRY)
    yield
    REGISTRY.clear()
    REGISTRY.update(before)


def declare(on, function, exactness=Exactness.ROUNDING, **traits):
    function.__doc__ = "A mistake."
    rewrite("mistake", exactness, on=on, examples=[], order=21, **traits)(function)


def applied(result):
    return [change.rewrite for change in result.changes]


def fix(tmp_path, text, **arguments):
    return unseam.fix(saved(tmp_path, text), "gpu", **{"verify": "cpu"} | arguments)


def test_a_wrong_patch_is_backed_out_and_the_right_rewrite_takes_over(tmp_path):
    declare("LOG_SOFTMAX", lambda op, b, _: b.op("SOFTMAX", op.inputs[0]), clears="OP")
    assert "mistake" in applied(fix(tmp_path, REFUSED, verify="none"))
    result = fix(tmp_path, REFUSED)
    assert "mistake" not in applied(result)
    assert result.verification.backed_out[0].startswith(
        "mistake at 1 op: on LOG_SOFTMAX, it is off"
    )
    assert result.verification.passed
    assert result.targets["gpu"].after.outcome == "whole"


@pytest.mark.parametrize(
    ("exactness", "factor", "tolerance", "kept"),
    [
        (Exactness.ROUNDING, 1.00001, None, True),
        (Exactness.EXACT, 1.00001, None, False),
        (Exactness.ROUNDING, 1.001, None, False),
        (Exactness.ROUNDING, 1.001, 0.01, True),
    ],
)
def test_each_grade_has_its_limit(tmp_path, exactness, factor, tolerance, kept):
    def scaled(op, b, context):
        return b.op("MUL", log_softmax_as_arithmetic.function(op, b, context), factor)

    declare("LOG_SOFTMAX", scaled, exactness, clears="OP")
    assert ("mistake" in applied(fix(tmp_path, REFUSED, tolerance=tolerance))) == kept


@pytest.mark.parametrize(("steps", "kept"), [(1, True), (2, False)])
def test_a_quantised_patch_is_held_to_one_step(tmp_path, steps, kept):
    def shifted(op, b, _):
        x = op.inputs[0]
        return b.op("ADD", x, b.constant_like(x, 0.1 * steps))

    declare("MAXIMUM", shifted, clears="OP")
    result = fix(tmp_path, "x = i8[1, 64](0.1); MAXIMUM(x, x)", skip="distinct-operands")
    assert ("mistake" in applied(result)) == kept


def test_a_wrong_change_to_the_whole_model_is_caught_end_to_end(tmp_path):
    @model_rewrite("mistake", Exactness.EXACT, clears="OP", examples=[])
    def swap_function(model, context):
        """A mistake."""
        wrong = [op for op in model.ops() if op.type == "TANH"]
        for op in wrong:
            op.type = "ABS"
        return ["swapped"] * len(wrong)

    result = fix(tmp_path, REFUSED)
    assert result.verification.backed_out[0].startswith("mistake: with it, the fixed model")
    assert "TANH" in [op.type for op in read_model(tmp_path / "model.fixed.tflite").ops()]
    assert result.targets["gpu"].after.outcome == "whole"


def test_a_rewrite_that_raises_is_dropped_and_named(tmp_path):
    declare("LOG_SOFTMAX", lambda op, b, _: op.options["missing"], clears="OP")
    result = fix(tmp_path, REFUSED)
    assert result.verification.backed_out == [
        "mistake: it has a bug that this model brings out (KeyError: 'missing')"
    ]
    assert result.targets["gpu"].after.outcome == "whole"


def test_a_crash_in_litert_is_a_result(tmp_path):
    result = fix(
        tmp_path, "ADD(ADD_N(f32[4], f32[4], f32[4]), CAST(ADD(i8[4], i8[4]), out_data_type=f32))"
    )
    assert any("LiteRT crashed" in line for line in result.verification.not_checked)


def test_rounding_is_judged_before_the_op_that_picks_a_winner(tmp_path):
    def nudged(op, b, context):
        y = log_softmax_as_arithmetic.function(op, b, context)
        return b.op("MUL", y, [1.0] * 7 + [1 - 5e-5])

    declare("LOG_SOFTMAX", nudged, clears="OP")
    result = fix(tmp_path, "ARG_MAX(LOG_SOFTMAX(ROUND(TANH(f32[4, 8]))), [1], output_type=i32)")
    assert "mistake" in applied(result)
    assert result.verification.measurements[0].judged_before == "ARG_MAX"


def test_what_follows_a_winner_is_judged_given_the_same_winner(tmp_path):
    @model_rewrite("mistake", Exactness.EXACT, clears="OP", examples=[])
    def swap_function(model, context):
        """A mistake."""
        wrong = [op for op in model.ops() if op.type == "SQRT"]
        for op in wrong:
            op.type = "ABS"
        return ["swapped"] * len(wrong)

    winner = "ARG_MAX(LOG_SOFTMAX(ROUND(TANH(f32[4, 8]))), [1], output_type=i32)"
    result = fix(tmp_path, f"SQRT(CAST({winner}, out_data_type=f32))")
    assert result.verification.backed_out[0].startswith("mistake: with it, the fixed model")


def test_random_numbers_hide_no_mistake(tmp_path):
    noisy = "ADD(MUL(f32[1, 8], {}), RANDOM_STANDARD_NORMAL([1, 8], out=f32[1, 8]))"
    first, same, other = (
        saved(tmp_path, noisy.format(factor), f"{n}.tflite")
        for n, factor in enumerate((2.0, 2.0, 2.02))
    )
    result = unseam.verify(first, same, precision="float32")
    assert result.passed and result.signatures[0].repeatable is False
    assert not unseam.verify(first, other, precision="float32", reproducer=False).passed


@pytest.mark.gpu
def test_rounding_inside_a_loop_is_allowed_for(tmp_path):
    text = """
def more(n=i32[()], h=f32[1, 64]):
    return LESS(n, 3)
def step(n=i32[()], h=f32[1, 64]):
    return ADD(n, 1), TANH(FULLY_CONNECTED(h, const(i8[64, 64](0.002)), None))
n, h = WHILE(0, f32[1, 64], cond_subgraph_index=more, body_subgraph_index=step,
    out=[i32[()], f32[1, 64]])
return h
"""
    result = unseam.fix(saved(tmp_path, text), "gpu", gates=unseam.Gates(require_whole=True))
    assert result.verification.passed and not result.verification.backed_out
    assert result.targets["gpu"].after.outcome == "whole"
