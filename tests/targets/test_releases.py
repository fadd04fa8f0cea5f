"""Targets that name a release of the runtime, and the runtime that a fixed file needs."""

from contextlib import ExitStack
from functools import cache

import pytest

import unseam
from tests.graphs import saved
from tests.rewrites.harness import assert_whole_and_right
from tests.targets.judging import confirmed, finding_codes, is_right
from tests.tools import PYTHONS
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.ir.runtime_versions import runtime_needed
from unseam.ir.text import parse
from unseam.optimise.driver import apply_rewrites
from unseam.optimise.request import Request
from unseam.optimise.search import WORTH_OTHER_ANSWERS, Search
from unseam.partition import mirror
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import Context
from unseam.targets import all_rules, get_target
from unseam.targets.releases import release_named
from unseam.tflite import read_model


def test_litert_comes_after_tensorflow_lite():
    names = ["2.14", "2.14.1", "2.20", "2.1", "2.1.4", "2.1.6", "2.4"]
    assert sorted(set(names), key=release_named) == names


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gpu@2.14", "TensorFlow Lite 2.14 does not have gpu"),
        ("xnnpack@2.9", "the release '2.9' is not known"),
        ("xnnpack@", "is not known"),
        ("ethos-u55@2.1", "does not depend on a release"),
        ("cpu@2.1", "there is no target"),
    ],
)
def test_a_release_that_cannot_be_meant(name, message):
    with pytest.raises(UnseamError, match=message):
        get_target(name)


def test_a_report_names_the_release(tmp_path):
    (report,) = unseam.check(saved(tmp_path, "RELU(f32[4])"), "gpu@2.1,XNNPACK@2.14").models
    named = {name: (each.upstream, each.outcome) for name, each in report.targets.items()}
    assert named == {
        "gpu@2.1": ("LiteRT 2.1", "whole"),
        "xnnpack@2.14": ("TensorFlow Lite 2.14", "whole"),
    }
    assert report.targets["gpu@2.1"].estimate.device == "pixel-4"


@pytest.mark.parametrize(
    ("release", "codes"), [("2.16", "VER002 VER201"), ("2.17", "VER201"), ("2.1", "")]
)
def test_an_op_is_too_new_only_before_its_release(release, codes):
    model = parse("FULLY_CONNECTED(f32[1, 4], const(i8[2, 4]([0.1, 0.2], axis=0)), const(f32[2]))")
    assert finding_codes(mirror(model, get_target(f"xnnpack@{release}"))) == codes


@pytest.fixture(scope="module")
def old():
    """A runner for each engine, started when it is first needed."""
    with ExitStack() as stack:
        yield cache(lambda engine: stack.enter_context(LiteRT(runner=PYTHONS[RUNNERS[engine]])))


RUNNERS = {"gpu": "old_gpu", "xnnpack": "old_runtime"}


def marks(engine):
    return [getattr(pytest.mark, RUNNERS[engine]), *[pytest.mark.gpu] * (engine == "gpu")]


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(rule, id=code, marks=marks(rule.example.target.partition("@")[0]))
        for code, rule in all_rules().items()
        if rule.example.target.partition("@")[0] in RUNNERS and "@" in rule.example.target
    ],
)
def test_a_rule_of_an_old_release_holds_there_and_not_now(rule, old, litert):
    target = get_target(rule.example.target).in_float32()
    then, now = old(target.engine), get_target(target.engine).in_float32()
    accepted, refused = parse(rule.example.accepted), parse(rule.example.refused)
    assert finding_codes(confirmed(accepted, target, then)) == ""
    assert is_right(accepted, target, then)
    assert confirmed(refused, target, then).struck(rule.effect)
    assert rule.code not in finding_codes(confirmed(refused, now, litert))
    if rule.effect.needs_delegation:
        assert (is_right(refused, target, then), is_right(refused, now, litert)) == (False, True)
        cured = apply_rewrites(refused, all_rewrites(), Context([target], litert)).model
        assert_whole_and_right(then, refused, cured, target.engine)


@pytest.mark.old_runtime
def test_a_runner_stands_for_its_release(tmp_path):
    path, runner = saved(tmp_path, "ADD(i8[4](0.1), i8[4](0.1))"), PYTHONS["old_runtime"]
    report = unseam.check(path, "xnnpack", live=True, runner=runner).models[0].targets["xnnpack"]
    assert (report.upstream, report.outcome) == ("TensorFlow Lite 2.14", "none")
    assert report.live.disagreements == ()


def fixed(folder, graph, targets):
    result = unseam.fix(saved(folder, graph), targets, verify="none")
    return runtime_needed(read_model(folder / result.outputs[0])), " ".join(result.notes)


# One GELU would be faster, but that came with 2.9.
OLD = """
x = f32[1, 4, 4, 8]
inner = MUL(ADD(x, MUL(POW(x, 3.0), 0.044715)), 0.7978846)
MUL(MUL(x, 0.5), ADD(TANH(inner), 1.0))
"""


def test_speed_is_no_reason_to_need_a_newer_runtime(tmp_path):
    needed, notes = fixed(tmp_path, OLD, "xnnpack")
    assert needed <= runtime_needed(parse(OLD))
    assert "these were left out" in notes


@pytest.mark.parametrize(
    ("targets", "why"),
    [("xnnpack@2.4", "LiteRT 2.4 has that"), ("xnnpack,gpu", "gpu needs that anyway")],
)
def test_a_target_that_is_newer_anyway_allows_it(tmp_path, targets, why):
    needed, notes = fixed(tmp_path, OLD, targets)
    assert needed == (2, 9, 0)
    assert f"up from 1.14. {why}" in notes


def test_a_model_that_would_not_load_may_need_more_and_says_so(tmp_path):
    graph = "CUSTOM(f32[2, 4], f32[2, 4], code='FlexAtan2', out=f32[2, 4])"
    needed, notes = fixed(tmp_path, graph, "xnnpack")
    assert needed == (2, 10, 0)
    assert "For ATAN2, the file needs TensorFlow Lite 2.10. Check that" in notes


def test_no_estimate_for_untimed_kernels_moves_a_quantised_model_s_answers(litert):
    model = parse(
        "CONV_2D(i8[1, 48, 48, 8](0.01), const(i8[48, 1, 1, 8](0.001)),"
        " const(i32[48](0.00001)), out=i8[1, 48, 48, 48](0.02))"
    )
    search = Search(model, Request([get_target("xnnpack@2.14")]), litert)
    estimated = search.unchanged.merit.milliseconds / search.attempt().merit.milliseconds
    assert estimated > WORTH_OTHER_ANSWERS
    assert search.best().model is model


@pytest.mark.parametrize(("target", "holds"), [("xnnpack@2.14", False), ("xnnpack@2.18", True)])
def test_a_hazard_holds_only_since_its_kernel_came(target, holds):
    model = parse(all_rules()["HAZ207"].example.refused)
    assert ("HAZ207" in finding_codes(mirror(model, get_target(target)))) == holds
