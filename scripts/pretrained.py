"""Try `unseam fix -t gpu` on three full-size pretrained models, and print a Markdown table.

Run this from the repository's root, in an environment of its own:

    python3 -m venv ../export-venv && . ../export-venv/bin/activate
    pip install torch==2.13.0 litert-torch==0.10.0 scikit-image
    pip install -e .
    eval "$(scripts/software-gpu.sh)"  # only on a machine without a GPU
    python scripts/pretrained.py ../pretrained

Keep the two installs apart. litert-torch pins an older ai-edge-litert than Unseam needs, so pip
reports a conflict at the second; conversion works all the same.

The models, about 530 MB, come from Hugging Face. Files already converted in the folder are reused.
None needs `--allow io`, since litert-torch stores int64 token ids and masks as int32 by default.

The exit status is 1 unless each fixed model is whole on the GPU and right, and `fix` stays within
its memory bound: four times the file, plus what LiteRT needs to run the model. That need is the
largest peak of a process that runs the original or the fixed file on one engine that `fix` uses.
"""

import argparse
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from peak_memory import PeakMemory
from pretrained_models import MODELS, Pretrained, Task

from unseam import UnseamError
from unseam.compare.error import worst_error
from unseam.compare.noise import ACCELERATOR, CPU
from unseam.compare.samples import load_samples
from unseam.execute import Engine, LiteRT, Run, Sample
from unseam.ir import Array, Model
from unseam.tflite import read_model

NAMES = ("dinov2-small", "vit-base-patch16-224", "all-MiniLM-L6-v2")
FILE_SIZES_ALLOWED = 4
ENGINES: dict[str, tuple[Engine, ...]] = {"all": ("xnnpack", "gpu"), "cpu": ("xnnpack",)}
"""The engines on which `fix` runs a whole model, by the value of `--verify`."""


@dataclass
class Cost:
    seconds: float
    peak_bytes: int


class Trial:
    """One file on the CPU and on the GPU, each in a process of its own."""

    def __init__(self, model: Model, samples: list[Sample]) -> None:
        self.graph = model.graphs[0]
        self.runs: dict[Engine, Run] = {}
        self.peak_bytes: dict[Engine, int] = {}
        for engine in ENGINES["all"]:
            with LiteRT() as litert, PeakMemory() as peak:
                self.runs[engine] = litert.run(model, samples, engine)
            self.peak_bytes[engine] = peak.bytes

    @property
    def placement(self) -> str:
        observation = self.runs["gpu"].observation
        assert observation
        if observation.outcome != "partial":
            return observation.outcome
        split = observation.splits[0]
        return f"{split.on_gpu} of {split.on_gpu + split.on_cpu} ops"

    def error(self, engine: Engine, reference: "Trial") -> float:
        """Against the reference's answers on the CPU."""
        expected, actual = reference.runs["xnnpack"], self.runs[engine]
        if expected.failure or actual.failure:
            return math.inf
        return worst_error(expected.outputs, actual.outputs, self.graph.outputs)

    def answers(self, engine: Engine) -> Array:
        """One row for each sample."""
        return np.array([sample[0].ravel() for sample in self.runs[engine].outputs], np.float64)


@dataclass
class Result:
    model: Pretrained
    file_bytes: int
    before: Trial
    after: Trial
    costs: dict[str, Cost]  # by the value of `--verify`

    def litert_bytes(self, verify: str) -> int:
        trials = self.before, self.after
        return max(trial.peak_bytes[engine] for trial in trials for engine in ENGINES[verify])

    def bound(self, verify: str) -> int:
        return FILE_SIZES_ALLOWED * self.file_bytes + self.litert_bytes(verify)

    def top_1_matches(self) -> Array:
        expected, actual = self.before.answers("xnnpack"), self.after.answers("gpu")
        return np.asarray(expected.argmax(axis=1) == actual.argmax(axis=1))

    def agreement(self) -> str:
        if math.isinf(error := self.after.error("gpu", self.before)):
            return "no answer"
        if self.model.task is Task.CLASSIFY:
            matches = self.top_1_matches()
            return f"top-1 on {matches.sum()} of {matches.size}, error {error:.1e}"
        a, b = self.before.answers("xnnpack"), self.after.answers("gpu")
        cosines = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
        return f"least cosine of {cosines.size}: {cosines.min():.7f}, error {error:.1e}"

    def faults(self) -> Iterator[str]:
        if self.after.placement != "whole":
            yield f"the fixed model is not whole on the GPU ({self.after.placement})"
        if (error := self.after.error("xnnpack", self.before)) > CPU.limit:
            yield f"the fixed model is off by {error:.1e} on the CPU"
        if (error := self.after.error("gpu", self.before)) > ACCELERATOR.limit:
            yield f"the fixed model is off by {error:.1e} on the GPU"
        elif self.model.task is Task.CLASSIFY and not self.top_1_matches().all():
            yield "the fixed model picks another class on the GPU"
        for verify, cost in self.costs.items():
            if (excess := cost.peak_bytes - self.bound(verify)) > 0:
                yield f"`fix --verify {verify}` is {_megabytes(excess)} over its memory bound"

    def column(self) -> dict[str, str]:
        before, after = self.before, self.after
        cells = {
            "Model": self.model.name,
            "File": _megabytes(self.file_bytes),
            "On the GPU, before": before.placement,
            "On the GPU, after": after.placement,
            "GPU against CPU, before": _error(before.error("gpu", before)),
            "GPU against CPU, after": _error(after.error("gpu", after)),
            "Fixed on the GPU against original on the CPU": self.agreement(),
        }
        for verify, cost in self.costs.items():
            bound, litert = _megabytes(self.bound(verify)), _megabytes(self.litert_bytes(verify))
            cells[f"`--verify {verify}`: time"] = f"{cost.seconds:.0f} s"
            cells[f"`--verify {verify}`: peak memory"] = _megabytes(cost.peak_bytes)
            cells[f"`--verify {verify}`: bound"] = f"{bound} (LiteRT: {litert})"
        return cells


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"


def _error(error: float) -> str:
    return "no answer" if math.isinf(error) else f"{error:.1e}"


def _python(*arguments: str | Path) -> Cost:
    """Its output goes to stderr, which leaves stdout to the table."""
    start = time.perf_counter()
    with PeakMemory() as peak:
        subprocess.run([sys.executable, *map(str, arguments)], stdout=sys.stderr, check=True)
    return Cost(time.perf_counter() - start, peak.bytes)


def measure(model: Pretrained, folder: Path) -> Result:
    path = model.converted(folder)
    fixed = path.with_suffix(".fixed.tflite")
    fix: list[str | Path] = ["-m", "unseam", "fix", path, "-t", "gpu", "-o", fixed]
    # The default goes last, so that its file is the one judged.
    costs = {verify: _python(*fix, "--verify", verify) for verify in ("cpu", "all")}
    original = read_model(path)
    samples = load_samples(path.with_suffix(".npz"), original)
    before, after = Trial(original, samples), Trial(read_model(fixed), samples)
    return Result(model, path.stat().st_size, before, after, costs)


def table(results: list[Result]) -> str:
    columns = [result.column() for result in results]
    rows = [[heading, *(column[heading] for column in columns)] for heading in columns[0]]
    rows.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where the converted and fixed models go")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="these models")
    arguments = parser.parse_args()
    with LiteRT() as litert:
        if (gpu := litert.gpu) is None:
            parser.error("LiteRT's GPU accelerator finds no driver; see scripts/software-gpu.sh")
    results, faults = [], []
    for model in (MODELS[name] for name in arguments.only):
        try:
            results.append(measure(model, arguments.folder))
            faults += [f"{model.name}: {fault}" for fault in results[-1].faults()]
        except (subprocess.CalledProcessError, OSError, UnseamError) as error:
            faults.append(f"{model.name}: {error}")
    if results:
        print(f"{table(results)}\n\nGPU: {gpu}, in float32.")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
