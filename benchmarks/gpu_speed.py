"""Each model against its fixed form on a real GPU: time, placement and answers.

    python benchmarks/gpu_speed.py [FOLDER] [--allow A,B] [--seconds S] [--keep DIR]

Prints a Markdown table. The two take turns in one run, at the GPU's default precision. An error is
from the original's answers on the CPU, over the largest of them, in a few calls in a row.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

from corpus import MODELS, manifest_sample, manifest_shapes, summary, with_real_shapes

import unseam
from unseam.compare.error import worst_error
from unseam.compare.inputs import Sample, adapted
from unseam.execute import LiteRT
from unseam.execute.litert import with_state
from unseam.ir import Model
from unseam.tflite import read_model

_CALLS = 3
_HEADER = (
    "| Model | Placement before | after | Error before | after | ms on the CPU | on the GPU before "
    "| after | Speed-up |\n| --- | --- | --- |" + " ---: |" * 6
)


class Side(NamedTuple):
    """One model on the GPU."""

    model: Model
    sample: Sample
    placement: str
    error: float | None  # None if it does not run


def on_gpu(litert: LiteRT, model: Model, samples: list[Sample], expected: list[Sample]) -> Side:
    model = with_real_shapes(model, [], expected[0])
    graph, own = model.graphs[0], len(expected[0])
    given = [adapted(sample, graph)[: len(sample)] for sample in samples]
    run, first = litert.run(model, given, "gpu16"), with_state(graph, given)[0][0]
    if run.failure or not run.observation:
        return Side(model, first, "fails", None)
    left = sum(split.on_cpu for split in run.observation.splits)
    wanted, actual = (
        [[y.ravel() for y in each[:own]] for each in side] for side in (expected, run.outputs)
    )
    error = worst_error(wanted, actual, graph.outputs[:own])
    return Side(model, first, f"{left} ops left" if left else run.observation.outcome, error)


def measure(path: Path, output: Path, litert: LiteRT, allow: str, seconds: float) -> float | None:
    """Prints the model's row. Returns the speed-up, if both forms run."""
    original = read_model(path)
    samples = [manifest_sample(path, original, seed) for seed in range(_CALLS)]
    expected = litert.run(original, samples, "xnnpack")
    if expected.failure:
        print(f"| `{path.stem}` | does not run on the CPU |" + " |" * 7, flush=True)
        return None
    shapes = manifest_shapes(path, original)
    unseam.fix(path, "gpu", output, allow=allow, shapes=shapes)
    models = [original, *([read_model(output)] if output.exists() else [])]
    sides = [on_gpu(litert, model, samples, expected.outputs) for model in models]
    sides += [Side(original, [], "not written", None)] * (2 - len(sides))
    running = [side for side in sides if side.error is not None]
    given = [side.model for side in running], [side.sample for side in running]
    times = iter(litert.time(*given, "gpu16", seconds) or []) if running else iter(list[float]())
    before, after = (0.0 if side.error is None else next(times, 0.0) for side in sides)
    (on_cpu,) = litert.time([original], samples[:1], "xnnpack", seconds / 2) or [0.0]
    gain = before / after if before and after else None
    cells = [
        f"`{path.stem}`",
        *(side.placement for side in sides),
        *("-" if side.error is None else f"{side.error:.2g}" for side in sides),
        *(f"{each * 1e3:.3f}" if each else "-" for each in (on_cpu, before, after)),
        f"{gain:.2f}" if gain else "-",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=MODELS)
    parser.add_argument("--allow", default="", metavar="A,B")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each timing")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the fixed models here")
    arguments = parser.parse_args()
    if not (paths := sorted(arguments.folder.glob("*.tflite"))):
        raise SystemExit(f"{arguments.folder} holds no .tflite file")
    with LiteRT() as litert, tempfile.TemporaryDirectory() as scratch:
        if not litert.gpu:
            raise SystemExit(litert.why_no_gpu)
        if not litert.gpu_is_real:
            raise SystemExit(f"{litert.gpu} is no real GPU, so its times would mean nothing")
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        print(f"On {litert.gpu}.\n\n{_HEADER}")
        rows = [
            measure(
                path,
                folder / f"{path.stem}.fixed.tflite",
                litert,
                arguments.allow,
                arguments.seconds,
            )
            for path in paths
        ]
    if gains := [gain for gain in rows if gain]:
        print(f"\n{summary(gains)}")


if __name__ == "__main__":
    main()
