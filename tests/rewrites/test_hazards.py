"""Every way that we know for a delegate to be wrong or to break has a cure, or a reason why not."""

import numpy as np
import pytest

from tests.rewrites.harness import (
    assert_answers_kept,
    assert_right,
    assert_whole_and_right,
    fixed,
    op_types,
    target_of,
)
from unseam.ir.text import parse
from unseam.partition import mirror
from unseam.targets import TARGETS, Effect, all_rules

INCURABLE = {
    "HAZ202": "an empty result cannot be stored or computed",
    "HAZ204": "an empty result cannot be stored or computed",
    "HAZ902": "the axes are computed at run time",
    "HAZ133": "the GPU has no other op that reads the bits of a float",
    "HAZ128": "the GPU has no int16 tensors, so the op can only stay on the CPU",
    "HAZ153": "an input or output would have to become several",
    "HAZ134": "with a computed exponent, every form takes a logarithm",
}
CPU_IS_WRONG = {"HAZ140"}  # so `test_gpu_edges` holds the cure to the right values
OPT_INS = {"HAZ154": ["io"]}
FAULTS = [
    pytest.param(rule, id=code, marks=[pytest.mark.gpu] * (rule.example.target.split()[0] == "gpu"))
    for code, rule in all_rules().items()
    if rule.effect is Effect.HAZARD and not rule.until and code not in {*INCURABLE, *CPU_IS_WRONG}
]


@pytest.mark.parametrize("rule", FAULTS)
def test_the_rule_s_own_example_is_cured(litert, rule):
    original, target = parse(rule.example.refused), rule.example.target
    model = fixed(litert, original, target, OPT_INS.get(rule.code, [])).model
    if engine := target_of(target).engine:
        assert_whole_and_right(litert, original, model, engine)
    else:
        assert not mirror(model, TARGETS[target]).hazards
        assert_right(litert, original, model, "builtin")


@pytest.mark.gpu
@pytest.mark.parametrize("use", ["MUL(x, RSQRT(s))", "DIV(s, 73728.0)", "DIV(x, s)", "LOG(s)"])
def test_a_rescaled_sum_fits_float16(litert, use):
    original = parse(f"x = f32[1, 96, 96, 8]; s = SUM(MUL(x, x), [1, 2, 3], keep_dims=True); {use}")
    assert litert.observe(fixed(litert, original, "gpu").model, "gpu").outcome == "whole"
    assert_answers_kept(litert, original, [np.full((1, 96, 96, 8), 2)], on=("gpu16",))


def test_a_sum_that_is_itself_the_result_is_left_alone(litert):
    result = fixed(litert, "SUM(MUL(f32[1, 8, 8, 8], 1000.0), [1, 2, 3])", "gpu")
    assert op_types(result.model) == ["MUL", "SUM"]
    assert "may not fit float16" in result.declined[result.model.graphs[0].ops[-1]]["rescale-sum"]
