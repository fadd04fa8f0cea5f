"""Running cases in a child process, which is replaced when one crashes or hangs it."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple, Self, TypeAlias

from conformance.webnn.cases import Case, array_of, build
from conformance.webnn.judging import mismatch
from unseam import webnn
from unseam.execute.process import ChildProcess
from unseam.tflite import atomic_write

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


class Runner:
    """Runs cases on `jobs` children at once. Each child lasts until a case ends it."""

    def __init__(self, jobs: int = 1, job: Callable[[Case, str], Result] = run_case) -> None:
        self._job, self._threads = job, ThreadPoolExecutor(jobs)
        self._children = [ChildProcess(TIME_LIMIT) for _ in range(jobs)]
        self._idle: SimpleQueue[ChildProcess] = SimpleQueue()
        for child in self._children:
            self._idle.put(child)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        for child in self._children:
            child.stop()

    def run(self, cases: Sequence[Case], device: str) -> Iterator[tuple[str, Result]]:
        """Each case's id and result, in their order."""
        return self._threads.map(lambda case: (case.id, self._one(case, device)), cases)

    def _one(self, case: Case, device: str) -> Result:
        child = self._idle.get()
        try:
            reply = child.call(self._job, case, device)
        finally:
            self._idle.put(child)
        return Result(Outcome.ERROR, reply.failure) if reply.failure else reply.value


def read_results(path: Path) -> Results:
    stored = json.loads(path.read_text(encoding="utf-8"))["results"]
    return {
        device: {case: Result(Outcome(outcome), detail) for case, (outcome, detail) in each.items()}
        for device, each in stored.items()
    }


def write_results(results: Results, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps({"schema": 1, "results": results}).encode())
