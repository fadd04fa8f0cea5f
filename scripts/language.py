"""Try `unseam fix -t gpu,xnnpack` on SmolLM2-135M-Instruct, in dynamic int8 and blockwise int4.

    python scripts/language.py FOLDER --export-python ../export-venv/bin/python

It needs the `test` extra, and for `--gpu` a driver. Files already in the folder are reused.

- `cost`: the CPU time and memory of `fix --verify cpu`, and the file's growth.
- `answers`: whether `check` agrees with LiteRT-LM; and there, ten prompts on both files.
- `speed`: the first token and decoding in LiteRT-LM, paired.
- `scale`: `cost` for two synthetic models, of which one is ten times the other.

The exit status is 1 unless each figure is within the bound that is printed beside it.
"""

import argparse
import math
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import language_synthetic
from peak_memory import PeakMemory

import unseam
from unseam.arguments.sources import container_at
from unseam.execute import Engine, LiteRT, litert_lm_jobs
from unseam.execute.litert_lm import DECODER, client_for

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPES = {"int8": "dynamic_wi8_afp32", "int4": "dynamic_wi4b32_afp32"}
QUESTIONS = (
    "What is the capital of France?",
    "Name three colours.",
    "How many legs has a spider?",
    "Write a line of Python that prints hello.",
    "Why is the sky blue?",
    "Who wrote Hamlet?",
    "Give me a tip for sleeping well.",
    "What is 12 plus 30?",
    "Say good morning in Spanish.",
    "Describe a cat in one sentence.",
)
PROMPTS = [f"user\n{each}<|im_end|>\n<|im_start|>assistant\n" for each in QUESTIONS]
STEPS = ("cost", "answers", "speed", "scale")
NEAR_TIE = 2.0  # the original's odds for its own token, over the other

Figure = tuple[str, bool]


def fixed(model: Path) -> Path:
    return model.with_suffix(".fixed.litertlm")


def fix(model: Path) -> tuple[float, float]:
    """Its CPU seconds, and its peak in GB, with those of its children."""
    command = [sys.executable, "-m", "unseam", "fix", str(model), "-t", "gpu,xnnpack"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with PeakMemory() as memory, model.with_suffix(".txt").open("w") as report:
        subprocess.run([*command, "--verify", "cpu"], stdout=report, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, memory.bytes / 1e9


def cost(model: Path) -> Iterator[Figure]:
    seconds, peak = fix(model)
    growth = fixed(model).stat().st_size / model.stat().st_size - 1
    yield f"fix takes {seconds:.0f} s of CPU time (120)", seconds < 120
    yield f"fix peaks at {peak:.2f} GB (2.5)", peak < 2.5
    yield f"the file grows by {growth:.2%} (2%)", growth <= 0.02


def answers(model: Path, gpu: bool) -> Iterator[Figure]:
    """Each engine runs both files, so the GPU's own rounding is on both sides."""
    engines: list[Engine] = ["xnnpack", "gpu16"] if gpu else ["xnnpack"]
    for report in unseam.check([model, fixed(model)], "gpu", live=True).models if gpu else ():
        live = report.targets["gpu"].live
        yield (
            f"check agrees on {report.path}: {live}",
            bool(live and live.outcome and not live.disagreements),
        )
    with LiteRT() as litert:
        first, second = (
            client_for(f, container_at(f), DECODER, litert) for f in (model, fixed(model))
        )
        assert first and second
        for engine in engines:
            asked = [(prompt, 12) for prompt in PROMPTS]
            ours, theirs = (
                each.call(litert_lm_jobs.generate, engine, None, asked, None).value
                for each in (first, second)
            )
            apart = [
                each
                for each in zip(PROMPTS, ours, theirs, strict=True)
                if each[1].text != each[2].text
            ]
            yield (
                f"on {engine}, {len(PROMPTS) - len(apart)} of {len(PROMPTS)} texts are the same",
                True,
            )
            others = [(prompt, actual.text) for prompt, _, actual in apart]
            scored = first.call(litert_lm_jobs.score, engine, None, others).value if apart else []
            for (_, expected, actual), scores in zip(apart, scored, strict=True):
                pairs = zip(expected.tokens, actual.tokens, strict=False)
                at = next(n for n, (a, b) in enumerate(pairs) if a != b)
                odds = math.exp(expected.scores[at] - scores[at])
                yield (
                    f"  {expected.text!r} or {actual.text!r}: odds of {odds:.2f} ({NEAR_TIE})",
                    odds < NEAR_TIE,
                )


def speed(model: Path) -> Iterator[Figure]:
    result = unseam.bench([model, fixed(model)], runs=20, max_seconds=60)
    first, decoding = result.comparisons[-2:]
    yield from (
        (f"{r.model}: {r.first_token_ms:.0f} ms, {r.tokens_per_second:.1f} tokens/s", True)
        for r in result.generation
    )
    yield f"{first.summary} (no slower)", first.verdict in ("same", "faster")
    yield f"{decoding.summary} (1.2)", 1 / decoding.ratio >= 1.2


def scale(folder: Path) -> Iterator[Figure]:
    found = []
    for width in (576, 2112):
        if not (model := folder / f"synthetic_{width}.litertlm").exists():
            language_synthetic.write(model, width)
        found.append((model.stat().st_size / 1e9, *fix(model)))
        yield "a file of {:.2f} GB: {:.0f} s, {:.2f} GB".format(*found[-1]), True
    size, seconds, peak = (large / small for small, large in zip(*found, strict=True))
    yield (
        f"{seconds:.1f} times the time, {peak:.1f} the memory ({size:.1f})",
        max(seconds, peak) <= size,
    )


def figures(arguments: argparse.Namespace) -> Iterator[Figure]:
    for kind in arguments.kinds if set(arguments.steps) - {"scale"} else ():
        if not (model := arguments.folder / f"smol_{kind}.litertlm").exists():
            exporter = Path(__file__).with_name("language_export.py")
            subprocess.run(
                [arguments.export_python, exporter, NAME, RECIPES[kind], model], check=True
            )
        yield model.name, True
        if "cost" in arguments.steps or not fixed(model).exists():
            yield from cost(model)
        yield from answers(model, arguments.gpu) if "answers" in arguments.steps else ()
        yield from speed(model) if "speed" in arguments.steps else ()
    yield from scale(arguments.folder) if "scale" in arguments.steps else ()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--export-python", default=sys.executable, help="has litert-torch")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--kinds", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--gpu", action="store_true", help="compare the answers there too")
    arguments, passed = parser.parse_args(), True
    arguments.folder.mkdir(exist_ok=True)
    for line, is_within in figures(arguments):
        print(line + ": NOT MET" * (not is_within), flush=True)
        passed &= is_within
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
