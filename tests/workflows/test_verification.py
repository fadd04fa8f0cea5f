"""Verification can fail: rewrites that are wrong on purpose are caught and backed out."""

import pytest

import unseam
from tests import graphs
from tests.graphs import saved
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import REGISTRY, Exactness, model_rewrite, require, rewrite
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
    def scaled(op, b, _):
        return b.op("MUL", b.op("LOG", b.op("SOFTMAX", op.inputs[0])), factor)

    declare("LOG_SOFTMAX", scaled, exactness, clears="OP")
    assert ("mistake" in applied(fix(tmp_path, REFUSED, tolerance=tolerance))) == kept


@pytest.mark.parametrize(("steps", "kept"), [(1, True), (2, False)])
def test_a_quantised_patch_is_held_to_one_step(tmp_path, steps, kept):
    def shifted(op, b, _):
        x = op.inputs[0]
        return b.op("ADD", x, b.constant_like(x, 0.1 * steps))

    declare("MAXIMUM", shifted, clears="OP")
    text = "x = i8[1, 64](0.1); MAXIMUM(x, x)"
    assert ("mistake" in applied(fix(tmp_path, text))) == kept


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


@pytest.mark.gpu
def test_a_rewrite_that_is_wrong_only_on_the_gpu_is_backed_out(tmp_path, monkeypatch):
    def through_a_hazard(op, b, _):
        require(op.inputs[0].producer is None, "once is enough")
        padded = b.pad(op.inputs[0], [(0, 0), (1, 0), (0, 0)])
        return b.op("LOG", b.op("SOFTMAX", b.narrow(padded, 1, 1, 6)))

    # As if we did not know that the GPU gets PAD wrong at rank 3.
    gpu = unseam.targets.TARGETS["gpu"]
    unaware = [check for check in gpu.checks_for("PAD") if check.rule.code != "HAZ104"]
    monkeypatch.setitem(gpu._by_type, "PAD", unaware)
    declare("LOG_SOFTMAX", through_a_hazard, clears="OP")
    text = "LOG_SOFTMAX(f32[4, 6, 8])"
    assert "mistake" in applied(fix(tmp_path, text))
    result = fix(tmp_path, text, verify="all")
    assert result.verification.backed_out[0].startswith("mistake: with it, the GPU against the CPU")
    assert all(each.passed for each in result.verification.measurements)


@pytest.mark.gpu
def test_a_fault_that_is_left_is_reported(tmp_path):
    result = fix(tmp_path, graphs.WRONG_ON_GPU, verify="all", only="fold-constants")
    assert result.warnings[0].startswith("Like the original, this model is not right")
    assert result.outputs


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
    def nudged(op, b, _):
        return b.op("ADD", b.op("LOG", b.op("SOFTMAX", op.inputs[0])), [0.0] * 7 + [1e-5])

    declare("LOG_SOFTMAX", nudged, clears="OP")
    result = fix(
        tmp_path, "ARG_MAX(LOG_SOFTMAX(FLOOR(MUL(ABS(f32[4, 8]), 0.5))), [1], output_type=i32)"
    )
    assert "mistake" in applied(result)
    assert result.verification.measurements[0].judged_before == "ARG_MAX"
