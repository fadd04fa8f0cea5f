"""Putting a small graph to a target's rules and to the real delegate."""

import numpy as np

from unseam.compare.error import worst_error
from unseam.compare.inputs import draw_inputs
from unseam.compare.noise import ACCELERATOR
from unseam.ir.values import is_quantised
from unseam.partition import mirror
from unseam.predict.observed import disagreements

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
    assert not expected.failure
    if actual.failure:
        return False
    limit = _QUANTISED_LIMIT if is_quantised(model) else ACCELERATOR.limit
    return worst_error(expected.outputs, actual.outputs, graph.outputs) <= limit


def is_right_on(original, model, inputs, engine, litert):
    """Whether each element is what the CPU gives for `original`, with these numbers repeated."""
    pairs = zip(inputs, original.graphs[0].inputs, strict=False)
    sample = [np.resize(np.asarray(values, x.dtype.numpy), x.shape) for values, x in pairs]
    has_custom_op = any(op.type == "CUSTOM" for op in original.ops())
    expected, actual = (
        litert.run(original, [sample], "xnnpack" if has_custom_op else "builtin"),
        litert.run(model, [sample], engine),
    )
    assert not (expected.failure or actual.failure)
    limit = 1e-2 if engine == "gpu16" else 1e-4
    return all(
        np.allclose(got, want, limit * (want.dtype.kind == "f"), limit)
        for want, got in zip(expected.outputs[0], actual.outputs[0], strict=True)
    )
