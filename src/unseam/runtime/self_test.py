"""Dropping a back end whose numbers are wrong on this machine."""

from collections.abc import Sequence
from functools import partial

from unseam.compare.inputs import Sample, draw_inputs
from unseam.compare.judge import Judge, Tolerance
from unseam.compare.noise import of_backend
from unseam.execute import jobs
from unseam.execute.engines.loaded import OnBackend
from unseam.execute.interface import BackendError, Part, Settings
from unseam.ir import Array, Graph, Model
from unseam.runtime.executor import Call, Executor

_SEEDS = (0, 1, 2)


def self_test(executor: Executor, graph: Graph, settings: Settings, limit: float | None) -> None:
    """Each partition is compared with the CPU on the values that really reach it."""

    def checked(call: Call, inputs: list[Array]) -> Sequence[Array]:
        runner, part = call.runner, call.runner.partition.part
        if runner.journal:  # a test must leave no mark on the state
            return _on_cpu(settings, part, [inputs], call.entry)[0]
        results = runner.invoke(call.buffers, call.entry, inputs)
        if runner.now.backend.trusted or any(op.is_flex for op in part.model.ops()):
            return results
        tested, sample = part.model.entry_graphs[call.entry], [array.copy() for array in inputs]
        expected = _on_cpu(settings, part, [sample], call.entry)
        judge = Judge(tested, [sample], expected, partial(_evaluate, settings))
        verdict = judge.verdict([list(results)], of_backend(settings.options), Tolerance(limit))
        if verdict.passed:
            return results
        wrong = BackendError(
            f"its answers are off by {verdict.error:.2g}, limit {verdict.limit:.2g}"
        )
        return runner.recover(wrong, inputs, call.entry, "self-test")

    if all(call.runner.now.backend.trusted for stage in executor.stages for call in stage):
        return
    sizes = zip(graph.inputs, executor.schedule.shapes or (), strict=False)
    shapes = {tensor.name: shape for tensor, shape in sizes}
    for seed in _SEEDS:
        executor.walk(draw_inputs(graph, seed, shapes=shapes), checked)


def _on_cpu(settings: Settings, part: Part, samples: list[Sample], entry: int = 0) -> list[Sample]:
    return jobs.run(partial(OnBackend, "xnnpack", part, settings, entry), samples)


def _evaluate(settings: Settings, model: Model, samples: list[Sample]) -> list[Sample] | None:
    try:
        return _on_cpu(settings, Part.of(model), samples)
    except BackendError:
        return None
