"""The Interpreter's GPU delegate, for OpenCL, OpenGL and Metal.

The rules follow `delegates/gpu/common/model_builder.cc` and `gpu_compatibility.cc`, with the
default options: quantised models allowed, and one partition.

Of the faults that show only as it builds or runs a model, the rules know just those of
BATCH_MATMUL. The hazards of `gpu` are not assumed to apply. The OpenGL back end also needs one
batch size throughout, which is not checked.
"""

from unseam.targets.gpu_classic.table import CHECKS
from unseam.targets.policies import keep_float16_if_whole
from unseam.targets.rule import own_checks
from unseam.targets.target import Target

TARGET = Target(
    name="gpu-classic",
    title="The Interpreter's GPU delegate (OpenCL, OpenGL, Metal)",
    upstream="LiteRT f67457790",
    evidence="read from its source",
    checks=[*CHECKS, *own_checks(__name__)],
    max_partitions=1,
    on_cpu=False,
    is_delegate=True,
    choose=keep_float16_if_whole,
)
