"""Lowering the last op of a model, and running what comes out."""

import numpy as np

from tests.rewrites.harness import context
from unseam.ir.copying import extract
from unseam.optimise.patch import propose
from unseam.rewrites import all_rewrites


def lowered(litert, model):
    """Just what the op's own rewrite builds, on the model's inputs."""
    graph = model.graphs[0]
    *others, op = graph.ops
    (rewrite,) = (r for r in all_rewrites() if r.custom_ops is not None and r.knows(op))
    built, results = propose(rewrite, op, context(litert, "xnnpack"))
    return extract([*others, *built], results, graph.inputs)


def outputs(run):
    assert not run.failure, run.failure
    return run.outputs[0]


def assert_same(actual, expected, tolerance=2e-5):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            limit = max(tolerance, np.finfo(wanted.dtype).eps)
            np.testing.assert_allclose(got, wanted, rtol=limit, atol=limit)
        else:
            np.testing.assert_array_equal(got, wanted)
