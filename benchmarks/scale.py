"""How `check` and `fix` scale: `python benchmarks/scale.py`. Prints a Markdown table.

Times are the least of a few runs, taken in turn with their peer's. Peak memory needs a Unix.
"""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np

import unseam
from unseam.gates.request import Gates
from unseam.ir import Buffer, Builder, DType, Model, Signature, Tensor
from unseam.report.as_json import as_json
from unseam.tflite import write_model

_UNPACK = """
import sys
from ai_edge_litert import schema_py_generated as schema
schema.ModelT.InitFromPackedBuf(open(sys.argv[1], "rb").read(), 0)
"""
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit)
"""
_WIDTH = 32


def deep_model(ops: int, seed: int = 0) -> Model:
    """Residual blocks with their own weights, in which the GPU refuses a third of the ops."""
    b, rng = Builder(), np.random.default_rng(seed)
    x = source = Tensor("x", DType.FLOAT32, (1, 4, 4, _WIDTH))

    def weights(*shape: int) -> Tensor:
        return b.constant(rng.normal(0, 0.1, shape).astype(np.float32))

    while len(b.ops) < ops:
        y = b.op("CONV_2D", x, weights(_WIDTH, 1, 1, _WIDTH), weights(_WIDTH))
        y = b.op("RELU", b.op("MUL", y, weights(_WIDTH)))
        y = b.reshape(b.transpose(b.reshape(y, [1, 4, 4, 2, -1]), [0, 1, 2, 4, 3]), x.shape)
        gate = b.op("LOGISTIC", b.op("MEAN", y, [1, 2], keep_dims=True))
        y = b.op("MUL", y, b.op("BROADCAST_TO", gate, x.shape))
        x = b.op("TANH", b.op("ADD", x, y))
    return b.model([source], [x])


def with_signatures(count: int) -> Model:
    graphs = [deep_model(30, seed).graphs[0] for seed in range(count)]
    signatures = [
        Signature(f"s{number}", graph, [("x", graph.inputs[0])], [("y", graph.outputs[0])])
        for number, graph in enumerate(graphs)
    ]
    return Model(graphs, signatures=signatures)


def heavy_model(gigabytes: float) -> Model:
    b, side = Builder(), 4096
    x = source = Tensor("x", DType.FLOAT32, (1, side))
    size = 4 * side**2
    count = math.ceil(gigabytes * 1e9 / size)
    # Each layer is another window on one array, so the writer stores every one.
    data = np.arange(side**2 + count, dtype=np.float32).data.cast("B")
    for start in range(0, 4 * count, 4):
        weights = Tensor("", DType.FLOAT32, (side, side), buffer=Buffer(data[start : start + size]))
        x = b.op("MUL", b.op("FULLY_CONNECTED", x, weights, None), 0.5)
    return b.model([source], [x])


def fastest(runs: int, *jobs: Callable[[], object]) -> list[float]:
    def seconds(job: Callable[[], object]) -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return list(map(min, zip(*([seconds(job) for job in jobs] for _ in range(runs)), strict=True)))


def python(*arguments: str | Path) -> str:
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True
    ).stdout.decode()


def rows(folder: Path, runs: int, gigabytes: float) -> Iterator[tuple[str, str, str]]:
    from ai_edge_litert import schema_py_generated as schema

    small, large, heavy = (folder / f"{name}.tflite" for name in ("small", "large", "heavy"))
    write_model(deep_model(1_000), small)
    write_model(deep_model(10_000), large)

    def check(path: Path) -> None:
        as_json(models=unseam.check(path).models)

    def unpack() -> None:
        schema.ModelT.InitFromPackedBuf(large.read_bytes(), 0)

    def rewrite(path: Path) -> None:
        result = unseam.fix(
            path, "gpu", folder / "fixed.tflite", verify="cpu", gates=Gates(require_whole=True)
        )
        assert result.targets["gpu"].after.outcome == "whole"

    def ratio(
        name: str, ours: Callable[[], object], peer: Callable[[], object]
    ) -> tuple[str, str, str]:
        first, second = fastest(runs, ours, peer)
        return name, f"{first:.2f} s, {second:.2f} s", f"{first / second:.2f}"

    yield ratio("`check` at 10,000 ops / generated API's unpack", partial(check, large), unpack)
    yield ratio(
        "the same, each as a process",
        partial(python, "-m", "unseam", "check", large, "--format", "json"),
        partial(python, "-c", _UNPACK, large),
    )
    yield ratio("`fix` at 10,000 ops / at 1,000", partial(rewrite, large), partial(rewrite, small))
    write_model(with_signatures(20), small)
    write_model(with_signatures(200), large)
    yield ratio("`fix` at 200 signatures / at 20", partial(rewrite, large), partial(rewrite, small))
    write_model(heavy_model(gigabytes), heavy)
    peak, size = (
        int(python("-c", _PEAK, sys.executable, "-m", "unseam", "check", heavy)),
        heavy.stat().st_size,
    )
    yield (
        "peak memory of `check` / file size",
        f"{peak / 1e6:.0f} MB, {size / 1e6:.0f} MB",
        f"{peak / size:.3f}",
    )


@click.command()
@click.option("--runs", default=3, show_default=True)
@click.option("--gigabytes", default=2.5, show_default=True, help="Size of the heavy model.")
def main(runs: int, gigabytes: float) -> None:
    click.echo("| What | Measured | Ratio |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(Path(folder), runs, gigabytes):
            click.echo(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
