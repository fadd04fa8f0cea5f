"""Running cases in a child process, which is replaced when one crashes or hangs it."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from conformance.webnn.cases import Case, array_of, build
from conformance.webnn.judging import mismatch
from unseam import webnn
from unseam.backends.process import ChildProcess

TIME_LIMIT = 300.0


class Outcome(StrEnum):
    PASSED = "passed"  # with every op on the device that was asked for
    PARTLY = "passed, partly on the CPU"
    FALLBACK = "passed on the CPU"
    WRONG = "wrong"
    ERROR = "error"  # an exception, a crash or a hang

    @property
    def passed(self) -> bool:
        return self not in (Outcome.WRONG, Outcome.ERROR)


class Result(NamedTuple):
    outcome: Outcome
    detail: str = ""  # what was wrong, or why the CPU took part


Results: TypeAlias = dict[str, dict[str, Result]]
"""By device, and then by the case's id."""

Runner: TypeAlias = Callable[[Iterable[Case], str], Iterator[tuple[Case, Result]]]


@cache
def _context(device: str) -> webnn.MLContext:
    logging.getLogger("unseam").setLevel(logging.ERROR)  # fallbacks are in the results
    return webnn.ML().create_context(device_type=device, threads=1)


def run_case(case: Case, device: str) -> Result:
    """In this process."""
    context = _context(device)
    graph = build(case, context)
    try:
        inputs = {name: array_of(case.graph["inputs"][name]) for name in graph.get_input_names()}
        outputs = context.compute(graph, inputs)
        for name in case.graph["expectedOutputs"]:
            if fault := mismatch(case, name, outputs[name]):
                return Result(Outcome.WRONG, fault)
        return Result(Outcome.PASSED) if device == "cpu" else _placement(graph, device)
    finally:
        graph.destroy()


def _placement(graph: webnn.MLGraph, device: str) -> Result:
    wanted = _context(device).device.backend
    elsewhere = [part for part in graph.partitions if part.backend != wanted]
    if not elsewhere:
        return Result(Outcome.PASSED)
    reasons = [event.cause for event in graph.events] or [part.why for part in elsewhere]
    outcome = Outcome.FALLBACK if len(elsewhere) == len(graph.partitions) else Outcome.PARTLY
    return Result(outcome, "; ".join(dict.fromkeys(reasons)))


@contextmanager
def isolated(job: Callable[[Case, str], Result] = run_case) -> Iterator[Runner]:
    """A function that runs cases on a device. They all share one child while it lives."""
    with tempfile.TemporaryDirectory(prefix="unseam-", ignore_cleanup_errors=True) as folder:
        child = ChildProcess(Path(folder), TIME_LIMIT)

        def run(cases: Iterable[Case], device: str) -> Iterator[tuple[Case, Result]]:
            for case in cases:
                reply = child.call(job, case, device)
                yield case, Result(Outcome.ERROR, reply.failure) if reply.failure else reply.value

        try:
            yield run
        finally:
            child.stop()
