"""WebNN on the CPU, beside a native NHWC model and beside pywebnn, as Markdown.

    python benchmarks/webnn.py [--pywebnn PYTHON] [--runs N] [--save FOLDER]

PYTHON is an interpreter that has pywebnn. Each implementation is timed in a fresh process, with its
own default number of threads: ours has one. Answers are compared before any time is reported.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import webnn_networks as networks
from ai_edge_litert.interpreter import Interpreter
from webnn_native import NhwcLayers

from unseam import webnn
from unseam.ir import Array
from unseam.tflite import to_bytes

TOLERANCE = 1e-4  # of the largest output


def require_same(expected: Array, actual: Array, what: str) -> None:
    error = np.abs(expected - actual).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        sys.exit(f"error: {what} differ by {error:.1e} of the largest output")


def native_mobilenet(image: Array) -> Callable[[], Array]:
    """A call of stock LiteRT, with no part of Unseam in it."""
    layers = NhwcLayers(image.shape[1])
    model = layers.model(networks.mobilenet_v2(layers, layers.input))
    interpreter = Interpreter(model_content=to_bytes(model), num_threads=1)
    interpreter.allocate_tensors()
    x = interpreter.get_input_details()[0]["index"]
    y = interpreter.get_output_details()[0]["index"]

    def call() -> Array:
        interpreter.set_tensor(x, image)
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(y))

    return call


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def beside_native(runs: int) -> str:
    network, shape = networks.NETWORKS["mobilenet"]
    image = networks.sample(shape)
    context = webnn.ML().create_context(accelerated=False, threads=1)
    graph = networks.build(context, network, shape)
    native = native_mobilenet(image.transpose(0, 2, 3, 1).copy())

    def ours() -> Array:
        return context.compute(graph, {"x": image})["y"]

    require_same(native(), ours(), "the NCHW and NHWC networks")
    pairs = [(seconds(ours), seconds(native)) for _ in range(runs)]
    low, ratio, high = statistics.quantiles([a / b for a, b in pairs], n=4)
    mine, theirs = (statistics.median(times) * 1e3 for times in zip(*pairs, strict=True))
    return (
        f"MobileNetV2 on one thread: {mine:.2f} ms in NCHW through WebNN, {theirs:.2f} ms in "
        f"NHWC on stock LiteRT. Ratio of {runs} alternating pairs: {ratio:.3f} "
        f"(quartiles {low:.3f} to {high:.3f})."
    )


def timed(python: str, module: str, name: str, runs: int) -> tuple[dict[str, float], Array]:
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.npy")
        # -P, or this file would be imported in place of pywebnn.
        command = [python, "-P", networks.__file__, module, name, str(runs), str(answer)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"error: {module} failed on {name}:\n{done.stderr}")
        return json.loads(done.stdout.splitlines()[-1]), np.load(answer)


def beside_pywebnn(python: str, runs: int) -> str:
    stages = {"build": "build", "first": "first dispatch", "dispatch": "later dispatches"}
    lines = ["| Network | Stage | Unseam, ms | pywebnn, ms | Ratio |", "| --- " * 5 + "|"]
    for name in networks.NETWORKS:
        ours, answer = timed(sys.executable, "unseam.webnn", name, runs)
        theirs, expected = timed(python, "webnn", name, runs)
        require_same(expected, answer, f"the answers for {name}")
        for stage, title in stages.items():
            a, b = ours[stage] * 1e3, theirs[stage] * 1e3
            lines.append(f"| {name} | {title} | {a:.3f} | {b:.3f} | {a / b:.3g} |")
    note = "A dispatch includes the write and the read. pywebnn compiles at each, not at build."
    return "\n".join([*lines, "", note])


def save(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for device in ("cpu", "gpu"):
        context = webnn.ML().create_context(device_type=device)
        for name in ("mobilenet", "transformer"):
            graph = networks.build(context, *networks.NETWORKS[name])
            graph.save(folder / f"{name}_{device}.tflite")


def main() -> None:
    parser = argparse.ArgumentParser(description="WebNN beside a native model and pywebnn.")
    parser.add_argument("--pywebnn", metavar="PYTHON", help="an interpreter that has pywebnn")
    parser.add_argument("--runs", type=int, default=20, help="dispatches of each network")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="also export the networks")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    print(beside_native(10 * args.runs))
    if args.pywebnn:
        print("\n" + beside_pywebnn(args.pywebnn, args.runs))
    if args.save:
        save(args.save)


if __name__ == "__main__":
    main()
