"""`fix` cures what the real delegate gets wrong, keeps the rest on the CPU, or else fails."""

import numpy as np
import pytest
from click.testing import CliRunner

import unseam
from tests import graphs
from tests.graphs import saved
from unseam.cli import main
from unseam.compare.inputs import draw_inputs
from unseam.ir.text import parse
from unseam.ir.undelegated import keep_on_cpu
from unseam.optimise import verifier
from unseam.targets import TARGETS, Effect
from unseam.targets.rule import RULES
from unseam.tflite import read_model

PADDED = "PAD(f32[4, 6, 8], [[0, 0], [0, 2], [0, 0]])"
SIGN = "x = TANH(f32[1, 16]); DIV(x, ADD(ABS(x), 1e-11))"
CHAIN = "".join(f"x = TANH(MUL(x, {n}.5))\n" for n in range(4))


@pytest.fixture
def unaware(monkeypatch):
    """As if no rule knew of any wrong answer or crash."""
    gpu, known = TARGETS["gpu"], type(TARGETS["gpu"]).checks_for
    silent = (Effect.HAZARD, Effect.RISK, Effect.BREAKS)

    def checks_for(target, op_type):
        found = known(target, op_type)
        return [c for c in found if target is not gpu or c.rule.effect not in silent]

    monkeypatch.setattr(type(gpu), "checks_for", checks_for)


def answers(litert, path, engine, sample):
    run = litert.run(read_model(path), [sample], engine)
    assert not run.failure
    return run.outputs[0]


def assert_right_on(litert, engine, path, result, sample=None):
    sample = sample or draw_inputs(read_model(path).graphs[0], 99)
    fixed = type(path)(result.outputs[0])
    sides = answers(litert, path, "builtin", sample), answers(litert, fixed, engine, sample)
    for want, got in zip(*sides, strict=True):
        np.testing.assert_allclose(got, want, atol=2e-2 if engine == "gpu16" else 1e-4)


@pytest.mark.gpu
def test_an_unknown_fault_is_cured_by_another_form(unaware, litert, tmp_path):
    path = saved(tmp_path, f"x = {PADDED}\n{CHAIN}")
    result = unseam.fix(path)
    (healed,) = result.verification.healed
    assert (healed.ops, healed.fault, healed.rewrite) == (["PAD"], "wrong", "rank4-per-axis")
    assert litert.observe(read_model(tmp_path / "model.fixed.tflite"), "gpu").outcome == "whole"
    assert_right_on(litert, "gpu", path, result)
    assert not unseam.verify(result.reproducer, on="gpu", reproducer=False).passed


@pytest.mark.gpu
def test_the_same_fault_in_many_layers_is_cured_at_once(unaware, litert, tmp_path, monkeypatch):
    monkeypatch.setattr(verifier, "_HEALING_ROUNDS", 1)
    path = saved(
        tmp_path, "x = f32[4, 2, 8]\n" + "x = TANH(PAD(x, [[0, 0], [0, 1], [0, 0]]))\n" * 6
    )
    result = unseam.fix(path)
    assert len(result.verification.healed) == 6
    assert_right_on(litert, "gpu", path, result)


@pytest.mark.gpu
def test_what_no_form_cures_stays_on_the_cpu(unaware, litert, tmp_path):
    path = saved(tmp_path, f"x = f32[4, 6, 8]\n{CHAIN}PAD(x, [[0, 0], [0, 2], [0, 0]])")
    result = unseam.fix(path, only="fold-constants", gates=unseam.Gates(require_whole=True))
    assert [(each.ops, each.rewrite) for each in result.verification.healed] == [(["PAD"], None)]
    (split,) = litert.observe(read_model(tmp_path / "model.fixed.tflite"), "gpu").splits
    assert (split.on_gpu, split.on_cpu) == (8, 1)
    assert_right_on(litert, "gpu", path, result)
    assert result.verification.passed and not result.gates.passed
    assert not unseam.fix(result.outputs[0], output=tmp_path / "again.tflite").changed


@pytest.mark.gpu
def test_a_known_fault_with_no_cure_stays_on_the_cpu_with_no_driver(litert, tmp_path):
    path = saved(tmp_path, graphs.WRONG_ON_GPU)
    result = unseam.fix(path, only="fold-constants", verify="none")
    assert result.verification.healed[0].fault.startswith("HAZ")
    assert result.targets["gpu"].after.hazards == 0
    assert_right_on(litert, "gpu", path, result)


@pytest.mark.gpu
def test_a_guard_that_float16_loses_is_kept(unaware, litert, tmp_path):
    path = saved(tmp_path, SIGN)
    result = unseam.fix(path)
    assert {each.fault for each in result.verification.healed} == {"float16"}
    assert_right_on(litert, "gpu16", path, result, [np.arange(-8, 8, dtype=np.float32)[None]])
    assert not unseam.fix(path, precision="float32").changed


@pytest.mark.gpu
def test_a_crash_is_healed(unaware, litert, tmp_path):
    path = saved(tmp_path, "x = TRANSPOSE(TANH(f32[3, 4]), [-1, 0])\nNEG(x)")
    assert litert.observe(read_model(path), "gpu").outcome == "fails"
    result = unseam.fix(path)
    assert result.verification.healed[0].fault == "crashes"
    assert_right_on(litert, "gpu", path, result)


@pytest.mark.gpu
def test_a_result_that_stays_wrong_is_kept_apart(unaware, tmp_path, monkeypatch):
    monkeypatch.setattr(verifier, "_HEALING_ROUNDS", 0)
    path, out = saved(tmp_path, PADDED), tmp_path / "out.tflite"
    earlier = tmp_path / "out.rejected.tflite"
    for file in (out, earlier):
        file.write_bytes(b"earlier")
    done = CliRunner().invoke(main, ["fix", str(path), "-o", str(out)], catch_exceptions=False)
    assert done.exit_code == 1
    assert "the GPU against the CPU is off by" in done.output and "Next:" in done.output
    assert out.read_bytes() == earlier.read_bytes() == b"earlier"
    assert read_model(tmp_path / "out.rejected.2.tflite").graphs[0].op_count == 1


@pytest.mark.gpu
def test_a_model_that_does_not_load_fails_and_the_next_step_works(tmp_path):
    weights = "const(f32[4, 4]), const(f32[4, 4]), const(f32[4])"
    path = saved(tmp_path, f"RNN(f32[1, 4], {weights}, var(f32[1, 4]), out=f32[1, 4])")
    result = unseam.fix(path)
    assert (result.verification.passed, result.outputs) == (False, [])
    assert result.next_step.endswith("--allow explicit-state.")
    assert [hint.allow for hint in result.opt_ins] == [["explicit-state"]]
    assert unseam.fix(path, allow="explicit-state").verification.passed


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        (
            "a, b = SPLIT(1, f32[1, 8, 6, 4], num_splits=2); ADD(a, b)",
            [(1, 12, 6, 4), (1, 6, 8, 4)],
        ),
        ("a, b, c, d = SPLIT(0, f32[4], num_splits=4); return SUB(d, 3.0)", [(12,)]),
        (
            "x = RELU6(f32[2, 7, 5]); MUL(x, RSQRT(SUM(SQUARE(x), [1, 2], keep_dims=True)))",
            [(2, 7, 6)],
        ),
        ("LOG_SOFTMAX(f32[2, 6, 8])", [(2, 8, 6), (4, 6, 8), (1, 12, 8)]),
        (
            "MIRROR_PAD(f32[1, 8, 6, 4], [[0, 0], [1, 1], [1, 1], [0, 0]])",
            [(1, 6, 8, 4), (1, 9, 6, 4)],
        ),
    ],
)
@pytest.mark.parametrize("target", ["gpu", "gpu-classic", "coreml", "nnapi", "xnnpack"])
def test_a_resized_input_is_right_or_refused(litert, tmp_path, text, sizes, target):
    path = saved(tmp_path, text)
    once = unseam.fix(path, target, verify="cpu")
    twice = unseam.fix(once.outputs[0], target, tmp_path / "again.tflite", verify="cpu")
    assert not twice.changed
    for size in sizes:
        sample = [np.random.default_rng(0).normal(size=size).astype(np.float32)]
        (want,) = litert.run(parse(text), [sample], "builtin").outputs[0]
        run = litert.run(read_model(tmp_path / "model.fixed.tflite"), [sample], "xnnpack")
        if run.failure:
            assert any("could be resized" in note for note in once.notes)
        else:
            np.testing.assert_allclose(run.outputs[0][0], want, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    [
        "CAST(EQUAL(COS(f32[2, 10, 5, 1]), 1.0), out=f32[2, 10, 5, 1])",
        "REVERSE_V2(DEQUANTIZE(QUANTIZE(f32[1, 6, 4], out=u8[1, 6, 4](0.333, 121))), [0])",
        "y = LOGISTIC(RSQRT(RELU(f32[1, 8]))); RELU(MUL(y, LOG(MAXIMUM(y, 1e-7))))",
        "TANH(SLICE(f32[-1, 10, 16], [0, 0, 0], [2, -1, -1], out=f32[2, 10, 16]))",
        "PAD(f32[1, -1, 4, 4], [[0, 0], [2, 1], [0, 0], [0, 0]], out=f32[1, -1, 4, 4])",
        "TANH(ADD(ABS(CAST(MUL(i32[1, 8], 1000), out=f32[1, 8])), 20.0))",
    ],
    ids=[
        "a near tie",
        "a quantised zero",
        "a NaN of XNNPACK's",
        "a size that is too short",
        "a placeholder for a size",
        "an overflow that does no harm",
    ],
)
def test_what_is_right_is_neither_healed_nor_backed_out(tmp_path, text):
    checks = unseam.fix(saved(tmp_path, text), "gpu").verification
    assert checks.passed and not checks.healed and not checks.backed_out


@pytest.mark.parametrize("stored", ["i4[64, 64](0.01)", "i8[64, 64](0.01)", "f16[64, 64]"])
def test_weights_that_are_kept_on_the_cpu_last_from_call_to_call(litert, stored):
    text = f"""
        w = DEQUANTIZE(const({stored}))
        TANH(FULLY_CONNECTED(TANH(FULLY_CONNECTED(f32[8, 64], w, None)), w, None))
    """
    original, kept = parse(text), parse(text)
    keep_on_cpu(kept, kept.graphs[0].ops[0])
    assert [op.type for op in kept.graphs[0].ops] == ["IF", "TANH", "IF", "TANH"]
    samples = [draw_inputs(original.graphs[0], seed) for seed in range(4)]
    expected, actual = (litert.run(each, samples, "xnnpack").outputs for each in (original, kept))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.gpu
def test_a_fault_that_no_piece_shows_alone_is_found_by_elimination(unaware, litert, tmp_path):
    text = "a, b = SPLIT(1, i8[1, 2, 4, 4](0.1), num_splits=2); return a, TANH(f32[1, 8])"
    result = unseam.fix(saved(tmp_path, text), skip=["split-as-slices"])
    assert result.verification.passed
    assert [(each.ops, each.rewrite) for each in result.verification.healed] == [(["SPLIT"], None)]


def test_sparse_weights_go_to_the_cpu_with_their_reader(litert):
    original, kept = (parse(RULES["HAZ107"].example.refused) for _ in range(2))
    keep_on_cpu(kept, kept.graphs[0].ops[0])
    assert "DENSIFY" in [op.type for op in original.graphs[0].ops]
    assert "DENSIFY" not in [op.type for op in kept.graphs[0].ops]
    samples = [draw_inputs(original.graphs[0], seed) for seed in range(4)]
    expected, actual = (litert.run(each, samples, "xnnpack").outputs for each in (original, kept))
    assert len(actual) == len(samples)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
