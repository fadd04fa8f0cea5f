"""How good the estimates of `check --device` are. Prints Markdown tables.

python benchmarks/estimate.py machine [FOLDER]     measure a profile here, then time each model
python benchmarks/estimate.py published [FOLDER]   the built-in profiles against published times
python benchmarks/estimate.py refit [FOLDER]       the fitted figures of the built-in profiles

For `refit`, FOLDER must hold the published MoveNet Lightning in int8, as `movenet_int8.tflite`.
"""

import argparse
import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from architectures import ARCHITECTURES
from corpus import MODELS

from unseam.calibrate.fitted import Fitted
from unseam.calibrate.measure import cpu_milliseconds, measure
from unseam.compare.inputs import draw_inputs
from unseam.execute import LiteRT
from unseam.partition import mirror
from unseam.partition.latency import Latency, Workload
from unseam.profiles import get_profile
from unseam.profiles.fit import Timing
from unseam.targets import TARGETS
from unseam.tflite import read_model

_TOLERANCE = 0.3
_CPU, _GPU, _NNAPI, _TPU = "CPU", "gpu-classic", "nnapi-29", "edgetpu"

# Milliseconds. From LiteRT's tflite/g3doc (performance/measurement.md, and the overview.md of
# examples/object_detection and examples/pose_estimation), and coral.ai/docs/edgetpu/benchmarks.
_PHONES = [(d, p) for d in ("pixel-3", "pixel-4") for p in (_CPU, _GPU, _NNAPI)]
_PHONES += [("iphone-xs", _CPU), ("iphone-xs", _GPU)]
_POSE = [("pixel-5", _CPU), ("pixel-5", _GPU), ("raspberry-pi-4-coral", _CPU)]
_CORAL = [("raspberry-pi-4-coral", _TPU)]  # the same stick, but on a desktop
_FITTED = [
    ("MobileNet v1", _PHONES, [23.9, 6.45, 13.8, 14.0, 9.0, 14.8, 14.8, 3.4]),
    ("MobileNet v1, quantised", _PHONES + _CORAL, [13.4, 0, 6.0, 5.0, 0, 3.2, 11, 0, 2.4]),
    ("Inception v4", _PHONES, [486, 93, 292, 324.1, 97.6, 186.9, 309, 54.4]),
    ("Inception v4, quantised", _CORAL, [85]),
    ("PoseNet", _POSE, [80, 40, 338]),
    ("movenet_int8", _POSE, [52, 28, 95]),
]
_HELD_OUT = [
    ("NASNet mobile", _PHONES, [56, 0, 102, 34.5, 0, 99.0, 30.4, 0]),
    ("SqueezeNet", _PHONES, [35.8, 9.5, 18.5, 23.9, 11.1, 19.0, 21.1, 15.5]),
    ("Inception-ResNet v2", _PHONES, [422, 99.8, 201, 272.6, 87.2, 171.1, 261.1, 45.7]),
    ("SSD MobileNet v1", _PHONES, [46, 22, 0, 29, 20, 0, 11, 7.6]),
    ("SqueezeNet, quantised", _CORAL, [2.1]),
    ("Inception-ResNet v2, quantised", _CORAL, [57]),
]
# Where each fit starts, by judgement: two or three times cannot decide four figures.
_FIGURES = ("float_gmacs", "int8_gmacs", "memory_gbps", "dispatch_us")
_STARTS = {
    _CPU: (30, 60, 20, 5),
    _GPU: (150, 150, 25, 20),
    _NNAPI: (50, 150, 15, 50),
    _TPU: (2000, 2000, 40, 2),
}


class Published(NamedTuple):
    model: str
    device: str
    processor: str
    ms: float


def _rows(table: list[Any]) -> Iterator[Published]:
    for model, columns, times in table:
        for (device, processor), ms in zip(columns, times, strict=True):
            if ms:  # 0 where none is published
                yield Published(model, device, processor, ms)


@cache
def _workload(name: str, folder: Path) -> Workload:
    build = ARCHITECTURES.get(name)
    return Workload(build() if build else read_model(folder / f"{name}.tflite"))


def _estimate(row: Published, folder: Path) -> Latency:
    workload, profile = _workload(row.model, folder), get_profile(row.device)
    if row.processor == _CPU:
        return Latency.of(profile.cpu.milliseconds(workload.on_cpu))
    return workload.latency(mirror(workload.model, TARGETS[row.processor]), profile)


def machine(folder: Path) -> None:
    with LiteRT() as litert:
        cpu = measure(litert).profile.cpu
        found = {path.stem: read_model(path) for path in sorted(folder.glob("*.tflite"))}
        models = {
            name: model
            for name, model in found.items()
            if not litert.run(model, [draw_inputs(model.graphs[0], 1)], "xnnpack").failure
        }
        times = cpu_milliseconds(litert, list(models.values()))
    print("| Model | Measured, ms | Estimated, ms | Error |\n| --- | ---: | ---: | ---: |")
    errors = []
    for (name, model), measured in zip(models.items(), times, strict=True):
        estimated = cpu.milliseconds(Workload(model).on_cpu)
        errors.append(abs(error := estimated / measured - 1))
        print(f"| `{name}` | {measured:.3f} | {estimated:.3f} | {error:+.0%} |")
    close = sum(error <= _TOLERANCE for error in errors)
    print(f"\n{close} of {len(errors)} within {_TOLERANCE:.0%};", end=" ")
    print(f"the median error is {statistics.median(errors):.0%}.")
    print(f"LiteRT does not run: {', '.join(sorted(found.keys() - models.keys())) or 'none'}.")


def published(folder: Path) -> None:
    estimates = {row: _estimate(row, folder) for row in _rows(_HELD_OUT)}
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row, latency in estimates.items():
        cells.setdefault(row[:2], {})[row.processor] = f"{row.ms:g} / {latency.typical:.3g}"
    print("Published / estimated, in ms. None of these models is in any fit.\n")
    print(f"| Model | Device | {' | '.join(_STARTS)} |\n| --- | --- |" + " ---: |" * len(_STARTS))
    for key, row_cells in cells.items():
        print(f"| {' | '.join([*key, *(row_cells.get(name, '') for name in _STARTS)])} |")
    for question, shared in (
        ("processors for one model and device", ("model", "device")),
        ("models for one processor and device", ("processor", "device")),
    ):
        pairs = [
            (a, b)
            for a, b in combinations(estimates, 2)
            if all(getattr(a, name) == getattr(b, name) for name in shared)
        ]
        wrong = [
            (a, b)
            for a, b in pairs
            if (a.ms < b.ms) != (estimates[a].typical < estimates[b].typical)
        ]
        print(
            f"\nPairs of {question}: {len(pairs) - len(wrong)} of {len(pairs)} in the right order."
        )
        for a, b in wrong:
            print(f"- wrong on {a.device}: {a.model} ({a.processor}), {b.model} ({b.processor})")
    close = sum(abs(e.typical / row.ms - 1) <= _TOLERANCE for row, e in estimates.items())
    inside = [e.least <= row.ms <= e.most for row, e in estimates.items() if row.processor != _CPU]
    print(f"\n{close} of {len(estimates)} times are within {_TOLERANCE:.0%};", end=" ")
    print(f"{sum(inside)} of {len(inside)} delegated times are inside the range.")


def refit(folder: Path) -> None:
    groups: dict[str, dict[str, list[Published]]] = {}
    for row in _rows(_FITTED):
        groups.setdefault(row.device, {_CPU: []}).setdefault(row.processor, []).append(row)
    for device, by_processor in groups.items():
        fitted = Fitted(get_profile(device))
        for name, rows in by_processor.items():
            start: dict[str, Any] = dict(zip(_FIGURES, _STARTS[name], strict=True))
            calls = [(_workload(row.model, folder), row.ms) for row in rows]
            if chip := fitted.profile.accelerator(name):
                fitted.put(replace(chip, sources={}, **start))
                plans = [(w, mirror(w.model, TARGETS[name]), ms) for w, ms in calls]
                fitted.fit_accelerator(name, plans, "fitted")
            else:
                cpu = replace(fitted.profile.cpu, sources={}, builtin_speed=0.5, **start)
                fitted.profile = replace(fitted.profile, cpu=cpu)
                fitted.fit_cpu([Timing(w.on_cpu, ms) for w, ms in calls], "fitted")
            result = fitted.profile.accelerator(name) or fitted.profile.cpu
            figures = ", ".join(f"{key} = {getattr(result, key):g}" for key in result.sources)
            print(
                f"{device}, {name}: {figures}; worst error {max(fitted.errors[-len(rows) :]):.0%}"
            )


def main() -> None:
    parts = {part.__name__: part for part in (machine, published, refit)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path, nargs="?", default=MODELS)
    arguments = parser.parse_args()
    parts[arguments.part](arguments.folder)


if __name__ == "__main__":
    main()
