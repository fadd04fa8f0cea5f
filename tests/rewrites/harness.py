"""Fixing a small graph, and putting the result to stock LiteRT."""

from dataclasses import replace

import numpy as np

from unseam.compare.judge import Tolerance
from unseam.cost import Core
from unseam.execute.runner import stock
from unseam.ir.text import format_graph, parse
from unseam.ir.validate import validate
from unseam.optimise.driver import apply_rewrites
from unseam.optimise.entries import reference_entries
from unseam.optimise.patch import Patch, propose
from unseam.optimise.patch_check import check_patch
from unseam.partition import mirror
from unseam.profiles.fleet import Fleet
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import Context
from unseam.targets import TARGETS
from unseam.tflite.metadata import drop_unused


def target_of(words):
    """As an example names it."""
    name = words.removesuffix(" in LiteRT-LM")
    return TARGETS[name] if name == words else TARGETS[name].in_litert_lm()


def context(litert, target, allow=(), **more):
    more.setdefault("fleet", Fleet(core=Core.X86))
    return Context([target_of(target)], litert, frozenset(allow), **more)


def fixed(litert, model, target, allow=(), **more):
    """The driver's result, each of whose patches has held on LiteRT's own kernels."""
    model = parse(model) if isinstance(model, str) else model
    result = apply_rewrites(model, all_rewrites(), context(litert, target, allow, **more))
    if result.model is not model:
        drop_unused(result.model)
    validate(result.model)
    for patch in result.patches:
        assert_holds(litert, patch, may_be_unchecked=True)
    return result


def forced(litert, rewrite, text, target="gpu", allow=(), seed=0):
    """Apply a rewrite to the last op of a graph, whether or not it pays, and check the patch."""
    op = parse(text, seed).graphs[0].ops[-1]
    patch = Patch.record(rewrite, op, *propose(rewrite, op, context(litert, target, allow)))
    assert_holds(litert, patch)
    return patch


def assert_holds(litert, patch, may_be_unchecked=False):
    proof = check_patch(patch, litert, Tolerance())
    problem = proof.fault or (not may_be_unchecked and proof.unchecked)
    if problem:
        before, after = (format_graph(model.graphs[0]) for model in patch.models())
        raise AssertionError(f"{patch.rewrite.name}: {problem}\n{before}\n--- became\n{after}")


def op_types(model):
    return [op.label for op in model.graphs[0].ops]


def assert_whole_and_right(litert, original, model, engine, same_function=True, whole=True):
    """The real delegate takes all of `model`, and answers as the CPU does for `original`."""
    observation = litert.observe(model, engine)
    is_one_part = observation.partitions == 1 or [bool(s.on_gpu) for s in observation.splits] == [
        True
    ]
    placed = observation.outcome == "whole" if whole else is_one_part
    assert placed, f"{observation}\n{format_graph(model.graphs[0])}"
    assert_right(litert, original, model, engine, same_function)


def assert_predicted_whole(model, target, whole=True):
    """For a target that cannot run here, its rules take all of `model`."""
    plan = mirror(model, target)
    placed = plan.outcome == "whole" if whole else len(plan.first.partitions) == 1
    assert placed and not plan.hazards, f"{plan.first.findings}\n{format_graph(model.graphs[0])}"


def trial(litert, original, model, engine, same_function=True, fresh=False):
    """`model` on an engine, against `original` on LiteRT's own kernels, on every kind of input."""
    cpu = replace(stock("builtin", litert), fresh=fresh)
    (entry, *_) = reference_entries(original, model, cpu, Tolerance(), {}, False, {})
    if entry.expected.failure or not same_function:  # only the delegate's arithmetic can be checked
        entry = entry.of_itself(model)
    return entry.trial(model, engine)


def assert_right(litert, original, model, engine, same_function=True):
    lost_state = original.has_state and not model.has_state
    fresh = lost_state and len(model.graphs[0].inputs) == len(original.graphs[0].inputs)
    found = trial(litert, original, model, engine, same_function, fresh)
    assert found.verdict, (found.run.failure, found.entry.expected.failure)
    worst = found.entry.probes[found.verdict.worst_first()[0]].name
    shown = f"off by {found.verdict.error:.2g} on {worst}\n{format_graph(model.graphs[0])}"
    assert found.verdict.passed, shown


def assert_answers_kept(litert, text, inputs, target="gpu", on=("xnnpack",), allow=()):
    """Rewrite a graph with no testing to lean on, and hold it to the original on these inputs.

    Wherever the original is finite on the CPU, each element must agree on each engine. Returns the
    rewritten model's outputs on the last engine, so that a test can also state the right values.
    """
    original = parse(text) if isinstance(text, str) else text
    model = apply_rewrites(original, all_rewrites(), context(litert, target, allow)).model
    sample = [
        np.asarray(value, tensor.dtype.numpy)
        for value, tensor in zip(inputs, original.graphs[0].inputs, strict=True)
    ]
    expected = litert.run(original, [sample], "builtin")
    assert not expected.failure, expected.failure
    for engine in on:
        actual = litert.run(model, [sample], engine)
        where = f"on {engine}:\n{format_graph(model.graphs[0])}"
        assert not actual.failure, f"{actual.failure} {where}"
        limit = 3e-2 if engine == "gpu16" else 1e-3
        for want, got in zip(expected.outputs[0], actual.outputs[0], strict=True):
            assert got.shape == want.shape, where
            if want.dtype.kind != "f":
                np.testing.assert_array_equal(got, want, err_msg=where)
            elif (finite := np.isfinite(want)).any():
                slack = limit * np.median(np.abs(want[finite])) + 1e-6
                np.testing.assert_allclose(got[finite], want[finite], limit, slack, err_msg=where)
    return actual.outputs[0]
