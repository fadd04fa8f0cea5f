"""The Interpreter's GPU delegate, on OpenCL and Metal. For OpenGL, see `gpu-classic-gl`.

The rules follow `delegates/gpu/common/model_builder.cc` and `gpu_compatibility.cc`, with the
default options: quantised models allowed, and one partition. The delegate accepts ops first and
builds them later, and one that it cannot build fails the whole model.

Its parser is checked against the delegate inside MediaPipe 0.10.21, on float graphs. Its kernels
for OpenCL and Metal have had no real judge.
"""

from unseam.targets.gpu_classic.building import no_kernel
from unseam.targets.gpu_classic.table import SUPPORTED, checks
from unseam.targets.policies import keep_float16_if_whole
from unseam.targets.rule import own_checks
from unseam.targets.target import Target

TARGET = Target(
    name="gpu-classic",
    title="The Interpreter's GPU delegate (OpenCL, Metal)",
    upstream="LiteRT f67457790",
    evidence="its parser is checked against the delegate, and its kernels are read from the source",
    checks=[*checks(SUPPORTED), no_kernel.on("FLOOR FLOOR_DIV FLOOR_MOD"), *own_checks(__name__)],
    max_partitions=1,
    on_cpu=False,
    is_delegate=True,
    choose=keep_float16_if_whole,
)
