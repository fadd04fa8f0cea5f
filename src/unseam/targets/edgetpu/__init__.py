"""Coral's Edge TPU, as its compiler's documentation describes it. The compiler is closed.

The documentation leaves open resizes, BATCH_MATMUL, a softmax of several rows, and op versions
newer than the compiler. Those count as left on the CPU, with all that follows them. The compiler
also refuses some large tensors, at sizes that Coral does not give; only `edgetpu_compiler -s` shows
that. `check --max-partitions 0` stands for the compiler's flag `-a`.
"""

from unseam.ir import DType, Op
from unseam.targets.compiled import Compiled
from unseam.targets.edgetpu.table import CHECKS
from unseam.targets.rule import own_checks
from unseam.targets.target import Choice, OnChip, Target


def _keep_first(choice: Choice) -> set[Op]:
    """The compiler stops at the first op that it cannot map, however much follows.

    Only the QUANTIZE of a float input may come before its one partition. With a higher cap, as
    under its flag `-a`, it carries on after each such op.
    """
    if choice.max_partitions != 1:
        first = choice.split(choice.accepted)[: choice.max_partitions]
        return {op for partition in first for op in partition}
    kept: set[Op] = set()
    for op in filter(choice.accepted.__contains__, choice.ops):
        sources = (tensor.producer for tensor in op.inputs if tensor.producer)
        if all(source in kept or _quantises_an_input(source) for source in sources):
            kept.add(op)
    return kept


def _quantises_an_input(op: Op) -> bool:
    return op.type == "QUANTIZE" and op.inputs[0].producer is None


TARGET = Target(
    name="edgetpu",
    title="Coral's Edge TPU",
    upstream="Edge TPU Compiler 16.0",
    evidence="read from its documentation",
    checks=[*CHECKS, *own_checks(__name__)],
    max_partitions=1,
    on_cpu=False,
    choose=_keep_first,
    keeps="what comes before the first refusal",
    integers=(DType.INT8, DType.UINT8),
    compiled=Compiled("edgetpu-custom-op"),
    on_chip=OnChip(8_000_000, "weights"),  # roughly: the compiler keeps some for the program
)
