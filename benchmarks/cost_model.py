"""Compare the CPU cost estimates with this machine, one op at a time.

    python benchmarks/cost_model.py [--all] [--refit-arm]

Prints the ops that are off by more than a factor of two, or all of them, and a summary.
With `--refit-arm` it counts instructions on emulated Arm cores instead, and rewrites their rates.
"""

import argparse
import statistics
from collections.abc import Iterator

from arm.refit import refit

from unseam.compare.inputs import draw_inputs
from unseam.cost import Kernel, op_nanoseconds
from unseam.execute import LiteRT
from unseam.ir.text import parse
from unseam.targets import TARGETS

_SECONDS_EACH = 0.02
_TYPES = {"f32": "", "i8": "(0.05)"}
_UNARY = "RELU HARD_SWISH LOGISTIC TANH GELU EXP RSQRT SOFTMAX"
_FIXED_OUTPUTS = {"LOGISTIC": "0.00390625, -128", "SOFTMAX": "0.00390625, -128"}
_FIXED_OUTPUTS |= {"TANH": "0.0078125"}
# X is a 1x32x32x32 tensor, and T[...] one of another shape.
_OTHERS = """
    MUL(T[8192, 4], T[4]); MUL(T[2048, 1], T[1, 17]); MEAN(X, [3]); MEAN(X, [1, 2])
    MEAN(T[8192, 4], [1]); TRANSPOSE(X, [0, 3, 1, 2]); TRANSPOSE(X, [0, 2, 1, 3])
    TRANSPOSE(T[4096, 3], [1, 0]); TRANSPOSE(T[1024, 2, 16], [0, 2, 1]); RESHAPE(X, [32, 1024])
    SLICE(X, [0, 0, 0, 0], [1, 32, 32, 16]); SLICE(X, [0, 0, 0, 0], [1, 32, 32, 1])
    STRIDED_SLICE(X, [0, 0, 0, 0], [1, 32, 32, 32], [1, 2, 2, 1]); CONCATENATION(X, X, axis=3)
    CONCATENATION(T[8192, 1], T[8192, 1], axis=1); PACK(X, X, axis=4, values_count=2)
    PAD(X, [[0, 0], [1, 1], [1, 1], [0, 0]]); PAD(T[32, 1024], [[1, 1], [32, 32]])
    TILE(X, [1, 1, 2, 1]); BROADCAST_TO(X, [2, 32, 32, 32]); REVERSE_V2(X, [1])
    RESIZE_NEAREST_NEIGHBOR(X, [64, 64]); RESIZE_BILINEAR(X, [64, 64])
    DEPTH_TO_SPACE(X, block_size=2); GATHER(X, const(i32[32], 1), axis=3)
    GATHER(X, const(i32[32], 1), axis=2); GATHER_ND(X, const(i32[8192, 4], 0))
    MAX_POOL_2D(X, filter_height=3, filter_width=3)
    AVERAGE_POOL_2D(X, filter_height=3, filter_width=3)
    BATCH_MATMUL(T[4, 64, 16], T[4, 16, 64]); BATCH_MATMUL(T[4, 64, 64], T[4, 64, 20])
"""
# Height and width, input channels, output channels (0 for depthwise), window.
_CONVOLUTIONS = [
    (32, 1, 64, 5), (32, 3, 16, 3), (32, 16, 3, 3), (32, 16, 32, 1), (32, 96, 16, 1),
    (16, 128, 128, 1), (1, 512, 512, 1), (16, 64, 64, 3), (32, 8, 0, 3), (32, 96, 0, 3),
    (16, 96, 0, 5), (8, 96, 0, 7),
]  # fmt: skip


def _convolution(kind: str, size: int, depth: int, channels: int, window: int) -> str:
    shape = [channels, window, window, depth] if channels else [1, window, window, depth]
    name, channels = ("CONV_2D", channels) if channels else ("DEPTHWISE_CONV_2D", depth)
    x, y = [1, size, size, depth], [1, size, size, channels]
    if kind == "f32":
        return f"{name}(f32{x}, const(f32{shape}), const(f32[{channels}]))"
    operands = f"{kind}{x}(0.1), const({kind}{shape}(0.01)), const(i32[{channels}](0.001))"
    return f"{name}({operands}, out={kind}{y}(0.5))"


def graphs() -> Iterator[str]:
    for kind, scale in _TYPES.items():
        x = f"{kind}[1, 32, 32, 32]"
        for name in _UNARY.split():
            output = f", out={x}({_FIXED_OUTPUTS.get(name, 0.1)})" if scale else ""
            yield f"{name}({x}{scale}{output})"
        for name in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"):
            for shape in ("1, 32, 32, 32", "32", "1, 32, 32, 1"):
                yield f"{name}({x}{scale}, {kind}[{shape}]{scale})"
        for text in _OTHERS.strip().replace("\n", ";").split(";"):
            first, *rest = text.strip().replace("X,", "T[1, 32, 32, 32],").split("T[")
            yield first + "".join(f"{kind}[" + part.replace("]", "]" + scale, 1) for part in rest)
    for kind in ("f32", "i8", "u8"):
        yield from (_convolution(kind, *sizes) for sizes in _CONVOLUTIONS)


def compare(print_all: bool) -> None:
    empty = parse("RELU(f32[1])")  # the cost of a call from Python
    factors: dict[Kernel, list[float]] = {Kernel.BUILTIN: [], Kernel.XNNPACK: []}
    with LiteRT() as litert:
        for text in graphs():
            models = [parse(text), empty]
            op, samples = models[0].graphs[0].ops[0], [draw_inputs(m.graphs[0], 1) for m in models]
            for kernel, found in factors.items():
                if kernel is Kernel.XNNPACK and TARGETS["xnnpack"].findings(op):
                    continue
                times = litert.time(models, samples, kernel.value, _SECONDS_EACH)
                if times is None:
                    raise SystemExit(f"LiteRT cannot run {text}")
                ratio = op_nanoseconds(op, kernel) / ((times[0] - times[1]) * 1e9)
                found.append(max(ratio, 1 / ratio))
                if print_all or found[-1] > 2:
                    print(f"{kernel:8} estimate/measured {ratio:5.2f}  {text}")
    for kernel, found in factors.items():
        close = sum(factor <= 2 for factor in found)
        print(f"{kernel}: {close} of {len(found)} ops within a factor of 2;", end=" ")
        print(f"the median is off by a factor of {statistics.median(found):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--all", action="store_true", help="print every op")
    parser.add_argument("--refit-arm", action="store_true", help="needs Debian 12 and qemu-user")
    arguments = parser.parse_args()
    (refit if arguments.refit_arm else compare)(arguments.all)


if __name__ == "__main__":
    main()
