"""Each rewrite's own examples, fixed and then put to the real delegate."""

import pytest

from tests.rewrites.harness import (
    assert_predicted_whole,
    assert_right,
    assert_whole_and_right,
    fixed,
    target_of,
)
from unseam.ir.text import format_graph, parse
from unseam.optimise.extents import measure_extents
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import OPT_INS, Exactness
from unseam.targets import all_rules

EXAMPLES = [
    pytest.param(
        rewrite,
        example,
        id=f"{rewrite.name}-{number}",
        marks=[pytest.mark.gpu] * (example.target.split()[0] == "gpu"),
    )
    for rewrite in all_rewrites()
    for number, example in enumerate(rewrite.examples)
]


@pytest.mark.parametrize(("rewrite", "example"), EXAMPLES)
def test_example_becomes_whole_and_right(litert, rewrite, example):
    original, allow = parse(example.graph), [rewrite.opt_in] if rewrite.opt_in else []
    extents = measure_extents(original, litert, {}, {}) if rewrite.whole_model else {}
    result = fixed(litert, original, example.target, allow, extents=extents)
    assert rewrite in result.applied, (result.declined, format_graph(result.model.graphs[0]))
    same_function = rewrite.exactness is not Exactness.APPROXIMATE
    target = target_of(example.target)
    if target.engine:
        model, whole = result.model, example.whole
        assert_whole_and_right(litert, original, model, target.engine, same_function, whole)
    else:
        assert_predicted_whole(result.model, target, example.whole)
        assert_right(litert, original, result.model, "builtin", same_function)
    assert fixed(litert, result.model, example.target, allow).model is result.model


@pytest.mark.parametrize("rewrite", all_rewrites(), ids=lambda rewrite: rewrite.name)
def test_declaration_is_complete(rewrite):
    assert rewrite.summary
    assert rewrite.examples
    assert rewrite.opt_in in (None, *OPT_INS)
    assert (rewrite.opt_in == "approximate") == (rewrite.exactness is Exactness.APPROXIMATE)
    for prefix in rewrite.clears:
        assert any(code.startswith(prefix) for code in all_rules()), prefix
