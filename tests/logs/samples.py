"""Logs of `tests.graphs.SHUFFLE` in LiteRT's formats, and the ways in which people paste them."""

import textwrap

from tests import graphs
from unseam.ir.text import parse

GPU = """\
Initialized TensorFlow Lite runtime.
Following operations are not supported by GPU delegate:
RESHAPE: Tensor "a" has bad input dims size: 5.
TRANSPOSE: Permutation of rank 5, where the most is 4
2 operations will run on the GPU, and the remaining 4 operations will run on the CPU.
Replacing 2 out of 6 node(s) with delegate (LITERT_CL) node, yielding 2 partitions for subgraph 0.
Replacing 4 out of 5 node(s) with delegate (TfLiteXNNPackDelegate) node, yielding 2 partitions for \
the whole graph.
"""


def row(node_type, ms, name, calls=1):
    return (
        f"\t{node_type:>24}\t{9:9.3f}\t{ms:9.3f}\t 10.000%\t 20.000%\t{0:10.3f}\t{calls:9}\t{name}"
    )


def table(title, *rows):
    columns = "\t[node type]\t[first]\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]"
    return "\n".join([f"{'=' * 20} {title} {'=' * 20}", columns, *rows, ""])


ROWS = [
    row("TANH", 0.5, "[block/layer_0]:0"),
    row("RESHAPE", 0.01, "[block/layer_1]:1"),
    row("TRANSPOSE", 1.25, "[block/layer_2]:2"),
    row("RESHAPE", 0.02, "[block/layer_3]:3"),
    row("LITERT_CL", 3, "[block/layer_5]:6"),
]
BENCHMARK = f"""\
STARTING!
Num threads: [4]
Graph: [/data/local/tmp/shuffle.tflite]
{GPU}\
Inference timings in us: Init: 187, First inference: 6479, Warmup (avg): 5775, Inference (avg): 4780
Profiling Info for Benchmark Initialization:
{table("Run Order", row("AllocateTensors", 7, "AllocateTensors/0"))}
Operator-wise Profiling Info for Regular Benchmark Runs:
{table("Run Order", *ROWS)}
{table("Top by Computation Time", ROWS[4], ROWS[2])}
Number of nodes executed: 5
{table("Summary by node type", "  RESHAPE  2  0.030  1.000%  1.000%  0.000  2")}
"""


def shuffle():
    model = parse(graphs.SHUFFLE)
    for number, op in enumerate(model.graphs[0].ops):
        op.output.name = f"block/layer_{number}"
    return model


def each_line(form):
    return lambda log: "\n".join(form.format(line) for line in log.splitlines())


def wrapped(width):
    return lambda log: "\n".join(
        line[start : start + width]
        for line in log.expandtabs().splitlines()
        for start in range(0, len(line), width)
    )


THREADTIME = "05-31 10:38:42.607 22206 22210 I tflite  : {}"
PASTES = {
    "plain": str,
    "console": each_line("INFO: {}"),
    "threadtime": each_line(THREADTIME),
    "interleaved": each_line(THREADTIME + "\n05-31 10:38:42.608   901   901 D Wifi: ADD: 3 ops"),
    "brief": each_line("E/tflite  ( 4242): {}"),
    "time": each_line("05-31 10:38:42.607 I/tflite  ( 4242): {}"),
    "old studio": each_line("2021-05-31 10:38:42.607 4242-4250/com.my.app I/tflite: {}"),
    "studio": each_line("2025-05-31 10:38:42.607  4242-4250  tflite      com.my.app      I  {}"),
    "compact studio": each_line("10:38:42.607  E  {}"),
    "no time": each_line("E tflite : {}"),
    "ai hub": each_line(
        "[31/May/2025:10:38:42 +02:00: profiler/info] [job_id: j7] [m] [tflite] {}"
    ),
    "xcode": each_line("2020-10-28 14:41:14.359915+0800 My App[3921:935759] {}"),
    "colours": each_line("\x1b[0;31mERROR: {}\x1b[0m"),
    "quoted": each_line("> {}"),
    "ci": each_line("2025-05-31T10:38:42.6070000Z INFO: {}"),
    "double spaced": each_line("{}\n"),
    "word wrap": lambda log: "\n".join(textwrap.fill(line, 70) for line in log.splitlines()),
    **{f"terminal {width}": wrapped(width) for width in (72, 80, 100, 120)},
}

EDGE_TPU = """\
Edge TPU Compiler version 16.0.384591198
Input model: a.tflite
Number of Edge TPU subgraphs: 1
Total number of operations: 6
Number of operations that will run on Edge TPU: 1
Number of operations that will run on CPU: 5

Operator                       Count      Status

TANH                           1          Mapped to Edge TPU
RESHAPE                        2          Tensor has unsupported rank (up to 3 innermost
dimensions mapped)
TRANSPOSE                      1          Operation not supported
ABS                            1          Operation not supported
LOGISTIC                       1          More than one subgraph is not supported
Compilation child process completed within timeout period.
"""
