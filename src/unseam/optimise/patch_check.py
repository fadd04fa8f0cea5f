"""Putting one patch to LiteRT's own kernels: the old ops and the new, on the same hard inputs."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from unseam.compare.error import is_real, worst_error
from unseam.compare.inputs import Kind, Sample, draw_inputs
from unseam.compare.judge import Judge, Tolerance
from unseam.compare.unrounded import unrounded
from unseam.cost import operations
from unseam.execute import LiteRT
from unseam.ir import Array, Model
from unseam.optimise.patch import Patch
from unseam.rewrites.rewrite import Exactness

# Signed values, those for the ops that take no others, and one that holds something of each kind.
_ALWAYS = (Kind.NOISE, Kind.POSITIVE, Kind.MIXED)
_CHEAP, _SMALL = 2**24, 2**17  # operations and input elements, up to which every kind is tried
_HUGE = 1e30  # which rounding can take to infinity


class Checked(NamedTuple):
    fault: str | None = None  # how the patch is wrong
    unchecked: str | None = None  # why nothing could be compared
    error: float = 0.0  # relative


def check_patch(patch: Patch, litert: LiteRT, tolerance: Tolerance) -> Checked:
    before, after = patch.models()
    after, run = unrounded(after, before), partial(_run, litert)
    samples = draw_samples(patch, before)
    expected = run(before, samples)
    if isinstance(expected, str):
        samples = [each for each in samples if not isinstance(run(before, [each]), str)]
        expected = run(before, samples) if samples else expected
    if isinstance(expected, str):
        return Checked(unchecked=expected)
    actual = run(after, samples)
    if isinstance(actual, str):
        return Checked(fault=f"its ops do not run: {actual}")
    floats = [y for each in expected for y in each if is_real(y) and y.size]
    if floats and all(np.isnan(y).all() for y in floats):
        return Checked(unchecked="they give only NaN on drawn inputs")
    graph = before.graphs[0]
    if patch.exactness is Exactness.EXACT:
        if _same_values(expected, actual):
            return Checked()
        error = worst_error(expected, actual, graph.outputs)
        return Checked(f"it should be exact, but is off by {error:.2g}")
    if patch.exactness is Exactness.APPROXIMATE:
        tolerance = Tolerance(np.inf)

    def evaluate(model: Model, given: list[Sample]) -> list[Sample] | None:
        return None if isinstance(found := run(model, given), str) else found

    judge = Judge(graph, samples, expected, evaluate)
    verdict = judge.verdict(actual, tolerance=tolerance)
    if not verdict.passed and (overflowed := _overflowed(litert, before, samples, expected)):
        verdict = judge.verdict(actual, tolerance=tolerance, excused=overflowed)
    if not verdict.passed and after.graphs[0].op_count == 1:  # that kernel's own rounding is fine
        other = Judge(after.graphs[0], samples, actual, evaluate).verdict(expected)
        finite = all(
            np.isfinite(b[np.isfinite(a)]).all() for a, b in _pairs(expected, actual) if is_real(a)
        )
        verdict = other if other.passed and finite else verdict
    if not verdict.passed:
        return Checked(f"it is off by {verdict.error:.2g}, limit {verdict.limit:.2g}")
    if patch.exactness is Exactness.ROUNDING and not _keeps_poles(expected, actual):
        return Checked("it loses an infinity, which a later op could have made finite")
    return Checked(error=verdict.error)


def draw_samples(patch: Patch, before: Model) -> list[Sample]:
    graph = before.graphs[0]
    known = zip(graph.inputs, patch.inputs, strict=True)
    bounds = {own: patch.bounds[tensor] for own, tensor in known if tensor in patch.bounds}
    is_small = sum(tensor.size for tensor in graph.inputs) <= _SMALL
    kinds = Kind if is_small and sum(map(operations, before.ops())) <= _CHEAP else _ALWAYS
    drawn = [draw_inputs(graph, seed, bounds, kind=kind) for seed, kind in enumerate(kinds)]
    return drawn if graph.inputs else drawn[:1]


def _run(litert: LiteRT, model: Model, samples: list[Sample]) -> list[Sample] | str:
    """The answers, or why there are none. A patch holds no state from call to call."""
    groups = [[each] for each in samples] if model.has_state else [samples]
    runs = [litert.run_reference(model, group) for group in groups]
    failure = next((run.failure for run in runs if run.failure), None)
    return failure or [answer for run in runs for answer in run.outputs]


def _overflowed(
    litert: LiteRT, model: Model, samples: list[Sample], expected: list[Sample]
) -> list[int]:
    """Samples that are NaN on XNNPACK, and finite only as LiteRT's own kernels clamp infinities."""
    answers = zip(expected, litert.run(model, samples, "xnnpack").outputs, strict=False)
    return [
        number
        for number, (own, other) in enumerate(answers)
        if any(
            is_real(a) and np.isfinite(a).all() and np.isnan(b).any()
            for a, b in zip(own, other, strict=True)
        )
    ]


def _pairs(expected: list[Sample], actual: list[Sample]) -> Sequence[tuple[Array, Array]]:
    sides = zip(expected, actual, strict=True)
    return [(a.ravel(), b.ravel()) for each in sides for a, b in zip(*each, strict=True)]


def _same_values(expected: list[Sample], actual: list[Sample]) -> bool:
    """LiteRT's own arithmetic turns an infinity into the largest number."""
    pairs = _pairs(expected, actual)
    return all(np.array_equal(_finite(a), _finite(b), equal_nan=is_real(a)) for a, b in pairs)


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, nan=np.nan) if values.dtype.kind == "f" else values


def _keeps_poles(expected: list[Sample], actual: list[Sample]) -> bool:
    return all(
        np.all(b[poles] * np.sign(a[poles]) >= min(_HUGE, float(np.finfo(a.dtype).max) / 2))
        for a, b in _pairs(expected, actual)
        if a.dtype.kind == "f" and a.size == b.size and (poles := np.isinf(a)).any()
    )
