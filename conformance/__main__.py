"""`python -m conformance TARGET`: how well a target's rules predict the real delegate."""

import click

from conformance.cases import GENERATORS
from conformance.harness import REQUIRED_AGREEMENT, agreement, trials
from conformance.judge import CACHE, Judge
from conformance.report import agreement_report, values_report
from unseam.execute import LiteRT
from unseam.targets import TARGETS

_TIME_LIMIT = 30.0
_ENGINES = {name: target.engine for name, target in TARGETS.items() if target.engine}


@click.command()
@click.argument("target", type=click.Choice(list(_ENGINES)))
@click.option("--count", type=click.IntRange(1), help="Graphs. [default: 2000, or 40 an op]")
@click.option("--seed", type=click.IntRange(0), default=0, help="Each seed gives other graphs.")
@click.option("--ops", default="", metavar="A,B", help="Only these op types; MIXED is one.")
@click.option("--values", is_flag=True, help="Also compare outputs with the CPU kernels'.")
@click.option("--show", type=click.IntRange(0), default=10, help="Cases to print in full.")
@click.option("--no-cache", is_flag=True, help="Put every case to LiteRT afresh.")
@click.option("--runner", metavar="COMMAND", help="A Python with another release of the runtime.")
def main(
    target: str,
    count: int | None,
    seed: int,
    ops: str,
    values: bool,
    show: int,
    no_cache: bool,
    runner: str | None,
) -> None:
    """Compare TARGET's rules with the real delegate. Exits 1 if under 99% of graphs agree."""
    op_types = list(dict.fromkeys(ops.upper().replace(",", " ").split()))
    if unknown := [op_type for op_type in op_types if op_type not in GENERATORS]:
        raise click.UsageError(f"there is no generator for {', '.join(unknown)}.")
    count = count or 40 * len(op_types) or 2000
    with LiteRT(_TIME_LIMIT, runner) as litert:
        if not litert.available(_ENGINES[target]):
            raise click.UsageError(f"the {target} delegate does not work on this machine.")
        judge = Judge(litert, None if no_cache else CACHE)
        results = list(
            trials(judge, litert.own_release(TARGETS[target]), count, seed, op_types, values)
        )
    click.echo(f"{target}, seed {seed}; redrew {judge.discarded} graphs that the CPU cannot run")
    click.echo("\n".join(agreement_report(results, show)))
    if values:
        click.echo("\n".join(values_report(results, show)))
    raise SystemExit(agreement(results) < REQUIRED_AGREEMENT)


if __name__ == "__main__":
    main()
