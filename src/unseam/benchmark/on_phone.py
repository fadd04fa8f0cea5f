"""Timing on a phone: each file with each delegate, in turns, a start of the tool for each turn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from unseam.arguments.progress import Progress
from unseam.benchmark import intervals
from unseam.benchmark.case import BenchCase, Feed
from unseam.benchmark.result import BenchResult, ColdStart, Comparison, Measurement
from unseam.errors import UnseamError
from unseam.execute.android import Flags, Phone, Trial
from unseam.execute.timer import Pace
from unseam.logs.benchmark_tool import Figures
from unseam.logs.delegates import family
from unseam.predict.log_differences import outcome_of
from unseam.runtime.ports import Interface

_ROUNDS = 6  # even, so that each goes first as often as last
_NOTES = [
    f"benchmark_model prints no single calls: percentiles are of the means of {_ROUNDS} turns.",
    "It draws its own inputs, counts loading as compiling, and gives only the memory it added.",
]
_Outcome = Literal["whole", "partial", "none", "unknown"]
_UNKNOWN: _Outcome = "unknown"
_PLACEMENTS: dict[_Outcome, str] = {
    "whole": "the delegate took every op",
    "partial": "the delegate took some ops",
    "none": "the delegate took no op",
    "unknown": "the tool does not say what the delegate took",
}


@dataclass
class _Way:
    """One file with one delegate."""

    case: BenchCase
    asked: str
    delegate: str
    label: str
    group: int  # of the files that are rivals
    trials: list[Trial] = field(default_factory=list)

    @property
    def failure(self) -> str | None:
        return next((trial.failure for trial in self.trials if trial.failure), None)

    @property
    def figures(self) -> list[Figures]:
        return [trial.figures for trial in self.trials if trial.figures]

    @property
    def blocks(self) -> intervals.Blocks:
        return [np.array([each.mean_ms]) for each in self.figures]


@dataclass(frozen=True)
class PhoneBench:
    phone: Phone
    feed: Feed
    pace: Pace
    threads: int
    precision: str | None
    max_partitions: int | None

    def __call__(
        self,
        groups: Sequence[Sequence[BenchCase]],
        backends: Sequence[str],
        compare: bool,
        progress: Progress,
    ) -> BenchResult:
        delegates = {self._delegate(name): name for name in backends}
        if compare and len(delegates) == 1:
            off = "builtin" if "xnnpack" in delegates else "xnnpack"
            if off in self.phone.delegates and "builtin" not in delegates:
                delegates = {off: off} | delegates
        ways = [
            _Way(case, asked, delegate, f"{case.name} on {delegate}", number)
            for number, cases in enumerate(groups)
            for case in cases
            for delegate, asked in delegates.items()
        ]
        for done in range(_ROUNDS):
            progress("Timing", done, _ROUNDS)
            # Back and forth, so that a phone that is warming up favours none.
            for way in (each for each in ways[:: -1 if done % 2 else 1] if not each.failure):
                flags, seconds = self._flags(way), 2 * self.pace.max_seconds
                way.trials.append(self.phone.run(way.case.model, way.delegate, flags, seconds))
        warnings = [f"{way.label} failed: {way.failure}" for way in ways if way.failure]
        timed = [way for way in ways if not way.failure]
        if not timed:
            raise UnseamError(warnings[0])
        measured = [self._measurement(way) for way in timed]
        idle = {each.label for each in measured if each.outcome == "none"}
        comparisons = list(_comparisons(timed, idle)) if compare else []
        version = "in benchmark_model"
        return BenchResult(self.phone.name, version, None, 0, measured, comparisons, [], warnings)

    def _delegate(self, name: str) -> str:
        """As on the tool's own command line, `gpu` and `npu` are whichever it has."""
        usual = {"gpu": "gpu-classic", "npu": "qualcomm"}.get(name, name)
        delegate = usual if usual in self.phone.delegates else name
        if cause := self.phone.lacks(delegate):
            raise UnseamError(f"{cause}.")
        return delegate

    def _flags(self, way: _Way) -> Flags:
        pace, case, is_gpu = self.pace, way.case, family(way.delegate) == "gpu"
        flags: dict[str, object] = {
            "num_threads": self.threads,
            "num_runs": math.ceil(pace.runs / _ROUNDS),
            "min_secs": round(pace.min_seconds / _ROUNDS, 4),
            "max_secs": round(pace.max_seconds / _ROUNDS, 4),
            "warmup_runs": max(pace.warmup_runs, 1),
            "warmup_min_secs": pace.warmup_seconds,
        }
        ranges = [f"{name},{low},{high}" for name, (low, high) in self.feed.ranges.items()]
        optional = {
            "run_delay": pace.delay,
            "run_frequency": pace.frequency,
            "signature_to_run_for": case.signature,
            "input_layer_value_range": ":".join(ranges),
            "max_delegated_partitions": family(way.delegate) != "xnnpack" and self.max_partitions,
        }
        # The classic tool takes a range only for an input that it was told of.
        if case.is_resized or (ranges and "input_layer" in self.phone.flags):
            flags |= self._layers(case)
        if is_gpu and self.precision and way.delegate == "gpu":
            flags["gpu-precision"] = self.precision
        elif is_gpu and self.precision:
            flags["gpu_precision_loss_allowed"] = self.precision == "fp16"
        return flags | {name: value for name, value in optional.items() if value}

    def _layers(self, case: BenchCase) -> Flags:
        """The tool goes by position, in the signature's order. Names only tie ranges to inputs."""
        shapes = dict(zip(case.graph.inputs, case.shapes, strict=True))
        ports = next(
            (each.inputs for each in case.model.signatures if each.key == case.signature),
            [(tensor.name, tensor) for tensor in case.graph.inputs],
        )
        names = (x.name if x.name in self.feed.ranges else name for name, x in ports)
        return {
            "input_layer": ",".join(names),
            "input_layer_shape": ":".join(",".join(map(str, shapes[x])) for _, x in ports),
        }

    def _measurement(self, way: _Way) -> Measurement:
        case, figures, first = way.case, way.figures, way.figures[0]
        own = (
            s for s in way.trials[0].run.delegations if family(s.delegate) == family(way.delegate)
        )
        said = next(own, None)
        outcome = next((o for o in _PLACEMENTS if said and o == outcome_of(said)), _UNKNOWN)
        placement = _PLACEMENTS[outcome]
        if said and said.delegated is not None and said.total:
            placement = f"{way.delegate} took {said.delegated:,} of {said.total:,} ops"
        refusals = [f"It refused {r.op_type}: {r.reason}" for r in said.refusals] if said else []
        calls = sum(each.calls for each in figures)
        latency = replace(
            intervals.latency(way.blocks),
            calls=calls,
            mean_ms=sum(each.mean_ms * each.calls for each in figures) / calls,
            min_ms=min(each.min_ms for each in figures),
            max_ms=max(each.max_ms for each in figures),
        )
        names = Interface(case.model, case.graph).input_names
        return Measurement(
            label=way.label,
            model=case.name,
            runtime="litert",
            backend=way.asked,
            device=None,
            is_software=False,
            is_delegated=outcome != "none",
            threads=self.threads,
            signature=case.signature,
            input_shapes=dict(zip(names, map(list, case.shapes), strict=True)),
            cold_start=ColdStart(0, first.load_ms, first.first_call_ms, first.memory_bytes, 0),
            latency=latency,
            under_load=None,
            partitions=[],
            ops=[],
            op_method=None,
            notes=[*refusals, *case.notes, *_NOTES],
            outcome=outcome,
            placement="LiteRT's own kernels" if way.delegate == "builtin" else placement,
        )


def _comparisons(ways: Sequence[_Way], idle: set[str]) -> Iterator[Comparison]:
    """Each delegate against the first on the same file, and each file against the first."""
    for way in ways:
        same_file = next(each for each in ways if each.case is way.case)
        same_delegate = next(w for w in ways if (w.group, w.delegate) == (way.group, way.delegate))
        for baseline in (each for each in (same_file, same_delegate) if each is not way):
            is_moot = baseline is same_file and way.label in idle
            doubt = f"{way.delegate} took no op" if is_moot else None
            yield intervals.compare(
                (baseline.label, baseline.blocks), (way.label, way.blocks), doubt
            )
