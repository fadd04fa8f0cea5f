"""Each rule's two examples, put to the real delegate."""

import pytest

from tests.targets.judging import confirmed, finding_codes, is_right, is_right_on
from unseam.ir.text import parse
from unseam.optimise.driver import apply_rewrites
from unseam.partition import Outcome
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import Context
from unseam.targets import TARGETS, Effect, all_rules

every_rule = pytest.mark.parametrize(
    "rule",
    [
        pytest.param(rule, id=code, marks=[pytest.mark.gpu] * (engine == "gpu"))
        for code, rule in all_rules().items()
        if rule.example.target in list(TARGETS) and (engine := TARGETS[rule.example.target].engine)
    ],
)


@every_rule
def test_the_accepted_example_is_taken_and_right(rule, litert):
    model, target = parse(rule.example.accepted), TARGETS[rule.example.target]
    plan = confirmed(model, target if rule.example.inputs else target.in_float32(), litert)
    assert finding_codes(plan) == ""
    assert plan.outcome is Outcome.WHOLE
    only_the_delegate_runs_it = any(op.type == "CUSTOM" for op in model.ops())
    assert only_the_delegate_runs_it or is_right(model, target, litert)


@every_rule
def test_the_refused_example_has_the_stated_effect(rule, litert):
    model, target = parse(rule.example.refused), TARGETS[rule.example.target]
    plan = confirmed(model, target, litert)
    assert rule.code in finding_codes(plan)
    if rule.effect in (Effect.BREAKS, Effect.FAILS):
        assert plan.outcome is Outcome.FAILS
    elif rule.effect is Effect.REFUSED:
        assert plan.outcome is not Outcome.WHOLE
    elif rule.code == "LOAD101":  # the build that it crashes is given a stand-in
        assert plan.outcome is Outcome.WHOLE
        assert is_right(model, target, litert)
    elif rule.example.inputs:
        assert not is_right_on(model, model, rule.example.inputs, "gpu16", litert)
        in_float32 = is_right_on(model, model, rule.example.inputs, "gpu", litert)
        assert in_float32 or not rule.only_in_float16
    else:
        assert rule.effect is Effect.HAZARD
        assert not is_right(model, target, litert)


@pytest.mark.gpu
@pytest.mark.parametrize("code", [code for code, r in all_rules().items() if r.example.inputs])
def test_a_fault_that_needs_data_is_absent_from_the_accepted_and_cured(code, litert):
    _, accepted, refused, inputs = all_rules()[code].example
    assert is_right_on(parse(accepted), parse(accepted), inputs, "gpu16", litert)
    if any(rewrite.names(code) for rewrite in all_rewrites()):
        original, target = parse(refused), TARGETS["gpu"]
        cured = apply_rewrites(original, all_rewrites(), Context([target], litert)).model
        assert finding_codes(confirmed(cured, target, litert)) == ""
        for engine in ("gpu", "gpu16"):
            assert is_right_on(original, cured, inputs, engine, litert)
