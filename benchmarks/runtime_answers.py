"""Whether `unseam.load` gives stock LiteRT's CPU answers: as a file, a bundle, and split at random.

    python benchmarks/runtime_answers.py [MODEL...] [--seeds N] [--splits-only]

Sessions are strict, so that a fallback cannot hide a back end's fault. The inputs are not those
that the planner checks with. A model that ends in ARG_MAX or NMS is judged ahead of it if need be.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from corpus import MODELS, manifest_pictures, manifest_shapes

import unseam
from unseam.compare.comparison import Comparison
from unseam.compare.inputs import draw_inputs
from unseam.compare.judge import Judge
from unseam.compare.noise import ACCELERATOR
from unseam.compare.pairing import pairs
from unseam.execute import LiteRT, Sample
from unseam.execute.runner import stock
from unseam.ir import Graph, Model
from unseam.tflite import read_model, write_model

_SEEDS = range(30, 33)
_THREE = "xnnpack,gpu,openvino"

Loader = Callable[[Path], unseam.Session]


class Outcome(NamedTuple):
    error: float
    limit: float
    backends: list[str]  # of each partition
    note: str = ""

    def __str__(self) -> str:
        verdict = "" if self.error <= self.limit else f" OVER {self.limit:.2g}"
        where = f"{len(self.backends)} on {'+'.join(sorted(set(self.backends)))}"
        return f"{self.error:.1g}{verdict} ({where}{self.note})"


class Trial:
    def __init__(self, path: Path, litert: LiteRT, folder: Path) -> None:
        self.path, self.litert, self.folder = path, litert, folder
        self.model = read_model(path)
        self.shapes = manifest_shapes(path, self.model)

    def as_file(self, path: Path) -> unseam.Session:
        return unseam.load(path, strict=True, shapes=self.shapes, cache=self.folder / "cache")

    def as_bundle(self, path: Path) -> unseam.Session:
        unseam.compile(path, self.folder / "bundle", shapes=self.shapes, cache=False)
        return unseam.load(self.folder / "bundle", strict=True, cache=False)

    def split(self, seed: int, path: Path) -> unseam.Session:
        return unseam.load(
            path, strict=True, shapes=self.shapes, backends=_THREE, random_split=seed, cache=False
        )

    def judge(self, loader: Loader) -> Outcome:
        outcomes, cpu = [], stock("xnnpack", self.litert)

        def run(model: Model, samples: list[Sample]) -> list[Sample]:
            write_model(model, self.folder / "head.tflite")
            with loader(self.folder / "head.tflite") as head:
                return [list(head.run(sample).values()) for sample in samples]

        with loader(self.path) as session:
            for pair in pairs(self.model, self.model):
                graph, key = pair.tested.graph, pair.tested.key
                samples = self._samples(graph)
                session.reset()
                answers = [list(session.run(sample, key).values()) for sample in samples]
                judge = Judge(
                    graph, samples, cpu.run(self.model, samples, graph).outputs, cpu.evaluate
                )
                verdict = Comparison(judge, pair, run, ACCELERATOR).verdict(answers)
                used = session.partitions_for(samples[0], key)
                backends = [session.partitions[index].backend for index in used]
                note = f", before {verdict.judged_before}" if verdict.judged_before else ""
                outcomes.append(Outcome(verdict.error, verdict.limit, backends, note))
        return max(outcomes, key=lambda each: (each.error > each.limit, each.error))

    def _samples(self, graph: Graph) -> list[Sample]:
        shapes = {name: tuple(shape) for name, shape in self.shapes.items()}
        samples = [draw_inputs(graph, seed, shapes=shapes) for seed in _SEEDS]
        for position, pictures in manifest_pictures(self.path, self.model).items():
            for sample, picture in zip(samples, pictures, strict=False):
                sample[position] = picture
        return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, default=sorted(MODELS.glob("*.tflite")))
    parser.add_argument("--seeds", type=int, default=2, help="how many random splits")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--splits-only", action="store_true")
    arguments = parser.parse_args()
    passed = tried = 0
    with LiteRT() as litert, tempfile.TemporaryDirectory() as scratch:
        for path in arguments.models:
            trial = Trial(path, litert, Path(scratch))
            if litert.observe(trial.model, "xnnpack").failure:
                continue
            loaders: dict[str, Loader] = {"file": trial.as_file, "bundle": trial.as_bundle}
            if arguments.splits_only:
                loaders.clear()
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
                loaders[f"split {seed}"] = partial(trial.split, seed)
            for name, loader in loaders.items():
                tried += 1
                try:
                    outcome = trial.judge(loader)
                except unseam.UnseamError as error:
                    print(f"{path.stem}, {name}: FAILED, {error}", flush=True)
                    continue
                passed += outcome.error <= outcome.limit
                print(f"{path.stem}, {name}: {outcome}", flush=True)
    print(f"{passed} of {tried} are within their limits.")
    raise SystemExit(passed < tried)


if __name__ == "__main__":
    main()
