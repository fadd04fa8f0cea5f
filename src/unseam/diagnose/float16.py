"""What float16 does to a model: measured on real engines, and simulated to see where it happens.

The simulation computes in float32, and rounds every input, weight and result to float16 on the way.
Overflow is read from the float32 values, so that one overflow does not hide the next.
"""

import heapq
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from unseam.compare.dataset import Dataset
from unseam.compare.error import MASK, finite_error, is_real, real
from unseam.compare.inputs import adapted
from unseam.compare.instrument import disturbed, inner_tensors
from unseam.compare.pairing import Pair, Side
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
from unseam.execute import Engine, Sample
from unseam.execute.runner import Runner
from unseam.ir import Array, Builder, DType, Op, Tensor
from unseam.ir.copying import copy_model
from unseam.ir.floats import HALF
from unseam.ir.source_layers import source_layer
from unseam.ir.undelegated import can_keep_on_cpu, keep_on_cpu
from unseam.ir.values import is_weight_unpacking
from unseam.partition.summary import op_refs
from unseam.targets.gpu.composites import is_fused
from unseam.targets.gpu.merging import is_inside_normalisation
from unseam.targets.target import EVERYTHING

_Where: TypeAlias = Literal["input", "constant", "accumulator", "output"]

MOST_SAMPLES = 32
HARMFUL_DRIFT = 0.1
_RUINED = 1e9  # stands for the error of a NaN, so that results stay finite
_STORAGE: tuple[Engine, ...] = ("gpu16", "gpu16-buffers")


def largest(samples: Iterator[Sample]) -> list[Sample]:
    """Those most likely to overflow."""

    def size(sample: Sample) -> float:
        return sum(float(np.abs(v, dtype=float).sum()) for v in sample if v.dtype.kind in "iuf")

    return heapq.nlargest(MOST_SAMPLES, samples, key=size)


def measure(answers: Answers, data: Dataset, engine: Runner, pair: Pair) -> MeasuredFloat16:
    """On the GPU with each kind of storage. For the CPU, on XNNPACK, which needs no driver."""
    if engine.name != "gpu":
        return _on(engine.on("xnnpack16"), answers, data, pair)
    usual, other = (_on(engine.on(each), answers, data, pair) for each in _STORAGE)
    # Only the usual storage has to run: not every wheel has the C API that chooses the other.
    return usual if other.failure else max(usual, other, key=_severity)


def harm(measured: MeasuredFloat16 | None, simulated: Float16 | None) -> str | None:
    """In words. Drift alone is none, since models that are shipped drift and work."""
    if measured and measured.failure:
        return "it does not run"
    overflows = simulated.overflows if simulated else []
    where = f"{overflows[0].op} overflows, and " if overflows else ""
    if measured and measured.ruined_on:
        return f"{where}it gives NaN or infinity on {measured.ruined_on}"
    errors = [(measured.error or 0.0, "")] if measured else []
    if simulated and not (measured and measured.engine in _STORAGE):
        # XNNPACK does some runs of ops in one kernel, in float32, where a GPU stores each result.
        errors.append((simulated.error, " (simulated)"))
    error, how = max(errors, default=(0.0, ""))
    # A GPU may keep a running sum in float32.
    if error > HARMFUL_DRIFT and any(each.where != "accumulator" for each in overflows):
        moved = "are lost" if error >= _RUINED else f"move by {error:.2g}"
        return f"{where}the outputs {moved}{how}"
    return None


def _severity(found: MeasuredFloat16) -> tuple[bool, bool, float]:
    return bool(found.failure), bool(found.ruined_on), found.error or 0.0


def in_float32_on_a_gpu(side: Side) -> set[Op]:
    """The ops of the layer norms for which the GPU has a kernel that is not held to float16."""
    return {op for op in side.graph.ops if is_inside_normalisation(op, EVERYTHING)}


def _as_on_a_gpu(side: Side) -> Side:
    """XNNPACK would take a fused norm apart, and overflow where the GPU's kernel does not."""
    if not (in_float32_on_a_gpu(side) or any(map(is_fused, side.graph.ops))):
        return side
    model = copy_model(side.model)
    copy = Side(model, model.graphs[side.model.graphs.index(side.graph)])
    exact = in_float32_on_a_gpu(copy)
    last = {reader for op in exact for reader in op.output.consumers}
    last |= set(filter(is_fused, copy.graph.ops))
    for op in filter(can_keep_on_cpu, [op for op in copy.graph.ops if op in exact or op in last]):
        keep_on_cpu(model, op)
    return copy


def _on(runner: Runner, answers: Answers, data: Dataset, pair: Pair) -> MeasuredFloat16:
    """On ordinary samples alone: no model is meant to hold the extreme ones in float16."""
    tested = pair.tested if runner.name in _STORAGE else _as_on_a_gpu(pair.tested)
    end = min(data.extremes, default=len(data)) if pair.has_state else len(data)
    chosen = [number for number in range(end) if number not in data.extremes][:MOST_SAMPLES]
    samples = [pair.for_tested(data.sample(number)) for number in chosen]
    run = runner.run(tested.model, samples, tested.graph)
    if run.failure:
        return MeasuredFloat16(len(chosen), None, None, brief(run.failure), runner.name)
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
    return MeasuredFloat16(len(chosen), error, ruined_on, None, runner.name)


def simulate(side: Side, samples: list[Sample], cpu: Runner) -> Float16:
    """Raises `Untraceable`."""
    graph, refs, tensors = side.graph, op_refs(side.model), inner_tensors(side.graph)
    stored = {
        tensor: op
        for op in graph.ops
        for tensor in op.inputs
        if tensor.dtype is DType.FLOAT32 and tensor.is_constant and not is_weight_unpacking(op)
    }
    exempt = in_float32_on_a_gpu(side)
    stored = {tensor: op for tensor, op in stored.items() if op not in exempt}
    narrowed = [op for op in graph.ops if op not in exempt]
    rounded = disturbed(
        graph, tensors, lambda b, x: x if x.producer in exempt else _to_float16(b, x), stored
    )
    peaks: dict[tuple[Op, _Where], float] = {}
    drift: dict[Op, float] = {}
    step = samples_that_fit(graph)
    for start in range(0, len(samples), step):
        batch = [adapted(sample, graph) for sample in samples[start : start + step]]
        exact = trace(cpu, graph, batch)
        coarse = [dict(zip(tensors, each, strict=True)) for each in outputs_of(cpu, rounded, batch)]
        for op, error in errors_by_op(exact, coarse, tensors).items():
            drift[op] = max(drift.get(op, 0.0), min(error, _RUINED))
        for values in exact:
            for op, where, size in _overflows(narrowed, values, cpu):
                peaks[op, where] = max(peaks.get((op, where), 0.0), size)
    error = max((drift.get(t.producer, 0.0) for t in graph.outputs if t.producer), default=0.0)
    if error > HARMFUL_DRIFT:  # else a huge constant is a mask, for which infinity does as well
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
        with np.errstate(over="ignore"):
            return Tensor.constant(value.astype(np.float16).astype(np.float32))
    half = Tensor("", DType.FLOAT16, tensor.shape, signature=tensor.signature)
    return builder.op("CAST", builder.op("CAST", tensor, out=half), out=tensor.like())


def _peak_beside_masks(values: Array) -> float:
    """Minus infinity does for a mask. LiteRT's own kernels clamp that to the lowest number."""
    return peak(values[values > MASK])


def _overflows(ops: list[Op], values: Values, cpu: Runner) -> Iterator[tuple[Op, _Where, float]]:
    """Where a value first leaves the range, and not each op that it then passes through."""
    reals = (t for t in values if t.dtype.is_float or t.quantization)
    sizes = {t: _peak_beside_masks(real(values[t], t)) for t in reals}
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
