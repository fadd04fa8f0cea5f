"""The CPU time of `fix --verify cpu`, and the speed that it reaches, beside another version's.

    git worktree add ../old COMMIT
    python benchmarks/driver.py ../old MODEL... [-t coreml,gpu]...

Each model is fixed by both in turn, each in a new process. This version estimates both results.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

import unseam

_HERE = Path(__file__).parents[1]


def cpu_seconds(checkout: Path, model: Path, targets: str, output: Path) -> float:
    flags = ["-t", targets, "-o", str(output), "--verify", "cpu", "--no-config"]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    before = os.times()
    command = [sys.executable, "-m", "unseam", "fix", str(model), *flags]
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def estimates(model: Path, targets: str) -> str:
    reports = unseam.check(model, targets).models[0].targets.values()
    return ", ".join(f"{r.estimate.delegated_ms:.3g}" if r.estimate else "-" for r in reports)


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, path_type=Path))
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("-t", "--target", "choices", multiple=True, default=["coreml"])
def main(other: Path, models: tuple[Path, ...], choices: tuple[str, ...]) -> None:
    click.echo(
        "| Model | Targets | Other, s | This, s | Other, estimated ms | This, estimated ms |"
    )
    click.echo("| --- | --- | ---: | ---: | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder) / "old.tflite", Path(folder) / "new.tflite"
        for targets in choices:
            theirs = ours = 0.0
            for model in models:
                a, b = (cpu_seconds(c, model, targets, o) for c, o in ((other, old), (_HERE, new)))
                speeds = " | ".join(estimates(each, targets) for each in (old, new))
                click.echo(f"| {model.stem} | {targets} | {a:.1f} | {b:.1f} | {speeds} |")
                theirs, ours = theirs + a, ours + b
            click.echo(
                f"| all | {targets} | {theirs:.1f} | {ours:.1f} | ratio {ours / theirs:.2f} | |"
            )


if __name__ == "__main__":
    main()
