"""Coral's Edge TPU. Its compiler is closed, so the rules follow its documentation.

They match each model that we could get with its compiled form, from `google-coral/test_data`.
Those leave open BATCH_MATMUL, a softmax of several rows, and most sizes of resize and TILE, which
count as left on the CPU, with all that follows them. The compiler also refuses some large tensors,
at sizes that Coral does not give; only `edgetpu_compiler -s` shows that.
`check --max-partitions 0` stands for the compiler's flag `-a`.
"""

from unseam.ir import DType, Op
from unseam.targets.compiled import Compiled
from unseam.targets.edgetpu.table import CHECKS
from unseam.targets.rule import own_checks
from unseam.targets.target import Choice, OnChip, Target


def _keep_first(choice: Choice) -> set[Op]:
    """The compiler maps the first partition, however much follows; with `-a`, later ones too."""
    first = choice.split(choice.accepted)[: choice.max_partitions]
    return {op for partition in first for op in partition}


TARGET = Target(
    name="edgetpu",
    title="Coral's Edge TPU",
    upstream="Edge TPU Compiler 16.0",
    evidence="read from its documentation, and checked against models that it compiled",
    checks=[*CHECKS, *own_checks(__name__)],
    max_partitions=1,
    on_cpu=False,
    least_runtime=(2, 5, 0),  # what Coral's last library was built with
    choose=_keep_first,
    keeps="the first partition",
    integers=(DType.INT8, DType.UINT8),
    compiled=Compiled("edgetpu-custom-op"),
    on_chip=OnChip(8_000_000, "weights"),  # roughly: the compiler keeps some for the program
)
