"""Models and results for the tests of the HTML report."""

import math

from tests import graphs
from unseam.benchmark import result as bench
from unseam.diagnose import result as verify
from unseam.ir import Builder, DType, Tensor
from unseam.ir.text import parse
from unseam.partition.summary import OpRef

LOOP = """
    def more(i=i32[()], x=f32[1, 4]):
        return LESS(i, 3)
    def step(i=i32[()], x=f32[1, 4]):
        return ADD(i, 1), ROUND(SIN(x))
    i, y = WHILE(0, TANH(f32[1, 4]), cond_subgraph_index=more, body_subgraph_index=step,
        out=[i32[()], f32[1, 4]])
    return y
"""

ODD_NAMES = {
    "</script><img src=x>": "</script><img src=x>",
    '"\' onclick="x" {{ 7 * 7 }} &amp; <!--': '"\' onclick="x" {{ 7 * 7 }} &amp; <!--',
    "bell\x07\nline\r\x00": r"bell\x07\nline\r\x00",
    "flip\u202etxt\u2028": r"flip\u202etxt\u2028",
    "層/שכבה": "層/שכבה",
    "long/" * 1000: "long/" * 1000,
}
"""Each name, and how it should read."""


def oddly_named():
    """The outputs of its six ops have the odd names, in order."""
    model = parse(graphs.SHUFFLE)
    model.graphs[0].name = "</title></pre>\u202e"
    for op, name in zip(model.ops(), ODD_NAMES, strict=True):
        op.output.name = name
    return model


def blocks(count):
    """Residual blocks of five ops, of which XNNPACK refuses the third."""
    b = Builder()
    x = source = Tensor("x", DType.FLOAT32, (1, 8))
    for number in range(count):
        y = b.op("SIGN", b.op("TANH", b.op("ABS", x)))
        y.name = f"block_{number}/sign"
        x = b.op("ADD", x, b.op("RELU", y))
    return b.model([source], [x])


def verify_result(ops=20):
    """The op in the middle is wrong, and the last gives a NaN."""
    bad = ops // 2
    errors = [0.0, *[1e-7] * (bad - 1), *[0.5] * (ops - bad - 1), math.inf]
    depth = [
        verify.OpError(OpRef(0, n, "MUL"), "</td>", n + 1, error, 0.5 if n == bad else 1e-8)
        for n, error in enumerate(errors)
    ]
    found = verify.SignatureResult(
        None, "drawn", 3, "fault", verify.Placed("whole", ops, ops), 1e-3
    )
    found.error, found.depth = math.inf, depth
    found.fault = verify.Fault(depth[bad].op, "", 0.5, 1e-3, [], [], verify.Reproducer(1, False))
    found.float16 = verify.Float16(
        3, 0.1, [verify.Overflow(depth[bad].op, "", "output", 7e4)], depth
    )
    return verify.VerifyResult("model.tflite", None, "gpu", "xnnpack", "a GPU", False, [found])


def bench_result():
    """Calls take from 10, 2 and 400 ms to half as much again."""

    def latency(least):
        calls = [least * (1 + (37 * n % 101) / 200) for n in range(101)]
        ranked = sorted(calls)
        return bench.Latency(101, ranked[50], *(ranked[n] for n in (0, 50, 90, 99, 100)), calls)

    def measured(backend, least):
        return bench.Measurement(
            label=backend,
            model="model.tflite",
            runtime="litert",
            backend=backend,
            device=None,
            is_software=backend == "gpu",
            is_delegated=backend != "builtin",
            threads=1,
            signature=None,
            input_shapes={},
            cold_start=bench.ColdStart(1, 5 * least, 2 * least, 60_000_000, 40_000_000),
            latency=latency(least),
            under_load=None,
            partitions=[bench.PartitionTime(0, backend, 6, least)],
            ops=[bench.OpTime(0, 4, "</script>", "layer", backend, least, 1.0)],
            op_method="profiler",
            notes=[],
        )

    faster = bench.Comparison("builtin", "xnnpack", 0.2, 0.19, 0.21, "faster", "It is 5x faster.")
    points = [
        bench.SweepPoint(0, 0, 0, latency(10), None),
        bench.SweepPoint(None, 3, 5, latency(2), faster),
    ]
    measurements = [measured("builtin", 10), measured("xnnpack", 2), measured("gpu", 400)]
    sweep = bench.Sweep("model.tflite", "xnnpack", 6, "by cutting the graph", points)
    return bench.BenchResult("a laptop", "2.4.1", None, 0, measurements, [faster], [sweep])
