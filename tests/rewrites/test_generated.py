"""Each rewrite, forced on seeded graphs that vary type, rank, constness and options.

Its examples are also put ahead of ops that magnify an error, and run in float16.
"""

import os
from itertools import cycle, islice

import pytest

from conformance.cases import GENERATORS, Case, generate
from conformance.differential.inputs import at_declared_size
from conformance.differential.oracle import Oracle
from tests.rewrites.harness import assert_holds, assert_right, context, fixed
from unseam.ir import Builder, DType
from unseam.ir.text import parse
from unseam.optimise.driver import apply_rewrites
from unseam.optimise.patch import UNEXPECTED_OPERANDS, Patch, propose
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import OPT_INS, NotApplicable

CASES = int(os.environ.get("UNSEAM_CASES", "24"))
OP_REWRITES = [rewrite for rewrite in all_rewrites() if not rewrite.whole_model]
BY_DEFAULT = [rewrite for rewrite in all_rewrites() if not rewrite.opt_in]
LARGE = {
    "rescale-norm": "x=f32[3, 9999]; DIV(x, SQRT(ADD(SUM(SQUARE(x), [1], keep_dims=True), 1e-6)))",
    "log-softmax-as-arithmetic": "LOG_SOFTMAX(f32[2, 50000])",
    "l2-norm-as-arithmetic": "L2_NORMALIZATION(f32[2, 30001])",
    "integer-arg-extreme": "ARG_MAX(RELU6(f32[2, 50001]), 1, output_type=i32)",
    "one-hot-as-comparison": "ONE_HOT(i32[2, 3], 5000, 1.0, 0.0, axis=1)",
    "cumsum-by-doubling": "CUMSUM(i32[2, 5000], 1)",
    "gather-nd-flat": "GATHER_ND(f32[1, 300, 300, 2], i32[7, 3])",
    "reverse-as-gather": "REVERSE_V2(f32[1, 1, 2, 5001], [3])",
}


def graphs(rewrite):
    """The rewrite's examples with other weights, then generated graphs for its op types."""
    for example in rewrite.examples:
        yield example.target, parse(example.graph, seed=1), None
    op_types = [op_type for op_type in GENERATORS if rewrite.covers(op_type)]
    for seed, op_type in enumerate(islice(cycle(op_types), CASES)):
        case = generate(op_type, seed)
        yield rewrite.examples[0].target, case.model(), case


@pytest.mark.parametrize("rewrite", OP_REWRITES, ids=lambda rewrite: rewrite.name)
def test_patches_hold_on_litert(litert, rewrite):
    patches = 0
    for target, model, case in graphs(rewrite):
        for op in filter(rewrite.knows, model.graphs[0].ops):
            try:
                built, results = propose(rewrite, op, context(litert, target, OPT_INS))
            except NotApplicable as reason:
                if UNEXPECTED_OPERANDS in str(reason) and case:
                    assert litert.run(model, case.samples(model, 1), "builtin").failure, case.text
                continue
            assert_holds(litert, Patch.record(rewrite, op, built, results), may_be_unchecked=True)
            patches += 1
    if not patches:  # its pattern appears only once other rewrites have run
        target, model, _ = next(graphs(rewrite))
        assert rewrite in fixed(litert, model, target, filter(None, [rewrite.opt_in])).applied


def pole(b, y):
    size = b.op("ADD", b.op("ABS", y, out=y.like()), 1e-7, out=y.like())
    return [b.op("LOG", size, out=y.like()), b.op("DIV", 1.0, size, out=y.like())]


def step(b, y):
    return [b.op("FLOOR", b.op("MUL", y, 6.0, out=y.like()), out=y.like())]


def magnified(text, consumer):
    """With the consumer's results in the place of each float output."""
    model, b = parse(text), Builder()
    graph = model.graphs[0]
    graph.outputs = [
        result
        for y in graph.outputs
        for result in (consumer(b, y) if y.dtype is DType.FLOAT32 else [y])
    ]
    for number, op in enumerate(b.ops):
        op.output.name = f"magnified{number}"
        graph.insert(op)
    return model


def rewritten(litert, model, target):
    return apply_rewrites(model, all_rewrites(), context(litert, target))


@pytest.mark.parametrize("rewrite", BY_DEFAULT, ids=lambda rewrite: rewrite.name)
def test_answers_hold_ahead_of_a_pole_and_of_a_step(litert, rewrite):
    target, text, _ = rewrite.examples[0]
    for consumer in (pole, step):
        original = magnified(text, consumer)
        assert_right(litert, original, rewritten(litert, original, target).model, "builtin")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    [
        pytest.param(texts[0], id=rewrite.name)
        for rewrite in BY_DEFAULT
        if (texts := [example.graph for example in rewrite.examples if example.target == "gpu"])
    ],
)
def test_answers_hold_in_float16(litert, text):
    """On each input for which the graph's own values fit float16."""
    original = parse(text)
    named = dict(at_declared_size(Case("", 0, text, {}), original.graphs[0]))
    del named["tiny values"]  # below float16's normal numbers
    oracle = Oracle(litert, original, list(named.items()))
    model = rewritten(litert, original, "gpu").model
    if oracle.before("builtin").failure:  # only the fixed model runs
        oracle = Oracle(litert, model, oracle.named)
    run = litert.run(model, oracle.samples, "gpu16")
    assert not run.failure
    assert not oracle.fault(run, "gpu16", must_be_right=True)


@pytest.mark.gpu
@pytest.mark.parametrize("name", LARGE)
def test_answers_hold_at_a_large_size(litert, name):
    original = parse(LARGE[name])
    result = rewritten(litert, original, "gpu")
    assert name in [rewrite.name for rewrite in result.applied]
    assert litert.observe(result.model, "gpu").outcome == "whole"
    for engine in ("gpu", "gpu16"):
        assert_right(litert, original, result.model, engine)
