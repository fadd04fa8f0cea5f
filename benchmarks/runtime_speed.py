"""Bundles beside stock LiteRT and OpenVINO on the float models, paired in one run.

    python benchmarks/runtime_speed.py [MODEL...] [--threads N] [--seconds S]

Every side is timed from arrays in to arrays out. The three factors multiply to the planner's own
speed-up: rewriting on XNNPACK, then choosing one engine, then mixing engines.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from corpus import MODELS, manifest_shapes
from peers import openvino_call, paired_seconds, stock_call

import unseam
from unseam.compare.inputs import draw_inputs
from unseam.execute import LiteRT
from unseam.ir import Model
from unseam.ir.values import is_quantised
from unseam.plan.result import Candidate
from unseam.tflite import read_model


class Row(NamedTuple):
    name: str
    stock_ms: float
    over_stock: float
    over_faster: float  # of stock LiteRT and OpenVINO
    rewriting: float
    engine: float
    mixing: float
    compile_seconds: float
    choice: str

    def __str__(self) -> str:
        ratios = [f"{value:.2f}" for value in self[2:7]]
        cells = [f"`{self.name}`", f"{self.stock_ms:.3f}", *ratios, f"{self.compile_seconds:.0f}"]
        return f"| {' | '.join([*cells, self.choice])} |"


_HEADER = (
    "| Model | Stock, ms | Over stock | Over the faster peer | Rewriting | Engine | Mixing"
    " | `compile`, s | Choice |\n| --- |" + " ---: |" * 7 + " --- |"
)


def _factors(candidates: list[Candidate]) -> tuple[float, float, float]:
    timed = [(each.ms, each) for each in candidates if each.ms and not each.rejected]
    if not timed:
        return 1, 1, 1
    chosen = next(ms for ms, each in timed if each.chosen)
    on_xnnpack = max(chosen, min(ms for ms, each in timed if each.backends == ["xnnpack"]))
    on_one = max(chosen, min(ms for ms, each in timed if len(each.backends) == 1))
    return timed[0][0] / on_xnnpack, on_xnnpack / on_one, on_one / chosen


def measure(path: Path, model: Model, bundle: Path, threads: int, seconds: float) -> Row:
    shapes, start = manifest_shapes(path, model), time.perf_counter()
    result = unseam.compile(path, bundle, threads=threads, shapes=shapes, cache=False)
    compile_seconds = time.perf_counter() - start
    sizes = {name: tuple(shape) for name, shape in shapes.items()}
    sample = draw_inputs(model.graphs[0], 0, shapes=sizes)
    with unseam.load(bundle, strict=True, cache=False) as session:
        calls = [lambda: session.run(sample), stock_call(path, sample, threads)]
        try:
            calls.append(openvino_call(path, sample, threads))
        except Exception as error:
            print(f"OpenVINO cannot run {path.name}: {str(error)[-80:]!r}", file=sys.stderr)
        ours, *peers = paired_seconds(calls, seconds, threads)
    ratios = [statistics.median(b / a for a, b in zip(ours, peer, strict=True)) for peer in peers]
    candidates = result.plans[0].candidates
    choice = next(each.description for each in candidates if each.chosen)
    stock_ms = statistics.median(peers[0]) * 1e3
    factors = _factors(candidates)
    return Row(path.stem, stock_ms, ratios[0], min(ratios), *factors, compile_seconds, choice)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, default=sorted(MODELS.glob("*.tflite")))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each model's timing")
    arguments = parser.parse_args()
    print(_HEADER)
    rows = []
    with LiteRT() as litert, tempfile.TemporaryDirectory() as scratch:
        for path in arguments.models:
            model, bundle = read_model(path), Path(scratch) / "bundle"
            if not is_quantised(model) and not litert.observe(model, "xnnpack").failure:
                rows.append(measure(path, model, bundle, arguments.threads, arguments.seconds))
                print(rows[-1], flush=True)
    if not rows:
        parser.error("none of the models is a float model that stock LiteRT runs.")
    means = {
        field: statistics.geometric_mean(getattr(row, field) for row in rows)
        for field in ("over_stock", "over_faster", "rewriting", "engine", "mixing")
    }
    print(f"\nGeometric means over {len(rows)} models:")
    print(", ".join(f"{field.replace('_', ' ')} {mean:.3f}" for field, mean in means.items()))
    worst = min(rows, key=lambda row: row.over_faster)
    print(f"Least over the faster peer: {worst.over_faster:.3f} ({worst.name}).")


if __name__ == "__main__":
    main()
