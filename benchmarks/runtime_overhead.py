"""What the runtime adds to a call, beside stock LiteRT in one run; and whether its memory is flat.

python benchmarks/runtime_overhead.py [MODEL...] [--calls N]
"""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from corpus import MODELS
from peers import Call, paired_seconds, stock_call

import unseam
from unseam.compare.inputs import draw_inputs
from unseam.execute import LiteRT, Sample
from unseam.ir.text import parse
from unseam.tflite import read_model, to_bytes

_LINKS = 12
_THREADS = 4
_LOADS = 5  # where a model's memory happens to lie moves its time by a percent or two


def _chain(backends: list[str]) -> tuple[unseam.Session, bytes]:
    """Ops too small to time, one in each partition."""
    content = bytes(to_bytes(parse("TANH(" * _LINKS + "f32[1, 16]" + ")" * _LINKS)))
    pins: dict[str | int, str] = {op: backends[op % len(backends)] for op in range(_LINKS)}
    return unseam.load(content, pins=pins, rewrite=False, strict=True, cache=False), content


def per_partition() -> None:
    sample = [np.ones((1, 16), np.float32)]
    for backends in (["xnnpack"], ["xnnpack", "builtin"], ["xnnpack", "openvino"]):
        session, content = _chain(backends)
        calls: list[Call] = [partial(session.run, sample), stock_call(content, sample, 1)]
        ours, stock = (statistics.median(each) * 1e6 for each in paired_seconds(calls, 2))
        count = len(session.partitions)
        print(
            f"{count} on {' and '.join(backends)}: {ours:.1f} us a call, where stock LiteRT takes"
            f" {stock:.1f} whole: {(ours - stock) / count:+.1f} us for each partition."
        )


def per_model(paths: list[Path]) -> None:
    """The same file on the same engine, so that all of the difference is ours, or noise."""
    shares: dict[str, float] = {}
    noise: list[float] = []
    with LiteRT() as litert:
        models = {p: m for p in paths if not litert.observe(m := read_model(p), "xnnpack").failure}
    for path, model in models.items():
        sample = draw_inputs(model.graphs[0], 0)
        if statistics.median(paired_seconds([stock_call(path, sample, 1)], 0)[0]) >= 1e-3:
            ours, twins = zip(*(_over_stock(path, sample) for _ in range(_LOADS)), strict=True)
            shares[path.stem] = statistics.median(ours)
            noise.append(abs(statistics.median(twins)))
    if shares:
        worst = max(shares, key=shares.__getitem__)
        median, most = statistics.median(shares.values()), shares[worst]
        print(
            f"{len(shares)} models of 1 ms or more: {median:+.1%}, at most {most:+.1%} ({worst})."
            f" Two stock interpreters differ by up to {max(noise):.1%}."
        )


def _over_stock(path: Path, sample: Sample) -> tuple[float, float]:
    """How much longer than a stock interpreter a session takes, and a second stock interpreter."""
    with unseam.load(path, backends="xnnpack", rewrite=False, cache=False) as session:
        twins = [stock_call(path, sample, 1) for _ in range(2)]
        ours, stock, twin = paired_seconds([partial(session.run, sample), *twins], 1)
    ratios = [(a / b, c / b) for a, b, c in zip(ours, stock, twin, strict=True)]
    return statistics.median(r[0] for r in ratios) - 1, statistics.median(r[1] for r in ratios) - 1


def soak(calls: int) -> None:
    session, _ = _chain(["xnnpack", "openvino", "builtin"])
    process, marks = psutil.Process(), []

    def serve(count: int, seed: int) -> int:
        sample = [np.random.default_rng(seed).random((1, 16), np.float32)]
        expected = sample[0]
        for _ in range(_LINKS):
            expected = np.tanh(expected)
        answers = (next(iter(session.run(sample).values())) for _ in range(count))
        return sum(not np.allclose(answer, expected, atol=1e-5) for answer in answers)

    wrong = 0
    with ThreadPoolExecutor(_THREADS) as pool:
        for _ in range(10):
            wrong += sum(pool.map(partial(serve, calls // 10 // _THREADS), range(_THREADS)))
            marks.append(process.memory_info().rss / 1e6)
    print(f"{calls:,} calls from {_THREADS} threads, {wrong} wrong. Resident MB at each tenth:")
    print(" ".join(f"{mark:.1f}" for mark in marks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, default=sorted(MODELS.glob("*.tflite")))
    parser.add_argument("--calls", type=int, default=100_000)
    arguments = parser.parse_args()
    per_partition()
    soak(arguments.calls)
    per_model(arguments.models)


if __name__ == "__main__":
    main()
