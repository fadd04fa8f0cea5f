"""`python -m conformance.classic`: the classic GPU delegate's rules against the real delegate."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import click

from conformance.cases import Case
from conformance.classic import graphs as on_graphs
from conformance.classic import models as on_models
from conformance.classic.delegate import ClassicGpu
from conformance.classic.models import Outcome
from conformance.harness import REQUIRED_AGREEMENT, agreement
from conformance.judge import CACHE, Judge
from conformance.report import agreement_report, values_report
from unseam.targets import TARGETS
from unseam.tflite import write_model

_REQUIRED_RIGHT = 0.95
_target = click.option(
    "-t", "--target", type=click.Choice(["gpu-classic-gl", "gpu-classic"]), default="gpu-classic-gl"
)


@click.group()
@click.option(
    "--python",
    type=click.Path(exists=True, path_type=Path),
    default=Path(__file__).parents[2] / ".tools/classic_gpu/bin/python",
    envvar="UNSEAM_CLASSIC_GPU_PYTHON",
    help="Of the environment that `scripts/test-tools.sh classic_gpu` makes.",
)
@click.pass_context
def main(context: click.Context, python: Path) -> None:
    """For gpu-classic, only the parser can be asked."""
    context.obj = context.with_resource(ClassicGpu(python))


@main.command()
@_target
@click.option("--count", type=click.IntRange(1), default=1000, help="Graphs.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Each seed gives other graphs.")
@click.option("--values", is_flag=True, help="Also compare outputs with the CPU kernels'.")
@click.option("--show", type=click.IntRange(0), default=10, help="Cases to print in full.")
@click.pass_obj
def graphs(gpu: ClassicGpu, target: str, count: int, seed: int, values: bool, show: int) -> None:
    """Generated graphs of the ops that it knows. Exits 1 if under 99% agree."""
    judge = Judge(gpu, CACHE / "classic")
    results = list(on_graphs.trials(judge, TARGETS[target], count, seed, values))
    click.echo("\n".join(agreement_report(results, show)))
    if values:
        click.echo("\n".join(values_report(results, show)))
    raise SystemExit(agreement(results) < REQUIRED_AGREEMENT)


@main.command()
@_target
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.pass_obj
def models(gpu: ClassicGpu, target: str, paths: tuple[Path, ...]) -> None:
    """Fix each float model, or each in a folder. Exits 1 if under 95% then load and are right."""
    files = [f for path in paths for f in (sorted(path.glob("*.tflite")) or [path])]
    _report((path.name, on_models.fixed(gpu, path, TARGETS[target])) for path in files)


@main.command()
@_target
@click.option("--count", type=click.IntRange(1), default=300, help="Graphs.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Each seed gives other graphs.")
@click.pass_obj
def fixes(gpu: ClassicGpu, target: str, count: int, seed: int) -> None:
    """Fix generated graphs. Exits 1 if under 95% then load and are right."""

    def fixed(case: Case, path: Path) -> tuple[str, Outcome | None]:
        write_model(model := case.model(), path)
        outcome = on_models.fixed(gpu, path, TARGETS[target], case.samples(model, 2))
        shown = "" if not outcome or all(outcome) else f"\n{case.text}\n"
        return f"{case.op_type}, seed {case.seed}{shown}", outcome

    with tempfile.TemporaryDirectory() as folder:
        cases = on_graphs.cases(Judge(gpu, CACHE / "classic"), count, seed)
        _report(fixed(case, Path(folder, "case.tflite")) for case in cases)


def _report(named: Iterable[tuple[str, Outcome | None]]) -> None:
    total = right = predicted = 0
    for name, outcome in named:
        if outcome:
            click.echo(f"{name}: {outcome.words}")
            total, right = total + 1, right + outcome.is_right
            predicted += outcome.is_predicted
        else:
            click.echo(f"{name}: not float, not runnable, or beyond the judge")
    click.echo(f"Of {total}, {right} are right after fix, and {predicted} were predicted.")
    raise SystemExit(right < _REQUIRED_RIGHT * total)


if __name__ == "__main__":
    main()
