"""How a default `unseam fix -t xnnpack` changes the instructions that models take on Arm cores.

    python benchmarks/arm_speed.py [MODEL_OR_FOLDER...] [--keep DIR]

Prints a Markdown table of ratios, after over before, and fails if one is above 1.02. It needs
Debian 12 with gcc and qemu-user; the first run downloads Python and LiteRT for aarch64.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from arm import ARM_CORES, Emulator
from corpus import MODELS, manifest_sample

import unseam
from unseam.cost import Kernel
from unseam.tflite import read_model

_MOST = 1.02


def ratios(path: Path, fixed: Path, emulators: Sequence[Emulator]) -> list[float] | None:
    """None if LiteRT cannot run the original."""
    sample, found = manifest_sample(path, read_model(path)), []
    for emulator in emulators:
        before = emulator.count(path.read_bytes(), sample, Kernel.XNNPACK)
        if before is None:
            return None
        after = emulator.count(fixed.read_bytes(), sample, Kernel.XNNPACK)
        if after is None:
            raise SystemExit(f"{path.name} fails on a {emulator.core} once it is fixed")
        found.append(after / before)
    return found


def _print_row(name: str, cells: Iterable[float]) -> None:
    print(f"| {name} | {' | '.join(f'{cell:.3f}' for cell in cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, default=[MODELS])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the fixed models here")
    arguments = parser.parse_args()
    paths = [
        path
        for given in arguments.models
        for path in (sorted(given.glob("*.tflite")) if given.is_dir() else [given])
    ]
    rows, unchanged = [], 0
    with ExitStack() as stack:
        emulators = [stack.enter_context(Emulator(core)) for core in ARM_CORES]
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        print(f"| Model | {' | '.join(ARM_CORES)} |\n| --- |" + " ---: |" * len(ARM_CORES))
        for path in paths:
            fixed = folder / f"{path.stem}.fixed.tflite"
            result = unseam.fix(path, "xnnpack", fixed)
            if not result.outputs:
                print(f"{path.name} failed verification", file=sys.stderr)
            elif not result.changed:
                unchanged += 1
            elif row := ratios(path, fixed, emulators):
                rows.append(row)
                _print_row(f"`{path.stem}`", row)
            else:
                print(f"LiteRT cannot run {path.name}", file=sys.stderr)
    if by_core := list(zip(*rows, strict=True)):
        _print_row("Worst", map(max, by_core))
        _print_row("Median", map(statistics.median, by_core))
        _print_row("Geometric mean", map(statistics.geometric_mean, by_core))
    print(f"\nThese are {len(rows)} models. `fix` left {unchanged} more as they were.")
    if slower := sum(max(row) > _MOST for row in rows):
        raise SystemExit(f"{slower} take over {_MOST} times as many instructions on some core")


if __name__ == "__main__":
    main()
