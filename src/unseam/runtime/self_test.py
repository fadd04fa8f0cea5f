"""Dropping a back end whose numbers are wrong on this machine."""

from collections.abc import Sequence
from contextlib import closing

from unseam.backends.engines import get_backend
from unseam.backends.interface import BackendError, Settings
from unseam.compare.error import worst_error
from unseam.compare.inputs import draw_inputs
from unseam.compare.limits import Tolerance, is_quantised
from unseam.ir import Array, Graph
from unseam.runtime.executor import Call, Executor

_SEEDS = (1, 2)


def self_test(executor: Executor, graph: Graph, settings: Settings, limit: float | None) -> None:
    """Each partition is compared with the CPU on the values that really reach it."""

    def checked(call: Call, inputs: list[Array]) -> Sequence[Array]:
        station, part = call.station, call.station.partition.part
        if station.journal:  # a test must leave no mark on the state
            with closing(get_backend("xnnpack").prepare(part, settings)) as stand_in:
                lent = stand_in.invoke(inputs, [None] * len(call.buffers), call.entry)
                return [array.copy() for array in lent]
        results = station.invoke(call.buffers, call.entry, inputs)
        if station.now.backend.trusted or any(op.is_flex for op in part.model.ops()):
            return results
        outputs = part.model.entry_graphs[call.entry].outputs
        with closing(get_backend("xnnpack").prepare(part, settings)) as judge:
            expected = judge.invoke(inputs, [None] * len(outputs), call.entry)
            error = worst_error([expected], [results], outputs)
        allowed = limit or Tolerance().end_to_end(is_quantised(part.model), on_gpu=True)
        if error <= allowed:
            return results
        wrong = BackendError(f"its answers are off by {error:.2g}, limit {allowed:.2g}")
        return station.recover(wrong, inputs, call.entry, "self-test")

    if all(call.station.now.backend.trusted for stage in executor.stages for call in stage):
        return
    sizes = zip(graph.inputs, executor.schedule.shapes or (), strict=False)
    shapes = {tensor.name: shape for tensor, shape in sizes}
    for seed in _SEEDS:
        executor.walk(draw_inputs(graph, seed, shapes=shapes), checked)
