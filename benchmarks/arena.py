"""How small the arenas are: `python benchmarks/arena.py`. Prints Markdown tables.

The first has each model's gap to the lower bound, and its arena with and without our plan as the
real TFLite Micro reports it. The second has the hard packing problems.
"""

import time
from importlib.util import find_spec
from pathlib import Path

import click
from corpus import MODELS
from real_micro import MicroFailed, run_on_micro

import unseam
from unseam.compare.inputs import draw_inputs
from unseam.execute.process import ChildProcess
from unseam.memory.arena.micro import plan_for_micro
from unseam.tflite import read_model, to_bytes

_KNOWN_SIZE = 2**20  # every one of the problems fits in this


def _models(paths: list[Path], seconds: float, child: ChildProcess | None) -> None:
    print("| Model | Arena | Gap | Micro's own, predicted | Measured: own | ours | Outputs |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | --- |")
    gaps, ratios = [], []
    for path in paths:
        model = read_model(path)
        planned, result = plan_for_micro(model, seconds)
        gaps.append(result.gap)
        measured = " | | " + ("does not run on Micro" if child else "not measured")
        if child:
            calls = [draw_inputs(model.graphs[0], seed) for seed in range(2)]
            room = 2 * (result.micro_size or 0) + 2**24
            try:
                own = run_on_micro(child, to_bytes(model), calls, room)
            except MicroFailed:
                pass
            else:
                ours = run_on_micro(child, to_bytes(planned), calls, room)
                ratios.append(ours.head / own.head)
                verdict = "identical" if ours.outputs == own.outputs else "DIFFERENT"
                measured = f"{own.head:,} | {ours.head:,} | {verdict}"
        sizes = f"{result.size:,} | {result.gap:.1%} | {result.micro_size:,}"
        print(f"| {path.stem} | {sizes} | {measured} |", flush=True)
    print(f"\n{gaps.count(0)} of {len(gaps)} are at the bound; the largest gap is {max(gaps):.1%}.")
    if ratios:
        print(
            f"Micro runs {len(ratios)}. Our arena is {min(ratios):.3f} to {max(ratios):.3f} of its"
            f" own, and smaller on {sum(ratio < 1 for ratio in ratios)}.\n"
        )


def _problems(paths: list[Path], seconds: float) -> None:
    print(f"| Problem | Buffers | Greedy / {_KNOWN_SIZE:,} | Search / the same | Gap | Seconds |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for path in paths:
        greedy = unseam.arena(path, seconds=0)
        start = time.perf_counter()
        found = unseam.arena(path, seconds=seconds)
        print(
            f"| {path.name.split('.')[0]} | {len(found.buffers)} | {greedy.size / _KNOWN_SIZE:.3f}"
            f" | {found.size / _KNOWN_SIZE:.3f} | {found.gap:.1%}"
            f" | {time.perf_counter() - start:.1f} |",
            flush=True,
        )


@click.command()
@click.argument("files", nargs=-1, type=Path)
@click.option("--seconds", default=30.0, help="The longest search for each file.")
def main(files: tuple[Path, ...], seconds: float) -> None:
    """FILES are models and tables; by default, those of the corpus."""
    paths = list(files) or sorted([*MODELS.glob("*.tflite"), *MODELS.parent.glob("memory/*.csv")])
    if models := [path for path in paths if path.suffix == ".tflite"]:
        with ChildProcess(time_limit=120) as child:
            _models(models, seconds, child if find_spec("tflite_micro") else None)
    if problems := [path for path in paths if path.suffix == ".csv"]:
        _problems(problems, seconds)


if __name__ == "__main__":
    main()
