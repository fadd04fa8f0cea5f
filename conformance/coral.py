"""`python -m conformance.coral FOLDER`: the `edgetpu` rules against models that Coral compiled."""

from pathlib import Path

import click

from unseam.ir import Graph
from unseam.partition import mirror
from unseam.targets import TARGETS
from unseam.tflite import read_model

_SUFFIX = "_edgetpu"


def left_on_cpu(original: Graph, compiled: Graph) -> frozenset[int]:
    """The compiler keeps the names of what the CPU's ops write."""
    on_cpu = (op for op in compiled.ops if not TARGETS["edgetpu"].has_compiled(op))
    names = {tensor.name for op in on_cpu for tensor in op.outputs}
    return frozenset(n for n, op in enumerate(original.ops) if op.outputs[0].name in names)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    """FOLDER holds each NAME.tflite beside its NAME_edgetpu.tflite."""
    agreed = []
    for compiled in sorted(folder.rglob(f"*{_SUFFIX}.tflite")):
        if (path := compiled.with_stem(compiled.stem.removesuffix(_SUFFIX))).exists():
            plan = mirror(read_model(path), TARGETS["edgetpu"]).first
            left = left_on_cpu(plan.graph, read_model(compiled).graphs[0])
            ops = enumerate(plan.graph.ops)
            wrong = [f"#{n} {op.label}" for n, op in ops if (op in plan.delegated) == (n in left)]
            agreed.append(not wrong)
            click.echo(f"{path.name}: {'differs at ' + ', '.join(wrong) if wrong else 'agrees'}")
    click.echo(f"{sum(agreed)} of {len(agreed)} models agree, op for op.")
    raise SystemExit(not (agreed and all(agreed)))


if __name__ == "__main__":
    main()
