"""What float16 does to a model: measured on the GPU, and simulated to see where it overflows.

The simulation computes in float32, and rounds every input, weight and result to float16 on the way.
A weight past the range is clamped, as converters do. Overflow is read from the float32 values, so
that one overflow does not hide the next.
"""

import heapq
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from unseam.compare.dataset import Dataset
from unseam.compare.error import MASK, finite_error, is_real, real
from unseam.compare.inputs import adapted
from unseam.compare.instrument import disturbed, inner_tensors
from unseam.compare.pairing import Side
from unseam.diagnose.accumulators import accumulator_peak, peak
from unseam.diagnose.answers import Answers
from unseam.diagnose.result import Float16, MeasuredFloat16, Overflow
from unseam.diagnose.trace import (
    Depths,
    Values,
    brief,
    errors_by_op,
    outputs_of,
    samples_that_fit,
    trace,
)
from unseam.execute import Sample
from unseam.execute.runner import Runner
from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.floats import HALF
from unseam.ir.source_layers import source_layer
from unseam.ir.values import is_weight_unpacking
from unseam.partition.summary import op_refs

_Where: TypeAlias = Literal["input", "constant", "accumulator", "output"]

MOST_SAMPLES = 32
HARMFUL_DRIFT = 0.1
_MASK = -1e9  # and below: what attention adds to a score to rule it out


def largest(samples: Iterator[Sample]) -> list[Sample]:
    """Those most likely to overflow."""

    def size(sample: Sample) -> float:
        return sum(float(np.abs(v, dtype=float).sum()) for v in sample if v.dtype.kind in "iuf")

    return heapq.nlargest(MOST_SAMPLES, samples, key=size)


def measure(answers: Answers, data: Dataset, gpu16: Runner) -> MeasuredFloat16:
    """On ordinary samples alone: no model is meant to hold the extreme ones in float16."""
    pair = answers.pair
    end = min(data.extremes, default=len(data)) if pair.has_state else len(data)
    chosen = [number for number in range(end) if number not in data.extremes][:MOST_SAMPLES]
    samples = [pair.for_tested(data.sample(number)) for number in chosen]
    run = gpu16.run(pair.tested.model, samples, pair.tested.graph)
    if run.failure:
        return MeasuredFloat16(len(chosen), None, None, brief(run.failure))
    error, ruined_on = 0.0, None
    for number, answer in zip(chosen, map(pair.in_order, run.outputs), strict=True):
        expected = map(real, answers.expected[number], pair.reference.graph.outputs)
        for want, got in zip(expected, map(real, answer, pair.outputs), strict=True):
            if is_real(want) and want.size == got.size:
                counts = np.isfinite(want.ravel()) & (want.real.ravel() > MASK)
                is_finite = np.isfinite(got.ravel())
                both = counts & is_finite
                error = max(error, finite_error(want.ravel()[both], got.ravel()[both]))
                ruined_on = ruined_on or (
                    data.names[number] if (counts & ~is_finite).any() else None
                )
    return MeasuredFloat16(len(chosen), error, ruined_on)


def simulate(side: Side, samples: list[Sample], cpu: Runner) -> Float16:
    """Raises `Untraceable`."""
    graph, refs, tensors = side.graph, op_refs(side.model), inner_tensors(side.graph)
    stored = {
        tensor: op
        for op in graph.ops
        for tensor in op.inputs
        if tensor.dtype is DType.FLOAT32 and tensor.is_constant and not is_weight_unpacking(op)
    }
    rounded = disturbed(graph, tensors, _to_float16, stored)
    peaks: dict[tuple[Op, _Where], float] = {}
    drift: dict[Op, float] = {}
    step = samples_that_fit(graph)
    for start in range(0, len(samples), step):
        batch = [adapted(sample, graph) for sample in samples[start : start + step]]
        exact = trace(cpu, graph, batch)
        coarse = [dict(zip(tensors, each, strict=True)) for each in outputs_of(cpu, rounded, batch)]
        for op, error in errors_by_op(list(map(_with_small_masks, exact)), coarse, tensors).items():
            drift[op] = max(drift.get(op, 0.0), error)
        for values in exact:
            for op, where, size in _overflows(graph.ops, values, cpu):
                peaks[op, where] = max(peaks.get((op, where), 0.0), size)
    error = max((drift.get(t.producer, 0.0) for t in graph.outputs if t.producer), default=0.0)
    if error > HARMFUL_DRIFT:  # else a huge constant is a mask, for which -65,504 does as well
        for tensor, op in stored.items():
            if tensor.value is not None and (size := peak(tensor.value)) > HALF.largest:
                peaks[op, "constant"] = size
    overflows = [
        Overflow(refs[op], source_layer(op), where, peaks[op, where])
        for op, where in sorted(peaks, key=lambda key: key[0].position)
    ]
    return Float16(len(samples), error, overflows, Depths(graph, refs).points(drift))


def _to_float16(builder: Builder, tensor: Tensor) -> Tensor:
    if tensor.dtype is not DType.FLOAT32 or not tensor.size:
        return tensor
    if tensor.is_constant:
        if (value := tensor.value) is None:
            return tensor
        stored = np.where(np.isinf(value), value, np.clip(value, -HALF.largest, HALF.largest))
        return Tensor.constant(stored.astype(np.float16).astype(np.float32))
    half = Tensor("", DType.FLOAT16, tensor.shape, signature=tensor.signature)
    return builder.op("CAST", builder.op("CAST", tensor, out=half), out=tensor.like())


def _with_small_masks(values: Values) -> Values:
    return {
        tensor: np.where(np.isfinite(value) & (value <= _MASK), -HALF.largest, value)
        if tensor.dtype is DType.FLOAT32
        else value
        for tensor, value in values.items()
    }


def _overflows(ops: list[Op], values: Values, cpu: Runner) -> Iterator[tuple[Op, _Where, float]]:
    """Where a value first leaves the range, and not each op that it then passes through."""
    sizes = {t: peak(real(v, t)) for t, v in values.items() if t.dtype.is_float or t.quantization}
    for op in ops:
        huge = [t for t in op.inputs if sizes.get(t, 0.0) > HALF.largest]
        yield from ((op, "input", sizes[t]) for t in huge if t.producer is None)
        if huge or is_weight_unpacking(op) or not op.outputs:
            continue
        result = max(sizes.get(tensor, 0.0) for tensor in op.outputs)
        if result <= HALF.largest:
            if (running := accumulator_peak(op, values, cpu)) > HALF.largest:
                yield op, "accumulator", running
        elif not any(map(_is_huge_constant, op.inputs)):
            yield op, "output", result


def _is_huge_constant(tensor: Tensor) -> bool:
    value = tensor.value if tensor.dtype is DType.FLOAT32 else None
    return value is not None and peak(value) > HALF.largest
