"""`python -m conformance.fixes TARGET`: what `fix` makes of generated graphs, on the delegate."""

from collections import Counter
from itertools import islice

import click

from conformance.cases import GENERATORS, Case
from conformance.harness import CASES_PER_SEED, shares
from conformance.judge import CACHE, Judge
from unseam.compare.judge import Tolerance
from unseam.execute import LiteRT
from unseam.optimise.request import Request, opt_ins
from unseam.optimise.search import Search
from unseam.optimise.verifier import Verifier
from unseam.targets import TARGETS, Target

_ENGINES = {name: target.engine for name, target in TARGETS.items() if target.engine}
_TIME_LIMIT = 30.0
_FAULTS = ("wrong, and not flagged", "failed verification")


def verdict(case: Case, request: Request, litert: LiteRT) -> tuple[str, list[str]]:
    """A few words for the result, and what went wrong on the way."""
    model = case.model()
    search = Search(model, request, litert)
    verified = Verifier(
        model, search, Tolerance(), samples={model.graphs[0]: case.samples(model, 2)}
    ).run()
    best, remarks = verified.candidate, verified.verification.backed_out + verified.warnings
    if not verified.verification.passed:
        return _FAULTS[1], remarks
    if verified.warnings:
        return ("wrong, and flagged" if best.merit.hazards else _FAULTS[0]), remarks
    engine = request.targets[0].engine
    assert engine
    return litert.observe(best.model, engine).outcome, remarks


def run(target: Target, allow: str, op_types: list[str], count: int, seed: int) -> Counter[str]:
    request, tally = Request([target], opt_ins(allow)), Counter[str]()
    with LiteRT(_TIME_LIMIT) as litert:
        if not (target.engine and litert.available(target.engine)):
            raise click.UsageError(f"the {target.name} delegate does not work on this machine.")
        judge = Judge(litert, CACHE)
        for op_type, share in sorted(shares(op_types, count).items()):
            for case in islice(judge.runnable(op_type, seed * CASES_PER_SEED), share):
                result, remarks = verdict(case, request, litert)
                tally[result] += 1
                if remarks:
                    click.echo("\n".join([f"--- {op_type}, seed {case.seed}", case.text, *remarks]))
    return tally


@click.command()
@click.argument("target", type=click.Choice(list(_ENGINES)))
@click.option("--count", type=click.IntRange(1), default=500, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, help="Each seed gives other graphs.")
@click.option("--ops", multiple=True, type=click.Choice(list(GENERATORS)), metavar="OP")
@click.option("--allow", default="io,static-shapes,stateless", show_default=True)
def main(target: str, count: int, seed: int, ops: tuple[str, ...], allow: str) -> None:
    """Fix generated graphs for TARGET. Exits 1 if one is left wrong and no rule says so."""
    tally = run(TARGETS[target], allow, list(ops or GENERATORS), count, seed)
    for result, number in tally.most_common():
        click.echo(f"{result}: {number} of {tally.total()}")
    raise SystemExit(any(tally[fault] for fault in _FAULTS))


if __name__ == "__main__":
    main()
