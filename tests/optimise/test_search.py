"""What is kept, judged by the whole model."""

from pathlib import Path

import unseam
from tests.graphs import WRONG_ON_GPU, saved
from unseam.ir.text import parse
from unseam.optimise import growth, search
from unseam.optimise.request import Request
from unseam.targets import TARGETS

CONV = "CONV_2D({}, const(f32[32, 3, 3, 32]), const(f32[32]))"
UNMOVABLE = "ATAN2(CAST({0}, out_data_type=f64), CAST({0}, out_data_type=f64))"


def fix(tmp_path, text, **arguments):
    return unseam.fix(saved(tmp_path, text), "gpu", verify="none", **arguments)


def test_an_op_that_would_be_stranded_anyway_is_left_alone(tmp_path):
    text = f"""
        x = f32[1, 32, 32, 32]
        for_gpu = {"TANH(ABS(" * 6}{CONV.format("x")}{"))" * 6}
        barrier = CAST({UNMOVABLE.format("for_gpu")}, out_data_type=f32)
        SCATTER_ND(i32[32, 1], RESHAPE(barrier, [32, 1024]), [40, 1024])
    """
    result = fix(tmp_path, text, skip="share-duplicates")
    assert "scatter-as-gather" not in [change.rewrite for change in result.changes]
    (left,) = (r for r in result.targets["gpu"].left if r.ops[0].type == "SCATTER_ND")
    assert "not to pay" in left.rewrites["scatter-as-gather"]


def test_a_cure_for_float16_is_kept_in_a_model_that_stays_split(tmp_path):
    text = f"""
        x = {CONV.format("f32[1, 32, 32, 32]")}
        y = MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [3], keep_dims=True), 1e-6)))
        {UNMOVABLE.format("y")}
    """
    assert "rescale-norm" in [change.rewrite for change in fix(tmp_path, text).changes]


def test_growth_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(growth, "FILE_ALLOWANCE", 0)
    text = "ADD(f32[1, 64, 64, 8], BROADCAST_TO(const(f32[8]), [1, 64, 64, 8]))"
    only = "fold-constants"
    assert fix(tmp_path, text, only=only, max_growth=1e4).changed
    assert not fix(tmp_path, text, only=only, max_growth=2).changed


def test_a_hazard_beside_a_seam_is_cured(tmp_path):
    text = f"""
        y = ADD(f32[1, 4, 4, 8], f32[1, 4, 4, 8])
        return SUM(y, [1, 2, 3], keep_dims=True), {UNMOVABLE.format("y")}
    """
    target = fix(tmp_path, text).targets["gpu"]
    assert (target.before.hazards, target.after.hazards) == (1, 0)


def test_a_long_chain_of_constants_folds_though_it_fans_out(tmp_path):
    chain = "TANH(ABS(" * 5 + "c" + "))" * 5
    text = f"c = EXP(const(f32[1, 4])); ADD(ADD(f32[1, 4], {chain}), {chain.replace('ABS', 'NEG')})"
    result = fix(tmp_path, text, only="fold-constants")
    assert (result.targets["gpu"].after.outcome, result.targets["gpu"].after.total_ops) == (
        "whole",
        2,
    )


def test_a_patch_that_reads_one_constant_twice_is_proved(tmp_path):
    text = """
        w, c = DEQUANTIZE(const(f16[1, 3, 3, 8])), DEQUANTIZE(const(f16[8]))
        ADD(DEPTHWISE_CONV_2D(f32[1, 5, 5, 8], w, c), c)
    """
    result = unseam.fix(saved(tmp_path, text), "gpu", verify="cpu")
    assert (result.verification.backed_out, result.changed) == ([], True)


def test_a_patch_under_io_is_proved_on_the_inputs_that_io_allows(tmp_path):
    text = "CAST(MUL(i64[1, 8], const(i64[()], 9)), out_data_type=f32)"
    result = unseam.fix(saved(tmp_path, text), "gpu", allow="io", verify="cpu")
    assert (result.verification.backed_out, result.targets["gpu"].after.outcome) == ([], "whole")


SCATTER = f"""
    rows = RESHAPE({CONV.format("f32[1, 16, 16, 32]")}, [256, 32])
    TANH(SCATTER_ND(i32[256, 1], rows, [300, 32]))
"""


def test_a_model_stays_split_where_whole_is_surely_slower(tmp_path):
    split = fix(tmp_path, SCATTER)
    assert (split.changed, split.targets["gpu"].after.outcome) == (False, "partial")
    assert "--require-whole makes it whole" in split.next_step
    whole = fix(tmp_path, SCATTER, gates=unseam.Gates(require_whole=True))
    assert whole.targets["gpu"].after.outcome == "whole"
    assert [each.on for each in whole.speed if each.after_ms > 2 * each.before_ms] == ["gpu", "cpu"]


def test_avoiding_the_accelerator_altogether_does_not_count_as_faster(tmp_path):
    result = fix(tmp_path, "LOG_SOFTMAX(f32[1, 8])")
    assert (result.targets["gpu"].before.outcome, result.targets["gpu"].after.outcome) == (
        "none",
        "whole",
    )


def test_out_of_time_a_sound_model_is_written_as_it_was(tmp_path):
    path = saved(tmp_path, "LOG_SOFTMAX(f32[1, 8])")
    result = unseam.fix(path, time_limit=1e-9, verify="cpu")
    assert Path(result.outputs[0]).read_bytes() == path.read_bytes()
    assert "longer --time-limit" in result.next_step
    result = unseam.fix(path, time_limit=600, verify="cpu")
    assert result.changed and "--time-limit" not in result.next_step


def test_out_of_time_a_model_with_a_known_fault_is_not_written(tmp_path):
    result = unseam.fix(saved(tmp_path, WRONG_ON_GPU), time_limit=1e-9, verify="cpu")
    assert (result.verification.passed, result.outputs) == (False, [])
    assert "longer --time-limit" in result.next_step


def test_a_fault_is_cured_even_after_the_time_for_searching(litert):
    model = parse(f"LOG_SOFTMAX({WRONG_ON_GPU})")
    best = search.Search(model, Request([TARGETS["gpu"]], until=0), litert).best()
    assert best.counts and "log-softmax-as-arithmetic" not in best.counts
    assert not best.merit.hazards


def test_like_patches_are_checked_once_and_unlike_ones_each(litert):
    scaled = (parse(f"MUL(MUL(f32[1, 8], {gain}), 2.0)") for gain in (4.0, 4.0, 8.0))
    found = [search.Search(each, Request([TARGETS["gpu"]]), litert).best() for each in scaled]
    first, same, other = (each.rewritten.patches[0].fingerprint for each in found)
    assert first == same != other


def test_the_growth_that_is_advised_is_enough(tmp_path, monkeypatch):
    monkeypatch.setattr(growth, "FILE_ALLOWANCE", 0)
    text = """
        x = ADD(f32[256, 256], DEQUANTIZE(const(i4[256, 256](0.01))))
        MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [1], keep_dims=True), 1e-6)))
    """
    result = fix(tmp_path, text)
    assert "unpack-weights" not in {change.rewrite for change in result.changes}
    gain, _, factor = result.next_step.rpartition(", fix it again with --max-growth ")
    assert gain == "to make it whole on gpu"
    followed = fix(tmp_path, text, max_growth=float(factor.rstrip(".")))
    assert followed.targets["gpu"].after.outcome == "whole"
    assert {"unpack-weights", "rescale-norm"} <= {change.rewrite for change in followed.changes}


def test_a_patch_with_an_empty_constant_is_checked(tmp_path):
    path = saved(tmp_path, "MEAN(MEAN(SQUARE(f32[1, 96, 96, 6]), [1, 2, 3]), [0])")
    assert unseam.fix(path, "gpu-classic").verification.patches_checked


def test_a_target_that_refuses_a_norm_does_not_keep_it_unsafe_for_another(tmp_path):
    text = "x = f32[1, 4, 4, 16]; MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [3], keep_dims=True), 1e-6)))"
    result = unseam.fix(saved(tmp_path, text), "gpu,coreml", verify="none")
    assert (result.targets["gpu"].after.outcome, result.targets["gpu"].left) == ("whole", [])
