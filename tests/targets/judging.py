"""Putting a small graph to a target's rules and to the real delegate."""

from unseam.compare.error import worst_error
from unseam.compare.inputs import draw_inputs
from unseam.compare.limits import FLOAT_ON_GPU, is_quantised
from unseam.partition import mirror
from unseam.workflows.live import disagreements

_QUANTISED_LIMIT = 0.03  # a few steps of 8 bits


def confirmed(model, target, litert):
    """The predicted placement, once the real delegate has done the same."""
    plan = mirror(model, target)
    assert disagreements(plan, litert.observe(model, target.engine)) == []
    return plan


def finding_codes(plan):
    found = (findings for graph in plan.graphs.values() for findings in graph.findings.values())
    return " ".join(sorted({finding.code for findings in found for finding in findings}))


def is_right(model, target, litert):
    """Whether the delegate answers as LiteRT's own kernels do."""
    graph = model.graphs[0]
    samples = [draw_inputs(graph, seed) for seed in range(3)]
    expected, actual = (litert.run(model, samples, e) for e in ("builtin", target.engine))
    assert not (expected.failure or actual.failure)
    limit = _QUANTISED_LIMIT if is_quantised(model) else FLOAT_ON_GPU
    return worst_error(expected.outputs, actual.outputs, graph.outputs) <= limit
