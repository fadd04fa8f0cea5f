"""Each piece of advice, when followed, gives what it said."""

from dataclasses import fields

import pytest

import unseam
from tests import corpus
from tests.graphs import WRONG_ON_GPU, saved
from unseam.optimise import fixable
from unseam.partition.summary import Summary
from unseam.targets import TARGETS
from unseam.tflite import read_model

SMALL = [
    "LOG_SOFTMAX(f32[1, 8])",
    f"TANH({WRONG_ON_GPU})",
    "CAST(MUL(i64[1, 8], const(i64[()], 9)), out_data_type=f32)",
    "TANH(GATHER_ND(f32[4, 3, 2, 2, 8], i32[5, 2], out=f32[5, 2, 2, 8]))",
    "w = const(f32[4, 4]); RNN(f32[1, 4], w, w, const(f32[4]), var(f32[1, 4]), out=f32[1, 4])",
    "TANH(SCATTER_ND(i32[256, 1], TANH(f32[256, 32]), [300, 32]))",
    "x = i8[1, 4, 4, 8](0.01); SQUARED_DIFFERENCE(ADD(x, x), x)",
]


def follow_advice(path, target, folder, verify="none"):
    """Returns how many pieces of advice there were."""
    report = unseam.check(path, target).models[0].targets[target]
    assert "LOAD001" not in {reason.code for reason in report.reasons}
    if not report.reasons:
        return 0
    output = folder / "fixed.tflite"
    result = unseam.fix(path, target, output, verify=verify)
    assert result.targets[target].after == report.reach
    promised = [op for op in report.ops if any(finding.fixable for finding in op.findings)]
    if promised:
        assert result.outputs
        after = unseam.check(output, target).models[0].targets[target]
        assert Summary(**{f.name: getattr(after, f.name) for f in fields(Summary)}) == report.reach
        kept = {reason.code for reason in report.reasons if not reason.fixable}
        gone = {reason.code for reason in report.reasons if reason.fixable} - kept
        if not kept:
            assert after.outcome == "whole" or report.hazards
            assert not gone & {reason.code for reason in after.reasons}
    for hint in result.opt_ins:
        followed = unseam.fix(path, target, output, allow=hint.allow, verify=verify)
        assert followed.targets[target].after == hint.reaches[target]
    if is_offered := "--require-whole" in result.next_step:
        gates = unseam.Gates(require_whole=True)
        assert unseam.fix(path, target, output, verify=verify, gates=gates).gates.passed
    return bool(promised) + len(result.opt_ins) + is_offered


def test_on_small_models_and_every_target(tmp_path):
    paths = (saved(tmp_path, text) for text in SMALL)
    followed = [follow_advice(path, target, tmp_path) for path in paths for target in TARGETS]
    assert sum(followed) >= len(TARGETS) / 2


@pytest.mark.corpus
@pytest.mark.parametrize("path", corpus.runnable(), ids=lambda path: path.stem)
def test_on_the_corpus(tmp_path, path, request):
    """Each model gets its own few of the targets; `--every-target` takes a quarter of an hour."""
    names = list(TARGETS)
    if not request.config.getoption("every_target"):
        names = [names[read_model(path).graphs[0].op_count % len(names)]]
    for target in names:
        follow_advice(path, target, tmp_path)


def test_a_rewrite_that_is_named_but_declines_is_not_promised(tmp_path):
    too_many = "TANH(SCATTER_ND(i32[4096, 1], TANH(f32[4096, 64]), [4096, 64]))"
    report = unseam.check(saved(tmp_path, too_many), "gpu").models[0].targets["gpu"]
    (reason,) = (each for each in report.reasons if each.code == "OP001")
    assert reason.fixable is False
    assert "scatter-as-gather" in reason.rewrites


def test_a_large_model_is_tried_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(fixable, "MOST_OPS_UNASKED", 0)
    path = saved(tmp_path, SMALL[0])
    (model,) = unseam.check(path, "gpu").models
    assert [reason.fixable for reason in model.targets["gpu"].reasons] == [None]
    assert any("--try-fixes" in note for note in model.notes)
    (model,) = unseam.check(path, "gpu", try_fixes=True).models
    assert [reason.fixable for reason in model.targets["gpu"].reasons] == [True]


def test_no_opt_in_is_advised_that_leaves_the_delegate_idle(tmp_path):
    path = saved(tmp_path, "CAST(ADD(CAST(i64[4], out=i32[4]), 1), out=i64[4])")
    assert unseam.fix(path, "xnnpack", verify="none").opt_ins == []


def test_a_time_at_placeholder_sizes_is_compared_with_nothing(tmp_path):
    path = saved(tmp_path, "x = f32[1, -1, 8]; y: f32[1, -1, 8] = TANH(x)")
    result = unseam.fix(path, allow="static-shapes", shapes={"x": [1, 4096, 8]}, verify="none")
    assert result.speed and all(s.after_ms and s.before_ms is None for s in result.speed)
