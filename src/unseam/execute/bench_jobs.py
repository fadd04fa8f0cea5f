"""What the children of `bench` are asked to do. Their answers are plain values."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unseam.execute import host, stock
from unseam.execute.nodes import running_nodes
from unseam.execute.protocol import Declared, Entry, Sample
from unseam.execute.timer import Pace, interleave, once

_CALLS_FOR_MEMORY = 2


class Opened(NamedTuple):
    call: Callable[[Sample], object]  # writes the inputs, runs, and copies the outputs out
    load_ms: float
    compile_ms: float
    seen: Callable[[], dict[str, Any]] = dict  # where the work has really gone


class Subject(NamedTuple):
    """One configuration. `open` takes it."""

    open: Callable[["Subject"], Opened]
    source: Path | bytes
    samples: list[Sample]
    threads: int
    on_gpu: bool


def cold_start(subject: Subject, cores: list[int] | None) -> tuple[list[Any], dict[str, Any]]:
    """The first job of a new process. It gives the fields of `ColdStart`, and what was seen."""
    host.pin(cores)
    host.interpreter_module()
    if subject.on_gpu:
        import_module("ai_edge_litert.compiled_model")
    held = len(subject.source) if isinstance(subject.source, bytes) else 0
    idle = host.resident_bytes()[0] - held
    opened = subject.open(subject)
    first_ms = once(opened.call, subject.samples[0])[1]
    for _ in range(_CALLS_FOR_MEMORY):
        opened.call(subject.samples[0])
    peak = max(host.resident_bytes()[1], idle)
    return [opened.load_ms, opened.compile_ms, first_ms, peak, idle], opened.seen()


def steady_state(
    subjects: list[Subject], pace: Pace, cores: list[int] | None
) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """For each, the fields of its `Timings`, and what was seen."""
    host.pin(cores)
    opened = [subject.open(subject) for subject in subjects]
    threads = max(subject.threads for subject in subjects)
    timings = interleave(list(map(_fed, subjects, opened)), pace, threads)
    return [(vars(timed), each.seen()) for timed, each in zip(timings, opened)]


def _fed(subject: Subject, opened: Opened) -> Callable[[], object]:
    call, samples = opened.call, itertools.cycle(subject.samples)
    return lambda: call(next(samples))


class _Cpu(stock.Cpu):
    def read(self, index: int) -> NDArray[Any]:
        try:
            return super().read(index)
        except ValueError:  # LiteRT refuses to read some empty tensors
            return np.empty(0)


def on_interpreter(
    subject: Subject,
    entry: Entry | None,
    xnnpack: bool,
    make_delegate: Callable[[], object] | None = None,
) -> Opened:
    """XNNPACK is applied at the allocation, and any other delegate when the file is opened."""
    load_ms = _ms_to_open(subject) if make_delegate else 0.0

    def load() -> _Cpu:
        delegates = [make_delegate()] if make_delegate else []
        return _Cpu(subject.source, xnnpack, entry, subject.threads, delegates)

    def allocate() -> None:
        if entry is None:
            cpu.allocate(subject.samples[0])
        else:
            with suppress(RuntimeError):  # the first graph's shapes may be placeholders
                cpu.interpreter.allocate_tensors()

    cpu, open_ms = once(load)
    both_ms = open_ms + once(allocate)[1]
    times = (load_ms, both_ms) if make_delegate else (open_ms, both_ms - open_ms)
    return Opened(
        cpu.run, *times, lambda: {} if entry else {"nodes": running_nodes(cpu.interpreter)}
    )


def on_gpu(
    subject: Subject, float32: bool, entry: Entry | None, outputs: Declared, xnnpack: bool
) -> Opened:
    load_ms = _ms_to_open(subject)
    gpu, ms = once(stock.gpu, subject.source, float32, entry, outputs, subject.threads, xnnpack)
    return Opened(gpu.run, load_ms, ms + once(getattr, gpu, "buffers", None)[1])


def _ms_to_open(subject: Subject) -> float:
    """An accelerator opens and compiles in one step, so the opening is timed without it."""
    return once(stock.Cpu, subject.source, True)[1]
