"""Each rule's two examples, put to the real delegate."""

import pytest

from tests.targets.judging import confirmed, finding_codes, is_right
from unseam.ir.text import parse
from unseam.partition import Outcome
from unseam.targets import TARGETS, Effect, all_rules

every_rule = pytest.mark.parametrize(
    "rule",
    [
        pytest.param(rule, id=code, marks=[pytest.mark.gpu] * (engine == "gpu"))
        for code, rule in all_rules().items()
        if rule.example.target in TARGETS and (engine := TARGETS[rule.example.target].engine)
    ],
)


@every_rule
def test_the_accepted_example_is_taken_and_right(rule, litert):
    model, target = parse(rule.example.accepted), TARGETS[rule.example.target]
    plan = confirmed(model, target, litert)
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
    else:
        # The delegates are run in float32, where a risk of overflow does no harm.
        assert is_right(model, target, litert) == (rule.effect is Effect.RISK)
