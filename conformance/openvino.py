"""`python -m conformance.openvino`: whether OpenVINO gets right the ops that we give it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

import click

from conformance.cases import GENERATORS, Case
from conformance.harness import CASES_PER_SEED
from conformance.judge import SAMPLE_COUNT, Judge, difference
from unseam.execute import LiteRT, jobs
from unseam.execute.engines import get_backend
from unseam.execute.engines.loaded import OnBackend
from unseam.execute.interface import Part, Settings
from unseam.execute.process import ChildProcess
from unseam.ir import opset

_TIME_LIMIT = 30.0


class Trial(NamedTuple):
    case: Case
    refusal: str | None
    outcome: Literal["right", "wrong", "fails", "not run"]
    detail: str = ""


def trials(
    litert: LiteRT, op_types: Sequence[str], count: int, seed: int = 0, run_refused: bool = False
) -> Iterator[Trial]:
    judge = Judge(litert, None)
    with ChildProcess(_TIME_LIMIT) as child:
        for op_type in op_types:
            for case in islice(judge.runnable(op_type, seed * CASES_PER_SEED), count):
                yield _trial(case, litert, child, run_refused)


def _trial(case: Case, litert: LiteRT, child: ChildProcess, run_refused: bool) -> Trial:
    model = case.model()
    refusal = next(iter(get_backend("openvino").refusals(model).values()), None)
    if refusal and not run_refused:
        return Trial(case, refusal, "not run")
    samples = case.samples(model, SAMPLE_COUNT)
    load = partial(OnBackend, "openvino", Part.of(model), Settings(options={"unchecked": "true"}))
    reply = child.call(jobs.run, load, samples)
    if reply.failure:
        return Trial(case, refusal, "fails", reply.failure)
    for pair in zip(litert.run(model, samples, "builtin").outputs, reply.value, strict=True):
        for tensor, expected, actual in zip(model.graphs[0].outputs, *pair, strict=True):
            if actual.shape != expected.shape:
                return Trial(case, refusal, "wrong", f"{tensor!r} came out as {actual.shape}")
            if detail := difference(tensor, expected, actual):
                return Trial(case, refusal, "wrong", detail)
    return Trial(case, refusal, "right")


@click.command()
@click.option("--count", type=click.IntRange(1), default=20, help="Graphs for each op.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Each seed gives other graphs.")
@click.option("--ops", default="", metavar="A,B", help="Only these op types; MIXED is one.")
@click.option("--refused", is_flag=True, help="Also run what the back end refuses.")
@click.option("--show", type=click.IntRange(0), default=10, help="Cases to print in full.")
def main(count: int, seed: int, ops: str, refused: bool, show: int) -> None:
    """Compare OpenVINO with LiteRT's kernels. Exits 1 if a graph that it is given goes wrong."""
    op_types = ops.upper().replace(",", " ").split() or sorted(set(GENERATORS) - opset.RANDOM)
    if unknown := [op_type for op_type in op_types if op_type not in GENERATORS]:
        raise click.UsageError(f"there is no generator for {', '.join(unknown)}.")
    with LiteRT(_TIME_LIMIT) as litert:
        results = list(trials(litert, op_types, count, seed, refused))
    totals = Counter(("refused" if each.refusal else "taken", each.outcome) for each in results)
    for (verdict, outcome), total in sorted(totals.items()):
        click.echo(f"{total:6}  {verdict}, {outcome}")
    missed = [each for each in results if not each.refusal and each.outcome != "right"]
    for each in sorted(missed, key=lambda each: each.outcome != "wrong")[:show]:
        click.echo(f"\n{each.outcome}: {each.detail}\n{each.case.text}")
    raise SystemExit(bool(totals["taken", "wrong"]))


if __name__ == "__main__":
    main()
