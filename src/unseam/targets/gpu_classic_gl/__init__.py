"""The Interpreter's GPU delegate on OpenGL, which an Android app gets if it cannot open OpenCL.

It accepts what `gpu-classic` does, but has far fewer kernels and no batch. An accepted op that it
cannot build fails the whole model, so `fix` rewrites such an op or keeps it on the CPU.

The judge is the delegate inside MediaPipe 0.10.21, on Mesa's software driver and in float32. That
takes no quantised op, so the rules for those are read from the source.
"""

from unseam.targets.gpu.hazards import edges
from unseam.targets.gpu_classic.table import SUPPORTED, checks
from unseam.targets.policies import keep_float16_if_whole
from unseam.targets.rule import own_checks
from unseam.targets.target import Target

TARGET = Target(
    name="gpu-classic-gl",
    title="The Interpreter's GPU delegate (OpenGL)",
    upstream="LiteRT f67457790",
    evidence="checked against the delegate, with a software driver",
    checks=[
        *checks(SUPPORTED - {"SPLIT", "SPLIT_V"}),
        edges.power.on("POW"),
        *own_checks(__name__),
    ],
    max_partitions=1,
    on_cpu=False,
    is_delegate=True,
    choose=keep_float16_if_whole,
)
