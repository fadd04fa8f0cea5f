"""`python -m conformance.runtime`: generated graphs through `unseam.load`, against stock LiteRT."""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click

import unseam
from conformance.cases import GENERATORS, Case
from conformance.harness import CASES_PER_SEED, shares
from conformance.judge import SAMPLE_COUNT, Judge, difference
from unseam.execute import LiteRT
from unseam.ir import opset
from unseam.tflite import to_bytes

_THREE = "xnnpack,gpu,openvino"


def faults(case: Case, litert: LiteRT, folder: Path, planned: bool) -> Iterator[str]:
    """Sessions are strict. An answer is right if either of LiteRT's CPU paths gives it."""
    model = case.model()
    content, samples = bytes(to_bytes(model)), case.samples(model, SAMPLE_COUNT)
    runs = [litert.run(model, samples, "xnnpack"), litert.run(model, samples, "builtin")]
    if runs[0].failure:
        return
    try:
        if planned:
            unseam.compile(content, folder / "bundle", cache=False)
            session = unseam.load(folder / "bundle", strict=True, cache=False)
        else:
            session = unseam.load(
                content, strict=True, backends=_THREE, random_split=case.seed, cache=False
            )
        with session:
            for number, sample in enumerate(samples):
                session.reset()
                answers, outputs = session.run(sample).values(), model.graphs[0].outputs
                found = [
                    next(filter(None, map(difference, outputs, run.outputs[number], answers)), None)
                    for run in runs
                ]
                if all(found):
                    yield f"{found[0]}, on {[each.backend for each in session.partitions]}"
                    return
    except unseam.UnseamError as error:
        yield str(error)


@click.command()
@click.option("--count", type=click.IntRange(1), default=300, help="Graphs.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Each seed gives other graphs.")
@click.option("--ops", default="", metavar="A,B", help="Only these op types; MIXED is one.")
@click.option("--planned", is_flag=True, help="Compile a bundle, in place of a random split.")
def main(count: int, seed: int, ops: str, planned: bool) -> None:
    """Exits 1 if a graph that stock LiteRT runs is refused, or answered otherwise."""
    op_types = ops.upper().replace(",", " ").split() or set(GENERATORS) - opset.RANDOM
    wrong = 0
    with LiteRT() as litert, tempfile.TemporaryDirectory() as scratch:
        judge = Judge(litert)
        for op_type, share in sorted(shares(sorted(op_types), count).items()):
            for case in islice(judge.runnable(op_type, seed * CASES_PER_SEED), share):
                for fault in faults(case, litert, Path(scratch), planned):
                    wrong += 1
                    click.echo(f"{op_type} {case.seed}: {fault}\n{case.text}\n")
    click.echo(f"{count - wrong} of {count} graphs are right.")
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
