"""The Interpreter's GPU delegate, for OpenCL, OpenGL and Metal.

The rules follow `delegates/gpu/common/model_builder.cc` and `gpu_compatibility.cc`, with the
default options: quantised models allowed, and one partition.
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
