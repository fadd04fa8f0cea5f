"""The Ethos-U targets, and the rewrites for them, put to Vela."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import unseam
from conformance import vendors
from tests import corpus
from tests.graphs import saved
from tests.rewrites.harness import fixed
from tests.targets.judging import finding_codes
from tests.tools import PYTHONS
from unseam.execute.vendors import ask_tool, ask_tool_about
from unseam.ir.text import parse
from unseam.partition import Outcome, mirror
from unseam.report.check_text import check_text
from unseam.report.fix_text import fix_text
from unseam.rewrites import all_rewrites
from unseam.targets import TARGETS, Effect, all_rules
from unseam.tflite import read_model, write_model

CHIPS = ["ethos-u55", "ethos-u85"]
RULES = [rule for rule in all_rules().values() if rule.example.target in CHIPS]
every_chip = pytest.mark.parametrize("chip", CHIPS)


def judged(models, chip, folder):
    paths = [folder / f"{number}.tflite" for number in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        write_model(model, path)
    return ask_tool_about("vela", paths, chip, PYTHONS["vela"])


def effect(verdict):
    return "fails" if verdict.failure else "refused" if verdict.left else "taken"


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)
def test_a_rule_tells_its_examples_apart(rule):
    target = TARGETS[rule.example.target]
    assert finding_codes(mirror(parse(rule.example.accepted), target)) == ""
    assert rule.code in finding_codes(mirror(parse(rule.example.refused), target))


@pytest.mark.vela
@every_chip
def test_vela_does_to_each_example_what_its_rule_says(chip, tmp_path):
    texts, expected = [], {}
    for rule in (rule for rule in RULES if rule.example.target == chip):
        texts += [rule.example.accepted, rule.example.refused]
        expected[rule.code, "accepted"] = "taken"
        expected[rule.code, "refused"] = "refused" if rule.effect is Effect.REFUSED else "fails"
    verdicts = judged(list(map(parse, texts)), chip, tmp_path)
    assert dict(zip(expected, map(effect, verdicts), strict=True)) == expected


@pytest.mark.vela
@every_chip
def test_vela_takes_what_each_rewrite_makes_of_its_examples(chip, litert, tmp_path):
    texts = [e.graph for rewrite in all_rewrites() for e in rewrite.examples if e.target == chip]
    before = judged(list(map(parse, texts)), chip, tmp_path)
    after = judged([fixed(litert, text, chip).model for text in texts], chip, tmp_path)
    assert "taken" not in map(effect, before)
    assert [text for text, v in zip(texts, after, strict=True) if effect(v) != "taken"] == []


@pytest.mark.vela
def test_velas_placement_is_tied_to_ops_whatever_their_names(tmp_path):
    model = parse(
        """
        x = RELU(RESHAPE(QUANTIZE(SIN(f32[1, 8]), out=i8[1, 8](0.1)), [2, 4]))
        TANH(RESHAPE(GATHER(x, i32[3], axis=1), [6]))
        """
    )
    for tensor in model.graphs[0].tensors():
        tensor.name = "same"
    (verdict,) = judged([model], "ethos-u55", tmp_path)
    assert (verdict.left, verdict.partitions) == ({0, 1, 4}, 2)
    assert "Float32" in verdict.reasons[1]


@pytest.mark.vela
def test_a_crash_of_vela_costs_only_that_model(tmp_path):
    texts = ["MEAN(i8[4, 4](0.1), i32[1], out=i8[4](0.1))", "RELU(i8[4](0.1))"]
    verdicts = judged(list(map(parse, texts)), "ethos-u55", tmp_path)
    assert list(map(effect, verdicts)) == ["fails", "taken"]


@pytest.mark.parametrize(
    "python", ["no-such-python", sys.executable][: 1 if find_spec("ethosu") else 2]
)
def test_without_vela_the_verdict_says_how_to_get_it(python, tmp_path):
    write_model(parse("RELU(i8[4](0.1))"), tmp_path / "model.tflite")
    verdict = ask_tool("vela", tmp_path / "model.tflite", "ethos-u55", Path(python))
    assert "extra `vela`" in verdict.unavailable


@pytest.mark.parametrize("op", ["L2_NORMALIZATION({})", "MAXIMUM({}, i8[1, 64](0.3))"])
def test_no_detour_through_float_is_kept(litert, op):
    model = parse(op.format("i8[1, 64](0.1)"))
    assert mirror(model, TARGETS["ethos-u55"]).outcome is Outcome.NONE
    result = fixed(litert, model, "ethos-u55").model
    assert not any(tensor.dtype.is_float for tensor in result.graphs[0].tensors())


@pytest.mark.vela
@pytest.mark.corpus
@every_chip
def test_after_fix_vela_takes_the_int8_models_whole_but_for_movenet(chip, tmp_path):
    paths = [path for path in corpus.models() if path.stem.endswith("_int8")]
    outputs = [tmp_path / path.name for path in paths]
    for path, output in zip(paths, outputs, strict=True):
        assert unseam.fix(path, chip, output).verification.passed
    before, after = (
        ask_tool_about("vela", each, chip, PYTHONS["vela"]) for each in (paths, outputs)
    )
    assert not any(verdict.failure for verdict in before + after)
    # MoveNet's decoder has indexes and floats, and making them int8 would move its answers.
    assert [p.stem for p, v in zip(paths, after, strict=True) if v.left] == ["movenet_int8"]
    assert all(len(new.left) <= len(old.left) for old, new in zip(before, after, strict=True))
    plans = [mirror(read_model(path), TARGETS[chip]) for path in paths + outputs]
    assert all(
        vendors.Trial("", "", *pair).agrees for pair in zip(plans, before + after, strict=True)
    )


@pytest.mark.vela
def test_vela_s_own_figures_before_and_after(tmp_path):
    path = saved(
        tmp_path, "MEAN(ADD(i8[2, 4, 4, 8](0.1), i8[2, 4, 4, 8](0.1)), [3], keep_dims=True)"
    )
    result = unseam.fix(path, "ethos-u55", tool_python=PYTHONS["vela"])
    before, after = (
        result.targets["ethos-u55"].cost_before,
        result.targets["ethos-u55"].cost_after,
    )
    assert (before.cpu_ops, after.cpu_ops) == (1, 0)
    assert after.cycles > before.cycles > 0
    assert after.sram_bytes >= 2 * 256
    assert f"after   {after.cycles:,} cycles" in fix_text(result)
    checked = unseam.check(path, "ethos-u55", live=True, tool_python=PYTHONS["vela"])
    live = checked.models[0].targets["ethos-u55"].live
    assert (live.cost, live.cost_after_fix) == (before, after)
    assert "without 1 op on the CPU" in check_text(checked)
