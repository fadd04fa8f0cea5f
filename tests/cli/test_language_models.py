"""The commands on a tiny language model, judged by the real LiteRT-LM."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import unseam as api
from tests.graphs import WHOLE, saved
from tests.language import CAPACITY, RANK_5, chat_file, language_model, transcriber
from unseam.execute import litert_lm
from unseam.ir import DType, Quantization, Tensor
from unseam.tflite import to_bytes

LATE_FAULT = f"ADD(mask, MUL(RELU(SUB(place, 45.0)), {[0.0, 0.1] * (CAPACITY // 2)}))"
"""Wrong only in the last two places of the cache."""

CHAT = """
import sys, litert_lm
for path in sys.argv[1:]:
    engine = litert_lm.Engine(path, cache_dir=":nocache")
    greedy = litert_lm.SamplerConfig(top_k=1)
    session = engine.create_session(apply_prompt_template=False, sampler_config=greedy)
    session.run_prefill(["Hello there"])
    print(session.run_decode().texts[0])
"""


def written(name, **variant):
    Path(name).write_bytes(chat_file(**variant))
    return name


def test_a_fixed_file_gives_the_same_text_in_an_app(unseam_json):
    flags = ["-t", "gpu,xnnpack", "--verify", "cpu", "--prompt", "Hello there"]
    result = unseam_json("fix", written("a.litertlm", seen=RANK_5, int8=True), *flags)
    assert result["targets"]["gpu"]["after"]["outcome"] == "whole"
    verification = result["verification"]
    assert {each["inputs"] for each in verification["measurements"]} == {"generated"}
    stock, client = verification["generation"]
    assert (stock["runtime"], client["runtime"], stock["length"]) == (
        "LiteRT",
        "LiteRT-LM",
        CAPACITY,
    )
    command = [sys.executable, "-c", CHAT, "a.litertlm", "a.fixed.litertlm"]
    before, after = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert before == after and client["continuations"][0]["expected"] == f"{before}<end>"


def test_both_runtimes_find_the_same_first_divergence(unseam):
    result = api.verify(chat_file(), chat_file(seen=RANK_5), outputs_only=True, reproducer=False)
    client, stock = result.generation
    assert not (client.passed or stock.passed) and stock.divergence > 0.1
    for ours, theirs in zip(stock.continuations, client.continuations, strict=False):
        assert ours.first_divergence == theirs.first_divergence is not None
        assert ours.margin == pytest.approx(theirs.margin, abs=1e-3)
    assert client.continuations[0].actual in result.to_html().replace("&#39;", "'")


def test_a_fault_at_the_end_of_the_cache_is_found():
    models = (to_bytes(language_model(mask=mask)) for mask in ("mask", LATE_FAULT))
    result = api.verify(*models, outputs_only=True, prompts="1 2 3")
    (found,) = result.generation
    assert not found.passed and found.continuations[0].first_divergence is None
    (worst,) = (each for each in result.signatures[1].outputs if each.error)
    assert worst.worst_sample == f"position {CAPACITY - 1}"


def test_a_quantised_form_is_allowed_its_rounding():
    original, quantised = language_model(), language_model()
    for op in (op for op in quantised.ops() if op.type == "FULLY_CONNECTED"):
        scales = Quantization.affine([1 / 127] * op.weights.shape[0], axis=0)
        weights = Tensor.constant(np.round(op.weights.value * 127), DType.INT8, scales)
        op.graph.rewire(op, op.inputs_with(weights=weights), op.outputs)
    (found,) = api.verify(to_bytes(original), to_bytes(quantised), outputs_only=True).generation
    assert found.passed and found.error > 1e-3


def test_an_encoder_and_its_decoder_run_together():
    models = (to_bytes(transcriber(beta)) for beta in (1.0, 2.0))
    result = api.verify(*models, outputs_only=True)
    assert [each.inputs for each in result.signatures] == ["drawn", "generated"]
    assert not result.generation[0].passed


def test_norms_that_overflow_fail_without_a_gpu(unseam):
    shown = unseam("verify", written("a.litertlm"), written("b.litertlm", fused=False), status=1)
    assert "100.0% of" in shown.stdout and "MUL overflows" in shown.stdout


@pytest.mark.gpu
def test_norms_that_overflow_fail_on_the_gpu():
    files = chat_file(), chat_file(fused=False)
    client, stock = api.verify(*files, on="gpu", outputs_only=True).generation
    assert (client.runtime, client.precision, client.passed) == ("LiteRT-LM", "float16", False)
    assert client.continuations[0].actual == "<end>" and not stock.passed


@pytest.mark.gpu
def test_litert_lm_is_the_judge_on_the_gpu(unseam_json):
    result = unseam_json("fix", written("a.litertlm", seen=RANK_5))
    on_gpu = result["verification"]["generation"][-1]
    assert (on_gpu["runtime"], on_gpu["engine"], on_gpu["agreement"]) == ("LiteRT-LM", "gpu", 1)
    checked = unseam_json("check", "a.litertlm", "a.fixed.litertlm", "-t", "gpu", "--live")
    live = [model["targets"]["gpu"]["live"] for model in checked["models"]]
    assert [(each["outcome"], each["disagreements"]) for each in live] == [
        ("fails", []),
        ("whole", []),
    ]


@pytest.mark.gpu
def test_a_text_that_float16_spoils_by_rounding_alone_is_refused(tmp_path):
    path = written(tmp_path / "a.litertlm", offset=30_000.0)
    result = api.fix(path)
    assert not result.verification.passed and "force float32" in result.next_step
    assert api.fix(path, precision="float32").verification.passed


@pytest.mark.gpu
def test_a_layer_that_only_another_build_cannot_load_is_a_risk(tmp_path):
    weights = f"const(i8[32, 32]({[0.004] * 32}, axis=0))"
    rows = f"FULLY_CONNECTED(TILE(seen, [1, 9, 1]), {weights}, None)"
    path = written(tmp_path / "a.litertlm", seen=f"RESHAPE(MEAN({rows}, [0]), [1, 1, 32])")
    report = api.check(path, "gpu", live=True).models[0].targets["gpu"]
    assert report.outcome == report.live.outcome == "whole"
    assert {r.code: r.effect for r in report.reasons}["RANK105"] == "risk"
    assert api.verify(path, on="gpu", precision="float32").generation[0].passed
    assert "rank4-matmul" in {each.rewrite for each in api.fix(path, verify="cpu").changes}


@pytest.mark.gpu
def test_weights_with_one_scale_are_wrong_in_litert_lm_until_they_are_fixed(tmp_path):
    layer = "FULLY_CONNECTED(seen, const(i8[32, 32](0.004)), None, keep_num_dims=True)"
    path = written(tmp_path / "a.litertlm", seen=layer)
    assert "HAZ161" in {r.code for r in api.check(path, "gpu").models[0].targets["gpu"].reasons}
    (fixed,) = api.fix(path, verify="none").outputs
    for each, is_right in ((path, False), (fixed, True)):
        result = api.verify(each, on="gpu", outputs_only=True, reproducer=False)
        by_client = [one.passed for one in result.generation if one.runtime == "LiteRT-LM"]
        assert by_client and all(by_client) == is_right


def test_without_the_extra_the_report_says_so(monkeypatch):
    monkeypatch.setattr(litert_lm, "is_installed", lambda: False)
    result = api.verify(chat_file(), outputs_only=True)
    assert result.passed and any("not installed" in line for line in result.not_checked)


def test_bad_prompts_are_refused(unseam, tmp_path):
    Path("bare.tflite").write_bytes(to_bytes(language_model()))
    for model, prompt, cause in [
        (saved(tmp_path, WHOLE), "Hello", "this is not one"),
        ("bare.tflite", "Hello", "give token numbers below 72"),
        ("bare.tflite", "", "empty"),
        (written("a.litertlm"), "a" * 60, "has 61 tokens"),
    ]:
        assert cause in unseam("fix", model, "--prompt", prompt, status=2).stderr


def test_a_language_model_keeps_the_signatures_that_its_runtime_calls(unseam):
    shown = unseam("fix", written("a.litertlm"), "--signature", "prefill_8", status=2)
    assert "LiteRT-LM needs" in shown.stderr


@pytest.mark.parametrize("runtime", ["LiteRT-LM", "LiteRT"])
def test_bench_counts_tokens(runtime):
    model = chat_file() if runtime == "LiteRT-LM" else to_bytes(language_model())
    result = api.bench([model, model], runs=5, min_seconds=0, warmup_seconds=0)
    assert [(each.runtime, each.rounds >= 5) for each in result.generation] == [(runtime, True)] * 2
    assert all(each.first_token_ms > 0 < each.tokens_per_second for each in result.generation)
    assert result.comparisons[-1].candidate.startswith("decoding of <bytes 2>")
