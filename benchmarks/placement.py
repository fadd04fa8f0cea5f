"""Predicted placement before and after `fix`, as a Markdown table.

    python benchmarks/placement.py TARGET... [--models FOLDER] [--per-model] [--verify DEPTH]

Placement comes from each target's rules, not from a device. A target that takes only integers is
judged on the models that compute in them. Models that a vendor's tool has compiled are left out.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from corpus import MODELS

import unseam
from unseam.errors import UnseamError
from unseam.ir import Model
from unseam.ir.opset import names
from unseam.optimise.verifier import Depth
from unseam.partition.summary import Summary
from unseam.targets import Target, get_target
from unseam.targets.compiled import compiled_by
from unseam.tflite import read_model

_LAYERS = names("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV")


class Row(NamedTuple):
    model: str
    before: Summary
    after: Summary


def concerns(model: Model, target: Target) -> bool:
    if any(map(compiled_by, model.ops())):
        return False
    layers = [op for op in model.ops() if op.type in _LAYERS]
    return not target.integers or any(op.data.dtype.is_integer for op in layers)


def rows(paths: Sequence[Path], target: Target, verify: Depth) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            if concerns(read_model(path), target):
                result = unseam.fix(path, target.name, Path(folder, path.name), verify=verify)
                if not result.verification.passed:
                    raise UnseamError(f"{path.name} failed verification for {target.name}")
                change = result.targets[target.name]
                yield Row(path.stem, change.before, change.after)


def _whole(summaries: Sequence[Summary]) -> str:
    return str(sum(summary.outcome == "whole" for summary in summaries))


def _median_share(summaries: Sequence[Summary]) -> str:
    return _percent(statistics.median(summary.compute_share for summary in summaries))


def _mean_share(summaries: Sequence[Summary]) -> str:
    return _percent(statistics.mean(summary.compute_share for summary in summaries))


def _percent(share: float) -> str:
    return f"{int(share * 100)}%"  # rounded down, so that 100% means all of it


def _placed(summary: Summary) -> str:
    if summary.outcome != "partial":
        return summary.outcome
    return f"{_percent(summary.compute_share)} in {summary.partitions}"


def _table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def summary_table(results: dict[str, list[Row]]) -> str:
    lines = []
    for name, found in results.items():
        before, after = [row.before for row in found], [row.after for row in found]
        measures = (_whole, _median_share, _mean_share)
        changes = [f"{each(before)} → {each(after)}" if found else "-" for each in measures]
        lines.append([f"`{name}`", str(len(found)), *changes])
    return _table(["Target", "Models", "Whole", "Median share of the compute", "Mean share"], lines)


def model_table(results: dict[str, list[Row]]) -> str:
    cells = {
        (row.model, name): f"{_placed(row.before)} → {_placed(row.after)}"
        for name, found in results.items()
        for row in found
    }
    models = sorted({model for model, _ in cells})
    lines = [[model, *(cells.get((model, name), "-") for name in results)] for model in models]
    return _table(["Model", *(f"`{name}`" for name in results)], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description="Predicted placement before and after `fix`.")
    parser.add_argument("targets", nargs="+", metavar="TARGET")
    parser.add_argument("--models", type=Path, default=MODELS, metavar="FOLDER")
    parser.add_argument("--per-model", action="store_true", help="add a row for each model")
    parser.add_argument(
        "--verify", default="cpu", choices=get_args(Depth), help="as for `unseam fix`"
    )
    args = parser.parse_args()
    if not (paths := sorted(args.models.glob("*.tflite"))):
        parser.error(f"there is no .tflite file in {args.models}")
    try:
        targets = [get_target(name) for name in args.targets]
        results = {target.name: list(rows(paths, target, args.verify)) for target in targets}
    except UnseamError as error:
        sys.exit(f"error: {error}")
    print("Predicted placement, before → after `fix`:\n")
    print(summary_table(results))
    if args.per_model:
        print("\nPredicted share of the compute, and in how many partitions:\n")
        print(model_table(results))


if __name__ == "__main__":
    main()
