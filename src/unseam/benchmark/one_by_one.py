"""The time of each partition and each op. This runs in a child process.

LiteRT's Python binding does not expose its profiler. So each op on the CPU is cut out and timed
alone, on the values that it really gets. An accelerator fuses its ops, and is timed as a whole.
"""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from unseam.benchmark.runners import Launch
from unseam.execute import host
from unseam.execute.engines.interpreter import InterpreterExecutable
from unseam.execute.interface import Part
from unseam.execute.timer import repeat
from unseam.ir import Array, Graph, Model, Op
from unseam.plan.solver import Piece, cut
from unseam.plan.solver.ties import Ties
from unseam.plan.solver.units import units
from unseam.runtime.bundle import read_bundle
from unseam.runtime.events import Span
from unseam.runtime.executor import Call
from unseam.runtime.session import Session

_TRACED_SECONDS = 0.3
_LEAST_TRACED, _MOST_TRACED = 5, 200
_SECONDS_FOR_AN_OP = 0.003


class Timed(NamedTuple):
    """An op, or several that cannot be cut apart."""

    partition: int
    backend: str
    position: int | None  # of the first, within the partition; None for the whole partition
    type: str
    name: str
    ms: float


class Breakdown(NamedTuple):
    calls: list[list[Span]]
    partitions: list[tuple[int, str, int, float]]  # index, back end, ops and median milliseconds
    ops: list[Timed]
    events: list[str]


def break_down(launch: Launch, cores: list[int] | None, with_ops: bool) -> Breakdown:
    """`launch` is of a bundle."""
    host.pin(cores)
    session, sample = Session(read_bundle(launch.source), launch.conditions), launch.samples[0]
    with session:
        session.run(sample, launch.signature)
        calls: list[list[Span]] = []
        end = time.perf_counter() + _TRACED_SECONDS
        while len(calls) < (_MOST_TRACED if time.perf_counter() < end else _LEAST_TRACED):
            calls.append(session.trace(sample, launch.signature))
        ms = {
            spans[0].partition: statistics.median(s.end_ns - s.start_ns for s in spans) / 1e6
            for spans in zip(*calls, strict=True)
        }
        partitions, ops = [], list[Timed]()

        def visit(call: Call, inputs: list[Array]) -> Sequence[Array]:
            runner, number = call.runner, call.runner.number or 0
            model, backend = runner.partition.part.model, runner.now.name
            graph = model.entry_graphs[call.entry]
            partitions.append((number, backend, graph.op_count, ms[number]))
            if with_ops and backend in ("xnnpack", "builtin"):
                timed = _each_op(model, graph, inputs, backend, launch.threads)
                ops.extend(Timed(number, backend, *each) for each in timed)
            elif with_ops:
                name = f"partition {number}, {graph.op_count:,} ops"
                ops.append(Timed(number, backend, None, "DELEGATE", name, ms[number]))
            return runner.invoke(call.buffers, call.entry, inputs)

        executor, arrays = session._route(session._entry(launch.signature), sample)
        executor.walk(list(arrays), visit)
        return Breakdown(calls, partitions, ops, list(map(str, session.events)))


def _each_op(
    model: Model, graph: Graph, inputs: list[Array], backend: str, threads: int
) -> Iterator[tuple[int, str, str, float]]:
    indexes = {op: index for index, op in enumerate(graph.ops)}
    groups = units(Ties(graph))
    cuts = cut(model, graph, [Piece(backend, group) for group in groups])
    last_reader = {tensor: each for each in cuts for tensor in each.inputs}
    values = dict(zip(graph.inputs, inputs, strict=True))
    for group, each in zip(groups, cuts, strict=True):
        part = Part.of(each.model)
        with closing(InterpreterExecutable(part, threads, backend == "xnnpack")) as alone:
            results = alone.invoke([values[tensor] for tensor in each.inputs], ())
            values |= {t: value.copy() for t, value in zip(each.outputs, results, strict=True)}
            del results  # they are views of the interpreter's memory
            again = partial(alone.handles[0].run, 0)  # on the same inputs, with no copy in or out
            again()  # with the caches as they will be
            ms = repeat(again, 3, _SECONDS_FOR_AN_OP).median_ms
        for tensor in each.inputs:
            if last_reader[tensor] is each:
                del values[tensor]
        name = group[-1].outputs[0].name if group[-1].outputs else ""
        yield indexes[group[0]], _type(group), name, ms


def _type(group: list[Op]) -> str:
    return group[0].label if len(group) == 1 else f"{group[0].label} and {len(group) - 1} more"
