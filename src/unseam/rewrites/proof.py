"""Putting one patch to LiteRT's own kernels: the old ops and the new, on the same inputs."""

from typing import NamedTuple

import numpy as np

from unseam.backends import LiteRT
from unseam.compare.error import relative_error, steps_apart
from unseam.compare.inputs import draw_inputs
from unseam.compare.limits import Tolerance
from unseam.ir import Array, Model, Tensor
from unseam.rewrites.patch import Patch
from unseam.rewrites.rewrite import Exactness

_SEEDS = (0, 1)  # signed noise, and positive values for the ops that take no others


class Proof(NamedTuple):
    fault: str | None = None  # how the patch is wrong
    unchecked: str | None = None  # why nothing could be compared
    error: float = 0.0  # relative


def prove(patch: Patch, litert: LiteRT, tolerance: Tolerance) -> Proof:
    before, after = patch.models()
    graph = before.graphs[0]
    known = zip(graph.inputs, patch.inputs, strict=True)
    bounds = {own: patch.bounds[tensor] for own, tensor in known if tensor in patch.bounds}
    samples = [draw_inputs(graph, seed, bounds) for seed in _SEEDS[: 2 if graph.inputs else 1]]
    expected = litert.run_reference(before, samples)
    if expected.failure and len(samples) > 1:
        samples = samples[1:]
        expected = litert.run_reference(before, samples)
    if expected.failure:
        return Proof(unchecked=expected.failure)
    actual = litert.run_reference(after, samples)
    if actual.failure:
        return Proof(fault=f"its ops do not run: {actual.failure}")
    proofs = [
        _compare(old, new, tensor, before, patch.exactness, tolerance)
        for answers in zip(expected.outputs, actual.outputs, strict=True)
        for old, new, tensor in zip(*answers, graph.outputs, strict=True)
    ]
    worst = max(proofs, key=lambda proof: (bool(proof.fault), proof.error), default=Proof())
    floats = [y for each in expected.outputs for y in each if y.dtype.kind == "f" and y.size]
    if floats and not worst.fault and all(np.isnan(y).all() for y in floats):
        return Proof(unchecked="they give only NaN on drawn inputs")
    return worst


def _compare(
    old: Array, new: Array, tensor: Tensor, before: Model, grade: Exactness, tolerance: Tolerance
) -> Proof:
    if old.size != new.size:
        return Proof(f"it gives {new.size} elements, not {old.size}")
    new = new.reshape(old.shape)
    if grade is not Exactness.EXACT and old.dtype.kind == "f":
        # Drawn inputs can lie outside a function's domain, where no answer is the right one.
        defined = np.isfinite(old)
        old, new = old[defined], new[defined]
    error = relative_error(old, new, tensor)
    if grade is Exactness.APPROXIMATE or not error:
        return Proof(error=error)
    if grade is Exactness.EXACT:
        return Proof(f"it should be exact, but is off by {error:.2g}", error=error)
    if tensor.quantization and tensor.dtype.is_integer:
        steps = steps_apart(old, new)
        return Proof(
            f"it is off by {steps:g} steps" if steps > tolerance.steps else None, error=error
        )
    if step := _coarsest_step(before):
        within = np.abs(old.astype(np.float64) - new).max() <= tolerance.steps * step
    else:
        within = error <= tolerance.on_cpu(before)
    return Proof(None if within else f"it is off by {error:.2g}", error=error)


def _coarsest_step(model: Model) -> float:
    """Among the quantised tensors that the ops compute, whose rounding a float output inherits."""
    computed = (tensor.quantization for op in model.ops() for tensor in op.outputs)
    return max((float(each.scale.max(initial=0)) for each in computed if each), default=0.0)
