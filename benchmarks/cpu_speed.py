"""How much faster `unseam fix -t xnnpack` makes models on stock LiteRT, on one CPU thread.

    python benchmarks/cpu_speed.py [FOLDER] [--all] [--allow A,B] [--seconds S] [--keep DIR]

Prints a Markdown table. Each ratio comes from one run in which the two sides take turns, so that a
drifting machine slows both alike. With the `openvino` package installed, a column gives its
speed-up over stock LiteRT on the original file, in float32.
"""

import argparse
import importlib.util
import multiprocessing
import os
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import kernel_profile
from corpus import MODELS, manifest_sample, manifest_shapes, summary
from peers import paired_seconds

import unseam
from unseam.compare.inputs import adapted
from unseam.execute import LiteRT
from unseam.execute.litert import with_state
from unseam.execute.stock import Cpu
from unseam.ir import Array
from unseam.tflite import read_model


class Row(NamedTuple):
    name: str
    before: float  # seconds per call
    after: float
    product_share: float | None
    openvino: float | None  # its speed-up on the original
    growth: float
    fix_seconds: float

    def __str__(self) -> str:
        cells = [
            f"`{self.name}`",
            f"{self.before * 1e3:.3f}",
            f"{self.after * 1e3:.3f}",
            f"{self.before / self.after:.2f}",
            "-" if self.product_share is None else f"{self.product_share:.0%}",
            "-" if self.openvino is None else f"{self.openvino:.2f}",
            f"{self.growth:.2f}",
            f"{self.fix_seconds:.1f}",
        ]
        return f"| {' | '.join(cells)} |"


_HEADER = (
    "| Model | Before, ms | After, ms | Speed-up | In convolution and matrix kernels, after "
    "| OpenVINO's speed-up | File size, ratio | `fix`, s |\n| --- |" + " ---: |" * 7
)


def _apart(function: Callable[..., float], *arguments: Any) -> float | None:
    """Call native code that may crash, refuse the model or fill the terminal with its log."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _silence) as pool:
        future = pool.submit(function, *arguments)
        if error := future.exception():
            reason = " ".join(str(error).split())[-100:]
            print(f"{function.__name__} failed on {arguments[0].name}: {reason}", file=sys.stderr)
            return None
        return future.result()


def _silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def profiler_share(path: Path, sample: list[Array], seconds: float) -> float:
    return kernel_profile.product_share(kernel_profile.profile(path, sample, seconds))


def openvino_speed_up(path: Path, sample: list[Array], seconds: float) -> float:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # it reports on import otherwise
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    request.infer(sample)
    stock = Cpu(path, xnnpack=True).timed_call(sample)
    slow, fast = paired_seconds([stock, lambda: request.infer(share_outputs=True)], seconds)
    return float(statistics.median(a / b for a, b in zip(slow, fast, strict=True)))


def measure(path: Path, output: Path, litert: LiteRT, allow: str, seconds: float) -> Row:
    original, start = read_model(path), time.perf_counter()
    result = unseam.fix(
        path, "xnnpack", output, allow=allow, shapes=manifest_shapes(path, original)
    )
    fix_seconds = time.perf_counter() - start
    if not result.verification.passed:
        raise SystemExit(f"{path.name} failed verification")
    fixed = read_model(output)
    sample, graph = manifest_sample(path, original), fixed.graphs[0]
    (with_its_state,), _ = with_state(graph, [adapted(sample, graph)])
    times = litert.time([original, fixed], [sample, with_its_state], "xnnpack", seconds)
    if times is None:
        raise SystemExit(f"LiteRT cannot time {path.name}")
    has_openvino = importlib.util.find_spec("openvino")
    return Row(
        path.stem,
        times[0],
        times[1],
        _apart(profiler_share, output, with_its_state, seconds / 2),
        _apart(openvino_speed_up, path, sample, seconds) if has_openvino else None,
        output.stat().st_size / path.stat().st_size,
        fix_seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=MODELS)
    parser.add_argument("--all", action="store_true", help="also models that XNNPACK takes whole")
    parser.add_argument("--allow", default="", metavar="A,B")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each timing")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the fixed models here")
    arguments = parser.parse_args()
    if not (paths := sorted(arguments.folder.glob("*.tflite"))):
        raise SystemExit(f"{arguments.folder} holds no .tflite file")
    print(f"ai-edge-litert {version('ai-edge-litert')} on {platform.machine()}, one thread.\n")
    print(_HEADER)
    rows = []
    with LiteRT() as litert, tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            seen = litert.observe(read_model(path), "xnnpack")
            if seen.failure:
                print(f"LiteRT cannot load {path.name}", file=sys.stderr)
            elif arguments.all or seen.outcome != "whole" or seen.partitions != 1:
                output = folder / f"{path.stem}.fixed.tflite"
                rows.append(measure(path, output, litert, arguments.allow, arguments.seconds))
                print(rows[-1], flush=True)
    if gains := [row.before / row.after for row in rows]:
        print(f"\n{summary(gains)}")


if __name__ == "__main__":
    main()
