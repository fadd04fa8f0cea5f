"""Each rewrite, forced on seeded graphs that vary type, rank, constness and options."""

import os
from itertools import cycle, islice

import pytest

from conformance.cases import GENERATORS, generate
from tests.rewrites.harness import assert_holds, context, fixed
from unseam.ir.text import parse
from unseam.rewrites import all_rewrites
from unseam.rewrites.graph_driver import UNEXPECTED_OPERANDS, propose
from unseam.rewrites.patch import Patch
from unseam.rewrites.rewrite import OPT_INS, NotApplicable

CASES = int(os.environ.get("UNSEAM_CASES", "24"))
OP_REWRITES = [rewrite for rewrite in all_rewrites() if not rewrite.whole_model]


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
