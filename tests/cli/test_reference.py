import pytest

from tests.graphs import WHOLE, saved
from unseam import explain
from unseam.ir import opset
from unseam.report.pages_text import page_text
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import OPT_INS
from unseam.targets import all_rules


def test_a_rule_s_page_names_its_rewrites_and_examples(unseam):
    text = unseam("explain", "rank001").stdout
    assert text.startswith("RANK001: rank too high")
    assert "rank4-transpose" in text
    assert "Flagged on gpu:" in text


def test_everything_has_a_page():
    for name in [*all_rules(), *(r.name for r in all_rewrites()), *OPT_INS, *opset.BUILTINS]:
        assert page_text(explain(name)).count(name) >= 1


def test_the_flex_ops_that_have_a_builtin_form_are_listed():
    listed = [op for r in all_rewrites() for op in explain(r.name).facts["Ops"].split(", ")]
    assert "FlexErf" in listed


def test_a_target_s_page_has_its_own_ops_and_rules():
    facts = explain("Hexagon").facts
    assert "CONV_2D" in facts["Ops"] and "GELU" not in facts["Ops"]
    assert "ATTR601" in facts["Rules"] and "HAZ101" not in facts["Rules"]


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        ("check model.tflite -t cpu", "Did you mean xnnpack?"),
        ("verify model.tflite --on nnapi", "It is a target: `unseam check -t nnapi`"),
        ("check model.unseam", "an Unseam bundle"),
    ],
)
def test_a_new_user_s_mistake_is_named(unseam, tmp_path, mistake, hint):
    unseam("compile", saved(tmp_path, WHOLE), "-b", "xnnpack", "--no-rewrite", "--no-cache")
    assert hint in unseam(*mistake.split(), status=2).stderr


def test_the_index_lists_every_rule(unseam_json):
    assert unseam_json("explain")["facts"].keys() >= all_rules().keys()


def test_a_misspelt_code_gets_the_nearest(unseam):
    assert "Did you mean RANK001?" in unseam("explain", "RNK001", status=2).stderr


def test_targets_says_what_runs_here(unseam_json, litert):
    runs = {each["name"]: each["runs_here"] for each in unseam_json("targets")["targets"]}
    assert (runs["gpu"], runs["xnnpack"]) == (litert.gpu is not None, True)


@pytest.mark.gpu
def test_the_demo_goes_from_split_and_wrong_to_whole_and_right(unseam_json):
    result = unseam_json("demo")
    before = result["check"]["models"][0]["targets"]["gpu"]
    assert (before["outcome"], before["hazards"] > 0) == ("partial", True)
    on_gpu = result["fix"]["verification"]["measurements"][1]
    assert on_gpu["outcome"] == "whole"
    assert on_gpu["error"] < 1e-4
