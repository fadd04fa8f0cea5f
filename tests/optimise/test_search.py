"""What is kept, judged by the whole model."""

import unseam
from tests.graphs import saved
from unseam.optimise import search

CONV = "CONV_2D({}, const(f32[32, 3, 3, 32]), const(f32[32]))"
UNMOVABLE = "ATAN2(CAST({0}, out_data_type=f64), CAST({0}, out_data_type=f64))"


def fix(tmp_path, text, **arguments):
    return unseam.fix(saved(tmp_path, text), "gpu", verify="none", **arguments)


def test_an_op_that_would_be_stranded_anyway_is_left_alone(tmp_path):
    text = f"""
        x = f32[1, 32, 32, 32]
        for_gpu = {"TANH(ABS(" * 6}{CONV.format("x")}{"))" * 6}
        barrier = CAST({UNMOVABLE.format("for_gpu")}, out_data_type=f32)
        LOG_SOFTMAX(barrier)
    """
    result = fix(tmp_path, text, skip="share-duplicates")
    assert "log-softmax-as-arithmetic" not in [change.rewrite for change in result.changes]
    (left,) = (r for r in result.targets["gpu"].left if r.ops[0].type == "LOG_SOFTMAX")
    assert "does not gain" in left.rewrites["log-softmax-as-arithmetic"]


def test_a_cure_for_float16_is_kept_in_a_model_that_stays_split(tmp_path):
    text = f"""
        x = {CONV.format("f32[1, 32, 32, 32]")}
        y = MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [3], keep_dims=True), 1e-6)))
        {UNMOVABLE.format("y")}
    """
    assert "rescale-norm" in [change.rewrite for change in fix(tmp_path, text).changes]


def test_growth_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "GROWTH_ALLOWANCE", 0)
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
        SUB(DEPTHWISE_CONV_2D(f32[1, 5, 5, 8], w, c), c)
    """
    result = unseam.fix(saved(tmp_path, text), "gpu", verify="cpu")
    assert (result.verification.backed_out, result.changed) == ([], True)


def test_a_patch_under_io_is_proved_on_the_inputs_that_io_allows(tmp_path):
    text = "CAST(MUL(i64[1, 8], const(i64[()], 9)), out_data_type=f32)"
    result = unseam.fix(saved(tmp_path, text), "gpu", allow="io", verify="cpu")
    assert (result.verification.backed_out, result.targets["gpu"].after.outcome) == ([], "whole")
