"""Run five full-size pretrained models on the GPU in float16, before and after `unseam fix`.

    python scripts/pretrained_float16.py ../pretrained

It needs the environment that `pretrained.py` describes, Debian's `pocketsphinx-testdata`, and
1.3 GB of downloads. Each model is fixed three times: by default, with two of its real samples, and
with no guards against float16. The first two then run on all the samples, and are held to the
original's answers on the CPU. Beside the third, the CPU shows what the guards cost it.

The exit status is 1 unless each is whole, has no NaN, keeps 98% of the top tokens or a cosine of
0.999, and has guards that add at most 10% to the estimated GPU time, or 5% with samples.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from pretrained_models import MODELS, Pretrained, Task

import unseam
from unseam.compare.samples import load_samples
from unseam.execute import LiteRT, Sample
from unseam.ir import Array, Model
from unseam.optimise.verifier import Depth
from unseam.rewrites import all_rewrites
from unseam.tflite import read_model

NAMES = ("flan-t5-small", "whisper-tiny", "distilgpt2", "dinov2-small", "wav2vec2-base-960h")
LEAST_TOKENS, LEAST_COSINE = 0.98, 0.999
MOST_COST = {"default": 0.10, "with samples": 0.05}
GIVEN, CPU_SECONDS = 2, 20


@dataclass
class Trial:
    """The original's answers, one row for each token that an app reads."""

    litert: LiteRT
    samples: list[Sample]
    counted: Array
    has_tokens: bool
    expected: Array | None = None

    def rows(self, outputs: list[Sample]) -> Array:
        values = np.concatenate([each[0] for each in outputs])
        return np.asarray(values[np.broadcast_to(self.counted, values.shape[:-1])], np.float64)

    def in_float16(self, model: Model) -> tuple[str, bool]:
        """In words, and whether that is good enough."""
        run = self.litert.run(model, self.samples, "gpu16")
        assert run.observation and self.expected is not None
        if run.failure:
            return "does not run", False
        placed: str = run.observation.outcome
        if placed == "partial":
            split = run.observation.splits[0]
            placed = f"{split.on_gpu} of {split.on_gpu + split.on_cpu} ops"
        if not all(np.isfinite(each[0]).all() for each in run.outputs):
            return f"{placed}, NaN or infinite", False
        a, b = self.expected, self.rows(run.outputs)
        norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        cosine = ((a * b).sum(axis=1) / np.maximum(norms, 1e-30)).min()
        same = a.argmax(axis=1) == b.argmax(axis=1)
        tokens = f"{same.sum()} of {same.size} tokens, " * self.has_tokens
        agrees = (self.has_tokens and same.mean() >= LEAST_TOKENS) or cosine >= LEAST_COSINE
        return f"{placed}, {tokens}least cosine {cosine:.5f}", placed == "whole" and bool(agrees)


def measure(
    source: Pretrained, folder: Path, verify: Depth, timed: bool, litert: LiteRT
) -> Iterator[tuple[str, bool]]:
    path = source.converted(folder)
    original, recorded = read_model(path), path.with_suffix(".npz")
    samples, counted = load_samples(recorded, original), np.load(path.with_suffix(".npy"))
    trial = Trial(litert, samples, counted, source.task is not Task.EMBED_PICTURE)
    trial.expected = trial.rows(litert.run(original, samples, "xnnpack").outputs)
    yield f"before: {trial.in_float16(original)[0]}", True
    given = path.with_suffix(".given.npz")
    np.savez(given, allow_pickle=False, **{k: v[:GIVEN] for k, v in np.load(recorded).items()})
    guards = [each.name for each in all_rewrites() if each.is_guard]
    plain = unseam.fix(
        path, output=path.with_suffix(".plain.tflite"), precision="float32", verify="none",
        skip=[name for name in guards if "mask" not in name],
    )  # fmt: skip
    for (kind, most), own in zip(MOST_COST.items(), (None, given), strict=True):
        output = path.with_suffix(f".{kind.split()[-1]}.tflite")
        result = unseam.fix(path, output=output, samples=own, verify=verify)
        if not result.outputs:
            yield f"{kind}: {result.warnings[0]}", False
            continue
        words, agrees = trial.in_float16(fixed := read_model(output))
        guards_ms, whole_ms = result.speed[0].guards_ms or 0, result.speed[0].after_ms or np.nan
        cost = guards_ms / (whole_ms - guards_ms)
        words += f"; the guards add {cost:.1%} on the GPU (estimated)"
        pair = [fixed, read_model(Path(plain.outputs[0]))]
        if timed and (seconds := litert.time(pair, samples[:1] * 2, "xnnpack", CPU_SECONDS)):
            words += f" and {seconds[0] / seconds[1] - 1:.1%} on the CPU (measured)"
        yield f"{kind}: {words}", agrees and cost <= most


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where the converted and fixed models go")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="these models")
    parser.add_argument("--verify", choices=get_args(Depth), default="all", help="as for `fix`")
    parser.add_argument("--untimed", action="store_true", help="for a machine that is busy")
    given, passed = parser.parse_args(), True
    with LiteRT() as litert:
        if litert.gpu is None:
            parser.error("LiteRT's GPU accelerator finds no driver; see scripts/software-gpu.sh")
        print(f"GPU: {litert.gpu}")
        for name in given.only:
            lines = measure(MODELS[name], given.folder, given.verify, not given.untimed, litert)
            for line, is_good in lines:
                print(f"{name}, {line}{'' if is_good else ' (MISSED)'}", flush=True)
                passed &= is_good
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
