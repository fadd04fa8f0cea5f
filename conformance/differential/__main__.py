"""`python -m conformance.differential`: generated graphs on which `fix` breaks its promise."""

import itertools
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from conformance.differential.graphs import generate
from conformance.differential.trial import USUAL_TARGETS, Trial
from unseam.execute import LiteRT
from unseam.optimise.verifier import Depth

_GRAPHS_PER_SEED = 1_000_000
_TIME_LIMIT = 60.0
_DEPTHS: tuple[Depth, ...] = ("all", "all", "cpu", "none")


@click.command()
@click.option("--seed", type=click.IntRange(0), default=0, help="Each seed gives other graphs.")
@click.option("--minutes", type=click.FloatRange(0), help="Stop after this time.")
@click.option(
    "--count", type=click.IntRange(1), help="Stop after this many graphs.  [default: 100]"
)
@click.option("--no-driver", is_flag=True, help="Let `fix` test nothing, as the rules must do.")
@click.option("--target", "targets", multiple=True, type=click.Choice(sorted(set(USUAL_TARGETS))))
@click.option("--graph", "graphs", multiple=True, type=int, help="Try this one again, and show it.")
def main(
    seed: int,
    minutes: float | None,
    count: int | None,
    no_driver: bool,
    targets: tuple[str, ...],
    graphs: tuple[int, ...],
) -> None:
    """Fix generated graphs, and compare with the original on stock LiteRT. Exits 1 on a fault."""
    deadline = time.monotonic() + 60 * minutes if minutes else float("inf")
    numbers = itertools.count(seed * _GRAPHS_PER_SEED)
    tally = Counter[str]()
    with LiteRT(_TIME_LIMIT) as litert:
        if not litert.gpu:
            click.echo("The GPU accelerator finds no driver, so all is judged on the CPU.")
        for number in graphs or itertools.islice(numbers, count or (None if minutes else 100)):
            if time.monotonic() > deadline:
                break
            trial = Trial.of(
                generate(number), targets or USUAL_TARGETS, ("none",) if no_driver else _DEPTHS
            )
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                trial.run(litert, Path(folder))
            tally[trial.outcome] += 1
            if trial.fault or trial.remarks or graphs:
                _show(trial, with_result=bool(graphs))
    for outcome, times in tally.most_common():
        click.echo(f"{outcome}: {times} of {tally.total()}")
    raise SystemExit(bool(tally["fault"]))


def _show(trial: Trial, with_result: bool) -> None:
    title = f"--- graph {trial.case.seed}, -t {trial.target} --verify {trial.depth}"
    lines = [title, trial.case.text, f"rewrites: {', '.join(trial.rewrites) or 'none'}"]
    lines += [trial.fixed] * with_result + trial.remarks
    click.echo("\n".join(lines + [f"FAULT: {trial.fault}"] * bool(trial.fault)))


if __name__ == "__main__":
    main()
