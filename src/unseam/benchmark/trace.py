"""A timeline in the Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unseam.benchmark.result import ColdStart, OpTime
from unseam.execute.timer import Timings
from unseam.runtime.events import Span
from unseam.tflite import atomic_write

_Slice = tuple[str, float, float]  # a name, a start and a duration, in microseconds
_GAP = 1000.0  # between phases


class Timeline:
    """A process for each configuration. Phases follow each other, less the waits between them."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self._processes: dict[str, int] = {}
        self._tracks: dict[tuple[str, str], int] = {}
        self._end = 0.0

    def add_cold_start(self, label: str, cold: ColdStart) -> None:
        names = ("load", "compile", "first call")
        times = (cold.load_ms, cold.compile_ms, cold.first_call_ms)
        self._phase([(label, "cold start", _end_to_end(zip(names, times, strict=True)))])

    def add_calls(self, track: str, labels: Sequence[str], timings: Sequence[Timings]) -> None:
        origin, tracks = min(each.starts_ns[0] for each in timings), []
        for label, each in zip(labels, timings, strict=True):
            calls = zip(each.starts_ns, np.concatenate(each.blocks), strict=False)
            slices = [("call", (ns - origin) / 1e3, float(ms) * 1e3) for ns, ms in calls]
            tracks.append((label, track, slices))
        self._phase(tracks)

    def add_partitions(self, label: str, calls: Sequence[Sequence[Span]]) -> None:
        """A track for each back end, and a further one where its partitions overlap."""
        spans = sorted((span for call in calls for span in call), key=lambda span: span.start_ns)
        tracks: dict[str, list[_Slice]] = {}
        free_at: dict[str, int] = {}
        for span in spans:
            track = f"partitions on {span.backend}"
            while free_at.get(track, span.start_ns) > span.start_ns:
                track += "+"
            free_at[track] = span.end_ns
            start, duration = span.start_ns - spans[0].start_ns, span.end_ns - span.start_ns
            name = f"partition {span.partition}"
            tracks.setdefault(track, []).append((name, start / 1e3, duration / 1e3))
        self._phase([(label, track, slices) for track, slices in tracks.items()])

    def add_ops(self, label: str, ops: Sequence[OpTime]) -> None:
        named = ((op.name if op.index is None else f"#{op.index} {op.type}", op.ms) for op in ops)
        self._phase([(label, "ops, each timed alone", _end_to_end(named))])

    def write(self, path: Path, warnings: Sequence[str]) -> None:
        about = {"warnings": " ".join(warnings)}
        trace = {"traceEvents": self.events, "displayTimeUnit": "ms", "otherData": about}
        with atomic_write(path) as file:
            file.write(json.dumps(trace).encode())

    def _phase(self, tracks: Iterable[tuple[str, str, list[_Slice]]]) -> None:
        origin = self._end
        for label, track, slices in tracks:
            where = self._where(label, track)
            for name, start, duration in slices:
                # Cut down to whole nanoseconds, so that rounding makes no neighbours overlap.
                times = {"ts": round(origin + start, 3), "dur": round(max(duration - 0.002, 0), 3)}
                self.events.append({"name": name, "cat": "unseam", "ph": "X", **times, **where})
                self._end = max(self._end, origin + start + duration + _GAP)

    def _where(self, label: str, track: str) -> dict[str, int]:
        is_new_process, is_new_track = (
            label not in self._processes,
            (label, track) not in self._tracks,
        )
        pid = self._processes.setdefault(label, len(self._processes) + 1)
        # Perfetto takes a thread whose id is its process's for the main one, and ids for global.
        tid = self._tracks.setdefault((label, track), len(self._tracks) + 1001)
        where = {"pid": pid, "tid": tid}
        if is_new_process:
            self.events.append(
                {"name": "process_name", "ph": "M", "args": {"name": label}, **where}
            )
        if is_new_track:
            self.events.append({"name": "thread_name", "ph": "M", "args": {"name": track}, **where})
        return where


def _end_to_end(named_ms: Iterable[tuple[str, float]]) -> list[_Slice]:
    slices, start = [], 0.0
    for name, ms in named_ms:
        slices.append((name, start, ms * 1e3))
        start += ms * 1e3
    return slices
