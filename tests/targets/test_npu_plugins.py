"""The Qualcomm and Intel targets, by themselves and against the real compiler plugins."""

import os
import sys

import pytest

from conformance.cases import GENERATORS, generate
from conformance.vendors import Trial, agreement
from tests.corpus import CORPUS
from tests.packages import declare
from tests.rewrites.harness import assert_right, fixed
from tests.targets.judging import finding_codes
from tests.tools import PYTHONS
from unseam.execute.vendors import ask_tool_about, plugins
from unseam.ir.text import parse
from unseam.partition import Outcome, mirror
from unseam.predict.live import tool_disagreements
from unseam.rewrites import all_rewrites
from unseam.targets import TARGETS, Effect, all_rules
from unseam.tflite import read_model, write_model

NAMES = ("qualcomm", "intel-npu")
RULES = [rule for rule in all_rules().values() if rule.example.target in NAMES]
each_plugin = pytest.mark.parametrize(
    "name", [pytest.param(n, marks=getattr(pytest.mark, TARGETS[n].tool)) for n in NAMES]
)

# A refused op on another branch: a delegate would step over it, and the NPU compiler does not.
INTERLEAVED = """
    first = TANH(f32[1, 8])
    bits = BITWISE_XOR(i32[4], i32[4])
    return LOGISTIC(first), bits
"""
COMPOSITES = """
    def good(x=f32[1, 4]):
        return TANH(EXP(x))
    def bad(x=f32[1, 4]):
        return ATAN2(x, x)
    a = STABLEHLO_COMPOSITE(f32[1, 4], name="a", decomposition_subgraph_index=good, out=f32[1, 4])
    b = STABLEHLO_COMPOSITE(a, name="b", decomposition_subgraph_index=bad, out=f32[1, 4])
    STABLEHLO_COMPOSITE(b, name="a", decomposition_subgraph_index=good, out=f32[1, 4])
"""


def verdicts(name, models, folder, python=None):
    paths = [folder / f"{number}.tflite" for number in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        write_model(model, path)
    tool = TARGETS[name].tool
    return ask_tool_about(tool, paths, name, python or PYTHONS[tool])


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)
def test_a_rule_finds_only_its_refused_example(rule):
    target = TARGETS[rule.example.target]
    assert finding_codes(mirror(parse(rule.example.accepted), target)) == ""
    plan = mirror(parse(rule.example.refused), target)
    assert rule.code in finding_codes(plan)
    assert (plan.outcome is Outcome.WHOLE) == (rule.effect is Effect.HAZARD)


@pytest.mark.parametrize("name", NAMES)
def test_a_partition_ends_at_every_refused_op_until_the_ops_are_grouped(name, litert):
    model = parse(INTERLEAVED)
    assert len(mirror(model, TARGETS["xnnpack"]).first.partitions) == 1
    assert len(mirror(model, TARGETS[name]).first.partitions) == 2
    assert len(mirror(fixed(litert, model, name).model, TARGETS[name]).first.partitions) == 1


def test_floor_division_is_right_at_the_ends_of_int32(litert):
    ends = [-(2**31), -(2**31) + 1, -7, -1, 0, 7, 2**31 - 1]
    original = parse(f"FLOOR_DIV(SELECT_V2(bool[6, 7], {ends}, i32[6, 7]), {[[3], [-3]] * 3})")
    result = fixed(litert, original, "qualcomm").model
    assert "FLOOR_DIV" not in [op.type for op in result.ops()]
    assert_right(litert, original, result, "builtin", True)


@each_plugin
def test_the_plugin_agrees_on_every_example(name, tmp_path):
    examples = [rule.example for rule in RULES if rule.example.target == name]
    texts = [INTERLEAVED, COMPOSITES, *(text for e in examples for text in (e.accepted, e.refused))]
    models = [parse(text) for text in texts]
    for text, model, verdict in zip(texts, models, verdicts(name, models, tmp_path), strict=True):
        assert list(tool_disagreements(mirror(model, TARGETS[name]), verdict)) == [], text


@each_plugin
def test_the_plugin_agrees_on_generated_graphs(name, tmp_path):
    models = [generate(op_type, 7_000_000).model() for op_type in GENERATORS]
    pairs = zip(models, verdicts(name, models, tmp_path), strict=True)
    assert agreement([Trial("", "", mirror(m, TARGETS[name]), v) for m, v in pairs]) >= 0.98


@each_plugin
def test_the_plugin_takes_what_the_rewrites_build(name, litert, tmp_path):
    examples = [e for rewrite in all_rewrites() for e in rewrite.examples if e.target == name]
    models = [fixed(litert, parse(example.graph), name).model for example in examples]
    for example, verdict in zip(examples, verdicts(name, models, tmp_path), strict=True):
        assert (verdict.partitions, not verdict.left) == (1, example.whole), example.graph


@pytest.mark.qualcomm
def test_a_refusal_comes_with_the_words_of_qnn(tmp_path):
    (verdict,) = verdicts("qualcomm", [parse("GATHER(TANH(f32[4, 2]), i64[3])")], tmp_path)
    assert verdict.left == {1}
    assert "datatypes" in verdict.reasons[1]


@pytest.mark.corpus
@pytest.mark.qualcomm
@pytest.mark.parametrize("stem", ["kws_hybrid", "movenet_int8"])
def test_a_split_model_becomes_one_qualcomm_partition(stem, litert, tmp_path):
    original = read_model(CORPUS / "models" / f"{stem}.tflite")
    models = [original, fixed(litert, original, "qualcomm").model]
    before, after = verdicts("qualcomm", models, tmp_path)
    assert before.partitions > 1
    assert (after.partitions, after.left) == (1, frozenset())


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_interpreter_is_unavailable(name, tmp_path):
    (verdict,) = verdicts(name, [parse(INTERLEAVED)], tmp_path, tmp_path / "python")
    assert "does not run as a Python" in verdict.unavailable
    assert "--tool-python" in verdict.unavailable


@pytest.mark.skipif(os.name == "nt", reason="the stand-in tool is a shell script")
@pytest.mark.parametrize(
    ("script", "field", "words"),
    [
        ("kill -SEGV $$", "failure", "crashed (SIGSEGV)"),
        ("exec sleep 60", "failure", "no answer in 0.5 s"),
        ("echo 'ERROR: [a.cc:1] No good.' >&2; exit 1", "failure", "No good."),
        ("exit 0", "failure", "wrote no model"),
        ("echo 'Could not load shared library a: b.so' >&2; exit 1", "unavailable", "b.so"),
    ],
)
def test_a_tool_that_goes_wrong_is_reported(script, field, words, tmp_path, monkeypatch):
    for package in ("ai_edge_litert", "openvino"):
        declare(tmp_path, package)
    (tmp_path / "ai_edge_litert/vendors/intel_openvino/compiler").mkdir(parents=True)
    tool = tmp_path / "ai_edge_litert/tools/apply_plugin_main"
    tool.parent.mkdir()
    tool.write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(plugins, "TIME_LIMIT", 0.5 if "sleep" in script else 60)
    (verdict,) = verdicts("intel-npu", [parse(INTERLEAVED)], tmp_path, sys.executable)
    assert words in getattr(verdict, field)
