"""The faults that `unseam verify --on gpu` finds.

    python benchmarks/verify_corpus.py [MODEL_OR_FOLDER]...
    python benchmarks/verify_corpus.py --hazards

With --hazards, the wrong example of each of the GPU's hazard rules is buried among right ops; the
search never reads those rules.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
from corpus import MODELS

import unseam
from unseam.diagnose.result import Fault
from unseam.ir import Builder, DType, Model, Op, Tensor
from unseam.ir.copying import extract
from unseam.ir.text import parse
from unseam.targets import Effect
from unseam.targets.catalogue import all_rules
from unseam.tflite import to_bytes

PADDING = 21  # right ops on each side of a buried example


def described(fault: Fault) -> str:
    return f"#{fault.op.index} {fault.op.type}, reproducer of {fault.reproducer.op_count}"


def on_models(paths: list[Path], scratch: Path) -> Iterator[str]:
    for path in paths:
        try:
            result = unseam.verify(path, on="gpu", reproducer=scratch / "reproducer.tflite")
        except unseam.UnseamError as error:
            click.echo(f"{path.stem}: not compared; {error}")
            continue
        ran = any(each.error is not None for each in result.signatures)
        outcome = "passed" if result.passed else "failed" if ran else "did not run"
        details = [f"{each.verdict} {each.error or 0:.2g}" for each in result.signatures]
        details += [described(each.fault) for each in result.signatures if each.fault]
        click.echo("; ".join([f"{path.stem}: {outcome}", *details, *result.warnings]))
        yield outcome


def chain(builder: Builder, tensor: Tensor, last: Tensor | None = None) -> Tensor:
    """Ops that keep signs and sizes, and that the GPU computes rightly."""
    for step in range(PADDING - 1):
        if tensor.dtype is DType.FLOAT32 and step % 2:
            tensor = builder.op("NEG", tensor)
        else:
            tensor = builder.op("RESHAPE", tensor, tensor.shape)
    return builder.op("RESHAPE", tensor, tensor.shape, out=last)


def buried(example: Model) -> tuple[Model, set[int]]:
    """The model, and where the example's own ops are in it."""
    graph, builder = example.graphs[0], Builder()
    inputs = [tensor.like() if tensor.rank else tensor for tensor in graph.inputs]
    for outer, inner in zip(inputs, graph.inputs, strict=True):
        if outer is not inner:
            chain(builder, outer, inner)
    own: list[Op] = graph.ops
    start = len(builder.ops)
    builder.ops += own
    outputs = [chain(builder, t) if t.rank and not t.consumers else t for t in graph.outputs]
    model = extract(builder.ops, outputs, inputs)
    for number, tensor in enumerate(model.graphs[0].tensors()):
        tensor.name = f"t{number}"
    return model, set(range(start, start + len(own)))


def on_hazards(codes: tuple[str, ...], scratch: Path) -> Iterator[str]:
    for code, rule in all_rules().items():
        chosen = not codes or code in codes
        if rule.effect is not Effect.HAZARD or rule.example.target != "gpu" or not chosen:
            continue
        model, own = buried(parse(rule.example.refused))
        result = unseam.verify(to_bytes(model), on="gpu", reproducer=scratch / "buried.tflite")
        found = result.signatures[0]
        if found.fault:
            place = "in the example" if found.fault.op.index in own else "ELSEWHERE"
            outcome, details = f"found {place}", described(found.fault)
        else:
            outcome, details = f"no fault found: {found.verdict}", found.why_not_run or ""
        click.echo(f"{code} in {found.placed.total_ops} ops: {outcome}; {details}")
        yield outcome


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--hazards", is_flag=True, help="Then the arguments are rules' codes.")
def main(names: tuple[str, ...], hazards: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if hazards:
            outcomes = Counter(on_hazards(names, Path(scratch)))
        else:
            given = list(map(Path, names)) or [MODELS]
            paths = [p for each in given for p in sorted(each.glob("*.tflite")) or [each]]
            outcomes = Counter(on_models(paths, Path(scratch)))
    click.echo()
    for outcome, count in outcomes.most_common():
        click.echo(f"{count:>4} {outcome}")


if __name__ == "__main__":
    main()
